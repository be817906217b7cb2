"""Refinement on planted landscapes, against their full grids."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustness.analysis.tables.inference import fine_axis
from robustness.cli.status import status
from robustness.errors import InputError
from robustness.report.cautions import warnings_of
from robustness.store import Store, load_trials
from robustness.store.progress import StudyProgress
from robustness.store.remaining import remaining
from robustness.study.axes import Range
from robustness.study.refinement import continued
from robustness.study.resolved import Refinement

pytestmark = pytest.mark.slow

SHAPES = ["disc", "ridge", "corner"]
MEASURES = ["good_area", "good_share", "mean_regret", "diverged_share", "best_of_5"]


def table(found):
    return found.summary.set_index("optimizer").sort_index()


def ids(trials):
    return sorted(trial.trial_id for trial in trials)


def said(found, words):
    return any(words in warning for warning in warnings_of(found))


@pytest.fixture(scope="module")
def refined(plan, sweep, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refined")
    sweep(plan(SHAPES, 33, refine=True), folder)
    return folder


def test_a_fraction_of_the_cells_gives_the_full_grids_measures(
    plan, sweep, findings, refined, tmp_path
):
    sweep(plan(SHAPES, 33), tmp_path)
    full, found = table(findings(tmp_path)), findings(refined)
    part = table(found)
    assert (part["trials"] <= 0.3 * full["trials"]).all()
    assert (part["trials"] == 3 * (part["cells"] - part["inferred_cells"])).all()
    assert part["trials"].sum() == len(load_trials(refined))
    assert not part[["unrun", "unfinished_cells"]].any(axis=None)
    np.testing.assert_allclose(part["good_area"], full["good_area"], rtol=0.02)
    np.testing.assert_allclose(part[MEASURES[1:]], full[MEASURES[1:]], atol=0.03)
    assert said(found, "inferred from the nearest")
    assert not said(found, "in doubt")


def test_the_plan_holds_the_chosen_cells_and_a_second_run_trains_nothing(plan, sweep, refined):
    assert sweep(plan(SHAPES, 33, refine=True), refined) == []
    store = Store.open(refined)
    tally = StudyProgress.of(store.study, store.snapshot().trials)
    assert (tally.total().left, tally.unplanned) == (0, 0)
    assert all(block.refine.settled for block in store.study.blocks)


def test_a_grid_refined_around_one_best_cell_resumes_with_nothing_to_train(plan, sweep, tmp_path):
    study = plan(["peak"], refine=True)
    blocks = [
        block.model_copy(update={"refine": Refinement(**released)})
        for block in study.blocks
        for released in [block.refine.model_dump(exclude={"one_best_cell"})]
    ]
    sweep(study.model_copy(update={"blocks": blocks}), tmp_path)
    stored = Store.open(tmp_path).study
    assert sweep(continued(study, stored), tmp_path) == []
    assert sweep(continued(study, stored, ["peak"]), tmp_path)


def test_the_measures_outlive_the_plan(plan, sweep, findings, refined, tmp_path):
    before = table(findings(refined))
    shutil.copytree(refined / "trials", tmp_path / "trials")
    shutil.copy(refined / "study.json", tmp_path)
    pd.testing.assert_frame_equal(table(findings(tmp_path))[MEASURES], before[MEASURES])
    sweep(plan(SHAPES, 3, tasks=["loss"]), tmp_path)
    found = findings(tmp_path)
    after = found.rows("gain").set_index("optimizer").sort_index()
    pd.testing.assert_frame_equal(after[MEASURES], before[MEASURES])
    assert said(found, "no longer has")


def test_another_threshold_is_said_aloud(findings, refined):
    found = findings(refined, good=0.3)
    assert said(found, "refined for a quality of 0.9")
    assert said(found, "in doubt")


@pytest.mark.parametrize("stop", [20, 150, 200])
def test_an_interrupted_run_chooses_the_same_cells(plan, sweep, findings, tmp_path, stop):
    study = plan({"disc": {"refine": {"stride": 4}}, "tall-peak": {"refine": {"stride": 4}}})
    whole = sweep(study, tmp_path / "whole")
    begun = sweep(study, tmp_path / "cut", stop=stop, pack=7)
    assert said(findings(tmp_path / "cut"), "refinement has not finished")
    assert ids(begun + sweep(study, tmp_path / "cut", pack=13)) == ids(whole)


def test_status_says_when_refining_will_add_more(plan, sweep, tmp_path, capsys):
    sweep(plan(["disc"], refine=True), tmp_path, stop=10)
    status(str(tmp_path))
    assert "Refining has not ended" in capsys.readouterr().out
    sweep(plan(["disc"], refine=True), tmp_path)
    status(str(tmp_path))
    assert "Refining" not in capsys.readouterr().out


def test_the_border_is_set_by_the_best_of_all_optimizers(plan, sweep, findings, tmp_path):
    coarse = dict.fromkeys(["gamma", "lambda"], (1e-4, 0.02, 0.1, 0.5, 1e2))
    trained = sweep(plan({"disc": {"refine": True}, "tall-disc": coarse}), tmp_path)
    assert table(findings(tmp_path)).loc["disc", "good_area"] == 0
    assert sum(trial.optimizer == "disc" for trial in trained) < 3 * (81 + 25)


def test_minimizing_mirrors_maximizing_and_each_beta_is_refined(plan, sweep, tmp_path):
    study = plan({"ridge": {"beta": [0.5, 0.9]}}, tasks=["gain", "loss"], refine=True)
    cells = pd.DataFrame([t.params | {"task": t.task} for t in sweep(study, tmp_path)])
    groups = cells.groupby(["task", "beta"])[["gamma", "lambda"]]
    chosen = [frozenset(map(tuple, own.to_numpy())) for _, own in groups]
    assert len(chosen) == 4
    assert len(set(chosen)) == 1
    assert 81 < len(chosen[0]) < 17 * 17


def test_the_best_cell_and_the_default_are_trained(plan, sweep, findings, tmp_path):
    sweep(plan(["peak"], 31, refine={"stride": 6}), tmp_path)
    row = table(findings(tmp_path)).loc["peak"]
    assert row["best_cell"] == "γ = 3.981, λ = 0.003981, β = 0.9"
    assert row["default_cell"] == "γ = 1, λ = 1"


def test_one_that_fails_leaves_the_others_whole(plan, sweep, tmp_path):
    alone = sweep(plan(["disc"], refine=True), tmp_path / "alone")
    both = plan(["disc", "ridge"], refine=True)
    trained = sweep(both, tmp_path / "both", fails=lambda trial: trial.optimizer == "ridge")
    assert ids(trial for trial in trained if trial.optimizer == "disc") == ids(alone)
    assert len(trained) - len(alone) == 3 * 81


@given(st.booleans(), st.integers(3, 200), st.data())
def test_a_fine_axis_is_found_again_from_its_ends_and_two_neighbours(log, num, data):
    values = np.array(Range(1e-4 if log else 0, 30, log, num, float, "").values())
    at = data.draw(st.integers(0, num - 2))
    others = data.draw(st.lists(st.integers(0, num - 1)))
    found = fine_axis(values[[0, -1, at, at + 1, *others]])
    np.testing.assert_allclose(found.values, values, rtol=1e-9)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"refine": True, "gamma": [1, 2, 3]}, "both ranges"),
        ({"refine": True, "search": {"trials": 4}}, "both ranges"),
        ({"refine": {"strid": 4}}, "stride"),
        ({"refine": {"good": 90}}, "refine.good"),
        ([{"refine": True}, {"gamma": 1}], "only block"),
    ],
)
def test_what_cannot_be_refined_is_refused(plan, entry, words):
    with pytest.raises(InputError, match=words):
        plan({"disc": entry})


def test_what_is_left_of_a_refinement_is_a_range_until_it_has_settled(plan, sweep, tmp_path):
    def left(study):
        found = remaining(study, Store.open(tmp_path))
        return sum(found.least.values()), sum(found.most.values())

    study = plan(["disc"], num=9, refine=True, seeds=1)
    coarse = sum(study.sizes().values())
    sweep(study, tmp_path, stop=10)
    assert left(study) == (coarse - 10, 81 - 10)
    trained = 10 + len(sweep(study, tmp_path))
    assert left(study) == (0, 0)
    assert left(plan(["disc"], num=9, refine=True, seeds=2)) == (coarse, 2 * 81 - trained)
