import numpy as np
import pytest
from scipy import stats

from robustness.analysis.claims import obstacles
from robustness.analysis.claims.beats import beats
from robustness.analysis.claims.evidence import Claim, ClaimEvidence, Evidence, Threshold
from robustness.analysis.claims.judging import with_holm
from robustness.analysis.claims.rivals import labels_of
from robustness.analysis.claims.transfers import transfers
from robustness.analysis.claims.untuned import untuned
from robustness.analysis.claims.wider import wider
from robustness.analysis.intervals import Estimate
from robustness.analysis.intervals.adjustment import holm
from robustness.report import verdicts
from robustness.study.resolved import Method

FIXED = {"RSGDA": ["rsgda"], "VRAdaGDA": ["vradagda"]}
TIADA = {"TiAda": ["tiada"]}


def square(reach, at=4, height=1.0, seeds=5):
    """Good on a square about `at`; position 4 is γ = λ = 1."""
    scores = np.random.default_rng([reach, at]).normal(0, 0.005, (9, 9, seeds))
    scores[at - reach : at + reach + 1, at - reach : at + reach + 1] += height
    return scores


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        (square(1), "supported"),
        (square(1, at=1), "refuted"),
        (square(1, at=1) + square(0) * [0.8, 1, 0.85, 0.95, 0.9], "inconclusive"),
        (square(1, seeds=2), "inconclusive"),
        (square(1, at=1)[:4, :4], "inconclusive"),
    ],
)
def test_untuned(comparison, scores, verdict):
    assert untuned(comparison({"adafm": scores}), "adafm", 0.9).verdict == verdict


@pytest.mark.parametrize(
    ("reaches", "verdict"),
    [
        ((3, 0, 1), "supported"),
        ((1, 0, 3), "refuted"),
        ((1, 0, 1), "inconclusive"),
        ((3, 0, 3), "inconclusive"),
        ((3, 0), "inconclusive"),
        ((0, 3), "refuted"),
    ],
)
def test_wider_needs_a_clear_win_over_both_rivals_and_one_clear_loss_refutes_it(
    comparison, reaches, verdict
):
    scores = dict(zip(["adafm", "rsgda", "vradagda"], map(square, reaches), strict=False))
    found = wider(comparison(scores), "adafm", FIXED, 0.9)
    assert (found.verdict, found.scope) == (verdict, None)


def test_the_margin_is_twice_the_error_of_both_grids(comparison):
    rival = square(2)
    rival[2] = 0
    task = comparison({"adafm": square(2), "rsgda": rival})
    (found,) = wider(task, "adafm", FIXED, 0.9).evidence
    assert found.estimate.lo == pytest.approx(25 - 20)
    sides = np.array([5, 5, 5, 5, 5, 5, 4, 4])
    assert found.threshold.value == pytest.approx(2 * (sides @ sides / 12) ** 0.5)
    assert found.verdict == "inconclusive"


def test_a_win_over_a_region_that_the_edge_cuts_holds_in_this_window_only(comparison):
    task = comparison({"adafm": square(3), "rsgda": square(0, at=0), "vradagda": square(0)})
    found = wider(task, "adafm", FIXED, 0.9)
    assert (found.verdict, found.scope) == ("supported", "window")


def test_a_rivals_missing_cells_are_not_taken_for_bad_ones(comparison):
    rival = square(3)
    rival[1:7] = np.inf
    task = comparison({"adafm": square(3), "rsgda": rival, "vradagda": square(0)})
    assert wider(task, "adafm", FIXED, 0.9).verdict == "inconclusive"


@pytest.mark.parametrize(("sign", "direction"), [(1, "max"), (-1, "min")])
@pytest.mark.parametrize(
    ("height", "verdict"), [(0.8, "supported"), (1.2, "refuted"), (1, "inconclusive")]
)
def test_beats(comparison, sign, direction, height, verdict):
    scores = {"adafm": sign * square(1), "tiada": sign * square(1, at=2, height=height)}
    assert beats(comparison(scores, direction=direction), "adafm", TIADA).verdict == verdict


def test_rounding_is_no_lead(comparison):
    scores = {"adafm": np.full((1, 3, 5), 0.1), "tiada": np.full((1, 2, 5), 0.1)}
    assert beats(comparison(scores), "adafm", TIADA).verdict == "inconclusive"


