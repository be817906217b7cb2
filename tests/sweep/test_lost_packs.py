"""What the driver hands out when workers are lost or trials keep failing. Needs no running Ray."""

import os
from unittest import mock

import pytest
import ray
from harness import method, shared_trainer
from store.stores import add, opened, study

from robustness import RunError
from robustness.plugins.catalog import load_study
from robustness.store import Result, load_trials
from robustness.store.checkpoints import CheckpointSlot, saved_packs
from robustness.study.file import Resources
from robustness.study.packing import packable_groups
from robustness.sweep import driver as drivers
from robustness.sweep import job as jobs
from robustness.sweep import nodes, tuner, worker
from robustness.sweep.display import Display
from robustness.sweep.pending import PendingTrials
from robustness.sweep.sizes import SizingFirst, timings
from robustness.sweep.tuner import WorkerLoss
from robustness.training.checkpoint import Checkpoint
from robustness.training.process import UnsupportedCardError
from robustness.training.recovery import Cause, Failure
from robustness.training.sizing import Sizing


@pytest.fixture
def store(tmp_path):
    return opened(tmp_path, study(cells=6, a="one"))


@pytest.fixture(autouse=True)
def _one_worker(monkeypatch):
    monkeypatch.setattr(nodes, "capacity", lambda booking: 1)


@pytest.fixture
def driver(store):
    return driver_of(store, 6)


def driver_of(store, size):
    sizes, pending = dict.fromkeys(store.study.pairs(), size), PendingTrials(store.study, store)
    return drivers._Driver(store, pending, sizes, Resources(), nodes.Booking(1, 0), Display())


def queued(driver):
    packs = []
    while driver.has_packs():
        packs.append(driver.take())
    return packs


def save(store, trials):
    CheckpointSlot(store.folder, [trial.trial_id for trial in trials]).write(b"state")


def test_stored_trials_are_left_out_and_a_checkpoint_keeps_its_pack(store, driver):
    (pack,) = queued(driver)
    add(store, pack[:2])
    save(store, pack[2:3])
    driver.lost(pack, "lost", WorkerLoss.DEATH)
    assert sorted(queued(driver), key=len) == [pack[2:3], pack[3:]]


def test_a_checkpoint_of_several_levels_is_used_only_while_they_share_packs(tmp_path):
    def packs(tasks):
        content = {"seeds": 1, "tasks": tasks, "optimizers": {"sgda": {"gamma": [0.1, 0.2]}}}
        store = opened(tmp_path, load_study(content).study)
        return store, queued(driver_of(store, 8))

    base = {"workload": "quadratic"}
    store, (mixed,) = packs({"t": base | {"vary": {"loss_scale": 2}}})
    save(store, mixed)
    _, (resumed, added) = packs({"t": base | {"vary": {"loss_scale": [3, 2]}}})
    assert resumed == mixed and {trial.task for trial in added} == {"t@loss_scale=3"}
    _, apart = packs({"t": base, "t@loss_scale=2": base | {"loss_scale": 2}})
    assert apart == [[trial for trial in mixed if trial.task == task] for task in store.study.tasks]


def test_out_of_memory_halves_the_pack_and_those_to_come(store):
    driver = driver_of(store, 3)
    driver.lost(driver.take(), "killed", WorkerLoss.MEMORY)
    assert list(map(len, queued(driver))) == [2, 1, 2, 1]


