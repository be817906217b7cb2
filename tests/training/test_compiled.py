"""A compiled step is torch's step: for each operation, and for whole trials."""

import functools
import itertools
import math
import os
import random
from unittest import mock

import pytest
import torch
from harness import OPTIMIZERS, curve, everything, method, shared_trainer, trained
from torch.nn import functional

from robustness import Metric, Optimizer, Point, TaskSettings, Workload
from robustness.optimizers.adafm import AdaFM
from robustness.optimizers.sgda import SGDA
from robustness.training.checkpoint import Checkpoint
from robustness.training.sizing import choose_size
from robustness.training.steps.choice import StepRequest
from robustness.training.steps.compiled import lowering
from robustness.training.steps.compiled.kernel import Kernel
from robustness.training.steps.compiled.program import NotCompilableError
from robustness.training.steps.recorded import record
from robustness.training.trainer import Trainer

pytestmark = pytest.mark.compiler

aten = torch.ops.aten
EXACT = {"dtype": "float64", "steps": 13, "eval_every": 5}
# Odd sizes, so that every product has a ragged edge.
IMAGES = {**EXACT, "batch_size": 13, "width": 0.6}
TASKS = {
    "quadratic": {**EXACT, "workload": "quadratic", "noise": 0.1},
    "mccormick": {**EXACT, "workload": "mccormick", "noise": 0.1, "batches": "independent"},
    "auc": {**IMAGES, "workload": "auc", "weight_decay": 0.01, "rate_cuts": [0.5]},
    "wgan-gp": {**IMAGES, "workload": "wgan-gp", "eval_samples": 20, "reference_samples": 50},
}
TASKS["wgan-paper"] = {**TASKS["wgan-gp"], "penalty_norm": "pixel", "batches": "independent"}
CONVOLUTIONAL = {
    "cnn": {**IMAGES, "workload": "auc", "model": "cnn", "augment": "crop-flip"},
    "narrow-cnn": {**IMAGES, "workload": "auc", "model": "cnn", "width": 0.4, "batch_size": 48},
    "resnet20": {**IMAGES, "workload": "auc", "model": "resnet20", "width": 0.25},
    "dcgan": {**TASKS["wgan-gp"], "model": "dcgan", "width": 1 / 64, "batch_size": 3},
}


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def compiled(function, *tensors):
    """`function` of each trial's tensors, compiled; and the names of the operations in it."""
    leaves = [tensor[:1] for tensor in tensors]
    recording = record(
        lambda one, _: ([out[None] for out in function(*(t[0] for t in one))], 0), leaves, []
    )
    names = set(map(lowering._name, recording.graph.graph.nodes))
    return Kernel(recording.graph, leaves, len(leaves))([tensors]), names


def assert_as_torch(function, *tensors, tolerance=None):
    found, names = compiled(function, *tensors)
    tolerance = tolerance or (1e-11 if tensors[0].dtype == torch.float64 else 2e-5)
    for row, own in enumerate(zip(*tensors, strict=True)):
        for at, (ours, theirs) in enumerate(zip(found, function(*own), strict=True)):
            torch.testing.assert_close(
                ours[row],
                theirs,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda text, at=at: f"result {at}: {text}",
            )
    return names


