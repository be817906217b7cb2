"""Every `yaml` block is a study, or becomes one once what it leaves out is filled in."""

import shutil

import pytest
from docs.manual import PAGES, ROOT, page_of

from docs import study_keys
from robustness.errors import InputError
from robustness.plugins.catalog import load_study
from robustness.study.parsing import parse

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("beside_the_examples")]

BLOCKS = [block for page in PAGES.values() for block in page.written_in("yaml")]
TASKS = {"auc": {"workload": "auc"}, "gan": {"workload": "wgan-gp"}}
GRID = {rate: {"log": [1e-4, 100], "num": 9} for rate in ("gamma", "lambda")}


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))


def loaded(block):
    given = parse(block.code, block.place)
    if study_keys.TOP.isdisjoint(given):
        given = {"optimizers": given}
    if "optimizers" not in given:
        chosen = given.get("analysis", {})
        named = [chosen.get("subject", "adam"), *chosen.get("rivals", ()), *given.get("names", ())]
        given["optimizers"] = {label: {"use": "adam"} for label in named if label not in TASKS}
    return load_study(given if "tasks" in given else {"tasks": TASKS, "grid": GRID} | given).study


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.place)
def test_a_block_is_a_study_or_a_part_of_one(block):
    assert sum(loaded(block).sizes().values()) > 0


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("analysis: {best: 5}", "best"),
        ("tasks: {a: {workload: 'gone.py:Digits'}}", "gone.py"),
        ("adafm: {momentum: 0.9}", "momentum"),
        ("seeds: 3\ngird: {gamma: 1}", "gird"),
    ],
)
def test_a_wrong_study_is_found(code, fault):
    with pytest.raises(InputError, match=fault):
        loaded(*page_of(f"```yaml\n{code}\n```").blocks)
