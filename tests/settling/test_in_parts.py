"""A store that is filled with `--only`."""

from robustness.plugins.catalog import load_study
from robustness.store import Store


def test_labels_keep_the_order_of_the_study_file(lab):
    varied = {"workload": "quadratic", "vary": {"loss_scale": [10, 0.1]}}
    tasks = {"z": varied, "a": varied, "m": {"workload": "quadratic"}}
    lab.write(tasks=tasks, seeds=1, grid={}, optimizers=["tiada", "adafm"])
    whole = load_study(lab.file).study
    for only in (["a@loss_scale=0.1", "adafm"], ["a", "adafm"], ["z", "tiada"], ["m", "adafm"]):
        lab.run(*(f"--only={label}" for label in only))
        stored = Store.open(lab.out).study
        assert [*stored.tasks] == [label for label in whole.tasks if label in stored.tasks]
    assert ([*stored.tasks], [*stored.optimizers]) == ([*whole.tasks], ["tiada", "adafm"])

    lab.write(tasks={"m": tasks["m"], "a": varied}, seeds=1, grid={})
    lab.run("--only=a")
    stored = Store.open(lab.out).study
    assert [label for label, task in stored.tasks.items() if not task.level] == ["m", "a", "z"]