def elementwise(a, b):
    unary = "sqrt exp expm1 log log1p sin cos tanh neg abs sign sgn reciprocal rsqrt relu sigmoid"
    binary = "add sub mul div pow maximum minimum clamp_min clamp_max eq ne lt le gt ge"
    return [
        *(getattr(torch, name)(a) for name in unary.split()),
        *(getattr(torch, name)(a, b) for name in binary.split()),
        *(a**power for power in (0, 1, 2, 3, 0.5, -1, 1 / 3)),
        *(0.9**a, 1 - a, torch.add(a, b, alpha=0.3), torch.rsub(a, b, alpha=2), a * 0, a > 0.1),
        *(a.addcmul(a, b, value=0.5), a.addcdiv(a, b, value=-2)),
        *(a.clamp(min=0), a.clamp(max=1), a.clamp(-1, 0.5), a.clamp(b, b + 1)),
        *(functional.leaky_relu(a, 0.2), aten.leaky_relu_backward(a, b, 0.2, False)),
        *(functional.softplus(a), functional.softplus(a, 2, 5), aten.softplus_backward(a, b, 2, 5)),
        *(aten.threshold_backward(a, b, 0), aten.sigmoid_backward(a, b), aten.tanh_backward(a, b)),
        *(torch.where(a > b, a, 2.0), a.masked_fill(b == 0, -math.inf), a * (b > 0)),
        *((a > 0) & (b > 0), (a > 0) | ~(b > 0), a.logical_and(b), a.logical_not()),
        *(torch.full_like(a, 0.1), torch.ones_like(a), a.new_zeros(3), a.float().double()),
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_elementwise_operation_on_every_pair_of_awkward_numbers(dtype):
    numbers = [0, 1, -1, 0.1, 0.5, -2.5, 3, 40, -200, 1e-20, 1e15, math.inf, -math.inf, math.nan]
    a, b = torch.cartesian_prod(*[torch.tensor(numbers, dtype=dtype)] * 2).T.reshape(2, 2, -1)
    names = assert_as_torch(elementwise, a, b)
    assert names >= {*lowering.ARITHMETIC, *lowering.COMPARISONS}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_products_of_every_raggedness_and_layout(dtype):
    shapes = [(1, 5, 7), (7, 1, 5), (5, 7, 1), (2, 2, 2), (13, 9, 47), (12, 33, 32), (3, 300, 3)]

    def products(a, b):
        for m, k, n in shapes:
            yield a[:m, :k] @ b[:k, :n]
            yield a[:k, 1 : m + 1].T @ b[:n, :k].T
        yield functional.linear(a[::2, :9], b[:5, :18:2], b[0, :5])
        yield from (a[:9] @ b[0], a[0] @ b[:, 0], torch.zeros_like(a[:4]) @ b[:, :4])
        yield a[0, :6].expand(5, 6) @ b[:6, :1].expand(6, 9)

    generator = torch.Generator().manual_seed(0)
    assert_as_torch(products, *torch.randn(2, 2, 300, 300, dtype=dtype, generator=generator) / 4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_cross_entropy_of_every_kind(dtype):
    def losses(logits, labels, weight):
        kinds = [{}, {"reduction": "none", "weight": weight}, {"reduction": "sum"}]
        for how in [*kinds, {"weight": weight, "ignore_index": 2}]:
            loss = functools.partial(functional.cross_entropy, target=labels[::2], **how)
            yield loss(logits)
            yield torch.func.grad(lambda x, loss=loss: loss(x).square().sum())(logits)
        yield from (logits.log_softmax(0), logits[:, :1].log_softmax(-1))

    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(3, 6, 7, dtype=dtype, generator=generator)
    logits[1], logits[2, 0, 3] = logits[1] + 200, math.nan
    labels = torch.tensor([2, 0, 6, 0, 3, 0, 1, 0, 0, 0, 5, 0]).expand(3, -1)
    assert_as_torch(losses, logits, labels, torch.rand(3, 7, dtype=dtype, generator=generator))
    with pytest.raises(IndexError, match="label"):
        stray = torch.stack([labels[0, :6], labels[0, :6] + 1])
        compiled(lambda x, y: [functional.cross_entropy(x, y)], logits[:2], stray)


def test_copies_and_empty_tensors():
    def results(a, nothing):
        sums = [a[:0].sum(), nothing.norm(), nothing.mean(), nothing @ nothing, (2 * nothing).sum()]
        return [*sums, nothing, nothing + a[0], torch.zeros_like(a).copy_(a[0] > 0), a.vdot(a)]

    assert_as_torch(results, torch.arange(6.0).view(2, 3), torch.ones(2, 0))


def random_convolution(rng, numbers, transposed, images):
    """Its result, both gradients, and the second derivatives that a gradient penalty takes."""
    inputs, outputs = rng.choice([1, 4, 9]), rng.choice([3, 5, 12 if images > 7 else 21])
    taps, stride, padding = ([rng.randint(low, low + 3) for _ in "yx"] for low in (1, 1, 0))
    how = {"stride": stride, "padding": padding}
    if transposed:
        how["output_padding"] = [rng.randrange(s) for s in stride]
    layer = functional.conv_transpose2d if transposed else functional.conv2d
    shapes = (
        (images, inputs, rng.randint(7, 25), rng.randint(7, 12)),
        (inputs, outputs, *taps) if transposed else (outputs, inputs, *taps),
    )
    x, weight = (numbers[: math.prod(shape)].view(shape) for shape in shapes)

    def gradients(x, weight):
        return torch.func.grad(lambda *both: layer(*both, **how).sin().sum(), (0, 1))(x, weight)

    def penalty(weight):
        return gradients(x, weight)[0].square().mean()

    return [layer(x, weight, **how), *gradients(x, weight), torch.func.grad(penalty)(weight)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 2))))