def test_a_loser_with_a_failed_cell_has_not_lost(comparison):
    tiada = square(1, height=0.5)
    tiada[0, 0] = np.inf
    found = beats(comparison({"adafm": square(1), "tiada": tiada}), "adafm", TIADA)
    assert found.verdict == "inconclusive"
    assert found.obstacles == [obstacles.UnfinishedCells("tiada", 1)]


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        ({"adafm": square(1, at=5)}, "supported"),
        ({"adafm": square(1, at=1)}, "refuted"),
        ({"adafm": square(1, height=0.3), "better": square(0)}, "refuted"),
        ({"adafm": square(1, height=-1) - 1}, "inconclusive"),
    ],
)
def test_transfers(comparison, second, verdict):
    tasks = [comparison({"adafm": square(1)}, name="a"), comparison(second, name="b")]
    assert transfers(tasks, "adafm").verdict == verdict


def test_rivals_are_known_by_their_method_and_imports_by_their_label():
    optimizers = {
        "tiada": Method(use="sgda", code="sgda 1"),
        "official": Method(use="tiada-coord", code="tiada-coord 1"),
        "RSGDA": Method(use="RSGDA"),
    }
    assert labels_of("TiAda", optimizers) == ["official"]
    assert labels_of("RSGDA", optimizers) == ["RSGDA"]
    assert labels_of("TiAda", optimizers | {"mine": Method(use="tiada", code="t")}) == ["mine"]


@pytest.mark.parametrize("jitter", [0, 1e-15])
@pytest.mark.parametrize("seeds", [3, 4, 5])
def test_seeds_that_agree_decide_only_from_five_on(comparison, seeds, jitter):
    scores = square(1, seeds=seeds).round() + jitter * np.arange(seeds)
    tasks = [comparison({"adafm": scores, "tiada": scores / 2}, name=name) for name in "ab"]
    for found in (
        untuned(tasks[0], "adafm", 0.9),
        wider(tasks[0], "adafm", TIADA, 0.9),
        beats(tasks[0], "adafm", TIADA),
        transfers(tasks, "adafm"),
    ):
        if seeds < 5:
            assert (found.verdict, found.p) == ("inconclusive", 1)
            assert found.obstacles == [obstacles.SeedsAgree(seeds)]
        else:
            assert found.verdict == "supported"
            assert "a chance of up to 45%" in verdicts.reason(found)


def part(values, threshold, level=0.95):
    """Evidence from scipy's t interval, and what that says at this level."""
    test = stats.ttest_1samp(values, 0)
    estimate = Estimate(values.mean(), *test.confidence_interval())
    lo, hi = test.confidence_interval(level)
    at = threshold.value
    met, contradicted = {
        "at least": (lo >= at, hi < at),
        "at most": (hi <= at, lo > at),
        "above": (lo > at, hi < -at),
    }[threshold.relation]
    return Evidence("figure", estimate, threshold, len(values)), met, contradicted


def test_p_is_at_most_5_percent_just_where_the_intervals_decide():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(100):
        count = rng.integers(1, 4)
        drawn = [
            (rng.normal(rng.normal(0, 2), 1, rng.integers(3, 9)), Threshold(relation, rng.random()))
            for relation in rng.choice(["at least", "at most", "above"], count)
        ]
        parts = [part(*one) for one in drawn]
        outcome = ClaimEvidence([evidence for evidence, _, _ in parts])
        expected = "supported" if all(met for _, met, _ in parts) else "inconclusive"
        if any(part(*one, level=1 - 0.05 / count)[2] for one in drawn):
            expected = "refuted"
        assert (outcome.verdict, outcome.p <= 0.05) == (expected, expected != "inconclusive")
        seen.add(expected)
        for (values, threshold), evidence in zip(drawn, outcome.evidence, strict=True):
            if threshold.relation != "above":
                assert evidence.p == pytest.approx(stats.ttest_1samp(values, threshold.value)[1])
    assert len(seen) == 3


def lead(value):
    return Evidence("lead", Estimate(value, value - 1, value + 1), Threshold("above", 0), 5)


def test_a_refutation_that_is_one_of_two_chances_says_why_it_falls_short():
    found = ClaimEvidence([lead(-1.1), lead(3)])
    assert (found.verdict, found.p) == ("inconclusive", 2 * lead(-1.1).p)
    assert "one must do so at p ≤ 0.025, and the nearest has 0.038" in verdicts.reason(found)


