"""`tune_sweep` is cut from a run of Ray 2.61 that was interrupted in its fifth trial of six."""

import shutil
from pathlib import Path

import pytest

LOSS = ("--score", "eval/loss", "--minimize")
MISSING = ("failed", None)


@pytest.fixture
def sweep(tmp_path):
    return shutil.copytree(Path(__file__).with_name("tune_sweep"), tmp_path / "results" / "sweep")


def test_only_finished_trials_are_scored_and_by_their_last_result(imported, sweep):
    got = imported(sweep, *LOSS)
    assert [row["params"] for row in got.rows] == [
        {"optim/lr": rate} for rate in (0.125, 0.5, 0.7, 1, 3)
    ]
    finished = ("ok", pytest.approx(0.125 + 1 / 3))
    assert got.outcomes == [finished, MISSING, MISSING, ("diverged", None), MISSING]
    assert got.rows[1]["error"].endswith("ERROR: ValueError: out of memory")
    assert "in state 'RUNNING': 1" in got.said
    assert "never started and with pickled settings: 1" in got.said


def test_a_config_key_also_goes_by_its_name_in_tunes_dataframe(imported, sweep):
    got = imported(sweep, *LOSS, "--gamma", "config/optim/lr", "--param", "act")
    assert got.rows[0]["params"] == {"gamma": 0.125, "act": "relu"}


def test_a_numpy_nan_is_divergence(imported, sweep):
    (sweep / "train_b06ca_00000" / "result.json").write_text('{"eval": {"loss": "null"}}\n')
    assert imported(sweep, *LOSS).outcomes[0] == ("diverged", None)


def test_unequal_training_is_said_aloud(imported, sweep):
    results = sweep / "train_b06ca_00000" / "result.json"
    results.write_text(results.read_text().splitlines()[0])
    assert "ran for 1 to 3 iterations" in imported(sweep, *LOSS).said


def test_without_the_state_file_the_user_says_what_finished(imported, refused, sweep):
    next(sweep.glob("experiment_state-*")).unlink()
    auc = ("--score", "auc", "--maximize")
    assert "--treat unknown=finished" in refused(sweep, *auc)
    got = imported(sweep, *auc, "--treat", "unknown=finished")
    assert got.outcomes[:2] == [("ok", 0.75), MISSING]


def test_half_a_line_is_damage_only_in_a_finished_trial(imported, refused, sweep):
    (sweep / "train_b06ca_00004" / "result.json").write_text('{"eval": {"lo')
    assert imported(sweep, *LOSS).outcomes[4] == MISSING
    (sweep / "train_b06ca_00000" / "result.json").write_text('{"eval": {"lo')
    assert "damaged" in refused(sweep, *LOSS)


def test_a_folder_of_experiments_points_to_one(refused, sweep):
    assert f"such as {sweep}" in refused(sweep.parent, *LOSS)


def test_population_based_training_is_refused(refused, sweep):
    (sweep / "pbt_global.txt").touch()
    assert "population-based" in refused(sweep, *LOSS)
