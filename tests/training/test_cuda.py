"""What only a GPU can show. Needs only torch, pytest and what `make gpu-kit` brings.

With ROBUSTNESS_TEST_DEVICE=cpu, most of it is rehearsed on a CPU.
"""

import gc
import os
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch
from harness import everything, method, shared_trainer, trained, trainer_for
from torch import nn
from torch.nn.utils import parametrizations

from robustness import Game, Metric, TaskSettings
from robustness.training.checkpoint import Checkpoint
from robustness.training.process import worker_device
from robustness.training.recovery import Recovery
from robustness.training.sizing import choose_size
from robustness.training.trainer import Trainer

ON_CARD = os.environ.get("ROBUSTNESS_TEST_DEVICE") != "cpu"
FASTEST = "cuda-graph" if ON_CARD else "recorded"

pytestmark = pytest.mark.skipif(
    ON_CARD and not torch.cuda.is_available(), reason="needs a CUDA device"
)
no_rehearsal = pytest.mark.skipif(not ON_CARD, reason="needs a CUDA device")

SMALL = {"steps": 6, "eval_every": 6, "batch_size": 8}
GAN = {"workload": "wgan-gp", "eval_samples": 20, "reference_samples": 50}
TASKS = {
    "mccormick": {"workload": "mccormick", "noise": 0.1, "steps": 230},
    "mlp": {"workload": "auc", "steps": 230, "rate_cuts": [0.5], "batches": "independent"},
    "resnet20": {**SMALL, "workload": "auc", "model": "resnet20", "augment": "crop-flip"},
    "dcgan": {**SMALL, **GAN, "model": "dcgan", "width": 1 / 32},
}


@pytest.fixture(scope="module")
def device():
    # No test needs the scorer to be any good.
    with mock.patch("robustness_workloads.scorers._TRAINING_STEPS", 20):
        yield worker_device(torch.get_num_threads(), ON_CARD)


@pytest.fixture(scope="module")
def cifar():
    if not (folder := os.environ.get("ROBUSTNESS_TEST_DATA")):
        pytest.skip("ROBUSTNESS_TEST_DATA names no folder with cifar10-subset")
    return {"dataset": "cifar10", "path": str(Path(folder, "cifar10-subset"))}


def curves(results):
    return [(result.status, result.points) for result in results]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["adafm", "torch.optim:Adam"])
def test_a_seed_is_the_same_experiment_on_a_gpu(task, name, device):
    task = TASKS[task] | {"dtype": "float64"}
    optimizer, cells = method(name, gamma=[0.01, 0.003], lam=0.01)
    gpu, cpu = trainer_for(task, device).asking(FASTEST), shared_trainer(task)
    there, here = trained(gpu, optimizer, cells), trained(cpu, optimizer, cells[:1])
    torch.testing.assert_close(everything(there), everything(here), rtol=1e-6, atol=1e-7)
    scores = [trainer.train(optimizer, cells, 0, samples=True)[0].score for trainer in (gpu, cpu)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)
    assert name != "adafm" or (gpu.stepper.name, gpu.notices) == (FASTEST, [])


class Penalized(Game):
    """Its latents and its test set are made on the CPU, as a user's may be."""

    metrics = {"size": Metric(label="size", direction="min")}

    def modules(self):
        g = nn.Sequential(nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh())
        first = parametrizations.spectral_norm(nn.Linear(4, 5))
        last = nn.utils.spectral_norm(nn.Linear(5, 1, bias=False))
        return g, nn.Sequential(first, nn.Dropout(0.2), nn.Tanh(), last)

    def batches(self, generator):
        while True:
            yield torch.randn(8, 4, generator=generator)

    def loss_x(self, g, d, real):
        return -d(g(torch.randn(8, 2))).mean()

    def loss_y(self, g, d, real):
        fake, share = g(torch.randn(8, 2)).detach(), torch.rand(8, 1)
        mix = (share * real + (1 - share) * fake).requires_grad_()
        (slope,) = torch.autograd.grad(d(mix).sum(), mix, create_graph=True)
        return d(fake).mean() - d(real).mean() + (slope.norm(dim=1) - 1).square().mean()

    def score(self, g, d):
        return {"size": d(g(torch.eye(2))).square().mean()}


def test_a_game_with_dropout_spectral_norm_and_a_penalty_is_the_same_on_a_gpu(device):
    settings = TaskSettings(steps=6, dtype="float64")
    optimizer, cells = method("adam", gamma=[0.01, 0.003], lam=0.01)
    gpu, cpu = (
        Trainer.of(Penalized, settings, {}, where).asking(step)
        for where, step in [(device, FASTEST), (torch.device("cpu"), "plain")]
    )
    there, here = trained(gpu, optimizer, cells), trained(cpu, optimizer, cells[:1])
    torch.testing.assert_close(everything(there), everything(here), rtol=1e-6, atol=1e-7)
    scores = gpu.evaluate(there, [0, 1], 0)[0], cpu.evaluate(here, [0], 0)[0]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)
    assert (gpu.stepper.name, gpu.notices) == (FASTEST, [])


