"""Figures for a paper, checked from their own text objects and from the files they make."""

import io
import re
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from figure_checks import VISIONS, faults, lab, words
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgba_array

import robustness
from robustness.analysis.measures import mean
from robustness.cli.app import main
from robustness.errors import InputError
from robustness.report import gallery
from robustness.report.cells import fill, outline
from robustness.report.layout import arrange, chart
from robustness.report.names import Names
from robustness.report.style import COLOURS, Styles, for_page
from robustness.report.ticks import label_levels

pytestmark = pytest.mark.slow

LONG = "an-optimizer_whose_label_is_long_and_costs_$5_or_$6 each"
NAMES = {"adafm": "AdaFM", "tiada": r"TiAda, $\delta = 10^{-3}$"}


@pytest.fixture(scope="module")
def store(make_store):
    optimizers = {"adafm": {}, "tiada": {"beta": [0.3]}, "rsgda": {"beta": [0.1, 0.9]}, LONG: {}}
    rates = dict.fromkeys(["gamma", "lambda"], (1e-4, 0.01, 1.0, 100.0))
    optimizers = {label: rates | own for label, own in optimizers.items()}
    return make_store(optimizers, ("one", "two"), scorer="a classifier trained on other digits")


@pytest.fixture(scope="module")
def report(store):
    return robustness.analyze(store, names=NAMES)


def pdf_of(figure):
    figure.savefig(file := io.BytesIO(), format="pdf")
    return file.getvalue()


@pytest.mark.parametrize(("width", "kind"), [(3.25, "png"), (6.75, "pdf")])
def test_a_figure_has_its_width_and_all_its_text_can_be_read(report, width, kind):
    for figure in [
        report.heatmap("one", width=width),
        report.heatmap(["one", "two"], ["tiada", "rsgda"], width=width, best_slice=True),
        report.profile("one", "gamma", width=width),
        report.profile(["one", "two"], "lambda", width=width),
    ]:
        assert figure.get_figwidth() == width
        assert faults(figure, kind) == []


def test_the_check_of_text_finds_each_fault(report):
    figure = report.profile("one", optimizers="adafm")
    figure.text(0.99, 0.5, "beyond", size=5)
    figure.text(0.99, 0.5, "again")
    found = " ".join(faults(figure))
    assert all(fault in found for fault in ["is small", "is clipped", "covers Text"])


def test_only_a_name_holds_mathematics_and_no_text_is_lost(report):
    figure = report.heatmap("one", [LONG, "tiada"], width=3.25)
    long, named = (ax.title for ax in figure.axes[:2])
    assert re.sub(r"\s", "", long.get_text()) == LONG.replace(" ", "")
    assert (long.get_parse_math(), named.get_parse_math()) == (False, True)
    assert named.get_text() == NAMES["tiada"]
    assert "a classifier trained on other digits" in " ".join(words(figure)).replace("\n", " ")


def test_the_users_settings_are_followed_and_kept_but_spoil_no_file(report):
    theirs = {"font.family": "serif", "font.serif": ["STIXGeneral"], "font.size": 9}
    theirs |= {"xtick.labelsize": 4, "savefig.bbox": "tight", "figure.autolayout": True}
    theirs |= {"text.usetex": True, "axes.titlelocation": "left", "pdf.fonttype": 3}
    with matplotlib.rc_context(theirs):
        before = dict(matplotlib.rcParams)
        figure = report.heatmap("one", ["adafm", "tiada"], width=3.25)
        pdf = pdf_of(figure)
        assert faults(figure) == []
        assert dict(matplotlib.rcParams) == before
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert b"STIXGeneral" in pdf_of(figure)
    assert figure.axes[0].xaxis.label.get_fontsize() == 9
    assert {"AdaFM", NAMES["tiada"]} <= {*words(figure)}


