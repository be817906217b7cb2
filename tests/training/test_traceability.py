"""A plug-in that wrongly says `traceable` gets the results that it would have got without."""

import dataclasses
import functools
import itertools
import queue
import random
import sys
import time
import types

import numpy as np
import pytest
import torch
from harness import OPTIMIZERS, method, shared_trainer, trainer_for
from torch.optim.lr_scheduler import MultiStepLR

from robustness import Metric, Optimizer, Point, TaskSettings, Workload
from robustness.optimizers.sgda import SGDA
from robustness.training.checkpoint import Checkpoint
from robustness.training.recovery import Recovery
from robustness.training.snapshot import PluginState
from robustness.training.steps.choice import StepRequest
from robustness.training.trainer import Trainer

STEPS = 30
CALLS = 0
SEEN = []
TICKS = itertools.count(1)


def optimizer_with(scale, traceable, **members):
    def step(self, problem, x, y, state, hp, t):
        gx, gy = problem.grads(x, y)
        factor = scale(self, hp, t)
        return x - factor * hp["gamma"] * gx, y + factor * hp["lambda"] * gy, state

    members |= {"step": step, "traceable": traceable, "calls": 0, "history": []}
    return type("Mine", (Optimizer,), {"defaults": {"gamma": 0.01, "lambda": 0.01}, **members})


def fresh_trainer():
    task = {"workload": "mccormick", "steps": STEPS}
    return Trainer(shared_trainer(task).workload, StepRequest("recorded"))


def curves(trainer, optimizer, gammas=(0.01, 0.03), seed=0, **how):
    cells = [optimizer.defaults | {"gamma": gamma} for gamma in gammas]
    packs = Recovery().train(cells, lambda part: trainer.train(optimizer, part, seed, **how))
    return [result.error or result.points for _, results in packs for result in results]


def on_self(self, hp, t):
    self.calls += 1
    return self.calls**-0.5


def on_self_late(self, hp, t):
    self.calls += 1
    return 0.1 if 20 < self.calls < 25 else 1


def on_class(self, hp, t):
    self.history.append(1)
    return 1 / len(self.history)


def in_a_global(self, hp, t):
    global CALLS
    CALLS += 1
    return 1 / CALLS


def in_a_global_list(self, hp, t):
    SEEN.append(None)
    return 1 / len(SEEN)


def in_a_default(self, hp, t, count=[0]):  # noqa: B006
    count[0] += 1
    return 1 / count[0]


def in_a_closure():
    count = 0

    def scale(self, hp, t):
        nonlocal count
        count += 1
        return 1 / count

    return scale


def owning(name, make):
    return {"__init__": lambda self: setattr(self, name, make())}


def by_count(self, hp, t):
    return 1 / t


STATEFUL = {
    "self.calls": (on_self, {}, lambda _, __, t: t**-0.5),
    "self.calls` ": (
        on_self_late,
        {},
        lambda _, __, t: torch.where((t > 20) & (t < 25), 0.1, t / t),
    ),
    "Mine.history": (on_class, {}, by_count),
    "CALLS": (in_a_global, {}, by_count),
    "SEEN": (in_a_global_list, {}, by_count),
    "default arguments of in_a_default": (in_a_default, {}, by_count),
    "count": (in_a_closure(), {}, by_count),
    "self.ticks": (
        lambda s, *_: 1 / next(s.ticks),
        owning("ticks", lambda: itertools.count(1)),
        by_count,
    ),
    "self.n": (
        lambda s, *_: 1 / s.n.add_(1),
        owning("n", lambda: torch.zeros((), dtype=float)),
        by_count,
    ),
}


@pytest.mark.parametrize("name", STATEFUL)
@pytest.mark.slow
def test_state_outside_the_state_is_named_and_starts_afresh_in_each_pack(name):
    scale, members, in_tensors = STATEFUL[name]
    trainer, mine = fresh_trainer(), optimizer_with(scale, True, **members)
    expected = curves(fresh_trainer(), optimizer_with(in_tensors, False))
    slot = type("Slot", (), {"read": pytest.fail, "write": pytest.fail})
    for _ in range(2):
        found = curves(trainer, mine, checkpoint=Checkpoint(slot, 0))
        for ours, theirs in zip(found, expected, strict=True):
            assert [p[2] for p in ours] == pytest.approx([p[2] for p in theirs], rel=1e-12)
    assert name.strip("` ") in trainer.notices[0] and "Mine" in trainer.notices[0]


@dataclasses.dataclass(slots=True)
class Slotted:
    count: int = 0

    def __call__(self):
        self.count += 1
        return self.count


