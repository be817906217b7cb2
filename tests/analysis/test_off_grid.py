"""A default cell beyond the grid is judged, and says nothing of the cells on the way to it."""

import pandas as pd
import pytest
from planted_levels import RATES, store_with_levels

from robustness import analyze

DEFAULT = {"gamma": [1.0], "lambda": [1.0], "beta": [0.9]}
GRIDS = {
    "beyond both rates": {"gamma": RATES[:4], "lambda": RATES[:3], "beta": [0.9]},
    "beyond one rate": {"gamma": RATES, "lambda": RATES[:3], "beta": [0.9]},
    "at another beta": {"gamma": RATES[:4], "lambda": RATES[:3], "beta": [0.1, 0.5]},
    "beside a line": {"gamma": RATES[:4], "lambda": [0.01], "beta": [0.9]},
}


def score(optimizer, params, place, seed):
    """Good from 0.01 to 0.1, which each of the grids cuts along λ, and so not at the default."""
    return 0.9 if all(0.01 <= params[rate] <= 0.1 for rate in ("gamma", "lambda")) else 0.55


def report_of(folder, blocks):
    def axes(optimizer, _):
        return blocks if optimizer == "rsgda" else {"gamma": RATES, "lambda": RATES}

    store = store_with_levels(folder, score, [0.1, 1, 10], seeds=1, axes=axes)
    return analyze(store, best_cells=1)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_it_changes_no_size_edge_share_or_drift(grid, tmp_path):
    without, found = report_of(tmp_path / "a", grid), report_of(tmp_path / "b", [grid, DEFAULT])
    sizes = "area|width|touches|share$|regret|best_of|rank|grid_error|in_window|drift"
    for table in ("summary", "tolerance"):
        left, right = (getattr(one, table).filter(regex=sizes) for one in (without, found))
        own = [name for name in left if not name.startswith(("default", "diverged"))]
        pd.testing.assert_frame_equal(left[own], right[own])
    assert len(found.findings.areas) == len(without.findings.areas)
    assert found.summary.query("optimizer == 'rsgda'")["default_quality"].notna().all()


def test_the_good_area_ends_with_the_grid(tmp_path):
    found = report_of(tmp_path, [GRIDS["beyond both rates"], DEFAULT]).summary
    row = found.query("optimizer == 'rsgda' and task == 't'").iloc[0]
    # γ from 10^-2.5 to 0.1, and λ from 10^-2.5 to 0.01.
    assert (row["good_area"], row["touches_edge"]) == (pytest.approx(1.5 * 0.5), True)
