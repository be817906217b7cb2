"""`next`: each command is run as it is printed."""

import json
import math
import runpy
import shutil
from pathlib import Path

import pytest

from robustness import analyze, comparing, load_trials, runner
from robustness.store import Store

pytestmark = pytest.mark.slow

FINDINGS = Path(__file__).parents[2] / "findings"
UNTUNED, WIDER = ("untuned", "toy"), ("wider", "toy")
RIVALS = ["adafm", "rsgda", "vradagda", "adam"]


def exactly(lab, step, remedy):
    assert step["remedy"] == remedy
    trained = lab.follow(step["command"])
    assert len(trained) == step["trials"] == step["trials_at_least"] > 0
    assert step["core_hours"] == pytest.approx(len(trained) / 100)
    return trained


def square(low, high):
    def merit(trial):
        places = (math.log10(trial.params[name]) for name in ("gamma", "lambda"))
        return 1.0 if all(low <= place <= high for place in places) else 0.2

    return merit


def test_an_unfinished_study_is_finished_with_the_overrides_and_folder_that_it_had(
    lab, monkeypatch
):
    monkeypatch.chdir(lab.folder)
    shutil.copy(FINDINGS.parent / "examples/sign_gda.py", "my $own.py")
    lab.stop_after = 160
    lab.run("--set", "optimizers.own={use: my $own.py:SignGDA, gamma: [1, 2]}", status=130)
    lab.stop_after = None
    assert len(exactly(lab, lab.next()[UNTUNED], "finish")) == 150 + 30 - 160


def test_no_command_drops_the_plan_of_another_task_that_is_unfinished(lab):
    lab.write(tasks={name: {"workload": "quadratic"} for name in ("toy", "b", "c")})
    lab.stop_after = 200
    lab.run(status=130)
    lab.stop_after = None
    steps = lab.next()
    assert {steps["untuned", task]["trials"] for task in ("toy", "b", "c")} == {450 - 200}
    assert len(lab.follow(steps[UNTUNED]["command"])) == 450 - 200


def test_a_refutation_that_fresh_seeds_undo_takes_no_more_than_was_said(lab):
    toy = {"workload": "quadratic", "vary": {"loss_scale": [0.1, 10]}}
    grid = {"gamma": [1, 10], "lambda": [1]}
    lab.write(tasks={"toy": toy}, optimizers=["adafm"], grid=grid, seeds=5)

    def merit(trial):
        is_low = trial.task.endswith("=10") and trial.seed < 5
        return 1 if trial.params["gamma"] > 1 else 0.88 + (trial.seed % 5 - 3 * is_low) / 100

    lab.merit, lab.noise = merit, 0
    lab.run()
    step = lab.next()["holds", "toy"]
    assert "Taken alone it is refuted" in step["why"]
    assert len(lab.follow(step["command"])) == step["trials"]


def test_a_claim_that_stays_open_takes_the_most_trials_in_a_longer_attempt(lab):
    lab.default, lab.lead = 0.9, 0.8
    lab.run("--until-decided", "--max-seeds", 5)
    other = analyze(lab.out, reference=["adafm"]).claims[0]["next"]
    assert other["remedy"] is None and "rests on fresh seeds" in other["advice"]
    step = lab.next()[UNTUNED]
    assert len(lab.follow(step["command"])) == step["trials"]
    assert lab.claims()[UNTUNED]["figures"][0]["fresh"]["attempt"] == 2


def test_the_command_asks_what_the_report_asked(lab):
    asked = {"good": 0.92, "best_cells": 2, "subject": "tiada", "rivals": ["adafm"]}
    lab.lead = 0
    lab.run()
    (step, *_) = (claim["next"] for claim in analyze(lab.out, **asked).claims)
    assert 0 < len(lab.follow(step["command"])) <= step["trials"]
    (figure,) = lab.claims()[UNTUNED]["figures"]
    assert figure["needs"] == "at least 0.92" and len(figure["fresh"]["cells"]) == 3
    (other,) = analyze(lab.out, good=0.91).claims[0]["figures"]
    assert "fresh" not in other and other["other_attempts"] == [figure["fresh"]]
    # No run could confirm what this one leaves open.
    assert analyze(lab.out, good=0.93, reference=["adafm"]).claims[0]["next"]["remedy"] == "seeds"


def test_too_few_seeds_become_enough(lab):
    lab.write(seeds=[7, 1])
    lab.run()
    lab.file.write_text(f"{lab.file.read_text()}# edited")
    step = lab.next()[UNTUNED]
    assert "my study.yaml has changed since" in step["advice"]
    assert {trial.seed for trial in exactly(lab, step, "seeds")} == {0, 2, 3}


def test_a_finer_grid_on_one_task_leaves_the_others_command_alone(lab):
    tasks = {name: {"workload": "quadratic"} for name in ("toy", "other one")}
    lab.write(
        tasks=tasks,
        optimizers=RIVALS,
        seeds=5,
        grid={name: [0.01, 0.1, 1, 100] for name in ("gamma", "lambda")},
    )
    lab.merit, lab.noise = square(-1, 0.5), 0.001
    lab.run()
    trained = exactly(lab, lab.next()[WIDER], "finer")
    assert {trial.optimizer for trial in trained} == set(RIVALS[:3])
    assert len(exactly(lab, lab.next()["wider", "other one"], "finer")) == len(trained)


