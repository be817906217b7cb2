import pytest
import torch
from harness import method, shared_trainer

from robustness import Optimizer
from robustness.training.recovery import Recovery
from robustness.training.sizing import choose_size, measure

TOY = {"workload": "quadratic", "steps": 5}


def outcomes(optimizer, cells, train=None):
    trainer, recovery = shared_trainer(TOY), Recovery()
    packs = list(recovery.train(cells, train or (lambda part: trainer.train(optimizer, part, 0))))
    assert [cell for part, _ in packs for cell in part] == cells
    return [result for _, results in packs for result in results], recovery.notices


def test_out_of_memory_halves_the_pack_and_is_never_divergence():
    optimizer, cells = method("sgda", gamma=[0.01 * n for n in range(1, 11)])

    def fitting(most):
        def train(part):
            if len(part) > most:
                torch.empty(2**60, dtype=torch.uint8)
            return shared_trainer(TOY).train(optimizer, part, 0)

        return train

    results, notices = outcomes(optimizer, cells, fitting(3))
    assert [result.pack_size for result in results] == [3] * 9 + [1]
    assert [r.score for r in results] == [r.score for r in outcomes(optimizer, cells)[0]]
    assert "ran out of memory" in notices[0]

    results, _ = outcomes(optimizer, cells, fitting(0))
    assert {result.status for result in results} == {"failed"}
    assert "out of memory even in a pack of one" in results[0].error


class Branches(Optimizer):
    def step(self, problem, x, y, state, hp, t):
        if hp["gamma"] > 1:
            raise ValueError("too steep")
        return x - hp["gamma"] * problem.grad_x(x, y), y, state


def test_a_step_that_branches_runs_alone_and_one_trials_error_fails_no_other():
    results, notices = outcomes(Branches, [{"gamma": 0.1}, {"gamma": 2.0}, {"gamma": 0.2}])
    assert [result.status for result in results] == ["ok", "failed", "ok"]
    assert "ValueError: too steep (test_recovery.py, line" in results[1].error
    assert len(notices) == 1
    assert "one trial at a time" in notices[0]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda x, y: (x, y), "must return (x, y, state)"),
        (
            lambda x, y: (x.sum(), y, {}),
            "x as a float64 tensor of shape [1] and returned a float64 tensor of shape []",
        ),
        (lambda x, y: (x, y.float(), {}), "returned a float32 tensor"),
        (lambda x, y: (x, y, {"new": x}), "the keys that `init` gave"),
    ],
)
def test_a_wrong_return_value_fails_with_the_reason(returned, message):
    class Wrong(Optimizer):
        def step(self, problem, x, y, state, hp, t):
            return returned(x, y)

    results, notices = outcomes(Wrong, [{"gamma": 0.1}, {"gamma": 0.2}])
    assert all(result.status == "failed" and message in result.error for result in results)
    assert not notices


def test_a_pack_is_no_larger_than_its_group_or_than_memory(monkeypatch):
    trainer = shared_trainer({"workload": "auc", "steps": 5})
    # A clock under which a larger pack always pays.
    monkeypatch.setattr("robustness.training.sizing._step_seconds", lambda *_, **__: 0.001)
    assert choose_size(trainer, 49, 0).size == 49
    one = measure(trainer, *[method("adafm")[0], method("adafm")[1][0]], 1).pack_bytes
    monkeypatch.setattr("robustness.training.sizing._CPU_BYTES", one)
    assert 1 <= choose_size(trainer, 49, 0).size < 49


def test_one_is_chosen_where_packing_is_slower(monkeypatch):
    trainer = shared_trainer({"workload": "auc", "steps": 5})
    clock = lambda _, __, cells, *___, **____: 0.001 * len(cells) ** 1.5  # noqa: E731
    monkeypatch.setattr("robustness.training.sizing._step_seconds", clock)
    assert choose_size(trainer, 49, 0).size == 1


def test_measured_memory_covers_the_packs_vectors():
    trainer = shared_trainer({"workload": "wgan-gp", "steps": 3, "eval_samples": 20})
    optimizer, (cell,) = method("adafm")
    small, large = (measure(trainer, optimizer, cell, size).pack_bytes for size in (16, 32))
    vectors = 16 * 3 * (5248 + 4225) * 4
    assert vectors < large - small < 20 * vectors
