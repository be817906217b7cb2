"""Searches on planted landscapes, and what the analysis may make of their trials."""

import itertools

import numpy as np
import optuna
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustness.analysis.measures.searches import expected_best, median_wait
from robustness.exchange.exporting import export_optuna
from robustness.exchange.importing import import_sweep
from robustness.exchange.request import ImportOptions
from robustness.report.cautions import warnings_of
from robustness.report.searches import sentence
from robustness.store import load_trials

pytestmark = pytest.mark.slow

EVEN_ONLY = ["good_share", "mean_regret", "diverged_share", "good_area", "best_of_5", "rank"]


def search(sampler, trials, **keys):
    return {"search": {"sampler": sampler, "trials": trials}, **keys}


def proposals(trials):
    return sorted((t.seed, t.suggestion, t.trial_id, *t.params.values()) for t in trials)


@pytest.mark.parametrize("sampler", ["tpe", "sobol", "random"])
def test_a_resumed_or_lengthened_search_proposes_the_same(plan, sweep, tmp_path, sampler):
    def study(trials):
        return plan({"corner": search(sampler, trials, order=["a", "b"])}, seeds=2)

    whole = sweep(study(28), tmp_path / "whole")
    assert len(whole) == 2 * 28
    pieces = sweep(study(19), tmp_path / "cut", stop=21, pack=5)
    pieces += sweep(study(19), tmp_path / "cut", fails=lambda trial: trial.suggestion == 15)
    pieces += sweep(study(28), tmp_path / "cut", pack=3)
    assert sorted(set(proposals(pieces))) == proposals(whole)
    assert set(load_trials(tmp_path / "cut")["status"]) <= {"ok", "diverged"}
    assert sweep(study(28), tmp_path / "cut") == []


def test_sobol_points_fall_one_in_each_box(plan, sweep, tmp_path):
    trials = sweep(plan({"disc": search("sobol", 16)}, seeds=1), tmp_path)
    rates = np.log10([[t.params["gamma"], t.params["lambda"]] for t in trials])
    assert len({tuple(box) for box in (rates + 4) // 1.5}) == 16


@pytest.mark.parametrize("task", ["gain", "loss"])
def test_tpe_goes_where_scores_are_good(plan, sweep, tmp_path, task):
    sweep(plan({"peak": search("tpe", 40)}, tasks=[task]), tmp_path)
    means = load_trials(tmp_path).groupby(load_trials(tmp_path)["suggestion"] // 8)["score"].mean()
    assert abs(means[4]) > 2 * abs(means[0])


@pytest.fixture(scope="module")
def mixed(plan, sweep, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    searches = {"tall-peak": search("tpe", 24), "ridge": search("sobol", 64)}
    sweep(plan({"disc": None, **searches}, 7), folder)
    return folder


def test_tpe_trials_change_no_measure_and_get_none(plan, sweep, findings, mixed, tmp_path):
    sweep(plan({"disc": None, "ridge": search("sobol", 64)}, 7), tmp_path)
    without, found = findings(tmp_path), findings(mixed, subject="tall-peak")
    rows = found.summary.set_index("optimizer")
    expected = without.summary.set_index("optimizer")
    pd.testing.assert_frame_equal(rows.loc[expected.index], expected, check_dtype=False)
    assert rows.loc["tall-peak", [*EVEN_ONLY, "best", "best_heldout"]].isna().all()
    assert "tall-peak" not in {*found.importance["optimizer"], *found.differences["other"]}
    assert {claim.outcome.verdict for claim in found.claims} == {"inconclusive"}
    assert any("beyond s*" in warning for warning in warnings_of(found))
    # A sample never reaches the ends of its range, which must not cut the grid's outer cells off.
    assert rows.loc["disc", "cells_in_window"] == 49


def test_the_count_is_that_of_the_first_good_trial(findings, mixed):
    found = findings(mixed)
    row = found.summary.set_index("optimizer").loc["tall-peak"]
    trials = load_trials(mixed).query("optimizer == 'tall-peak'")
    firsts = trials[trials["score"] >= row["good_score"]].groupby("seed")["suggestion"].min() + 1
    counts = row[["trials_to_good_min", "trials_to_good", "trials_to_good_max"]]
    assert counts.tolist() == sorted(firsts)
    curve = found.search_curves.query("optimizer == 'tall-peak'")
    assert curve["trials"].tolist() == list(range(1, 25))
    assert curve["best_quality"].is_monotonic_increasing
    assert f"needs {firsts.median():.0f} trial" in sentence(found.searches["gain"][0])


def test_a_search_that_never_works_gets_no_count(plan, sweep, findings, tmp_path):
    sweep(plan({"tall-disc": None, "peak": search("tpe", 8)}, 5), tmp_path)
    found = findings(tmp_path)
    assert found.summary["trials_to_good"].isna().all()
    assert sentence(*found.searches["gain"]) == (
        "peak (tpe) has no good trial in 8, on any of its 3 seeds."
    )


def test_tpe_alone_says_that_its_mark_flatters(plan, sweep, findings, tmp_path):
    sweep(plan({"disc": search("tpe", 24)}), tmp_path, stop=60)
    found = findings(tmp_path)
    [row] = found.summary.to_dict("records")
    assert row["s_star"] == pytest.approx(
        load_trials(tmp_path).groupby("seed")["score"].max().mean()
    )
    assert (row["seeds"], row["unrun"]) == (3, 12)
    assert any("not held out" in warning for warning in warnings_of(found))


@given(st.lists(st.sampled_from([0, 0.2, 0.5, 1.0]), min_size=1, max_size=5))
def test_an_even_sample_is_taken_over_all_its_orders(quality):
    best = np.maximum.accumulate(list(itertools.permutations(quality)), axis=1)
    trials = np.arange(1, len(quality) + 1)
    np.testing.assert_allclose(expected_best(np.array(quality), trials), best.mean(axis=0))
    half = trials[(best == 1).mean(axis=0) >= 0.5]
    assert median_wait(quality.count(1), len(quality)) == min(half, default=np.inf)


def test_a_search_stays_one_through_export_and_import(findings, mixed, tmp_path):
    export_optuna(mixed, storage := str(tmp_path / "sweep.log"))
    import_sweep(storage, tmp_path / "back", ImportOptions())
    columns = ["sampler", "trials_to_good", "s_star"]
    before, after = (
        findings(one).summary.set_index("optimizer")[columns].sort_index()
        for one in (mixed, tmp_path / "back")
    )
    pd.testing.assert_frame_equal(after, before)


@pytest.mark.parametrize(
    ("sampler", "asked", "even"),
    [("TPESampler", None, False), ("RandomSampler", None, True), ("RandomSampler", "tpe", False)],
)
def test_an_imported_tpe_study_has_no_share(findings, tmp_path, sampler, asked, even):
    path = str(tmp_path / "sweep.log")
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path)),
        sampler=getattr(optuna.samplers, sampler)(seed=0),
    )
    study.optimize(lambda t: t.suggest_float("a", 0, 1) + t.suggest_float("b", 0, 1), 14)
    notes = import_sweep(path, tmp_path / "store", ImportOptions(sampler=asked)).notes
    assert findings(tmp_path / "store").summary["good_share"].notna().item() == even
    assert any("with --sampler tpe" in note for note in notes) == even