def test_regions_that_fill_the_window_need_a_wider_one(lab):
    lab.write(optimizers=RIVALS, seeds=5)
    lab.merit, lab.noise = square(-9, 9), 0.001
    lab.run()
    step = lab.next()[WIDER]
    assert "'optimizers.*.gamma={log: [0.0001, 10000], num: 9}'" in step["command"]
    exactly(lab, step, "wider")


def test_an_open_tolerance_gets_more_levels_and_a_transfer_more_seeds(lab):
    toy = {"workload": "quadratic", "steps": 1000, "vary": {"steps": [10, 100, 10000]}}
    grid = {"gamma": [1, 10], "lambda": [1, 10]}
    lab.write(
        tasks={"toy": toy, "b": {"workload": "quadratic"}},
        analysis={"rivals": "rsgda"},
        optimizers=RIVALS[:2],
        grid=grid,
        seeds=5,
    )
    lab.merit = lambda trial: 1.0 if (trial.params["gamma"] == 1) == ("100" in trial.task) else 0.5
    lab.noise = 0.002
    lab.run()
    trained = exactly(lab, lab.next()["tolerates-more", "toy"], "finer")
    assert {trial.task for trial in trained} == {f"toy@steps={n}" for n in (32, 316, 3162)}

    lab.out, lab.noise = lab.folder / "noisy", 0.1
    lab.run()
    exactly(lab, lab.next()["transfers", None], "seeds")


def test_what_compare_added_is_in_the_command(lab):
    lab.run()
    planted = lab.merit
    lab.merit = lambda trial: planted(trial) + 0.05 * (trial.optimizer == "new")
    comparing.compare("new=adam", lab.file, lab.out, report=False)
    lab.run("--until-decided")
    assert "needs cells of new" in lab.said
    assert "new" in {trial.optimizer for trial in lab.follow(lab.next()[UNTUNED]["command"])}


def test_a_study_with_no_command_gets_the_flags(lab, tmp_path):
    grid = {"gamma": [1, 10], "lambda": [1, 10]}
    study = {
        "tasks": {"toy": {"workload": "quadratic"}},
        "grid": grid,
        "optimizers": ["adafm", "tiada"],
    }
    runner.run(study | {"name": "quickstart"}, lab.out, report=False)
    step = lab.next()[UNTUNED]
    assert step["command"] is None and "`--only toy --until-decided" in step["advice"]

    rows = load_trials(lab.out)[["task", "optimizer", "seed", "gamma", "lambda", "score"]]
    rows[rows["seed"] < 2].to_csv(tmp_path / "sweep.csv", index=False)
    lab.out = tmp_path / "imported"
    status, said = lab.cli(
        "import",
        tmp_path / "sweep.csv",
        "--out",
        lab.out,
        "--minimize",
        "--score",
        "score",
        "--task",
        "task",
        "--optimizer",
        "optimizer",
    )
    assert status == 0, said
    steps = lab.next()
    assert all(step["command"] is None for step in steps.values())
    assert steps["beats-tiada", "toy"]["trials"] == 2 * 4 * 3
    assert (
        "run adafm and tiada on toy where they came from, with seeds=5"
        in steps["beats-tiada", "toy"]["advice"]
    )


def test_a_released_store_is_known_by_its_preset_and_stays_free_of_paths(lab, tmp_path):
    store = Store.open(FINDINGS / "adafm-claim")
    assert {one.study for one in store.manifest.known_origins().values()} == {"adafm-claim"}
    store.study.blocks[0].axes["gamma"].pop()
    store.study.tasks["digits-gan"].settings["steps"] = 10
    assert store.study.tasks.keys() - store.manifest.known_origins().keys() == {
        "digits-auc-5",
        "digits-gan",
    }

    lab.write(optimizers=["adafm"])
    lab.run("--until-decided", "--max-seeds", 5)
    runpy.run_path(str(FINDINGS / "keep.py"))["keep"](lab.out, tmp_path / "kept")
    kept = (tmp_path / "kept/study.json").read_text()
    assert str(tmp_path) not in kept and json.loads(kept)["confirmations"]


def test_claims_that_cannot_be_tested_are_told_once_and_counted_apart(lab):
    """The rivals share their grid with the subject, and a bystander leaves no common window."""
    apart = {"gamma": [1e-5, 1e-4], "lambda": [1e-5, 1e-4]}
    optimizers = dict.fromkeys(["adafm", "rsgda", "vradagda", "tiada"]) | {"adam": apart}
    lab.write(tasks={name: {"workload": "quadratic"} for name in "ab"}, optimizers=optimizers)
    lab.merit = lambda trial: 1 - (trial.optimizer != "adafm") / 2
    lab.run()
    text = " ".join(lab.cli("next", lab.out)[1].split())
    assert "a and b, wider Not tested. It needs a window of rates that every optimizer's" in text
    assert text.count(", wider") == 1
    assert text.endswith("of 7 claims, 2 of them not tested. Holm's method runs over the 5 tested.")
