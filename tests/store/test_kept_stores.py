"""A store of each released format, as that release wrote it."""

import shutil
from pathlib import Path

import pytest

import robustness
from robustness.store import Store

KEPT = Path(__file__).with_name("kept")


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(KEPT / "format-1", tmp_path / "store")


def test_format_1_opens_whole(store):
    trials, metrics = robustness.load_trials(store), robustness.load_metrics(store)
    assert trials["status"].value_counts().to_dict() == {"ok": 36, "diverged": 2}
    assert trials["sampler"].value_counts().to_dict() == {"refine": 18, "tpe": 4}
    assert trials["score"].sum() == pytest.approx(5.47189063658793e22)
    assert len(metrics) == 560
    assert metrics["value"].abs().pow(0.01).sum() == pytest.approx(2779.697381226523)
    assert len(Store.open(store).snapshot().samples(list(trials["trial_id"]))) == 2


def test_format_1_resumes_with_nothing_to_train(store, monkeypatch):
    """Fails if identity drifts, as it would with a new task setting or hyperparameter."""
    monkeypatch.setattr("robustness.sweep.cluster.connected", lambda *_: pytest.fail("trained"))
    outcome = robustness.run(KEPT / "format-1.yaml", store, report=False)
    assert outcome.complete
    assert (outcome.tally.total().finished, outcome.tally.unplanned) == (38, 0)
