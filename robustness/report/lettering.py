"""Measuring and wrapping the text of figures. Lengths are in inches."""

import re
from functools import lru_cache
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from robustness.report.formulas import plain

# Unicode keeps this character for a program's own use, so it is in nobody's text.
_MATH = "\ufdd0"
_FORMULA = f"{_MATH}[^{_MATH}]*{_MATH}"
_WORD = re.compile(f"(?:{_FORMULA}| = |[^ ])+")
_PIECE = re.compile(f"(?:{_FORMULA}|[^ @/_-])+[ @/_-]*|.")
_LETTER = re.compile(f"{_FORMULA}|.")
_CONTROL = dict.fromkeys([*range(10), *range(11, 32), *range(127, 160)], " ")
# At a low resolution, hinting makes letters wider than their outlines.
_SLACK = 1.06
_LEADING = 1.25


class Size(NamedTuple):
    width: float
    height: float


def formula(mathtext: str) -> str:
    """Marks mathematics within a text, all the rest of which is taken literally."""
    return f"{_MATH}{' '.join(mathtext.split())}{_MATH}"


def unmarked(text: str) -> str:
    """With its mathematics as plain text."""
    return "".join(plain(part) if at % 2 else part for at, part in enumerate(text.split(_MATH)))


def _for_matplotlib(text: str) -> str:
    parts = text.split(_MATH)
    return "$".join(part if at % 2 else part.replace("$", r"\$") for at, part in enumerate(parts))


def _with_every_letter(font: FontProperties, text: str) -> FontProperties:
    """Beside a formula, matplotlib does not fall back on the next family for a missing glyph."""
    letters, one = set(re.sub(f"{_FORMULA}|\n", "", text)), font.copy()
    for family in font.get_family():
        one.set_family(family)
        if all(get_font(findfont(one)).get_char_index(ord(letter)) for letter in letters):
            break
    return one


def write(artist: Text, text: str) -> None:
    if _MATH in text:
        artist.set_fontproperties(_with_every_letter(artist.get_fontproperties(), text))
    artist.set_parse_math(_MATH in text)
    artist.set_text(_for_matplotlib(text) if _MATH in text else text)


@lru_cache(4096)
def _line(text: str, font: FontProperties) -> Size:
    is_math = _MATH in text
    shown = _for_matplotlib(text) if is_math else text
    width, height, _ = text_to_path.get_text_width_height_descent(shown, font, is_math)
    return Size(_SLACK * width / 72, _LEADING * max(height, font.get_size_in_points()) / 72)


def size(text: str, font: FontProperties) -> Size:
    if not text:
        return Size(0, 0)
    # A copy, since the cache keeps it and the caller may change theirs.
    font = _with_every_letter(font, text) if _MATH in text else font.copy()
    lines = [_line(line or " ", font) for line in text.split("\n")]
    return Size(max(line.width for line in lines), sum(line.height for line in lines))


def wrap(text: str, font: FontProperties, width: float) -> str:
    """All of the text, in lines of at most this width. A wider formula becomes plain text."""
    if text.isprintable() and text == text.strip() and size(text, font).width <= width:
        return text

    def fits(line: str) -> bool:
        return size(line.rstrip(), font).width <= width

    text = re.sub(_FORMULA, lambda one: one[0] if fits(one[0]) else plain(one[0][1:-1]), text)
    lines = []
    for paragraph in text.translate(_CONTROL).split("\n"):
        parts = [paragraph] if fits(paragraph) else [f"{w} " for w in _WORD.findall(paragraph)]
        for finer in (_PIECE, _LETTER):
            parts = [p for part in parts for p in ([part] if fits(part) else finer.findall(part))]
        lines.append("")
        for part in parts:
            if lines[-1] and not fits(lines[-1] + part):
                lines.append("")
            lines[-1] += part
    return "\n".join(line.strip() for line in lines)