def test_pages_of_a_pdf_keep_the_type_of_font_that_their_file_embeds(report):
    with PdfPages(file := io.BytesIO()) as pages:
        pages.savefig(report.profile("one", optimizers="adafm"))
    with PdfPages(plain := io.BytesIO()) as pages:
        figure = report.profile("one", optimizers="adafm")
        matplotlib.figure.Figure.savefig(figure, pages, format="pdf")
    assert len(file.getvalue()) == len(plain.getvalue())


def test_a_profile_is_the_mean_quality_in_the_row_that_its_legend_names(report):
    figure = report.profile("one", "lambda", ["tiada", "adafm"])
    ax, labels = figure.axes[0], [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[:2] == [f"{NAMES['tiada']} (γ = 0.01)", "AdaFM (γ = 1)"]
    graded = report.findings.comparisons.main["one"].graded("tiada")
    row = graded.landscape.grid.cells["gamma"].to_numpy() == 0.01
    assert ax.lines[0].get_ydata() == pytest.approx(mean(graded.quality)[row])
    assert ax.get_ylim()[0] < -0.01, "a line at 0 must not lie on the axis"
    alone = report.profile("one", "lambda", "tiada").axes[0].lines[0]
    assert alone.get_color() == ax.lines[0].get_color()


def test_a_figure_that_cannot_fit_is_refused_with_a_width_that_can(report):
    with pytest.raises(InputError, match=r"no room for 5 panels.*or choose fewer") as refusal:
        report.heatmap("one", width=0.9)
    width = float(re.search(r"a width of ([\d.]+) would do", str(refusal.value))[1])
    assert faults(report.heatmap("one", width=width)) == []


@pytest.mark.parametrize(
    ("call", "arguments", "said"),
    [
        ("heatmap", {}, "name one or more of one, two"),
        ("heatmap", {"task": "on"}, r"unknown task 'on'; did you mean 'one'\? \(known: one, two"),
        ("heatmap", {"task": "one", "optimizers": ["AdaFM"]}, "did you mean 'adafm'"),
        ("heatmap", {"task": "one", "width": 234}, "give inches"),
        ("heatmap", {"task": "one", "width": float("nan")}, "give inches"),
        ("profile", {"task": "one", "axis": "beta"}, r"axis 'beta' \(known: gamma, lambda\)"),
        ("latex", {"columns": ["area"]}, "unknown column 'area'.*good_area"),
        ("latex", {"tasks": "three"}, "unknown task 'three'"),
        ("latex", {"width": 0.5}, r"this table needs 1\.\d inches"),
    ],
)
def test_a_wrong_request_gets_what_there_is(report, call, arguments, said):
    with pytest.raises(InputError, match=said):
        getattr(report, call)(**arguments)


@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart_for_every_reader(report, vision):
    seen = lab(to_rgba_array(COLOURS), vision)
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 20
    assert seen[:, 0].max() < 83, "a line must show on white"


def test_grey_keeps_lines_apart_and_a_heatmaps_scale_in_order(report):
    assert np.diff(np.sort(lab(to_rgba_array(COLOURS))[:, 0])).min() > 8.5
    styles = Styles(labels := [str(at) for at in range(64)])
    assert len({styles[label]["linestyle"] for label in labels[:8]}) == 8
    assert len({tuple(styles[label].values()) for label in labels}) == 64
    scale = report.heatmap("one", "adafm").axes[-1].collections[-1].cmap(np.linspace(0, 1, 12))
    assert all((np.diff(lab(scale, vision)[:, 0]) > 3).all() for vision in VISIONS)


def test_the_command_writes_what_the_calls_give(report, store, tmp_path, monkeypatch, capsys):
    def run(*flags):
        monkeypatch.setattr("sys.argv", ["robustness", "figure", str(store), *map(str, flags)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    chosen = ["--task", "two", "--optimizer", "adafm", "--name", "adafm=AdaFM", "--width", "3.25"]
    assert run("heatmap", "--out", tmp_path / "new" / "a.pdf", *chosen) == 0
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "new" / "a.pdf").read_bytes()
    assert run("table", "--out", tmp_path / "a.tex", "--column", "best", *chosen) == 0
    assert (tmp_path / "a.tex").read_text() == report.latex("best", "two", "adafm", width=3.25)
    assert run("profile", "--out", tmp_path / "a.doc") == 2
    assert run("heatmap", "--out", tmp_path / "b.pdf", "--axis", "lambda") == 2
    assert "known: eps, pdf, png, svg" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tex", "new"]


def test_the_reports_own_figures_cut_and_cover_no_text(report):
    with for_page():
        drawings = {
            one.name: one.draw()
            for one in gallery.plan(report.findings, report.names)
            if one.name in ("one_heatmap", "one_curves", "one_samples", "regions")
        }
        assert [faults(one.figure) for one in drawings.values()] == [[]] * 4
    titles = [ax.get_title().replace("\n", " ") for ax in drawings["one_samples"].figure.axes]
    assert titles[0].startswith("AdaFM, best") and titles[1].startswith("AdaFM, default γ = 1, λ")
    assert "β = 0.3" in titles[4]


def test_the_best_cell_names_a_beta_that_the_study_fixes(report):
    best = report.summary.query("task == 'one'").set_index("optimizer")["best_cell"]
    assert (best["tiada"], best["adafm"]) == ("γ = 0.01, λ = 0.01, β = 0.3", "γ = 1, λ = 1")


def test_a_name_keeps_its_rarer_letters_beside_a_formula(caplog):
    with for_page():
        axes = chart(1, 1, Names({"a": "Müller Ω ж $x_1$"}).drawn("a"))
        assert "Müller Ω ж $x_1$" in words(arrange(axes))
    assert not caplog.records


def test_text_of_any_length_is_laid_out_whole():
    formula = Names({"a": "$" + "x_1+" * 30 + "y$"}).drawn("a")
    with for_page():
        axes = chart(1, 2, "title " * 60, 4)
        axes[0, 0].set(title=formula, ylabel="metric " * 90, ylim=(1234.001, 1234.005))
        label_levels(axes[0, 1].xaxis, ["a level with a long name"] * 4)
        axes[0, 1].set(xlim=(-0.5, 3.5), yscale="log", ylim=(1e-100, 1e100))
        figure = arrange(axes)
        assert faults(figure) == []
        text = " ".join(words(figure))
    assert (text.count("title"), text.count("metric"), text.count("x₁")) == (60, 90, 30)
    assert "1234.002" in text


def test_a_new_chart_owes_nothing_to_earlier_ones():
    chart(1, 1, "first").item().plot([1, 2])
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        red = chart(1, 1).item()
    plain = chart(1, 1).item()
    assert (red.get_facecolor(), plain.get_facecolor()) == ((1, 0, 0, 1), (1, 1, 1, 1))
    assert not (plain.lines or plain.figure.texts)


def test_merged_cells_cover_what_single_cells_would():
    generator = np.random.default_rng(0)
    ax = chart(1, 1).item()
    for _ in range(20):
        codes = generator.integers(0, 3, generator.integers(1, 6, 2))
        xs, ys = (np.arange(count + 1.0) for count in codes.shape[::-1])
        palette = np.array([[0, 0, 0, 0], [255, 0, 0, 255], [0, 0, 255, 255]], np.uint8)
        fill(ax, xs, ys, palette[codes])
        shapes = ax.collections[-1].merged()
        place = ax.transData.transform
        for (up, across), code in np.ndenumerate(codes):
            pairs = zip(shapes.get_paths(), shapes.get_facecolor(), strict=True)
            # Near a corner, where a neighbour's colour may lie underneath.
            spot = place(np.add((across, up), generator.choice([0.001, 0.999], 2)))
            over = [255 * c for path, c in pairs if path.contains_point(spot)]
            assert np.array_equal(over[-1:], [palette[code]] if code else [])
        inside = np.pad(codes > 0, 1)
        length = np.nansum(abs(np.diff(outline(codes > 0, xs, ys))))
        assert length == np.diff(inside, axis=0).sum() + np.diff(inside, axis=1).sum()