def test_convolutions_of_any_geometry(seed):
    def convolutions(numbers):
        rng = random.Random(seed)
        # With 16 images or more, these narrow layers put the images innermost.
        counts = rng.choice([1, 2, 7]), rng.choice([16, 48])
        layers = itertools.product((False, True), counts)
        return [r for layer in layers for r in random_convolution(rng, numbers, *layer)]

    generator = torch.Generator().manual_seed(seed)
    numbers = torch.randn(2, 130_000, dtype=torch.float64, generator=generator) / 3
    assert_as_torch(convolutions, numbers, tolerance=1e-9)


def test_dilated_and_grouped_convolutions_are_left_to_torch():
    def both(x, weight):
        def total(x, weight):
            dilated = functional.conv2d(x, weight, dilation=2)
            return dilated.sin().sum() + functional.conv2d(x, weight[:, :4], groups=2).sin().sum()

        return torch.func.grad(total, (0, 1))(x, weight[:, :, :2, :3])

    generator = torch.Generator().manual_seed(0)
    assert_as_torch(both, *torch.randn(2, 2, 8, 8, 6, 6, dtype=torch.float64, generator=generator))


def random_operation(rng, a, b):
    axis, keep = rng.randrange(-a.ndim, a.ndim), rng.random() < 0.5
    at, axes = rng.randrange(a.shape[axis]), rng.sample(range(a.ndim), a.ndim)
    some = axes[: rng.randint(1, a.ndim)]
    operations = [
        lambda: a.permute(axes),
        lambda: a.reshape(-1, a.shape[axis]),
        lambda: a.select(axis, at),
        lambda: a.split(at + 1, axis)[-1],
        lambda: a.unbind(axis)[at],
        lambda: a[..., ::2],
        lambda: a.unsqueeze(0).expand(2, *a.shape),
        lambda: a.sum(some, keep),
        lambda: a.mean(),
        lambda: torch.linalg.vector_norm(a, dim=some, keepdim=keep),
        lambda: a - a.mean(some, True),
        lambda: (a * b).sin(),
        lambda: (a + 1).mul_(b).tanh_(),
        lambda: torch.cat([a, b.cos()], axis),
        lambda: torch.stack([a, b], axis),
        lambda: torch.func.grad(lambda t: t.select(axis, at).sin().sum())(a),
        lambda: torch.func.grad(lambda t: t[..., -2::2].square().mean())(a),
        lambda: a.reshape(a.shape[0], -1) @ b.reshape(a.shape[0], -1).T,
    ]
    return rng.choice(operations)()


def random_program(seed, *tensors):
    """Views, sums and joins in any order, each on the results of those before."""
    rng, pool = random.Random(seed), list(tensors)
    for _ in range(90):
        a = rng.choice([t for t in pool[-10:] + pool[:2] if 0 < t.ndim < 5 and t.numel() < 2000])
        pool.append(random_operation(rng, a, rng.choice([t for t in pool if t.shape == a.shape])))
    return pool[-3:] + rng.sample(pool, 25)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 3))))
def test_random_programs(seed):
    generator = torch.Generator().manual_seed(seed)
    tensors = torch.randn(2, 3, 5, 4, 9, dtype=torch.float64, generator=generator)
    assert_as_torch(lambda a, b: random_program(seed, a, b), *tensors, tolerance=1e-7)


def test_scratch_memory_is_reused_only_where_that_is_safe():
    def steps(a):
        b = a @ a
        c = (b + b.T) @ a
        d = (c * c[:1]) @ a
        e = (d.sin() * d) @ a
        return [e.cos() @ e]

    generator = torch.Generator().manual_seed(0)
    assert_as_torch(steps, torch.randn(2, 20, 20, dtype=torch.float64, generator=generator) / 5)


