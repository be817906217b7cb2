"""Where a heatmap puts a cell that lies off the grid."""

import numpy as np
import pytest
from figure_checks import faults, words

from robustness.report import analyze, panels
from robustness.report.page.glance import glance
from robustness.store import Result

DEFAULT = {"gamma": [1.0], "lambda": [1.0]}
LOW = {"gamma": [1e-4, 1e-3, 1e-2], "lambda": [1e-3, 1e-2]}
BLOCKS = {
    "beyond": [LOW, DEFAULT],
    "between": [{"gamma": np.geomspace(0.03, 4e4, 16).tolist(), "lambda": [0.1, 9.0]}, DEFAULT],
    "elsewhere": [LOW | {"beta": [0.1, 0.2, 0.3, 0.4]}, DEFAULT | {"beta": [0.9]}],
    "two-blocks": [LOW, {"gamma": [1.0, 2.0], "lambda": [2.0, 3.0]}, DEFAULT],
    "points": [{"gamma": [rate], "lambda": [rate]} for rate in (0.1, 1.0, 10.0)],
    "alone": DEFAULT,
}


@pytest.fixture(scope="module")
def report(make_store):
    def score(trial):
        return Result("ok", 0.9 if trial.params["lambda"] == 1 else 0.89, 0.5)

    return analyze(make_store(BLOCKS, seeds=1, score=score))


@pytest.mark.parametrize(
    ("name", "shapes", "default"),
    [
        ("beyond", [(3, 4)], [[2, 3]]),
        ("between", [(3, 17)], [[1, 4]]),
        ("elsewhere", [(2, 3)] * 4, []),
        ("two-blocks", [(2, 3), (3, 2)], [[0, 0]]),
        ("points", [(3, 3)], [[1, 1]]),
        ("alone", [(1, 1)], [[0, 0]]),
    ],
)
def test_a_lone_cell_gets_no_panel_beside_others(report, name, shapes, default):
    comparison = report.findings.comparisons.main["task"]
    shown, cell = panels.overview(comparison, name), comparison.landscapes[name].grid.default
    assert [panel.cells.shape for panel in shown] == shapes
    assert [at for panel in shown for at in np.argwhere(panel.cells == cell).tolist()] == default
    assert bool(panels.note(comparison, name)) == (not default)


def test_its_row_and_column_are_labelled_or_else_its_absence_is_told(report):
    figure = report.heatmap("task", ["between", "elsewhere"], width=3.25, best_slice=True)
    assert faults(figure) == []
    for axis, place in (figure.axes[0].xaxis, 4), (figure.axes[0].yaxis, 1):
        assert (place, "1") in zip(
            axis.get_ticklocs(), (one.get_text() for one in axis.get_ticklabels()), strict=True
        )
    note = "default and best at β = 0.9, not shown"
    assert note in " ".join(" ".join(words(figure)).split())

    plots = {plot.optimizer: plot for plot in glance(report.findings, "task").plots}
    (_, xs), (_, ys) = plots["between"].axes
    assert plots["between"].marks["default"] == (4.5 / 17, 0.5)
    assert (4.5 / 17, "1") in xs
    assert (0.5, "1") in ys
    assert plots["elsewhere"].note == note
    assert plots["elsewhere"].cells.shape == (2, 3)
