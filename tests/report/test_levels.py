"""A task axis in the page, the terminal and the pictures."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from figure_checks import faults
from planted_levels import RATES, square, store_with_levels
from rich.console import Console

from robustness.analysis.findings import find
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.errors import InputError
from robustness.report import (
    Report,
    gallery,
    gist,
    level_charts,
    level_heatmaps,
    next_steps,
    page,
    standings,
    tolerance,
)
from robustness.report.cautions import warnings_of
from robustness.report.names import Names
from robustness.report.style import Styles, for_page
from robustness.report.terminal import print_findings
from robustness.store import Result

NEAR = {"gamma": RATES[1:-1], "lambda": RATES[1:-1]}
STYLES = Styles(["adafm", "rsgda"])


def found(store, **options):
    return find(sources.read([store]), AnalysisOptions(**options))


def printed(findings):
    print_findings(findings, Console(file=(text := io.StringIO()), width=400))
    return text.getvalue()


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """Nothing trains at 100, and adafm's trials fail in one corner of every level."""

    def score(optimizer, params, place, seed):
        if (optimizer, params["gamma"], params["lambda"], seed) == ("adafm", 1e3, 1e3, 0):
            return Result("failed", None, None, 0)
        return 0.5 if place == 2 else square(optimizer, params, place, seed)

    store = store_with_levels(tmp_path_factory.mktemp("store"), score, axes=lambda *_: NEAR)
    return found(store, newcomers=("rsgda",))


def test_an_axis_is_answered_once_however_many_levels_it_has(findings):
    (levels,) = findings.comparisons.axes
    assert tolerance.answer(findings, levels) == (
        "Of 3.5 decades, the setting that is most tolerant on the other seeds stays good for: "
        "adafm ≥ 3.5, rsgda ≥ 3. "
        "The defaults average a quality of 0.9 or more at every level but loss_scale = 100, for "
        "adafm, and not for rsgda. Tuning once averages a quality of 0.9 or more at every level "
        "but loss_scale = 100, for adafm, and not for rsgda. Ten times the loss_scale multiplies "
        "the γ at the good region's centre by 0.1 for rsgda. Ten times the loss_scale multiplies "
        "the λ at the good region's centre by 10 for rsgda."
    )
    assert [text for text in warnings_of(findings) if "loss_scale" in text] == [
        "t along loss_scale: tolerances and their range leave out loss_scale = 100, which counts "
        'as "nothing trained".',
        "t along loss_scale: missing at loss_scale = 0.01, 0.1 and 10: 3 trials that failed, did "
        "not run yet or had no score. A cell counts with the seeds that it has.",
    ]
    names = [one.name for one in gallery.plan(findings, Names()) if "loss" in one.name]
    assert names == [f"t_{kind}_along_loss_scale" for kind in ("quality", "drift", "planes")]
    assert printed(findings).count("AUC at step 20") == 1
    assert page.render(findings, [], Names()).count(' id="task-') == 1


def test_a_wider_setting_and_an_open_interval_are_told_beside_the_widest(findings):
    table = findings.tolerance.assign(
        widest_tolerance=[1.77, 3], tuned_tolerance=[1.81, 3], default_tolerance=[np.nan, 3.25]
    ).assign(tuned_worst=[0.95, 0.76], tuned_worst_lo=[0.92, 0.34], tuned_worst_hi=1)
    text = tolerance.answer(replace(findings, tolerance=table), findings.comparisons.axes[0])
    assert "can miss: adafm tuned once has ≥ 1.81 and rsgda at its defaults has ≥ 3.25." in text
    assert "and not for rsgda; for rsgda the seeds leave that open." in text
    alone = replace(findings, tolerance=table.assign(seeds=1))
    assert "on this one seed" in tolerance.answer(alone, findings.comparisons.axes[0])


def test_defaults_that_fail_along_an_axis_are_not_just_called_enough(tmp_path):
    def score(optimizer, params, place, seed):
        is_lost = (optimizer, place) == ("adafm", 1)
        return 0.5 + seed / 1000 if is_lost else square(optimizer, params, place, seed) + seed / 1e4

    rates = {"gamma": [0.1, 1.0], "lambda": [1.0, 10.0]}
    store = store_with_levels(tmp_path, score, values=[1, 10], axes=lambda *_: rates)
    assert gist.sentences(found(store), str)[0].endswith(
        "on the one task; they do not survive a change of loss_scale."
    )