def test_rays_kill_for_memory_counts_against_its_own_pack_only(tmp_path, store, monkeypatch):
    """Tune ends as Ray 2.61's does then, with the first two of three packs started."""
    driver, handed = driver_of(store, 2), []

    def killing(trainable, tune_config, run_config):
        for name in "abc":
            handed.append(tune_config.search_alg.suggest(name)["pack"].content)
        for name in "ab":
            trial = mock.Mock(trial_id=name)
            trial.temporary_state.ray_actor = f"Actor(PackWorker, {name}0f)"
            run_config.callbacks[0].on_trial_start(0, [], trial)
        text = "Considered workers: [\n(Actor(a0f): pid=1)\nSelected to kill: (Actor(b0f): pid=2)"
        error = RuntimeError("Caught unexpected exception")
        error.__cause__ = ray.exceptions.OutOfMemoryError(text)
        return mock.Mock(fit=mock.Mock(side_effect=error))

    monkeypatch.setattr(tuner.tune, "Tuner", killing)
    monkeypatch.setattr(tuner.tune, "with_parameters", lambda kind, job: kind)
    monkeypatch.setattr(driver, "lost", lost := mock.Mock(side_effect=driver.lost))
    tuner._fit(driver, mock.Mock(booking=nodes.Booking(1, 0)), [])
    assert [call.args[0] for call in lost.mock_calls if call.args[2] is WorkerLoss.MEMORY] == [
        handed[1]
    ]
    again = queued(driver)
    assert again == [[trial] for pack in handed for trial in pack]
    for _ in range(5):
        driver.lost(again[0], "stopped", WorkerLoss.BYSTANDER)
        assert queued(driver) == again[:1]


def test_a_pack_fails_only_if_it_keeps_dying_without_progress(tmp_path, store, driver):
    (pack,) = queued(driver)
    save(store, pack)
    (state,) = tmp_path.glob("_checkpoints/*.state")
    for saved_at in [*range(1, 10), 9, 9]:
        os.utime(state, (saved_at, saved_at))
        driver.lost(pack, "no such module", WorkerLoss.ERROR)
        assert queued(driver) == [pack]
    driver.lost(pack, "no such module", WorkerLoss.ERROR)
    assert not driver.has_packs()
    assert load_trials(tmp_path)["error"].tolist() == ["its worker kept dying: no such module"] * 6


def test_a_cell_that_takes_its_whole_node_down_fails_alone(tmp_path, store, driver):
    while driver.has_packs():
        pack = driver.take()
        if any(trial.params["gamma"] == 3 for trial in pack):
            driver.lost(pack, "its node died", WorkerLoss.DEATH)
        else:
            add(store, pack)
            driver.completed(pack, worker.Receipt([Result("ok")] * len(pack)))
    trials = load_trials(tmp_path)
    assert len(trials) == 6 and trials.query("status == 'failed'")["gamma"].tolist() == [3]


def tried(driver, works, at_once=3):
    """Each optimizer's cells that are tried, by workers that heed their allowance."""
    cells = {"a": [], "b": []}
    while packs := [driver.take() for _ in range(at_once) if driver.has_packs()]:
        for pack in packs:
            most, results = driver.allowance(pack).failures, []
            for trial in pack:
                if len(results) == most and all(r.status == "failed" for r in results):
                    break
                results.append(Result("ok" if works(trial) else "failed"))
                cells[trial.optimizer].append(trial.params["gamma"])
            driver.completed(pack, worker.Receipt(results))
    return cells


@pytest.mark.parametrize("size", [1, 7, 200])
def test_an_optimizer_that_fails_everywhere_is_given_up_and_the_rest_go_on(tmp_path, size, capsys):
    driver = driver_of(opened(tmp_path, study(cells=200)), size)
    cells = tried(driver, lambda trial: trial.optimizer == "b")
    assert 16 <= len(cells["a"]) <= 21 and len(cells["b"]) == 200
    assert "trials of a so far have failed" in capsys.readouterr().err


@pytest.mark.parametrize("size", [1, 7, 200])
@pytest.mark.parametrize("low", [1, 60, 130, 180])
def test_one_that_works_in_a_tenth_of_its_window_is_tried_everywhere(tmp_path, size, low):
    driver = driver_of(opened(tmp_path, study(cells=200)), size)
    cells = tried(driver, lambda trial: low <= trial.params["gamma"] <= low + 25)
    assert len(cells["a"]) == len(cells["b"]) == 200