def through_a_view(a):
    b = a + 1
    b[0].mul_(2)
    return [b]


def under_a_view(a):
    b = a + 1
    first = b[0]
    b.mul_(2)
    return [first]


def twice_under_a_view(a):
    b = a + 1
    first = b[0]
    b.mul_(2).add_(1)
    return [first]


@pytest.mark.parametrize(
    "function",
    [
        through_a_view,
        under_a_view,
        twice_under_a_view,
        lambda a: [a.mul_(2)],
        lambda a: [torch.mul(a, 2, out=a + 1)],
        lambda a: [a.div(2, rounding_mode="floor")],
        lambda a: [a.long() * 2],
        lambda a: [a.view(torch.int64)],
        lambda a: [torch.linalg.vector_norm(a, 1)],
        lambda a: [torch.addmm(a, a, a, beta=2)],
        lambda a: [a.half()],
        lambda a: [a.sort().values],
    ],
)
def test_what_it_cannot_be_sure_of_is_refused(function):
    with pytest.raises(NotCompilableError):
        compiled(function, torch.ones(2, 3, 3, dtype=torch.float64))


def compiling(task):
    return Trainer(shared_trainer(task).workload, StepRequest("compiled"))


def assert_compiled_equals_plain(task, name, **axes):
    fast = compiling(task)
    plain = fast.asking("plain")
    optimizer, (cell,) = method(name, gamma=0.01, lam=0.02, **axes)
    cells = [{**cell, "gamma": 0.003}, {**cell, "gamma": math.nan, "lambda": math.inf}, cell]

    pack, alone = trained(fast, optimizer, cells, 1), trained(plain, optimizer, [cell], 1)
    assert fast.stepper.name == "compiled" and not fast.notices
    torch.testing.assert_close(everything(pack, 2), everything(alone), rtol=1e-8, atol=1e-9)
    assert torch.equal(everything(pack, 2), everything(trained(fast, optimizer, [cell], 1)))

    found, expected = (trainer.train(optimizer, cells, 2) for trainer in (fast, plain))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.status, ours.steps_done) == (theirs.status, theirs.steps_done)
        assert ours.grad_evals == theirs.grad_evals
        assert curve(ours, fast.score) == pytest.approx(curve(theirs, fast.score), rel=1e-8)
    assert [result.status for result in found] == ["ok", "diverged", "ok"]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer(name):
    assert_compiled_equals_plain(TASKS["auc"], name)


@pytest.mark.parametrize("task", ["quadratic", "mccormick", "wgan-gp", "wgan-paper"])
def test_every_workload(task):
    order = "alternating" if "batches" in TASKS[task] else "simultaneous"
    assert_compiled_equals_plain(TASKS[task], "adafm", order=order)


@pytest.mark.parametrize("task", CONVOLUTIONAL)
def test_models_with_convolutions(task):
    assert_compiled_equals_plain(CONVOLUTIONAL[task], "adafm" if task == "cnn" else "tiada")


def scored_both_ways(trainer, cells):
    pack = trained(trainer.asking("plain"), AdaFM, cells)
    rows = list(range(len(cells)))
    return trainer.evaluate(pack, rows, 0), Trainer(trainer.workload).evaluate(pack, rows, 0)


def test_scoring_is_compiled_and_gives_torchs_scores():
    trainer = compiling(CONVOLUTIONAL["narrow-cnn"] | {"validation": 0.2})
    cells = [AdaFM.defaults | {"gamma": gamma} for gamma in (0.0, 0.1, 1.0, math.nan)]
    with mock.patch.object(Kernel, "__call__", autospec=True, side_effect=Kernel.__call__) as calls:
        found, expected = scored_both_ways(trainer, cells)
    assert calls.call_count == 2 * len(cells) and not trainer.notices
    assert found[:3] == expected[:3] and len({scores["auc"] for scores in found[:3]}) == 3
    assert all(map(math.isnan, [*found[3].values(), *expected[3].values()]))