def test_holm_steps_down_and_skips_what_was_not_tested():
    assert holm([0.03, None, 0.01, 0.04, 0.9, 0.011]) == [
        pytest.approx(p) for p in [0.09, None, 0.05, 0.09, 0.9, 0.05]
    ]
    outcomes = [ClaimEvidence([lead(value)]) for value in (-1.1, 3, 0.5)] + [ClaimEvidence()]
    weak, strong, _, untested = with_holm([Claim("beats", "t", "a", one) for one in outcomes])
    assert (weak.outcome.verdict, verdicts.headline(weak)) == ("refuted", "inconclusive")
    assert (strong.adjusted, strong.p_holm) == ("supported", 3 * lead(3).p)
    assert (untested.adjusted, untested.p_holm) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("cell", "diverging", "seeds", "verdict"),
    [
        ((5, 4), 2, 5, "inconclusive"),
        ((2, 2), 1, 5, "inconclusive"),
        ((1, 1), 1, 5, "supported"),
        ((5, 0), 2, 5, "supported"),
        ((6, 4), 2, 5, "supported"),
        ((5, 4), 5, 5, "supported"),
        ((5, 4), 2, 32, "supported"),
    ],
)
@pytest.mark.parametrize("lost", [np.nan, 0.1], ids=["diverged", "collapsed"])
def test_a_cell_beside_erratic_ones_may_fail_too(comparison, cell, diverging, seeds, verdict, lost):
    scores = square(0, seeds=seeds)
    scores[*cell] = 0.8
    scores[*cell, :diverging] = lost
    task = comparison({"adafm": scores, "tiada": square(1, at=2, height=0.8, seeds=seeds)})
    task.best_count = 1
    found = untuned(task, "adafm", 0.9)
    assert found.verdict == beats(task, "adafm", TIADA).verdict == verdict
    reverse = beats(task, "tiada", {"adafm": ["adafm"]})
    assert (reverse.verdict == "refuted") == (verdict == "supported")
    if verdict == "inconclusive":
        assert found.evidence[0].estimate.lo == pytest.approx(0.05 ** (1 / 5))
        assert "At nearby rates some seeds of adafm diverge" in verdicts.reason(found)


@pytest.mark.parametrize("beside", [[0.1, 0.7, 0.7, 0.7, 0.7], [0.3, 0.9, 0.9, 0.9, 0.9]])
def test_a_neighbour_that_is_merely_uneven_has_not_collapsed(comparison, beside):
    scores = square(0)
    scores[5, 4] = beside
    found = untuned(comparison({"adafm": scores}), "adafm", 0.9)
    assert (found.verdict, found.evidence[0].unsteady) == ("supported", ())


@pytest.mark.parametrize("height", [1, 0.6, 0.3])
def test_a_stronger_optimizer_hides_no_collapse_of_a_weaker_one(comparison, height):
    scores = square(1, height=0.8 * height) + square(0, height=0.2 * height)
    rival, strongest = square(1, at=2, height=0.85 * height), square(1, at=6)
    for lost, verdict in [(scores[5, 4, 0], "supported"), (0, "inconclusive")]:
        scores[5, 4, 0] = lost
        task = comparison({"adafm": scores.copy(), "tiada": rival, "adam": strongest})
        assert beats(task, "adafm", TIADA).verdict == verdict


def test_a_collapse_that_the_best_cell_shares_does_not_cancel_out(comparison):
    """Held out, the lost seed lowers s* too, so the quality is 1 with any seed deleted."""
    scores = square(0, seeds=8)
    scores[4, 4, 3] = 0
    task = comparison({"adafm": scores, "tiada": square(0, at=2, height=0.98, seeds=8)})
    task.best_count = 1
    found = untuned(task, "adafm", 0.9)
    assert found.evidence[0].estimate.value == pytest.approx(1, abs=0.02)
    assert found.verdict == "inconclusive"


def test_an_allowance_for_diverging_gives_agreeing_seeds_no_more_say(comparison):
    scores = square(1, seeds=3).round()
    scores[2, 3, 0] = np.nan
    task = comparison({"adafm": scores / 2, "tiada": square(1, at=2, seeds=3).round()})
    for found in (untuned(task, "adafm", 0.9), beats(task, "adafm", TIADA)):
        assert found.evidence[0].unsteady == ("adafm",)
        assert (found.verdict, found.obstacles) == ("inconclusive", [obstacles.SeedsAgree(3)])