def test_a_result_in_the_store_or_on_its_way_keeps_an_optimizer_going(tmp_path):
    store = opened(tmp_path, study(cells=50))
    add(store, list(store.study.trials())[:1])
    driver = driver_of(store, 1)
    while (slow := driver.take())[0].optimizer != "b":
        driver.completed(slow, worker.Receipt([Result("failed")]))
    first = tried(driver, lambda trial: False, at_once=1)
    assert len(first["a"]) >= 48 and len(first["b"]) == 16
    driver.completed(slow, worker.Receipt([Result("ok")]))
    assert len(tried(driver, lambda trial: False)["b"]) == 33


def test_the_halves_of_a_pack_killed_for_memory_inherit_its_checkpoint(store, driver):
    (pack,) = queued(driver)
    trainer = shared_trainer({"workload": "quadratic", "steps": 9})
    optimizer, cells = method("adafm", gamma=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6])

    def train(trials, cells):
        slot = CheckpointSlot(store.folder, [trial.trial_id for trial in trials])
        checkpoint = Checkpoint(slot, 0)
        step = (checkpoint.load() or {}).get("step")
        return step, [r.points for r in trainer.train(optimizer, cells, 0, checkpoint=checkpoint)]

    _, whole = train(pack, cells)
    driver.lost(pack, "killed", WorkerLoss.MEMORY)
    assert queued(driver) == [pack[:3], pack[3:]] and len([*saved_packs(store.folder)]) == 2
    assert train(pack[3:], cells[3:]) == (8, whole[3:])


@pytest.mark.parametrize("is_lost", [False, True])
def test_what_cannot_be_timed_is_said_to_get_packs_of_one(tmp_path, is_lost):
    store, job, said, found = opened(tmp_path), mock.MagicMock(), [], []
    job.optimizers = {"a": mock.Mock(), "b": mock.Mock()}
    for label, use in {"a": "adafm", "b": "torch.optim:SGD"}.items():
        job.optimizers[label].load.return_value = method(use)[0]

    def sized(sizes):
        found.append(sizes)
        return driver_of(store, 10)

    asked = timings(job, packable_groups(store.study.trials()))
    first = SizingFirst(job, store.folder, asked, 1, said.append, sized)
    timing, waiting = queued(first)
    first.lost(timing, "its node died", WorkerLoss.DEATH)
    first.completed(waiting, worker.Receipt())
    assert queued(first) == [timing] and not found
    timed = [({"a": Sizing(7, 1.0)}, []), Failure(Cause.MEMORY, "no room")]
    if is_lost:
        first.lost(timing, "its node died", WorkerLoss.DEATH)
    else:
        first.completed(timing, worker.Receipt(timed=timed))
    first.tick()
    assert found == [{} if is_lost else {("toy", "a"): Sizing(7, 1.0)}]
    cause = "were lost (its node died)" if is_lost else "as timing b failed (no room)"
    assert len(said) == 1 and "gets packs of one trial" in said[0] and cause in said[0]
    assert list(map(len, queued(first))) == [10, 10]


def test_a_card_that_torch_does_not_support_stops_the_run(store, driver, monkeypatch):
    def unsupported(cpus, gpus):
        raise UnsupportedCardError("torch has no code for this card")

    monkeypatch.setattr(jobs, "worker_device", unsupported)
    (pack,) = queued(driver)
    job = mock.MagicMock(access=mock.Mock(environment={}), resources=Resources())
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.1")
    monkeypatch.setattr("ray.get", lambda data: {})
    job.manifest = store.manifest
    job.supervised = lambda *arguments: jobs.Job.supervised(job, *arguments)
    actor = object.__new__(worker.PackWorker)
    actor.config = {"pack": worker.Opaque(pack), "allowance": worker.Opaque(driver.allowance(pack))}
    actor.setup({}, job)
    driver.completed(pack, actor.step()["receipt"].content)
    actor.cleanup()
    # It goes back to the driver with the result.
    assert actor.config["pack"].content is None
    with pytest.raises(RunError, match=r"on the node 127\.0\.0\.1, torch has no code"):
        driver.tick()
