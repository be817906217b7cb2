"""Numbers as people and spreadsheets write them, and no guess where two readings are possible."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from robustness.errors import InputError
from robustness.exchange.sheet import BadValueError, Sheet

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_AS_POINT = str.maketrans({"−": "-", "∞": "inf"})
_AS_COMMA = _AS_POINT | str.maketrans(".,", ",.")
_CHOOSE = "say which mark is the decimal one with --decimal point or --decimal comma"


def is_blank(text: str) -> bool:
    """Whether this is how W&B, R, pandas or a spreadsheet writes that there is no number."""
    return text.casefold() in _NO_VALUE


@dataclass(frozen=True)
class Notation:
    comma: bool = False
    """Whether the decimal mark is a comma."""
    grouped: bool = False
    """Whether the other mark may separate thousands."""

    def number(self, text: str) -> float | None:
        """The value of `text`, or None if it is not a number in this notation."""
        text = text.translate(_AS_COMMA if self.comma else _AS_POINT)
        if _PLAIN.fullmatch(text) or _NOT_FINITE.fullmatch(text):
            return float(text)
        if self.grouped and _GROUPED.fullmatch(text):
            return float(text.replace(",", ""))
        return None

    def score(self, text: str) -> float | None:
        """A number, perhaps not finite, or None where there is none."""
        if (value := self.number(text)) is None and not is_blank(text):
            raise BadValueError(
                f"is not a number; write it like 0{',' if self.comma else '.'}25 with no unit "
                "or percent sign, or leave it empty"
            )
        return value

    def finite(self, text: str) -> float | None:
        value = self.score(text)
        if value is not None and math.isinf(value):
            raise BadValueError("is infinite; give a finite number, or leave it empty")
        # pandas pads a numeric column with NaN, as β is for an optimizer that has none.
        return None if value is None or math.isnan(value) else value

    def rate(self, text: str) -> float | None:
        return None if (value := self.finite(text)) is None else _rounded(value)

    def setting(self, text: str) -> float | str | None:
        """Any other hyperparameter: a number where it is one, and otherwise its text."""
        if (value := self.number(text)) is None:
            return text or None
        if math.isinf(value):
            # JSON has no infinity.
            return str(value)
        return self.rate(text)


def _rounded(value: float) -> float:
    """0.005 × 3 and 0.015 are one cell, and so are 0 and −0."""
    return float(f"{value:.12g}") + 0.0


def choose_notation(sheet: Sheet, columns: Iterable[str], decimal: str | None) -> Notation:
    """The one notation that fits every value of these columns."""
    if sheet.delimiter is None:
        if decimal == "comma":
            raise InputError(f"--decimal comma is for CSV, which {sheet.source} is not")
        return Notation()
    if decimal:
        return Notation(comma=decimal == "comma", grouped=True)

    first: dict[str, tuple[str, str]] = {}
    proven = {"."} if sheet.delimiter == "," else set()
    readings = {".": Notation(grouped=True), ",": Notation(comma=True, grouped=True)}
    for column in columns:
        for text in sheet.distinct(column):
            for mark, notation in readings.items():
                settled = mark in first and mark in proven
                if mark not in text or settled:
                    continue
                if any(reading.number(text) is not None for reading in readings.values()):
                    first.setdefault(mark, (column, text))
                    plain = Notation(notation.comma).number(text) is not None
                    if plain and not _AMBIGUOUS.fullmatch(text.translate(_AS_POINT)):
                        proven.add(mark)
    if len(first) == 2:
        point, comma = (sheet.locate(*first[mark]) for mark in ".,")
        raise InputError(
            f"{sheet.source} has numbers with a point ({point}) and with a comma ({comma}); "
            f"write them one way, or {_CHOOSE}"
        )
    for mark in first.keys() - proven:
        raise InputError(
            f"{sheet.source}, {sheet.locate(*first[mark])} may hold a decimal mark or a "
            f"thousands separator; {_CHOOSE}"
        )
    if "," in first:
        sheet.notes.append("Numbers are read with a decimal comma.")
    return Notation(comma="," in first)
