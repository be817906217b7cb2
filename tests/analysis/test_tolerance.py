"""Tolerance and drift along a task axis, on landscapes where both are known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from planted_levels import RATES, square, store_with_levels

from robustness.analysis.claims import obstacles
from robustness.analysis.claims.holds import holds
from robustness.analysis.claims.tolerates_more import tolerates_more
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.findings import find
from robustness.analysis.measures.level_summary import tolerance_table
from robustness.analysis.measures.levels import Levels
from robustness.analysis.measures.tolerance import Tolerance
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.report import verdicts
from robustness.report.cautions import warnings_of
from robustness.store import Result
from robustness.study.levels import TaskAxis

POWERS = np.arange(-4, 5)
TOLERANCES = ["default_tolerance", "tuned_tolerance", "widest_tolerance"]
DRIFTS = ["drift_gamma", "drift_lambda"]


def plateau(gamma, lam, reach=1, seeds=3):
    """Indexed [γ, λ, seed]: good within `reach` decades of its centre, which is best."""
    off = np.maximum.outer(abs(POWERS - gamma), abs(POWERS - lam))
    return np.repeat(np.where(off <= reach, 1 - 0.01 * off, 0.2)[..., None], seeds, axis=-1)


@pytest.fixture
def axis(comparison):
    """`scores` maps each level's value to each optimizer's array, or to that of adafm."""

    def build(scores, base=1, **options):
        labels = {"t" if value == base else f"t@c={value}": value for value in scores}
        each = {
            label: comparison(
                own if isinstance(own, dict) else {"adafm": own}, name=label, **options
            )
            for label, own in zip(labels, scores.values(), strict=True)
            if own is not None
        }
        return Levels(TaskAxis("t", "c", labels), each)

    return build


def row_of(levels):
    return tolerance_table([levels], 0.9).iloc[0]


def found(*stores, **options):
    return find(sources.read(stores), AnalysisOptions(**options))


def test_each_setting_has_the_boxes_of_the_levels_where_it_is_good(axis):
    # The boxes are 0.5, 1, 1.5, 1.5, 1 and 0.5 decades.
    centres = {0.01: -2, 0.1: -1, 1: -1, 100: 1, 1e3: 2, 1e4: 2}
    row = row_of(axis({value: plateau(gamma, 0) for value, gamma in centres.items()}))
    assert (row["unit"], row["range"], row["rank"]) == ("decades", 6, 1)
    assert row[TOLERANCES].tolist() == pytest.approx([4, 3, 4])
    assert row[["default_worst", "tuned_worst"]].tolist() == pytest.approx([0.2, 0.2], abs=0.01)
    assert row["tuned_cell"] == "γ = 0.1, λ = 1"
    assert row["default_grid_error"] == pytest.approx(math.sqrt(2 / 12))
    assert row["tuned_grid_error"] == pytest.approx(math.sqrt(4 / 12))
    assert (row["default_touches_end"], row["tuned_touches_end"]) == (False, True)


def test_planted_tolerance_and_drift_are_recovered_through_noise(axis):
    rng, powers = np.random.default_rng(0), np.linspace(-4, 4, 33)
    slopes, radius, levels = np.array([-0.5, 0.25]), 1.1, np.linspace(-3, 3, 13).tolist()

    def scores(level):
        off = np.hypot(*np.meshgrid(*(powers - one * level for one in slopes), indexing="ij"))
        return 0.5 ** ((off / radius) ** 8 * -math.log2(0.9))[..., None] + noise()

    def noise():
        return rng.normal(0, 0.005, (33, 33, 5))

    row = row_of(axis({10**one: scores(one) for one in levels}, exponents={"adafm": powers}))
    assert row[DRIFTS].tolist() == pytest.approx(slopes, abs=0.01)
    # A point leaves a disc that moves through it after a diameter.
    # Each of its two borders is known to within half a step of the levels.
    truth = 2 * radius / np.hypot(*slopes)
    assert row[TOLERANCES].tolist() == pytest.approx([truth] * 3, abs=0.5)
    assert row["default_grid_error"] == pytest.approx(0.5 * math.sqrt(2 / 12))


def test_cells_are_chosen_on_held_out_seeds(axis):
    scores = plateau(0, 0, reach=0) * 0.95
    for seed in range(3):
        scores[seed, 0, [seed, seed - 1]] = 1
    # Each of those three leads on two seeds and fails on the third, which is then the one scored.
    # For the widest it only ties with the default cell, and they share the choice.
    levels = axis({value: {"adafm": scores, "steady": plateau(3, 3)} for value in (0.1, 1)})
    table = tolerance_table([levels], 0.9).set_index("optimizer")
    assert table[TOLERANCES].T.to_dict("list") == {"steady": [0, 1, 1], "adafm": [1, 0, 0.5]}


def test_the_interval_deletes_each_seed_from_every_level(axis):
    scores = {value: plateau(0, 0, seeds=5) for value in (0.1, 1, 10, 100)}
    scores[10][4, 4, 0] = scores[100][4, 4, :3] = 0.5
    row = row_of(axis(scores))
    own = np.array([1.5, 2.5, 2.5, 3, 3])
    reach = 2.776445 * own.std(ddof=1) / math.sqrt(5)
    assert row["default_tolerance"] == pytest.approx(own.mean())
    assert row["default_tolerance_lo"] == pytest.approx(own.mean() - reach)
    assert row["default_tolerance_hi"] == 3


def test_a_level_where_nothing_trained_keeps_its_box_out_of_the_sums(axis):
    flat, good = np.zeros((9, 9, 3)), plateau(0, 0)
    row = row_of(axis({0.1: good, 1: good, 10: flat, 100: good, 1e3: None}))
    assert (row["range"], row["widest_tolerance"], row["levels"]) == (2.5, 2.5, 3)
    assert row["left_out"] == "t@c=10; t@c=1000.0"


@pytest.mark.parametrize("values", [(0, 1, 2), (-1, 1, 5), (1, "relu", None), (1, 2, math.inf)])
def test_levels_that_are_no_positive_numbers_weigh_one_each(axis, values):
    row = row_of(axis({value: plateau(at, 0) for at, value in enumerate(values)}))
    assert row[["unit", "range", "default_tolerance", "widest_tolerance"]].tolist() == [
        "levels",
        3,
        2,
        3,
    ]
    assert row["default_grid_error"] == 0
    assert row[DRIFTS].isna().all()


def test_without_its_base_an_axis_has_no_tuned_setting(axis):
    row = row_of(axis({0.1: plateau(1, 0), 1: None, 10: plateau(-1, 0), 100: plateau(-2, 0)}))
    assert row[["tuned_tolerance", "tuned_worst"]].isna().all()
    assert row[["default_tolerance", "drift_gamma"]].tolist() == pytest.approx([1.5, -1])


def test_drift_leaves_out_levels_whose_region_is_empty_or_at_the_edge_along_that_rate(axis):
    centres = {0.01: (-2, -3), 0.1: (-1, -3), 1: (0, 0), 10: (1, 2), 100: (4, 3), 1e3: (9, 9)}
    rival = plateau(0, 0)
    levels = axis({c: {"adafm": plateau(*at), "other": rival} for c, at in centres.items()})
    row = tolerance_table([levels], 0.9).set_index("optimizer").loc["adafm"]
    assert (row["drift_gamma"], row["drift_gamma_levels"]) == (pytest.approx(1), 4)
    assert math.isnan(row["drift_lambda"])
    assert row["drift_lambda_levels"] == 2


def test_drift_follows_the_beta_that_is_largest_at_the_base(axis):
    def scores(level):
        return np.stack([plateau(level, 0, reach=abs(level)), plateau(-level, 0)])

    row = row_of(axis({10**level: scores(level) for level in (-1, 0, 1)}))
    assert row["drift_gamma"] == pytest.approx(-1)


def regrid(levels, labels, **changes):
    for label in labels:
        landscapes = levels.comparisons[label].landscapes
        own = landscapes["adafm"]
        landscapes["adafm"] = replace(own, grid=replace(own.grid, **changes))


def test_an_inferred_cell_counts_as_its_stand_in_and_is_in_doubt_at_a_border(axis):
    levels = axis({10**at: plateau(at - 1, 0) for at in range(3)})
    stand_ins = np.arange(81)
    # At the last level, the cells at γ = 1 take the results of those at γ = 10.
    stand_ins[36:45] += 9
    regrid(levels, ["t@c=100"], stand_ins=stand_ins, planned=np.zeros((81, 3), bool))
    tolerance = Tolerance(levels, "adafm", 0.9)
    assert tolerance.estimates()["widest_tolerance"].value == 2
    assert tolerance.doubt() == 0.5


def test_a_search_has_no_tolerance_and_one_seed_no_interval(axis):
    scores = {
        10**at: {"adafm": plateau(at, 0, seeds=1), "b": plateau(0, 0, seeds=1)} for at in range(3)
    }
    regrid(
        levels := axis(scores),
        levels.comparisons,
        sampler="tpe",
        default=None,
        suggestions=np.zeros((81, 1)),
    )
    table = tolerance_table([levels], 0.9).set_index("optimizer")
    assert table.loc["adafm", [*TOLERANCES, *DRIFTS, "rank"]].isna().all()
    assert table.loc["b", [*TOLERANCES, *DRIFTS]].tolist() == [2, 2, 2, 0, 0]
    assert table.filter(like="_lo").isna().all(axis=None)
    outcome = tolerates_more(levels, "b", {"a": ["adafm"]}, 0.9)
    assert outcome.lacking == [obstacles.SearchedSubject("adafm")]


def test_cells_are_chosen_on_the_selecting_metric_and_scored_on_the_other(axis):
    scores = plateau(0, 0)
    scores[7, 7] = 0.95
    # The other optimizer sets s*.
    own = {1: scores, 10: scores, 100: plateau(0, 0)}
    levels = axis({value: {"adafm": one, "b": plateau(0, 0)} for value, one in own.items()})
    selectors = axis({value: {"adafm": plateau(3, 3), "b": plateau(0, 0) * 1.05} for value in own})
    for label, comparison in levels.comparisons.items():
        comparison.selection = selectors.comparisons[label]
    # Of the nine cells that tie for the widest, only the tuned one is good.
    row = tolerance_table([levels], 0.9).set_index("optimizer").loc["adafm"]
    assert row[TOLERANCES].tolist() == pytest.approx([2, 1.5, 1.5 / 9])


def test_minimizing_mirrors_maximizing(axis):
    rng = np.random.default_rng(1)
    scores = {10**at: plateau(at, 0, 2, 4) + rng.normal(0, 0.04, (9, 9, 4)) for at in range(-1, 3)}
    mirrored = axis({value: -own for value, own in scores.items()}, direction="min")
    assert row_of(axis(scores)).equals(row_of(mirrored))


def test_the_defaults_hold_only_if_every_level_says_so(axis):
    good, flat = plateau(0, 0, seeds=5), np.zeros((9, 9, 5))
    assert holds(axis({0.1: good, 1: good, 10: good}), "adafm", 0.9).verdict == "supported"
    outcome = holds(axis({0.1: flat, 1: good, 10: good, 100: flat, 1e3: None}), "adafm", 0.9)
    assert outcome.verdict == "inconclusive"
    assert outcome.lacking == [
        obstacles.AtLevels(("t@c=0.1", "t@c=100"), obstacles.NoGain()),
        obstacles.AtLevels(("t@c=1000.0",), obstacles.NoResult("adafm")),
    ]
    outcome = holds(axis({0.1: flat, 1: good, 10: plateau(2, 2, seeds=5)}), "adafm", 0.9)
    assert outcome.verdict == "refuted"
    assert "on t@c=10 is 0.2 " in verdicts.reason(outcome)
    assert "Of 2 levels, that is refuted at 1 and met at 1." in verdicts.reason(outcome)


def test_one_level_of_many_must_fall_further_short_to_refute(axis):
    good, short = plateau(0, 0, seeds=5), plateau(1, 1, seeds=5)
    # Its mean is 3.7 standard errors below 0.9: beyond t at 0.05/2, and within t at 0.05/5.
    short[4, 4] = 0.9 + 0.02 * (np.arange(-2, 3) - 3.7 * math.sqrt(0.5))
    few, many = ({1: short} | dict.fromkeys(range(2, last + 1), good) for last in (2, 5))
    assert holds(axis(few), "adafm", 0.9).verdict == "refuted"
    assert holds(axis(many), "adafm", 0.9).verdict == "inconclusive"


def lead_over(axis, own, other, change=lambda scores: None):
    """Of two optimizers whose one good cell is so at these levels, of 1 to 1e8."""
    scores = {
        10**at: {
            name: plateau(0 if at in good else at - 4, 0 if at in good else 3, 0, 5)
            for name, good in [("adafm", own), ("rsgda", other)]
        }
        for at in range(9)
    }
    change(scores)
    return tolerates_more(axis(scores), "adafm", {"RSGDA": ["rsgda"]}, 0.9)


@pytest.mark.parametrize(
    ("own", "other", "verdict", "scope"),
    [
        (range(1, 6), range(2, 5), "supported", None),
        (range(1, 5), range(2, 5), "inconclusive", None),
        (range(2, 5), range(9), "refuted", None),
        (range(1, 8), range(3), "supported", "range"),
    ],
)
def test_a_lead_in_tolerance_must_exceed_the_grids_error(axis, own, other, verdict, scope):
    outcome = lead_over(axis, own, other)
    assert (outcome.verdict, outcome.scope) == (verdict, scope)
    borders = sum((levels[0] > 0) + (levels[-1] < 8) for levels in (own, other))
    assert outcome.evidence[0].threshold.value == pytest.approx(2 * math.sqrt(borders / 12))


def test_a_failed_trial_that_could_close_the_gap_widens_the_margin(axis):
    def fail(scores):
        scores[10]["rsgda"][4, 4] = np.inf

    failed = lead_over(axis, range(1, 6), range(2, 5), fail)
    assert failed.evidence[0].doubt.unknown >= 1
    assert failed.verdict == "inconclusive"


def test_a_lead_that_rests_on_one_seed_at_some_level_says_why_it_has_no_interval(axis):
    def fail(scores):
        scores[1000]["adafm"][4, 4, 1:] = np.inf

    outcome = lead_over(axis, range(1, 8), range(2, 5), fail)
    assert math.isnan(outcome.evidence[0].estimate.lo)
    assert "adafm has 1 unfinished cell" in verdicts.reason(outcome)


def test_levels_have_summary_rows_and_stay_out_of_all_else(tmp_path):
    findings = found(store_with_levels(tmp_path, axes=lambda *_: {"gamma": RATES}, has_y=False))
    assert findings.summary["task"].nunique() == 5
    assert {*findings.differences["task"], *findings.importance["task"]} == {"t"}
    assert findings.transfer["tasks"].tolist() == [1, 1]
    assert {claim.task for claim in findings.claims} == {"t", None}
    table = findings.tolerance.set_index("optimizer")
    assert table[[*TOLERANCES, "drift_gamma", "rank"]].T.to_dict("list") == {
        "adafm": [4, 4, 4, 0, 1],
        "rsgda": [3, 3, 3, -1, 2],
    }


def test_a_window_limits_the_widest_cell_and_the_levels_that_have_a_centre(tmp_path):
    store = store_with_levels(tmp_path, axes=lambda *_: {"gamma": RATES}, has_y=False)
    row = found(store, window={"lr": (100, 1e4)}).tolerance.set_index("optimizer").loc["rsgda"]
    assert row[[*TOLERANCES, "widest_cell"]].tolist() == [3, 3, 1.5, "lr = 100"]
    assert row["drift_gamma_levels"] == 0


def test_a_drift_is_doubted_where_the_window_cuts_the_region_along_the_other_rate(tmp_path):
    def axes(optimizer, _):
        return {"gamma": RATES[1:-1], "lambda": RATES[3:5]} if optimizer == "rsgda" else None

    findings = found(store_with_levels(tmp_path, values=[0.1, 1, 10], axes=axes))
    assert warnings_of(findings)[-1] == (
        "t along loss_scale: the window cuts the good region of rsgda along λ, which can bias the "
        "drift of γ beyond its interval."
    )


def test_only_cells_that_every_level_has_count(tmp_path):
    def axes(_, place):
        return {"gamma": [rate for rate in RATES if place != 1 or rate != 1], "lambda": RATES[2:7]}

    row = found(store_with_levels(tmp_path, axes=axes, values=[0.1, 1, 10])).tolerance.iloc[0]
    assert (row["optimizer"], row["shared_cells"], row["widest_tolerance"]) == ("adafm", 40, 2)
    assert math.isnan(row["default_tolerance"])


def test_levels_from_several_stores_need_no_seed_in_common(tmp_path):
    def part(name, seeds, places):
        def axes(_, place):
            return {"gamma": RATES} if place in places else None

        return store_with_levels(tmp_path / name, seeds=seeds, axes=axes, has_y=False)

    table = found(part("a", [0, 1, 2], (-2, -1, 0)), part("b", [7, 8], (1, 2))).tolerance
    row = table.set_index("optimizer").loc["rsgda"]
    assert row[[*TOLERANCES, "drift_gamma", "seeds"]].tolist() == [3, 3, 3, -1, 2]
    assert math.isnan(row["drift_lambda"])


def test_a_missing_trial_is_never_scored_and_does_not_move_the_tuned_cell(tmp_path):
    def score(optimizer, params, place, seed):
        if params["gamma"] == 1 and (optimizer, place, seed) == ("adafm", 1, 0):
            return Result("failed", None, None, 0)
        unrun = (optimizer, place) == ("rsgda", 2)
        return None if unrun else square(optimizer, params, place, seed)

    store = store_with_levels(tmp_path, score, axes=lambda *_: {"gamma": RATES}, has_y=False)
    table = found(store).tolerance.set_index("optimizer")
    assert table.loc["adafm", [*TOLERANCES, "tuned_cell"]].tolist() == [4, 4, 4, "lr = 1"]
    assert table.loc["rsgda", [*TOLERANCES, "rank"]].isna().all()


def test_one_step_says_nothing_about_an_axis_of_length(tmp_path):
    store = store_with_levels(tmp_path, axis="steps", axes=lambda *_: {"gamma": [1.0]})
    findings = found(store, at_step=20)
    assert findings.tolerance.empty
    assert findings.notes == [
        "Left out: t along steps, since all of its levels would be scored after the same length."
    ]


def test_a_lead_is_on_the_seeds_that_each_rival_has(axis):
    """What was worked out against one rival must not serve against another with fewer seeds."""
    own, short = plateau(0, 0, seeds=4), plateau(0, 0, seeds=4)
    own[..., 3], short[..., 3] = 0.2, np.inf
    scores = {"adafm": own, "whole": plateau(0, 0, seeds=4), "short": short}
    levels = axis(dict.fromkeys([1, 10], scores))
    strict, lax = (Tolerance(levels, "adafm", good) for good in (0.9, 0.1))
    found = [strict.widest("whole")[0], strict.widest("short")[0], lax.widest("whole")[0]]
    assert found == [0.75, 1, 1]


@pytest.mark.parametrize("rates", [RATES[2:-2], RATES[1:-3]])
def test_levels_share_a_plane_only_if_their_cells_lie_alike(tmp_path, rates):
    def axes(optimizer, place):
        return dict.fromkeys(["gamma", "lambda"], rates if place == 1 else RATES[2:-2])

    store = store_with_levels(tmp_path, square, axes=axes)
    every = Comparisons(sources.read([store]), AnalysisOptions()).every.values()
    assert len({id(one.plane) for one in every}) == 1 + (rates != RATES[2:-2])
    for one in every:
        grid = one.landscapes["adafm"].grid
        assert one.plane.window["gamma"] == (grid.cells["gamma"].min(), grid.cells["gamma"].max())
        assert grid.cells.iloc[grid.default][["gamma", "lambda"]].tolist() == [1, 1]
