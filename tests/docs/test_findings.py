"""What docs/findings.md says is what the kept trials give."""

import runpy
from types import SimpleNamespace

import pytest
from docs.manual import ROOT

from robustness import analyze, load_trials
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks

pytestmark = pytest.mark.slow

KEPT = sorted(one.parent.name for one in ROOT.glob("findings/*/study.json"))


@pytest.fixture(scope="module")
def publish():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "findings/publish.py")))


def test_the_published_verdicts_and_tolerances_follow_from_the_kept_trials(publish):
    page = publish.PAGE.read_text("utf-8")
    for table in publish.tables(analyze(publish.VARIED)).values():
        assert table in page


def test_the_second_test_follows_from_its_kept_trials(publish):
    assert publish.repeated()["repeat"] in publish.PAGE.read_text("utf-8")


def test_the_published_areas_follow_from_the_kept_trials(publish):
    assert publish.areas(publish.fixed_report())["areas"] in publish.PAGE.read_text("utf-8")


@pytest.mark.parametrize("preset", KEPT)
def test_the_kept_trials_are_the_presets_own(preset):
    """Otherwise `compare` would refuse them, and `run` train them again."""
    study, _ = load_tasks(load_study(preset, only=["digits-gan"]))
    kept = load_trials(ROOT / "findings" / preset)
    kept = kept[kept["task"].isin(study.tasks) & (kept["sampler"] != "confirm")]
    assert {trial.trial_id for trial in study.trials()} == set(kept["trial_id"])
