"""Sharing a fixed number of lines among blocks of text."""

from typing import NamedTuple

from rich.text import Text

from robustness.analysis.wording import counted

Entry = list[Text]
"""Lines that are shown together or not at all, as a ranking and its caveats must be."""


def text(words: str, style: str = "") -> Text:
    """Free of markup, and of the control characters that a terminal would obey."""
    return Text.assemble(("".join(char if char.isprintable() else " " for char in words), style))


class ScreenSection(NamedTuple):
    forms: list[list[Entry]]
    """The same entries in several forms, the fullest first."""
    noun: str = "sentence"
    """What an entry is, for saying how many are left out."""

    def within(self, room: int) -> list[Text]:
        for form in self.forms:
            if sum(map(len, form)) <= room:
                return [line for entry in form for line in entry]
        lines, left = list[Text](), list(self.forms[-1])
        while len(lines) + len(left[0]) < room:
            lines += left.pop(0)
        noun = f"more {self.noun}" if lines else self.noun
        return [*lines, text(f"… {counted(len(left), noun)} in the report", "dim")]

    @property
    def least(self) -> int:
        """The lines that it takes to show every entry."""
        return min(sum(map(len, form)) for form in self.forms)


def fitted(blocks: list[ScreenSection], room: int) -> list[Text]:
    """With a blank line between two. The first block is served first, and the rest share alike."""
    blocks = [block for block in blocks if block.least]
    spare = room - (2 * len(blocks) - 1)
    shares = [1] * len(blocks)

    def grow(at: int, most: int) -> None:
        nonlocal spare
        taken = len(blocks[at].within(shares[at] + max(min(most, spare), 0)))
        spare -= taken - shares[at]
        shares[at] = taken

    if blocks:
        grow(0, spare)
    # The smallest go first, so that what they do not need is left for the others.
    waiting = sorted(range(1, len(blocks)), key=lambda at: blocks[at].least)
    for done, at in enumerate(waiting):
        grow(at, min(blocks[at].least - 1, spare // (len(waiting) - done)))
    for at in range(len(blocks)):
        grow(at, spare)
    parts = (block.within(share) for block, share in zip(blocks, shares, strict=True))
    return [line for part in parts for line in (Text(), *part)][1:]