def test_wrong_compiled_scores_are_not_used(monkeypatch):
    monkeypatch.setitem(lowering.ARITHMETIC, "relu", "{0}")
    trainer = compiling(CONVOLUTIONAL["narrow-cnn"])
    found, expected = scored_both_ways(trainer, [AdaFM.defaults])
    assert found == expected
    assert ["other numbers than torch" in notice for notice in trainer.notices] == [True]


def test_a_large_product_is_left_to_torch_in_the_midst_of_a_step():
    a, b = torch.randn(2, 2, 300, 300, dtype=torch.float64, generator=torch.Generator()) / 9
    assert_as_torch(lambda a, b: [(a[:7] @ b).tanh() @ b.T, a @ b, (a.T @ b[:, 1:]).sum(0)], a, b)


def test_an_error_in_torchs_part_comes_through(monkeypatch):
    trainer = compiling(TASKS["auc"] | {"width": 40})
    trained(trainer, AdaFM, [AdaFM.defaults])
    monkeypatch.setattr(torch, "frombuffer", mock.Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        trained(trainer, AdaFM, [AdaFM.defaults] * 2)


def assert_trains_uncompiled(trainer, words, optimizer=AdaFM):
    cells = [optimizer.defaults] * 2
    pack = trained(trainer, optimizer, cells)
    plain = trained(trainer.asking("plain"), optimizer, cells)
    assert not trainer.stepper.in_turn and torch.equal(everything(pack), everything(plain))
    assert [words in notice for notice in trainer.notices] == [True]


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("CXX", "no-such-compiler", "no C++ compiler `no-such-compiler`"),
        ("CXX", "false", "`false` said: exit status 1"),
        ("XDG_CACHE_HOME", __file__, "set XDG_CACHE_HOME"),
    ],
)
def test_without_a_compiler_or_a_cache_it_says_so_and_trains(variable, value, words, monkeypatch):
    monkeypatch.setenv(variable, value)
    assert_trains_uncompiled(compiling(TASKS["quadratic"]), words)


@pytest.mark.parametrize(
    ("name", "wrong", "dtype"),
    [("threshold_backward", "{0}", "float64"), ("sub", "{0} + {1}", "float32")],
)
def test_a_wrong_translation_is_caught_before_it_is_used(name, wrong, dtype, monkeypatch):
    monkeypatch.setitem(lowering.ARITHMETIC, name, wrong)
    trainer = compiling(TASKS["auc"] | {"dtype": dtype})
    assert_trains_uncompiled(trainer, "other numbers than the plain step", SGDA)


class Unusual(Workload):
    """Its draws change their keys, and are not contiguous."""

    traceable = True
    metrics = {"size": Metric(label="size")}

    def init(self):
        return Point({"x": torch.ones(4)}, {"y": torch.zeros(1)}, {"seen": torch.zeros(1)})

    def draws(self, generator):
        for step in itertools.count():
            yield {"early" if step < 15 else "late": torch.rand(2, 3, generator=generator)[:, :2]}

    def objective(self, point, draw):
        noise = -draw["early"] if "early" in draw else draw["late"]
        return (point.x["x"] - noise.reshape(-1)).square().sum() - point.y["y"].sum()


class Growing(Unusual):
    traceable = True

    def objective(self, point, draw):
        point.buffers["seen"] = torch.cat([point.x["x"][:1].detach(), point.buffers["seen"]])[:3]
        return super().objective(point, draw)


class Sparse(Unusual):
    traceable = True
    mixing = torch.eye(4, dtype=torch.float64).to_sparse()

    def objective(self, point, draw):
        return (self.mixing @ point.x["x"][:, None]).sum() + super().objective(point, draw)


class Transposed(Unusual):
    traceable = True

    def draws(self, generator):
        while True:
            yield torch.rand(2, 2, generator=generator).T

    def objective(self, point, draw):
        return super().objective(point, {"late": draw.T.view(4)})


@pytest.mark.parametrize("kind", [Unusual, Growing, Sparse, Transposed])
def test_an_unusual_workload_gives_what_torch_does(kind):
    workload = kind(TaskSettings(steps=40, dtype="float64"), {}, torch.device("cpu"))
    fast, plain = (Trainer(workload, StepRequest(step)) for step in ("compiled", "plain"))
    for _ in range(4):
        pack, expected = (trained(trainer, SGDA, [SGDA.defaults]) for trainer in (fast, plain))
        torch.testing.assert_close(everything(pack), everything(expected), rtol=1e-12, atol=0)
    assert (fast.stepper.name == "compiled") == (kind is Unusual) == (not fast.notices)


