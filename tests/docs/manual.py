"""The manual's pages, as their code blocks, inline code, links and headings."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
TUTORIALS = ("new-optimizer.md", "new-workload.md", "change-the-problem.md")
_MARKDOWN = MarkdownIt("commonmark").enable("table")


class Block(NamedTuple):
    place: str
    language: str
    code: str
    file: str | None
    """The name that the paragraph above it says to save it as."""


class Page:
    def __init__(self, path, text=None):
        self.path, self.name = path, path.name
        self.text = path.read_text("utf-8") if text is None else text
        self.blocks, self.inline, self.links, self.anchors = [], [], [], set()
        above, opened, headings = "", "", Counter()
        for token in _MARKDOWN.parse(self.text):
            parts = token.children or []
            if token.type in ("fence", "code_block"):
                saved = re.search(r"\b[Ss]ave\b.*?\sas\s`([^`]+)`", above, re.S)
                place = f"{self.name}:{token.map[0] + 1}"
                self.blocks.append(Block(place, token.info, token.content, saved and saved[1]))
            if opened == "heading_open":
                slug = _slug("".join(part.content for part in parts))
                self.anchors.add(f"{slug}-{headings[slug]}" if headings[slug] else slug)
                headings[slug] += 1
            for part in [token, *parts]:
                self.links += [part.attrs[key] for key in ("href", "src") if key in part.attrs]
                if part.type.startswith("html"):
                    self.links += re.findall(r'(?:href|src)="(.*?)"', part.content)
            self.inline += [part.content for part in parts if part.type == "code_inline"]
            if token.nesting == 0:
                above = token.content if token.type == "inline" else ""
            opened = token.type

    def __repr__(self):
        return self.name

    def written_in(self, *languages):
        return [block for block in self.blocks if block.language in languages]


def _slug(heading):
    """As GitHub makes an anchor."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def page_of(text):
    """A page that is not in the manual, to show that a fault in one would be found."""
    return Page(ROOT / "docs" / "made-up.md", text)


PAGES = {path.name: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
