"""`run --until-decided`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from robustness import load_trials
from robustness.analysis.findings import find
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.store import Store
from robustness.study.confirmation import FIRST_FRESH_SEED, MOST_SEEDS, looks_up_to
from robustness.training.randomness import Stream, stream_seed

pytestmark = pytest.mark.slow

UNTUNED, BEATS, CONFIRM = ("untuned", "toy"), ("beats-tiada", "toy"), "--until-decided"


def fresh(claim):
    return claim["figures"][0].get("fresh")


def frozen(lab):
    return Store.open(lab.out).manifest.confirmations


@pytest.mark.parametrize(
    ("most", "looks"), [(5, [5]), (30, [5, 10, 20, 30]), (40, [5, 10, 20, 40])]
)
def test_looks_double_up_to_the_most(most, looks):
    assert looks_up_to(most) == looks


def test_no_stream_of_a_fresh_seed_is_one_of_a_studys_seed():
    def streams(seeds):
        return {stream_seed(seed, one, t) for seed in seeds for one in Stream for t in range(7)}

    seeds = [FIRST_FRESH_SEED, FIRST_FRESH_SEED + MOST_SEEDS]
    assert min(seeds) >= 2**32
    assert not streams(seeds) & streams(seed % 2**32 for seed in seeds)


def test_an_open_claim_is_settled_by_its_own_few_cells_which_enter_nothing_else(lab):
    lab.default = 0.95
    lab.run()
    before = find(sources.read([lab.out]), AnalysisOptions())
    assert lab.claims()[UNTUNED]["verdict"] == "inconclusive"
    lab.sweeps = 0
    trained = lab.run(CONFIRM)
    claim = lab.claims()[UNTUNED]
    assert (claim["adjusted"], lab.sweeps) == ("supported", 1)
    assert f"on {fresh(claim)['seeds']} fresh seeds" in claim["reason"]
    assert 5 < fresh(claim)["seeds"] < 40

    rows = load_trials(lab.out).query("optimizer == 'adafm'")
    new = rows.query("sampler == 'confirm'")
    assert set(new["gamma"]) == set(new["lambda"]) == {1, 10}
    rows = rows[(rows["gamma"] == rows["lambda"]) & rows["gamma"].isin([1, 10])]
    rows = rows.assign(gain=np.log10(rows["initial_score"] / rows["score"]))
    gains = rows.pivot(index="seed", columns="gamma", values="gain").dropna()
    both, gain = gains[1] - 0.9 * gains[10], gains[10].iloc[:3].mean()
    (figure,), count = claim["figures"], len(values := both.iloc[3:])
    error = max(both.std(), values.std()) * (1 / count + (1 / 3) ** 2 / 3) ** 0.5

    def end(side, p):
        """Of the interval at this level, as the manual defines it."""
        t, skew = stats.t.isf(p / 4 / 2, count - 1), max(side * both.skew(), 0)
        reach = error * (t + skew * (2 * t**2 + 1) / 6 / count**0.5)
        return 0.9 + (values.mean() + side * reach) / gain

    expected = [end(0, 0.05), end(-1, 0.05), end(1, 0.05), end(-1, claim["p"])]
    assert [figure["value"], figure["lo"], figure["hi"], 0.9] == pytest.approx(expected)
    assert 4 * stats.ttest_1samp(values, 0).pvalue <= claim["p"] * (1 + 1e-6) <= 0.05

    after = find(sources.read([lab.out]), AnalysisOptions())
    pd.testing.assert_frame_equal(after.summary, before.summary)
    _, said = lab.cli("status", lab.out)
    assert "150 trials done" in said and "other trials" not in said
    assert f"to confirm claims: {len(trained)} trials done" in said
    assert lab.run(CONFIRM) == lab.run() == []
    assert lab.claims()[UNTUNED] == claim


@pytest.mark.parametrize(("noise", "is_firm"), [(0.03, False), (0.01, True)])
def test_a_narrow_verdict_is_confirmed_too_and_a_firm_one_is_not(lab, noise, is_firm):
    lab.default, lab.noise = 1.0, noise
    lab.write(seeds=5, optimizers=["adafm"])
    lab.run()
    claim = lab.claims()[UNTUNED]
    assert claim["adjusted"] == "supported" and (claim["p"] <= 0.005) == is_firm
    assert bool(lab.run(CONFIRM)) != is_firm
    claim = lab.claims()[UNTUNED]
    assert claim["adjusted"] == "supported" and bool(fresh(claim)) != is_firm
    assert not lab.run(CONFIRM)


def test_a_killed_run_takes_the_same_looks(lab, tmp_path):
    lab.run()
    shutil.copytree(lab.out, tmp_path / "copy")
    whole, looks = lab.run(CONFIRM), frozen(lab)
    lab.out, lab.stop_after = tmp_path / "copy", 17
    first = lab.run(CONFIRM, status=130)
    assert frozen(lab)[0].contrast == looks[0].contrast
    lab.stop_after = None
    assert sorted(first + lab.run(CONFIRM)) == sorted(whole)
    assert frozen(lab) == looks


def test_a_failed_trial_delays_its_look_and_a_diverged_one_scores_its_start(lab):
    lab.run()
    lab.fails = lambda trial: trial.seed == FIRST_FRESH_SEED + 7 and trial.params["gamma"] == 1
    lab.diverges = lambda trial: trial.seed == FIRST_FRESH_SEED and trial.params["gamma"] == 1
    lab.run(CONFIRM, status=1)
    assert "1 failed on toy with adafm: not today" in lab.said
    claim = lab.claims()[UNTUNED]
    assert (fresh(claim)["seeds"], fresh(claim)["diverged"]) == (5, 1)
    assert claim["figures"][0]["value"] == pytest.approx(0.93 * 4 / 5, abs=0.04)
    lab.fails = lambda trial: False
    assert lab.run(CONFIRM)[0].seed == FIRST_FRESH_SEED + 7
    assert fresh(lab.claims()[UNTUNED])["seeds"] == 40


def test_cells_that_were_frozen_with_no_fear_still_get_the_allowance(lab):
    lab.default, lab.noise = 0.97, 0.002
    lab.diverges = lambda trial: trial.seed == 0 and trial.params["gamma"] == 0.1
    lab.run(CONFIRM)
    wary, advice, store = lab.claims()[UNTUNED], lab.next()[UNTUNED], Store.open(lab.out)
    assert (wary["verdict"], fresh(wary)["seeds"]) == ("inconclusive", 40)
    store.manifest.confirmations = [one.model_copy(update={"feared": []}) for one in frozen(lab)]
    store.save_manifest()
    assert not any(one.feared for one in frozen(lab))
    assert lab.claims()[UNTUNED] == wary
    assert lab.next()[UNTUNED] == advice


def test_a_fresh_trial_that_collapses_is_told(lab):
    lab.run()
    usual = lab.merit
    lab.merit = lambda trial: usual(trial) * (trial.seed != FIRST_FRESH_SEED + 1)
    lab.run(CONFIRM)
    claim = lab.claims()[UNTUNED]
    assert (fresh(claim)["collapsed"], fresh(claim)["diverged"]) == (2, 0)
    assert "2 fresh trials collapsed" in claim["reason"]
    assert "No fresh trial diverged" not in claim["reason"]


def test_a_default_that_is_also_the_best_cell_diverges_once(lab):
    lab.write(optimizers=["adafm"])
    lab.default, lab.noise = 1.2, 0
    lab.diverges = lambda trial: trial.seed == FIRST_FRESH_SEED
    assert len(lab.run(CONFIRM, "--max-seeds", 5)) == 25 * 3 + 5
    assert fresh(lab.claims()[UNTUNED])["diverged"] == 1


def test_a_tie_is_equivalent_and_agreeing_seeds_say_what_they_leave_open(lab):
    lab.noise, lab.lead = 0, 0
    lab.run(CONFIRM)
    claims = lab.claims()
    assert (claims[BEATS]["adjusted"], fresh(claims[BEATS])["seeds"]) == ("equivalent", 5)
    assert "chance of up to 45%" in claims[BEATS]["reason"]
    assert BEATS not in lab.next()
    lab.run(CONFIRM, "--set", "analysis={subject: tiada, rivals: adafm}")
    assert fresh(lab.claims()["beats-adafm", "toy"])["attempt"] == 2


def test_no_second_attempt_passes_for_a_first(lab):
    lab.default = 0.9
    first = lab.run(CONFIRM, "--max-seeds", 10)
    assert lab.run(CONFIRM, "--max-seeds", 7) == []
    longer = lab.run(CONFIRM, "--max-seeds", 20)
    assert {trial.seed - FIRST_FRESH_SEED for trial in longer} == set(range(10, 20))
    assert "each have 0.00833 of the 0.05, in attempt 2" in lab.claims()[UNTUNED]["reason"]

    # Another best cell: what was found of the old one says nothing of it.
    planted = lab.merit
    lab.merit = lambda trial: 1.02 if trial.params["gamma"] == 30 else planted(trial)
    more = ["--set", "optimizers.adafm.gamma=[1, 10, 30]"]
    lab.run(*more)
    claim = lab.claims()[UNTUNED]
    assert "fresh" not in claim["figures"][0]
    assert "Attempt 2, with other cells, options or looks, does not count" in claim["reason"]
    third = lab.run(*more, CONFIRM)
    assert not {trial.seed for trial in third} & {trial.seed for trial in first + longer}
    assert fresh(lab.claims()[UNTUNED])["attempt"] == 3


def test_rows_that_are_set_aside_come_back_on_the_same_seeds(lab):
    words = [CONFIRM, "--max-seeds", 5, "--rerun", "toy"]
    trained, looks = lab.run(*words), frozen(lab)
    assert sorted(lab.run(*words)) == sorted(trained)
    assert frozen(lab) == looks
    lab.run(*words, "--set", "tasks.toy.steps=7")
    assert [one.attempt for one in frozen(lab)] == [1] * 2 * len(looks)


def test_holds_trains_only_its_open_levels(lab):
    lab.write(tasks={"toy": {"workload": "quadratic", "vary": {"loss_scale": [0.1, 10]}}}, seeds=5)
    planted, lab.lead = lab.merit, 0.5
    defaults = {"toy": 1.2, "toy@loss_scale=0.1": 1.2, "toy@loss_scale=10": 0.87}

    def merit(trial):
        lab.default, lab.noise = defaults[trial.task], 0.03
        return planted(trial)

    lab.merit = merit
    lab.run()
    step = lab.next()["holds", "toy"]
    trained = lab.follow(step["command"])
    assert {trial.task for trial in trained} == {"toy@loss_scale=10"}
    assert step["trials_at_least"] <= len(trained) <= step["trials"]
    assert lab.claims()["holds", "toy"]["adjusted"] == "refuted"


def test_a_refined_grid_ignores_fresh_trials(lab):
    lab.write(refine=True)
    assert lab.run(CONFIRM, "--max-seeds", 5)[-1].sampler == "confirm"
    assert lab.run("--only", "tiada") == []


@pytest.mark.slow
def test_fresh_trials_stay_apart_through_an_export_and_can_be_replayed(lab, tmp_path):
    lab.write(
        tasks={"toy": {"workload": "quadratic", "steps": 2}},
        resources={"step": "plain"},
        grid={"gamma": [1, 10], "lambda": [1, 10]},
    )
    last = lab.run(CONFIRM, "--max-seeds", 5)[-1]
    status, said = lab.cli("replay", lab.file, "--out", lab.out, "--trial", last.trial_id)
    assert status == 0 and "Replayed: ok" in said and "does not plan" not in said
    storage = f"sqlite:///{tmp_path}/optuna.db"
    assert lab.cli("export", lab.out, "--optuna", storage)[0] == 0
    assert lab.cli("import", storage, "--out", tmp_path / "back")[0] == 0
    load_trials(lab.out).to_csv(table := tmp_path / "trials.csv")
    flags = ["--minimize", *(f"--{name}={name}" for name in ("score", "task", "optimizer"))]
    assert lab.cli("import", table, "--out", tmp_path / "table", *flags)[0] == 0
    for back in (sources.read([tmp_path / name]) for name in ("back", "table")):
        assert (len(back.trials), back.studies[0].seeds) == (24, [0, 1, 2])


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--max-seeds", 10], "goes with --until-decided"), ([CONFIRM, "--max-seeds", 4], "from 5")],
)
def test_a_wrong_limit_is_refused_before_anything_is_written(lab, words, message):
    lab.run(*words, status=2)
    assert message in lab.said and not lab.out.exists()
