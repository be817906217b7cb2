"""What only a GPU can show. Needs no Ray."""

import pytest
import torch
from harness import everything, method, shared_trainer, trained, trainer_for

from robustness.training.recovery import Recovery
from robustness.training.sizing import choose_size

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

EXACT = {"dtype": "float64", "steps": 4, "batch_size": 8}
TASKS = [
    {"workload": "mccormick", "noise": 0.1, "steps": 200},
    {**EXACT, "workload": "auc", "model": "resnet20", "augment": "crop-flip"},
    {**EXACT, "workload": "wgan-gp", "model": "dcgan", "width": 1 / 32},
]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["workload"])
@pytest.mark.parametrize("name", ["adafm", "torch.optim:Adam"])
def test_a_seed_is_the_same_experiment_on_a_gpu(task, name):
    optimizer, cells = method(name, gamma=[0.01, 0.003], lam=0.01)
    gpu, cpu = trainer_for(task, "cuda"), shared_trainer(task)
    there, here = trained(gpu, optimizer, cells), trained(cpu, optimizer, cells[:1])
    torch.testing.assert_close(everything(there), everything(here), rtol=1e-6, atol=1e-7)
    scores = [trainer.train(optimizer, cells, 0, samples=True)[0].score for trainer in (gpu, cpu)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


@pytest.mark.parametrize("model", ["cnn", "resnet20"])
def test_colour_images_pack_under_cudnn(model, cifar_subsets):
    task = {"workload": "auc", "dataset": "cifar10", "model": model, "steps": 2}
    trainer = trainer_for({**task, "path": str(cifar_subsets / "cifar10-subset")}, "cuda")
    results = trainer.train(*method("adafm", gamma=[0.1, 0.3]), 0)
    assert [(result.status, result.pack_size) for result in results] == [("ok", 2)] * 2


def test_a_pack_too_large_for_the_card_is_halved():
    task = {"workload": "auc", "model": "resnet20", "image_size": 32, "batch_size": 128, "steps": 2}
    trainer, recovery = trainer_for(task, "cuda"), Recovery()
    optimizer, cells = method("adafm", gamma=[0.01 * n for n in range(1, 33)])
    share = 2 * 2**30 / torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(share)
    try:
        assert choose_size(trainer, 32, share).size < 32
        packs = list(recovery.train(cells, lambda part: trainer.train(optimizer, part, 0)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert [result.status for _, results in packs for result in results] == ["ok"] * 32
    assert recovery.limit < 32


@pytest.mark.parametrize(
    "task",
    [
        {"workload": "auc", "model": "resnet20", "batch_size": 128},
        {"workload": "wgan-gp", "model": "dcgan", "batch_size": 512, "penalty_norm": "pixel"},
    ],
    ids=lambda task: task["model"],
)
def test_the_papers_models_train_at_full_size(task, cifar_subsets):
    data = {"dataset": "cifar10", "path": str(cifar_subsets / "cifar10-subset"), "steps": 200}
    trainer = trainer_for(task | data, "cuda")
    (result,) = trainer.train(*method("adafm", gamma=0.3, order="alternating"), 0)
    assert result.status == "ok"
    assert result.score > result.initial_score