class Normalized(Unusual):
    """So many pixels that torch's mean of them, with the channels last, is wrong in many bits."""

    traceable = True

    def draws(self, generator):
        images = torch.rand(256, 32, 32, 4, generator=generator).permute(0, 3, 1, 2) + 3
        return itertools.repeat(images)

    def objective(self, point, draw):
        normal = functional.batch_norm(draw, None, None, training=True)
        return (normal.mean((0, 2, 3)) + 0.01).dot(point.x["x"] - 1) - point.y["y"].sum()


def test_the_plain_steps_own_rounding_does_not_cost_a_task_its_compiled_step():
    workload = Normalized(TaskSettings(steps=2), {}, torch.device("cpu"))
    trainer = Trainer(workload, StepRequest("compiled"))
    trained(trainer, SGDA, [SGDA.defaults | {"gamma": 100.0}])
    assert (trainer.stepper.name, trainer.notices) == ("compiled", [])


def test_tiny_and_huge_numbers_are_not_lost():
    a = torch.tensor([[1e-22, 3e-39, 1e25]])
    (squares, norms), _ = compiled(lambda a: [a * a + a / 2, a[:, None].norm(dim=1)], a)
    assert torch.equal(norms, a) and squares[0, 1] == a[0, 1] / 2 > 0


class Median(Optimizer):
    traceable = True
    defaults = {"gamma": 0.1, "lambda": 0.1}

    def step(self, problem, x, y, state, hp, t):
        gx, gy = problem.grads(x, y)
        return x - hp["gamma"] * gx.sort().values, y + hp["lambda"] * gy, state


def test_an_unknown_operation_is_left_to_torch():
    assert_trains_uncompiled(compiling(TASKS["mccormick"]), "needs aten.sort", Median)


def test_a_later_run_finds_the_step_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def built_by(task):
        trained(trainer := compiling(task), AdaFM, [AdaFM.defaults])
        assert trainer.stepper.name == "compiled"
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.so")}

    first = built_by(TASKS["quadratic"])
    assert len(first) == 1 and built_by(TASKS["quadratic"]) == first
    assert len(built_by(TASKS["quadratic"] | {"noise": 0})) == 2


def test_threads_share_a_pack_without_changing_it():
    trainer, (optimizer, cells) = compiling(TASKS["auc"]), method("adafm", gamma=[0.1, 0.2, 0.3])
    alone = trained(trainer, optimizer, cells)
    torch.set_num_threads(2)
    assert torch.equal(trained(trainer, optimizer, cells).x, alone.x)
    assert_trains_uncompiled(compiling(CONVOLUTIONAL["cnn"]), "`cpus_per_pack: 1`")


def test_sizing_says_whether_a_task_compiles():
    assert choose_size(compiling(TASKS["auc"]), 50, 0)[::2] == (50, True)
    workload = shared_trainer(TASKS["quadratic"]).workload
    assert choose_size(Trainer(workload, StepRequest(trials=10**4, seeds=1)), 2, 0).cuts_freely
    assert not choose_size(Trainer(workload, StepRequest(trials=2, seeds=1)), 2, 0).cuts_freely


def test_a_compiled_pack_resumes_to_the_same_bits_from_any_checkpoint():
    task = TASKS["auc"] | {"steps": 27, "eval_every": 12}
    optimizer, cells = method("rsgda", gamma=[0.1, 1e200, 0.3], lam=1)
    saved = []

    def slot(content):
        return mock.Mock(read=lambda: content, write=saved.append)

    def curves(content):
        checkpoint = Checkpoint(slot(content), 1e-9)
        results = compiling(task).train(optimizer, cells, 0, checkpoint=checkpoint)
        return [(result.status, result.steps_done, result.points) for result in results]

    whole = curves(None)
    assert [status for status, *_ in whole] == ["ok", "diverged", "ok"] and len(saved) == 7
    assert all(curves(content) == whole for content in saved[:7])
