import random

import pytest
import torch
from harness import OPTIMIZERS

from robustness import Optimizer
from robustness.plugins.checking import TASKS, Checker
from robustness.plugins.plugin import installed


@pytest.fixture(scope="module")
def check():
    checker = Checker()
    return lambda use: list(checker.check(use))


def test_every_built_in_workload_is_checked():
    assert {task["workload"] for task in TASKS.values()} == set(installed("workload"))


@pytest.mark.parametrize("use", [*OPTIMIZERS, "torch.optim:AdamW"])
def test_every_registered_optimizer_keeps_the_contract(check, use):
    for found in check(use):
        assert (found.runs, found.deterministic, found.packs, found.feasible) == (True,) * 4
        assert found.faults == found.notes == []


def with_step(rule):
    class Plugin(Optimizer):
        defaults = {"gamma": 0.01, "lambda": 0.01}

        def step(self, problem, x, y, state, hp, t):
            gx, gy = problem.grads(x, y)
            return *rule(self, problem, x - hp["gamma"] * gx, y + hp["lambda"] * gy), state

    return Plugin


def counts(self, problem, x, y):
    self.count = getattr(self, "count", 0) + 1
    return x, problem.project(y)


@pytest.mark.parametrize(
    ("rule", "column", "fault"),
    [
        (lambda _, p, x, y: (x, y), "feasible", "problem.project"),
        (lambda _, p, x, y: (x + random.random() / 99, p.project(y)), "deterministic", "one seed"),
        (lambda _, p, x, y: (x.nothing, y), "runs", "test_check.py, line"),
        (counts, None, "changes `self`"),
    ],
)
def test_each_fault_is_found(check, rule, column, fault):
    for found in check(with_step(rule)):
        assert column is None or getattr(found, column) is False
        assert fault in found.faults[0]


def test_a_branch_costs_packing_but_is_no_fault(check):
    for found in check(with_step(lambda _, p, x, y: (x if x.sum() > 0 else -x, p.project(y)))):
        assert (found.packs, found.faults) == (False, [])
        assert "test_check.py, line" in found.notes[0]


def test_noise_from_torch_is_seeded_and_packs(check):
    noisy = with_step(lambda _, p, x, y: (x + 1e-3 * torch.randn(x.shape), p.project(y)))
    assert all(found.packs and not found.faults for found in check(noisy))
