"""The manual as a whole: its links, its list of pages, and that no block goes untested."""

import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
from docs.manual import PAGES, ROOT, Page, page_of

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=repr)

# test_examples and test_tutorials run the first two. test_commands parses `console`, test_studies
# loads `yaml`, and `toml` is checked here.
TESTED = {"sh", "python", "console", "yaml", "toml"}
# Pictures, by page and first word.
NOT_CODE = {("architecture.md", "study.yaml")}
SOURCE_FOLDERS = ("benchmarks", "clusters", "examples", "findings", "robustness", "workloads")
SOURCE_ENDINGS = (".py", ".yaml", ".sbatch", ".html", ".j2", ".js", ".tex", ".h")


def untested(page):
    """A file to save is tested only where another block uses it."""
    code = "".join(block.code for block in page.written_in("sh", "python", "yaml"))
    return [
        block.place
        for block in page.blocks
        if (page.name, block.code.split()[0]) not in NOT_CODE
        if block.language not in TESTED or (block.file and block.file not in code)
    ]


def leads_somewhere(link, page):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    path = (page.path.parent / unquote(parts.path)).resolve()
    if not path.exists():
        return False
    if not parts.fragment:
        return True
    target = (PAGES.get(path.name) or Page(path)) if parts.path else page
    return unquote(parts.fragment) in target.anchors


def dead_links(page):
    return [link for link in page.links if not leads_somewhere(link, page)]


@each_page
def test_every_block_is_tested(page):
    assert untested(page) == []


@pytest.mark.parametrize(
    "text",
    ["```bash\nls\n```", "```\nls\n```", "    ls\n", "Save it as `a.py`.\n```python\nls\n```"],
)
def test_an_untested_block_is_found(text):
    assert len(untested(page_of(text))) == 1


@each_page
def test_every_link_leads_somewhere(page):
    assert dead_links(page) == []


@pytest.mark.parametrize(
    "link",
    ["[a](gone.md)", "[a](store.md#gone)", "[a](#gone)", "![a](gone.png)", '<img src="gone.png">'],
)
def test_a_dead_link_is_found(link):
    page = page_of(f"## The `s*` mark, again\n\n| [a](#the-s-mark-again) | {link} |\n|---|---|")
    assert len(dead_links(page)) == 1


def test_the_pages_that_the_source_names_exist():
    files = [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*")]
    named = [
        (str(file.relative_to(ROOT)), link)
        for file in [*files, *ROOT.glob("tests/**/*.py")]
        if file.suffix in SOURCE_ENDINGS
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))
    ]
    assert named
    assert [one for one in named if not leads_somewhere(one[1], PAGES["README.md"])] == []


def test_the_readme_lists_every_page():
    listed = {urlsplit(link).path for link in PAGES["README.md"].links}
    assert {f"docs/{name}" for name in PAGES if name != "README.md"} <= listed


def test_toml_blocks_name_the_groups_that_plug_ins_are_found_in():
    def groups(text):
        return set(tomllib.loads(text)["project"]["entry-points"])

    shown = [groups(block.code) for page in PAGES.values() for block in page.written_in("toml")]
    assert shown and set().union(*shown) <= groups((ROOT / "pyproject.toml").read_text())


def test_the_manual_is_under_24_000_words():
    assert sum(len(page.text.split()) for page in PAGES.values()) < 24_000
