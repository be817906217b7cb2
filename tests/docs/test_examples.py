"""The `sh` and `python` blocks outside the tutorials. `reader` says how they are made small.

Such a page may take for granted that quickstart has run, and that the reader is in a checkout.
"""

import re
import shutil

import pytest
from docs.manual import PAGES, ROOT, TUTORIALS, page_of
from docs.reader import follow
from pyarrow import parquet

OTHERS = [p for p in PAGES.values() if p.name not in TUTORIALS and p.written_in("sh", "python")]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "examples", folder / "examples")
    before = "robustness run quickstart --out results/quickstart --no-report"
    follow(page_of(f"```sh\n{before}\n```").blocks, folder)
    return folder


def copy_findings(code, folder):
    """Only the trials of the tasks that the code names, since all of them take long to analyze."""
    for store in set(re.findall(r"findings/[\w-]+", code)):
        file = shutil.copytree(ROOT / store, folder / store) / "trials/trials.parquet"
        trials = parquet.read_table(file)
        named = [task in code for task in trials["task"].to_pylist()]
        parquet.write_table(trials.filter(named), file)


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHERS, ids=repr)
def test_a_page_runs(page, checkout, tmp_path):
    shutil.copytree(checkout, tmp_path, dirs_exist_ok=True)
    copy_findings("".join(block.code for block in page.written_in("sh", "python")), tmp_path)
    follow(page.blocks, tmp_path)


@pytest.mark.parametrize(
    ("language", "code", "fault"),
    [
        ("sh", "robustness init quikstart > study.yaml\nls", "unknown preset"),
        ("sh", "robustness init | grep -q no-such-key", "made-up.md:1"),
        ("sh", "pip list", "pip: command not found"),
        ("sh", "robustness jobs", "needs a server"),
        ("python", "import robustness\nrobustness.analyse", "analyse"),
    ],
)
def test_a_wrong_block_is_found(language, code, fault, tmp_path):
    with pytest.raises((AssertionError, AttributeError), match=fault):
        follow(page_of(f"```{language}\n{code}\n```").blocks, tmp_path)