def test_an_imported_level_with_fewer_seeds_in_some_cells_is_pointed_out(imported):
    rows = [
        {"w": w, "gamma": rate, "seed": seed, "initial_score": 0, "score": 1 - abs(at - 2) / 5}
        for w in (1, 10, 100)
        for at, rate in enumerate(RATES[:5])
        for seed in range(1 if (w, at) == (100, 4) else 3)
    ]
    warnings = warnings_of(found(imported(rows, "--maximize", "--vary", "w")))
    assert any(text.startswith("task along w: unfinished at w = 100: 1 cell") for text in warnings)


def test_next_steps_call_levels_by_their_names(findings):
    (step,) = (one for one in findings.judgement.next_steps if one.claim.kind == "tolerates-more")
    read, called = findings.comparisons.sources, Names({"rsgda": "Plain"}).plain
    labelled, named = (next_steps.record(read, step, call) for call in (str, called))
    assert "that of rsgda" in labelled["why"]
    assert named == labelled | {"why": labelled["why"].replace("rsgda", "Plain")}


def test_a_newcomer_is_ranked_by_its_tolerance_too(findings):
    row = findings.comparison.iloc[0]
    assert (row["tolerance_loss_scale"], row["tolerates_loss_scale"]) == (-0.5, "unclear")
    assert "Along loss_scale it ranks 2 of 2" in standings.place(findings, "t", "rsgda")
    headings, (line,) = standings.table(findings, "t", "rsgda")
    assert (headings[-1], line[-1].value) == ("tolerance of loss_scale (decades)", "unclear: -0.5")


def test_the_pictures_show_the_planted_quality_and_drift(findings):
    (levels,) = findings.comparisons.axes
    with for_page():
        profile, drift = (
            draw(levels, "", STYLES, 0.9).figure.axes[1]
            for draw in (level_charts.profile, level_heatmaps.drift)
        )
    (default,) = (line for line in profile.lines if line.get_marker() == "o")
    assert default.get_xdata() == pytest.approx([0.01, 0.1, 1, 10, 100])
    assert default.get_ydata() == pytest.approx([0.125, 0.975, 1, 0.975, np.nan], nan_ok=True)
    # At 0.01 the region reaches the window's edge. The rates are 0.001 to 1000.
    (centres,) = (line for line in drift.lines if line.get_marker() == "+")
    assert centres.get_xydata().tolist() == [[1, 4], [2, 3], [3, 2]]


def test_each_small_plane_has_its_rates_ticked(findings):
    (levels,) = findings.comparisons.axes
    with for_page():
        figure = level_heatmaps.planes(levels, "", STYLES, 0.9).figure
        assert faults(figure) == []
        ticks = figure.axes[-2].get_xticklabels(minor=True)
    # Five planes of the seven rates from 0.001, with a gap of one.
    places = [divmod(int(one.get_position()[0]), 8) for one in ticks]
    assert [float(one.get_text()) for one in ticks] == [10.0 ** (at - 3) for _, at in places]
    assert np.bincount([plane for plane, _ in places]).min() >= 2


def test_levels_stay_text_and_need_no_base(tmp_path):
    values = ["plain", "$a^$", "<b>[red]"]
    rates = {"gamma": [0.01, 1.0], "lambda": [0.01, 1.0]}
    store = store_with_levels(
        tmp_path, values=values, base="plain", axes=lambda _, place: rates if place else None
    )
    findings = found(store, normalize="none")
    with for_page():
        (planes,) = (one for one in gallery.plan(findings, Names()) if "planes" in one.name)
        labels = planes.draw().figure.axes[1].get_xticklabels()
        assert [(one.get_text(), one.get_parse_math()) for one in labels] == [
            (value, False) for value in values
        ]
        text = page.render(findings, [planes.render()], Names())
    assert "figures/t_planes_along_loss_scale.pdf" in text
    assert "<b>[red]" not in text
    assert "the base is left out" in printed(findings)
    assert pd.isna(findings.tolerance["tuned_tolerance"]).all()


def test_a_paper_gets_the_axis_as_a_figure_and_as_a_table(findings):
    report = Report(findings, None)
    for width in (3.25, 6.75):
        figure = report.profile("t", "loss_scale", width=width)
        assert (figure.get_figwidth(), faults(figure)) == (width, [])
    assert r"adafm & \textbf{$\geq$\,3.50}" in report.latex(["widest_tolerance"])
    with pytest.raises(InputError, match="known: gamma, lambda, loss_scale"):
        report.profile("t", "width")