def scheduled():
    scheduler = MultiStepLR(torch.optim.SGD([torch.zeros(1)], lr=1), [20], 21)
    scheduler.optimizer.step()
    return scheduler


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (Slotted, lambda held: held()),
        (lambda: functools.partial(in_a_default, 0, 0, 0, [0]), lambda held: round(1 / held())),
        (scheduled, lambda held: held.step() or held.get_last_lr()[0]),
        (lambda: itertools.cycle(range(99)), next),
        (lambda: iter(np.arange(99)), next),
        (queue.SimpleQueue, lambda held: held.put(0) or 20 * held.qsize()),
    ],
    ids=["slots", "partial", "scheduler", "cycle", "array", "unknown"],
)
@pytest.mark.slow
def test_state_is_found_in_whatever_holds_it(make, count):
    def scale(self, hp, t):
        return 0.1 if count(self.held) > 20 else 1

    mine, theirs = (optimizer_with(scale, said, **owning("held", make)) for said in (True, False))
    assert curves(trainer := fresh_trainer(), mine) == curves(fresh_trainer(), theirs)
    assert "changes `self" in trainer.notices[0]


def test_state_in_a_cached_result_is_found():
    registry = functools.lru_cache(lambda: {"steps": 0})

    def scale(self, hp, t):
        registry()["steps"] += 1
        return 1

    curves(trainer := fresh_trainer(), optimizer_with(scale, True))
    assert "what registry keeps" in trainer.notices[0]


@pytest.mark.parametrize(
    ("scale", "words"),
    [
        (lambda _, hp, t: 1 + 0.5 * torch.randn(()), "draws random numbers with `randn`"),
        (lambda _, hp, t: 0.1 if t == 23 else 1, "reads a tensor's value"),
        (lambda _, hp, t: 0.1 if t.tolist() == 23 else 1, "reads a tensor's value"),
        (lambda _, hp, t: 1 / float(np.sqrt(t.numpy())), "reads a tensor's value"),
        (lambda _, hp, t: torch.tensor([t, t]).mean().reciprocal(), "reads a tensor's value"),
        (lambda _, hp, t: 2 if hp["gamma"] > 0.02 else 1, "reads a tensor's value"),
    ],
)
@pytest.mark.slow
def test_draws_and_branches_give_what_they_do_untraceable_at_every_pack_size(scale, words):
    trainer, mine = fresh_trainer(), optimizer_with(scale, True)
    expected = curves(fresh_trainer(), optimizer_with(scale, False))
    torch.rand(3)
    assert curves(trainer, mine) == expected
    assert curves(trainer, mine, [0.03])[0][-1][2] == pytest.approx(expected[1][-1][2])
    assert words in trainer.notices[0] and "test_traceability.py, line" in trainer.notices[0]


def test_a_starting_point_kept_by_init_is_each_seeds_own():
    def init(self, x, y):
        self.first = x.abs().sum()
        return {}

    trainer, plain = fresh_trainer(), fresh_trainer()
    mine, theirs = (
        optimizer_with(lambda s, *_: s.first, said, init=init) for said in (True, False)
    )
    for seed in (0, 1):
        assert curves(trainer, mine, seed=seed) == curves(plain, theirs, seed=seed)
    assert "`self.first`" in trainer.notices[0]


@pytest.mark.parametrize(
    ("scale", "words"),
    [
        (lambda *_: 1 + (random.random() < 1e-9), "Python's `random`"),
        (lambda *_: np.random.uniform(), "`numpy.random`"),
        (lambda *_: np.random.default_rng().uniform(), "other numbers each time"),
        (lambda *_: time.perf_counter() % 1, "other numbers each time"),
        (lambda *_: 1 + (next(TICKS) > 10**6), "advances `TICKS`"),
    ],
)
def test_what_no_seed_could_repeat_is_refused_by_name(scale, words):
    errors = curves(fresh_trainer(), optimizer_with(scale, True))
    assert [words in error for error in errors] == [True, True]


class Bowl(Workload):
    metrics = {"size": Metric(label="size", direction="min")}
    weight = 1.0

    def init(self):
        return Point({"x": torch.randn(5)}, {"y": torch.randn(5)}, {})

    def objective(self, point, draw):
        x, y = point.x["x"], point.y["y"]
        return self.weight * (x * y + x**2 - y**2).sum()

    def evaluate(self, point):
        return {"size": point.x["x"].norm()}


def counts(self, point, draw):
    self.weight *= 0.99
    return Bowl.objective(self, point, draw)


def drops_out(self, point, draw):
    return Bowl.objective(self, point, draw) + torch.dropout(point.x["x"], 0.5, True).sum()


def uses_draw(self, point, draw):
    return Bowl.objective(self, point, draw) + (draw * point.x["x"]).sum()


def anneals_late(self, generator):
    for step in itertools.count():
        if step == 17:
            self.weight = 0.1
        yield ()


def forgets_the_generator(after):
    def draws(self, generator):
        for step in itertools.count():
            yield torch.randn(5, generator=generator if step < after else None)

    return {"draws": draws, "objective": uses_draw}


def anneals_when_scored(self, point):
    self.weight = self.weight / 2
    return Bowl.evaluate(self, point)


def is_lazy(self, point, is_due):
    return drops_out(self, point, None) if is_due else Bowl.objective(self, point, None)


