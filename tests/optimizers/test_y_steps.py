"""What `y_steps` does to a study: its cells, their ids, and users' classes that are older."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import everything, method, shared_trainer, trained

import robustness
from robustness import InputError
from robustness.analysis.tables import sources
from robustness.analysis.tables.grids import lay_out
from robustness.exchange.exporting import export_optuna
from robustness.optimizers.adam import Adam
from robustness.optimizers.neada import NeAda
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.store import Result, Store
from robustness.store.plan import is_planned
from robustness.store.resuming import open_for_run
from robustness.sweep.pending import PendingTrials

KEPT = Path(__file__).parents[1] / "store/kept"
NOISY = {"workload": "mccormick", "noise": 0.1, "steps": 3}


def study_of(entry, **keys):
    content = {"seeds": 1, "tasks": ["quadratic"], "optimizers": {"o": entry}, **keys}
    return load_study(content).study


def end_point(use, **axes):
    return everything(trained(shared_trainer(NOISY), *method(use, **axes)))


def test_the_first_releases_trials_keep_their_ids_defaults_and_results(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("robustness.sweep.cluster.connected", lambda *_: pytest.fail("trained"))
    out, released = shutil.copytree(KEPT / "plugins", tmp_path / "s"), Store.open(KEPT / "plugins")
    outcome = robustness.run(KEPT / "plugins.yaml", out, only=["toy"], report=False)
    assert outcome.complete and not caplog.records
    for label, now in outcome.store.study.optimizers.items():
        assert now.model_copy(update={"optional_pass": None}) == released.study.optimizers[label]

    loaded = load_study(KEPT / "plugins.yaml", only=["toy"])
    trainer = load_tasks(loaded)[1]["toy"].recipe.trainer({}, torch.device("cpu")).asking("plain")
    rows = robustness.load_trials(out).query("task == 'toy'")
    assert len(rows) == 19
    for row in rows.itertuples():
        kind = loaded.optimizers[row.optimizer].load()
        (result,) = trainer.train(kind, [json.loads(row.params)], row.seed)
        assert result.score == pytest.approx(row.score, rel=1e-12), row.optimizer


def test_a_cell_at_1_is_the_cell_that_does_not_name_it():
    (plain,) = study_of({"use": "adam"}).trials()
    assert list(study_of({"use": "adam", "y_steps": 1}).trials()) == [plain]
    one, five = study_of({"use": "adam"}, grid={"y_steps": [1, 5]}).trials()
    assert one == plain and five.params == plain.params | {"y_steps": 5}


def finished(out, study):
    store = open_for_run(out, study, (), print)
    pending, trials = PendingTrials(study, store), []
    waiting = pending.first
    while waiting:
        results = [Result("ok", 1 / t.params.get("y_steps", 1), 2.0, 5) for t in waiting]
        store.add(waiting, results)
        trials, waiting = trials + waiting, pending.note(waiting, results)
    return trials


def test_analysis_takes_it_for_an_axis_with_a_default(tmp_path):
    entry = {"use": "sgda", "gamma": [0.01, 0.1]}
    assert len(finished(tmp_path, study_of(entry))) == 2
    study = study_of(entry | {"y_steps": [5, 1, 2]})
    assert len(finished(tmp_path, study)) == 4
    assert is_planned(study, Store.open(tmp_path).trials()).all()

    grid = lay_out(sources.read([tmp_path]))["quadratic"].grids["o"]
    assert grid.axes == ["gamma", "y_steps"] and (grid.rows >= 0).all()
    assert grid.cells["y_steps"].tolist() == [1, 2, 5] * 2
    assert (grid.default, grid.departures) == (0, [])


def test_an_optuna_export_spells_it_out(tmp_path):
    finished(tmp_path / "store", study_of({"use": "sgda", "y_steps": [1, 5]}))
    (exported,) = export_optuna(tmp_path / "store", f"sqlite:///{tmp_path}/optuna.db")
    assert {trial.params["y_steps"]: trial.value for trial in exported.added} == {1: 1, 5: 0.2}


def test_a_refined_grid_may_have_it_as_an_axis(tmp_path):
    rates = {name: {"log": [0.001, 0.1], "num": 5} for name in ("gamma", "lambda")}
    finished(tmp_path, study_of({"use": "sgda", "y_steps": [1, 5], "refine": True, **rates}))
    grid = lay_out(sources.read([tmp_path]))["quadratic"].grids["o"]
    assert grid.cells["y_steps"].value_counts().to_dict() == {1: 25, 5: 25}
    assert grid.inferred.any() and grid.cells["y_steps"].iloc[grid.default] == 1


def test_analysis_names_a_fixed_value_as_a_departure(tmp_path):
    finished(tmp_path, study_of({"use": "sgda", "y_steps": 5}))
    grid = lay_out(sources.read([tmp_path]))["quadratic"].grids["o"]
    assert (grid.default, grid.departures) == (0, ["y_steps"])


@pytest.mark.parametrize("axis", [[1, 2], {"linear": [1, 2]}])
def test_a_search_learns_from_cells_that_leave_it_out(tmp_path, axis):
    search = {"gamma": {"log": [0.01, 1]}, "search": {"trials": 12, "batch": 6}}
    trials = finished(tmp_path, study_of({"use": "sgda", "y_steps": axis, **search}))
    assert len(trials) == 12
    assert {trial.params.get("y_steps") for trial in trials[:6]} == {None, 2}


class Wraps(Adam):
    def step(self, problem, x, y, state, hp, t):
        return super().step(problem, x, y, state, hp, t)


class Promises(Wraps):
    takes_y_steps = True


class Lists(Adam):
    defaults = {**Adam.defaults, "y_steps": 3}


class ListsAndPromises(Lists):
    takes_y_steps = True


class SpreadsNeAda(NeAda):
    defaults = {**NeAda.defaults, "gamma": 0.5}


class ReplacesNeAdasStep(NeAda):
    def step(self, problem, x, y, state, hp, t):
        return x, y, state


@pytest.mark.parametrize("use", ["adafm", "extra-adam", "extragradient", Wraps])
def test_a_step_that_would_ignore_it_refuses_it(use):
    with pytest.raises(InputError, match=r"y_steps: the `step` of o would ignore this"):
        method(use, y_steps=5)


@pytest.mark.parametrize("use", [Lists, ReplacesNeAdasStep])
def test_a_default_that_nothing_reads_is_pointed_out(use, caplog):
    method(use)
    assert f"{use.__name__} has `y_steps` among its defaults" in caplog.text


def test_a_subclass_follows_it_where_it_says_so_or_keeps_the_step(caplog):
    expected = end_point("adam", y_steps=3)
    assert not torch.equal(expected, end_point("adam", order="alternating"))
    assert torch.equal(end_point(Promises, y_steps=3), expected)
    assert torch.equal(end_point(ListsAndPromises), expected)
    assert torch.equal(end_point(f"{KEPT}/plugins.py:Spreads", y_steps=3, beta1=0.9), expected)
    assert torch.equal(end_point(SpreadsNeAda), end_point("neada", gamma=0.5))
    assert not caplog.records


@pytest.mark.parametrize("use", ["sgda", "neada"])
@pytest.mark.parametrize("value", [0, 2.5, 101])
def test_it_is_a_whole_number_from_1_to_100(use, value):
    with pytest.raises(InputError, match=r"optimizers\.o\.y_steps"):
        method(use, y_steps=value)


@pytest.mark.parametrize("only", [(), ["adam"]])
def test_a_grid_that_is_meant_for_a_classs_own_spares_the_built_ins(only, caplog):
    optimizers = {"own": {"use": Lists}, "adam": {}, "asks": {"use": "adam", "y_steps": 2}}
    content = {"tasks": ["quadratic"], "grid": {"y_steps": [3, 500]}, "optimizers": optimizers}
    study = load_study(content, only=only).study
    found = {o: [c.get("y_steps") for c in study.cells("quadratic", o)] for o in study.optimizers}
    assert found == ({"adam": [None]} if only else {"own": [3, 500], "adam": [None], "asks": [2]})
    assert "grid.y_steps goes only to own" in caplog.text
