"""What docs/findings.md says is what the kept trials give."""

from pathlib import Path

import pytest

from robustness import load_trials
from robustness.analysis import findings
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.analysis.wording import interval
from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.report import verdicts

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_each_published_verdict_and_figure_follows_from_the_kept_trials():
    page = (ROOT / "docs/findings.md").read_text("utf-8")
    store = ROOT / "findings/adafm-claim"
    found = findings.find(sources.read([store]), AnalysisOptions())
    assert len(found.claims) == 3 * load_trials(store)["task"].nunique() + 1
    for claim in (verdicts.record(found, one) for one in found.claims):
        section = page.split(f"## `{claim['id']}`")[1].split("\n## ")[0]
        start = f"| {claim['task'] or 'all'} | **{claim['adjusted']}"
        (row,) = (line for line in section.splitlines() if line.startswith(start))
        assert all(interval(f["value"], f["lo"], f["hi"]) in row for f in claim["figures"])


@pytest.mark.parametrize("preset", ["adafm-claim", "adafm-claim-linear", "adafm-claim-delta"])
def test_the_kept_trials_are_the_presets_own(preset):
    """Otherwise `compare` would refuse them, and `run` train them again."""
    study, _ = load_tasks(load_study(preset, only=["digits-gan"]))
    kept = load_trials(ROOT / "findings" / preset).query("task == 'digits-gan'")
    assert {trial.trial_id for trial in study.trials()} == set(kept["trial_id"])
