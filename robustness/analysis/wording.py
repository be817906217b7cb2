"""How numbers, cells and windows are written, the same in sentences, tables and figures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.plane import Plane
from robustness.analysis.tables.window import Range, Window

_SYMBOLS = {"gamma": "γ", "lambda": "λ", "beta": "β", "delta": "δ"}
_MOST_SHARED_DIGITS = 8
NOTHING = "–"


def symbol(name: str, of: Grid | Plane) -> str:
    return "lr" if name == "gamma" and of.says_lr else _SYMBOLS.get(name, name)


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return NOTHING
    # Going through float writes 1500 rather than 1.5e+03.
    text = f"{float(f'{value:.{digits}g}') + 0.0:.{max(digits, 6)}g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def score_digits(untrained: float, best: float, digits: int) -> int:
    """`digits`, and as many more as s₀ and s* share: -1234 and -1239 must not both be -1240."""
    if not (best and 0 < abs(best - untrained) < math.inf):
        return digits
    shared = math.floor(math.log10(abs(best)) - math.log10(abs(best - untrained)))
    return digits + min(max(shared, 0), _MOST_SHARED_DIGITS)


def interval(value: float, lo: float, hi: float) -> str:
    bounds = "" if math.isnan(lo) else f" [{number(lo)}, {number(hi)}]"
    return number(value) + bounds


def setting(value: Any, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    return "none" if math.isnan(value) else number(value, digits)


def describe_cell(grid: Grid, cell: int, names: Sequence[str] | None = None) -> str:
    """A cell's values of `names`, or else of all that it takes to train it again."""
    if names is None:
        names = list(dict.fromkeys([*_tuned(grid), *grid.fixed]))
    return describe_values(names, [grid.cells[name].iloc[cell] for name in names], grid)


def _tuned(grid: Grid) -> list[str]:
    rates = [name for name in ("gamma", "lambda") if name in grid.cells]
    return list(dict.fromkeys([*rates, *grid.axes]))


def describe_values(names: Sequence[str], values: Any, of: Grid | Plane) -> str:
    return ", ".join(f"{symbol(n, of)} = {setting(v)}" for n, v in zip(names, values, strict=True))


def describe_default(grid: Grid) -> str:
    """The cell that stands for the defaults, and where the study made it depart from them."""
    if grid.default is None:
        return ""
    text = describe_cell(grid, grid.default, _tuned(grid)) or "the defaults"
    fixed = describe_cell(grid, grid.default, grid.departures)
    return f"{text} (with {fixed}, as the study fixes it)" if fixed else text


def describe_window(ranges: Mapping[str, Range], plane: Plane) -> str:
    return ", ".join(
        f"{symbol(name, plane)} from {setting(low)} to {setting(high)}"
        for name, (low, high) in ranges.items()
    )


def describe_budgets(spans: Mapping[str, Range]) -> str:
    """Such as "90 for adafm and rsgda; 30 to 90 for tiada"."""
    return "; ".join(
        f"{' to '.join(dict.fromkeys(f'{end:,.0f}' for end in span))} for "
        f"{listing(name for name in spans if spans[name] == span)}"
        for span in dict.fromkeys(spans.values())
    )


def unit(window: Window, plane: Plane) -> str:
    """Of a size in this window. A linear axis is its own unit, as in "decades × momentum"."""
    sides = [symbol(name, plane) if name in window.linear else "decades" for name in window.ranges]
    return "decades²" if sides == ["decades"] * 2 else " × ".join(sides)


def size_word(window: Window) -> str:
    return "area" if len(window.ranges) == 2 else "width"


def listing(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