def keeps_a_teacher(self):
    self.weight = torch.rand(())
    return Bowl.init(self)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"objective": counts}, "`self.weight`"),
        ({"objective": drops_out}, "`dropout`"),
        ({"draws": anneals_late}, "`self.weight`"),
        ({"evaluate": anneals_when_scored}, "`self.weight`"),
        ({"draws": lambda *_: (n % 7 == 6 for n in range(99)), "objective": is_lazy}, "in a step"),
        (forgets_the_generator(0), "global generator in `draws`"),
        (forgets_the_generator(17), "global generator in `draws`"),
    ],
    ids=["counts", "dropout", "late", "scored", "lazy", "stray", "stray late"],
)
@pytest.mark.slow
def test_a_workload_is_held_to_its_promise_too(members, words):
    mine = trainer_with(members, True)
    for seed in (0, 1, 0):
        assert curves(mine, SGDA, seed=seed) == curves(trainer_with(members), SGDA, seed=seed)
    assert words in mine.notices[0]


def trainer_with(members, traceable=False):
    kind = type("Mine", (Bowl,), {**members, "traceable": traceable})
    workload = kind(TaskSettings(steps=STEPS), {}, torch.device("cpu"))
    return Trainer(workload, StepRequest("recorded"))


def shuffles_with_numpy(self, generator):
    rows = np.arange(5.0)
    for step in itertools.count(1):
        if step % 8 == 0:
            np.random.shuffle(rows)
        yield torch.tensor(rows) * random.random()


def sets_modes(method, training):
    def with_mode(self, *arguments):
        self.net.train(training)
        return method(self, *arguments)

    return with_mode


ODD = {
    "ragged": np.array([np.ones(1), np.ones(2)], object),
    "masked": np.ma.masked_all(3),
    "lazy": torch.nn.LazyLinear(2),
    "corpus": [[0] * 500 for _ in range(300)],
}


@pytest.mark.parametrize(
    "members",
    [
        {"init": keeps_a_teacher},
        {"draws": shuffles_with_numpy, "objective": uses_draw},
        {"objective": sets_modes(Bowl.objective, True), "net": torch.nn.ReLU()}
        | {"evaluate": sets_modes(Bowl.evaluate, False)},
        ODD,
    ],
    ids=["teacher", "numpy", "modes", "odd attributes"],
)
@pytest.mark.slow
def test_harmless_habits_keep_the_fast_step(members):
    mine = trainer_with(members, True)
    for seed in (0, 1, 0):
        assert curves(mine, SGDA, seed=seed) == curves(trainer_with(members), SGDA, seed=seed)
    assert (mine.stepper.name, mine.notices) == ("recorded", [])


def test_what_another_task_puts_in_a_shared_cache_is_left_alone():
    cache = {}

    def objective(self, point, draw):
        return cache[id(self)] * Bowl.objective(self, point, draw)

    def built():
        trainer = trainer_with({"objective": objective}, True)
        cache[id(trainer.workload)] = 1
        return trainer

    expected = curves(first := built(), SGDA)
    second = built()
    assert [curves(one, SGDA) for one in (second, first, second)] == [expected] * 3
    assert first.notices == second.notices == []


def test_a_workload_that_seeds_numpy_itself_gets_its_own_numbers():
    def init(self):
        np.random.seed(5)
        return Bowl.init(self)

    def draws_from(source):
        def draws(self, generator):
            numbers = source()
            return (torch.tensor(numbers.rand(5)) for _ in itertools.count())

        return {"init": init, "draws": draws, "objective": uses_draw}

    expected = curves(trainer_with(draws_from(lambda: np.random.RandomState(5))), SGDA)
    assert curves(trainer_with(draws_from(lambda: np.random), True), SGDA) == expected


def test_a_library_outside_this_environment_is_not_entered(tmp_path, monkeypatch):
    def changed_in(folder):
        module = types.ModuleType("lent")
        module.__file__, module.count = str(tmp_path / folder / "lent.py"), 0
        monkeypatch.setitem(sys.modules, "lent", module)
        before = PluginState(types.SimpleNamespace(module=module))
        module.count += 1
        return before.changed()

    assert changed_in("other/site-packages") is None
    assert changed_in("project") == "self.module.count"


def test_a_newton_step_is_traceable():
    class Newton(SGDA):
        traceable = True

        def init(self, x, y):
            return {"damping": torch.eye(len(y))}

        def step(self, problem, x, y, state, hp, t):
            hessian = torch.func.jacrev(lambda at: problem.grad_y(x, at))(y) @ state["damping"]
            return x, y - torch.linalg.solve(hessian, problem.grad_y(x, y)), state

    trainer = trainer_for({"workload": "quadratic"})
    assert trainer.pack(Newton, [SGDA.defaults], 0).traceable


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_built_in_optimizer_passes(name):
    trainer = fresh_trainer()
    assert trainer.pack(*method(name), 0).traceable and not trainer.notices
