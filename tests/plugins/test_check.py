import random
import subprocess
import sys
from unittest import mock

import pytest
import torch
from harness import OPTIMIZERS

from robustness import Optimizer
from robustness.plugins import checked
from robustness.plugins.checking import TASKS, Checker
from robustness.plugins.plugin import installed


@pytest.fixture(scope="module")
def checker():
    return Checker()


@pytest.fixture
def check(checker):
    return lambda use: list(checker.check(use))


def test_every_built_in_workload_is_checked():
    assert {task["workload"] for task in TASKS.values()} > set(installed("workload"))


def test_a_built_in_is_checked_without_the_import_of_torchs_compiler():
    program = (
        "import sys; from robustness.plugins.checking import Checker\n"
        "assert all(found.packs for found in Checker().check('adafm'))\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch._dynamo", "sympy"} & set(imported)


class NoRate(torch.optim.SGD):
    def __init__(self, params):
        super().__init__(params, lr=0.01)


@pytest.mark.parametrize("use", [*OPTIMIZERS, "torch.optim:AdamW", NoRate])
@pytest.mark.slow
def test_every_registered_optimizer_keeps_the_contract(check, use):
    for found in check(use):
        assert (found.runs, found.deterministic, found.packs, found.feasible) == (True,) * 4
        assert found.faults == found.notes == []
        assert found.traceable is (True if use in OPTIMIZERS else None)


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
@pytest.mark.slow
def test_each_fault_is_found(check, rule, column, fault):
    for found in check(with_step(rule)):
        if (column, found.task) == ("feasible", "minimization"):
            continue
        assert column is None or getattr(found, column) is False
        assert fault in found.faults[0]


def test_a_branch_costs_packing_but_is_no_fault(check):
    for found in check(with_step(lambda _, p, x, y: (x if x.sum() > 0 else -x, p.project(y)))):
        assert (found.packs, found.faults) == (False, [])
        assert "test_check.py, line" in found.notes[0]


def test_noise_from_torch_is_seeded_and_packs(check):
    noisy = with_step(lambda _, p, x, y: (x + 1e-3 * torch.randn(x.shape), p.project(y)))
    assert all(found.packs and not found.faults for found in check(noisy))


CALLS = []


def counts_in_a_global(self, problem, x, y):
    CALLS.append(None)
    return x, problem.project(y)


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (counts, "traceable, but changes `self.count`"),
        (counts_in_a_global, "traceable, but changes `CALLS`"),
        (lambda _, p, x, y: (x + torch.randn(()), p.project(y)), "with `randn` (test_check.py"),
        (lambda _, p, x, y: (x if x.sum() < 1e9 else -x, p.project(y)), "reads a tensor's value"),
    ],
)
def test_a_broken_promise_to_be_traceable_is_a_fault(checker, rule, fault):
    plugin = with_step(rule)
    plugin.traceable = True
    found = next(checker.check(plugin))
    assert found.traceable is False and fault in found.faults[0]


def test_state_in_a_global_is_a_fault_without_the_promise_too(checker):
    assert "put `CALLS` in `state`" in next(checker.check(with_step(counts_in_a_global))).faults[0]


def test_only_a_built_ins_clean_findings_are_kept_and_only_for_this_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    clean = [checked.Finding("auc", runs=True)]
    for name, findings in [("adafm", clean), ("mine.py:Mine", clean)]:
        checked.keep(name, findings)
    checked.keep("sgda", [checked.Finding("auc", faults=["wrong"])])
    assert [checked.recall(name) for name in ("adafm", "mine.py:Mine", "sgda")] == [clean, [], []]
    with mock.patch.object(checked.metadata, "version", return_value="0.1"):
        assert checked.recall("adafm") == []
    (file,) = tmp_path.glob("*/checks/*")
    file.write_bytes(file.read_bytes().replace(b"auc", b"aud"))
    assert checked.recall("adafm") == []
