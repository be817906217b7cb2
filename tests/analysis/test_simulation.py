"""Intervals and verdicts on planted landscapes. `pytest -s` prints the rates."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulation import frame

from robustness.analysis.claims.beats import beats
from robustness.analysis.claims.wider import wider
from robustness.analysis.intervals import held_out_interval
from robustness.analysis.measures import summary

pytestmark = pytest.mark.slow

SEEDS = 5
# Of each landscape. The rates in the docs take 200.
STUDIES = int(os.environ.get("STUDIES", "200"))
FIXED = {"RSGDA": ["rsgda"], "VRAdaGDA": ["vradagda"]}
# Widths of the hill (one for each β), its steepness, the noise of a trial, the noise that a seed's
# trials share, and the chance of diverging at the two largest γ.
LANDSCAPES = {
    "plateau": ([3], 4, 0.05, 0, 0.3),
    "peak": ([3], 2, 0.03, 0, 0.3),
    "noisy": ([3], 4, 0.15, 0, 0),
    "lucky seeds": ([3], 4, 0.04, 0.05, 0),
    "three betas": ([3, 2.9, 2], 4, 0.05, 0, 0),
}


@pytest.fixture
def draw(hill):
    rng = np.random.default_rng(0)

    def scores(landscape, seeds=SEEDS):
        widths, power, noise, shared, diverging = LANDSCAPES[landscape]
        truth = np.stack([hill(width=w, power=power) for w in widths])[..., None]
        found = truth * rng.normal(1, shared, seeds) + rng.normal(
            0, noise, (*truth.shape[:3], seeds)
        )
        found[:, -2:][rng.random(found[:, -2:].shape) < diverging] = np.nan
        return found

    return scores


def truth_of(scores):
    """The measures by their definitions, on so many seeds that noise is gone."""
    filled = np.nan_to_num(scores)
    best = filled.mean(axis=-1).max()
    quality = (filled / best).clip(0, 1)
    cells, good = quality.mean(axis=-1), (quality >= 0.9).mean(axis=-1)
    side = np.array([0.5, 1, 1, 1, 1, 1, 0.5])
    below = np.linspace(0, 1, cells.size + 1)
    return {
        "best_heldout": best,
        "good_share": good.mean(),
        "mean_regret": 1 - cells.mean(),
        "diverged_share": np.isnan(scores).mean(),
        "default_quality": cells[0, 4, 4],
        "good_area": (side @ good @ side).max(),
        "gamma_width": (side @ good).max(),
    } | {f"best_of_{n}": np.sort(cells.ravel()) @ np.diff(below**n) for n in summary.DRAWS}


def test_intervals_cover_the_truth_with_five_seeds(comparison, draw):
    hits = []
    for landscape in LANDSCAPES:
        truth = truth_of(draw(landscape, 20_000))
        for _ in range(STUDIES):
            task = comparison({"a": draw(landscape)})
            # The widths take half of the time, and have a test of their own.
            task.plane = replace(task.plane, rate_widths={})
            found = summary.estimates(task, "a", 0.9)
            found["best_heldout"] = held_out_interval(summary.held_out_best(task.graded("a")))
            del found["gamma_width"], found["lambda_width"]
            covered = {name: one.lo <= truth[name] <= one.hi for name, one in found.items()}
            hits.append({"landscape": landscape, **covered})
    coverage = pd.DataFrame(hits).groupby("landscape").mean().T
    print(coverage.assign(all=coverage.mean(axis=1)))
    assert (coverage.mean(axis=1) >= 0.9).all()
    assert (coverage >= 0.9 - 2 * np.sqrt(0.9 * 0.1 / STUDIES)).all(axis=None)


def test_the_interval_of_a_minimizations_width_covers_the_truth(comparison, draw):
    hits = []
    for landscape in LANDSCAPES:
        truth = truth_of(draw(landscape, 20_000))["gamma_width"]
        tasks = (comparison({"a": draw(landscape)}, has_y=False) for _ in range(STUDIES * 3 // 20))
        found = [summary.estimates(task, "a", 0.9)["gamma_width"] for task in tasks]
        hits += [one.lo <= truth <= one.hi for one in found]
    print("gamma_width:", np.mean(hits))
    assert np.mean(hits) >= 0.9


def test_identical_optimizers_are_rarely_told_apart(comparison, draw):
    supported = []
    for landscape in LANDSCAPES:
        for _ in range(STUDIES // 4):
            task = comparison({"a": draw(landscape), "twin": draw(landscape)})
            rivals = {"its twin": ["twin"]}
            outcomes = wider(task, "a", rivals, 0.9), beats(task, "a", rivals)
            supported.append([outcome.verdict == "supported" for outcome in outcomes])
    print("wider, beats-tiada:", rates := np.mean(supported, axis=0))
    assert (rates <= 0.07).all()


def test_a_clearly_wider_optimizer_is_found(comparison, hill):
    rng = np.random.default_rng(0)
    widths, found = {"adafm": 7, "rsgda": 2.5, "vradagda": 2.5}, []
    for _ in range(STUDIES // 4):
        truths = {name: hill((6, 6), width, side=13)[..., None] for name, width in widths.items()}
        task = comparison({n: t + rng.normal(0, 0.02, (13, 13, SEEDS)) for n, t in truths.items()})
        found.append(wider(task, "adafm", FIXED, 0.9).verdict == "supported")
    print("found:", np.mean(found))
    assert np.mean(found) >= 0.9


def scenario(claim, name):
    return next(one for one in frame.scenarios() if (one.claim, one.name) == (claim, name))


@pytest.mark.parametrize(
    ("claim", "name", "studies"),
    [
        ("untuned", "diverging at large γ", 60),
        ("untuned", "collapsing at large γ", 60),
        ("untuned", "skewed", 60),
        ("beats", "5% diverging anywhere", 60),
        ("wider", "sharp rectangles", 30),
        ("transfers", "normal", 15),
        ("holds", "normal, all levels at 0.9", 8),
        ("tolerates-more", "sharp borders", 8),
    ],
)
def test_on_the_boundary_a_verdict_is_rare(claim, name, studies):
    found = frame.shares(scenario(claim, name), "boundary", studies)
    assert max(found.values()) <= frame.most_allowed(studies)


@pytest.mark.parametrize("claim", ["untuned", "beats", "wider", "transfers"])
def test_clear_of_the_boundary_it_is_usual(claim):
    assert frame.shares(scenario(claim, "normal"), "true", 5)["supported"] >= 0.6
    assert frame.shares(scenario(claim, "normal"), "false", 5)["refuted"] >= 0.6


@pytest.mark.parametrize(
    ("claim", "name"), [("holds", "normal, all levels at 0.9"), ("tolerates-more", "sharp borders")]
)
def test_a_claim_about_an_axis_is_refuted_where_it_is_false(claim, name):
    assert frame.shares(scenario(claim, name), "false", 2)["refuted"] == 1