@pytest.mark.parametrize("precision", ["full", pytest.param("tf32", marks=no_rehearsal), "bf16"])
@pytest.mark.parametrize("size", [1, 3])
def test_vmap_a_graph_and_cudnn_together_give_the_plain_steps_bits(precision, size, device):
    """On greyscale crops, whose strides cuDNN's BatchNorm would refuse under vmap."""
    task = TASKS["resnet20"] | {"model": "cnn", "precision": precision}
    fast = trainer_for(task, device).asking(FASTEST)
    optimizer, cells = method("adafm", gamma=[0.1, 0.3, 1][:size])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        pack = trained(fast, optimizer, cells)
    expected = trained(fast.asking("plain"), optimizer, cells)
    assert (fast.stepper.name, fast.notices) == (FASTEST, [])
    assert all(torch.equal(everything(pack, r), everything(expected, r)) for r in range(size))
    assert not ON_CARD or "aten::cudnn_convolution" in {event.name for event in profile.events()}


@pytest.mark.parametrize("model", ["cnn", "resnet20"])
def test_colour_images_pack_under_cudnn(model, cifar, device):
    task = {**SMALL, **cifar, "workload": "auc", "model": model}
    trainer = trainer_for(task, device).asking(FASTEST)
    results = trainer.train(*method("adafm", gamma=[0.1, 0.3]), 0)
    assert [(result.status, result.pack_size) for result in results] == [("ok", 2)] * 2
    assert (trainer.stepper.name, trainer.notices) == (FASTEST, [])


@pytest.mark.parametrize("name", ["adafm", "torch.optim:Adam"])
def test_a_resumed_trial_is_the_same_to_the_bit(name, device):
    task = TASKS["resnet20"] | {"model": "cnn", "steps": 12, "eval_every": 4}
    optimizer, cells = method(name, gamma=[1e30, 0.01, 0.02])
    saved = []

    def run(content):
        checkpoint = Checkpoint(mock.Mock(read=lambda: content, write=saved.append), 0)
        trainer = trainer_for(task, device).asking(FASTEST)
        return curves(trainer.train(optimizer, cells, 0, checkpoint=checkpoint))

    whole = run(None)
    assert run(saved[len(saved) // 2]) == whole


@no_rehearsal
@pytest.mark.parametrize("name", ["adafm", "torch.optim:Adam"])
@torch.no_grad()
def test_cuda_itself_sees_few_waits(name, device, recwarn):
    trainer = trainer_for(TASKS["mlp"] | {"steps": 400, "eval_every": 400}, device)
    warnings.simplefilter("always")
    pack, done = trainer.pack(*method(name, gamma=[0.01, 0.02]), 0), 0
    try:
        for finite, _ in trainer.steps(pack, 0):
            done += len(finite)
            torch.cuda.set_sync_debug_mode("warn" if 100 <= done < 300 else "default")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < sum("synchronizing CUDA operation" in str(w.message) for w in recwarn) <= 20


@no_rehearsal
def test_a_pack_is_sized_to_its_share_of_the_card_or_else_halved(device):
    task = {"workload": "auc", "model": "resnet20", "image_size": 32, "batch_size": 128, "steps": 4}
    trainer, recovery = trainer_for(task, device).asking(FASTEST), Recovery()
    optimizer, cells = method("adafm", gamma=[0.01 * n for n in range(1, 33)])
    share = 3 * 2**30 / torch.cuda.get_device_properties(0).total_memory
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(share)
    try:
        size = choose_size(trainer, 32, share).size
        assert size < 32 and len(trainer.train(optimizer, cells[:size], 0)) == size
        packs = list(recovery.train(cells, lambda part: trainer.train(optimizer, part, 0)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert [result.status for _, results in packs for result in results] == ["ok"] * 32
    assert recovery.limit < 32 and trainer.stepper.name == FASTEST


@no_rehearsal
def test_packs_leave_nothing_on_the_card(device):
    trainer = trainer_for(TASKS["mlp"] | {"steps": 4}, device).asking(FASTEST)

    def reserved_after(packs):
        for _ in range(packs):
            trainer.train(*method("adafm", gamma=[0.1, 0.2]), 0)
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    first = reserved_after(3)
    assert reserved_after(30) <= first + 2**25


@no_rehearsal
@pytest.mark.parametrize(
    "task",
    [
        {"workload": "auc", "model": "resnet20", "batch_size": 128},
        {"workload": "wgan-gp", "model": "dcgan", "batch_size": 512, "penalty_norm": "pixel"},
    ],
    ids=lambda task: task["model"],
)
def test_the_papers_models_train_at_full_size(task, cifar, device):
    trainer = trainer_for(task | cifar | {"steps": 200, "eval_every": 200}, device)
    (result,) = trainer.train(*method("adafm", gamma=0.3, order="alternating"), 0)
    assert (result.status, trainer.stepper.name, trainer.notices) == ("ok", FASTEST, [])
    assert result.score != result.initial_score
