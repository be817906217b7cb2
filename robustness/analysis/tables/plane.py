"""The two axes on which optimizers are drawn and compared, and their common window."""

from dataclasses import dataclass, field, replace

import numpy as np

from robustness.analysis.tables.boxes import Boxes, boxes, whole
from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.window import Range, Window, is_linear, within
from robustness.study.grids import rates_among
from robustness.study.resolved import RATES

_LEAST_FILL = 0.4
_MOST_UNEVEN_VALUES = 15


@dataclass(frozen=True)
class Plane:
    axes: list[str]
    """At most two hyperparameters, x first."""
    window: dict[str, Range]
    """The range that the optimizers share on each axis of comparison."""
    disjoint: bool
    inside: dict[str, np.ndarray]
    """For each optimizer, the cells that its shares and means are taken over."""
    comparable: list[str]
    """The optimizers that were swept across the window, and the `rateless`."""
    rateless: list[str] = field(default_factory=list)
    """Those with one cell and no rate, beside others that have a rate."""
    own_axes: dict[str, list[str]] = field(default_factory=dict)
    """The axes on which each optimizer is drawn."""
    areas: dict[str, Boxes] = field(default_factory=dict)
    """Unless they lie in `shared`, each may have a window and a unit of its own."""
    widths: dict[str, Boxes] = field(default_factory=dict)
    """Along γ, on a task with no λ."""
    shared: Window | None = None
    """Where the sizes of good regions are compared, if anywhere."""
    has_lambda: bool = True
    says_lr: bool = False
    rate_widths: dict[str, dict[str, Boxes]] = field(default_factory=dict)
    """For γ and for λ, on a task with λ."""
    limits: dict[str, Range] = field(default_factory=dict)
    """The ranges that the user asked for, of those hyperparameters that the task has."""

    @property
    def ranges(self) -> dict[str, Range]:
        """The `window`, and then the limits on other hyperparameters."""
        return self.window | {n: one for n, one in self.limits.items() if n not in self.window}

    def boxes_of(self, optimizer: str) -> dict[str, Boxes]:
        """For its area and its widths, as far as it has them, by the summary's column."""
        kinds = (self.areas, self.widths, *self.rate_widths.values())
        found = (kind[optimizer] for kind in kinds if optimizer in kind)
        return {one.window.measure: one for one in found}

    @property
    def compared(self) -> dict[str, Boxes]:
        """The boxes in the `shared` window."""
        found = [*self.areas.items(), *self.widths.items()]
        return {n: one for n, one in found if one.window == self.shared and n in self.comparable}

    def ranking_boxes(self, optimizer: str) -> Boxes:
        """Without a rate, every point of the window would give the result of the one cell."""
        assert self.shared
        return whole(self.shared) if optimizer in self.rateless else self.compared[optimizer]


def choose_axes(grids: list[Grid], x: str | None = None, y: str | None = None) -> list[str]:
    """The axes asked for; then γ and λ; then those that vary most widely."""

    def prominence(name: str) -> tuple[bool, int, bool, int]:
        varying = [grid for grid in grids if name in grid.swept]
        levels = max(grid.cells[name][~grid.off_grid].nunique() for grid in varying)
        return name in RATES, len(varying), varying[0].is_numeric(name), levels

    known = {name for grid in grids for name in grid.cells}
    asked = [name if name in known else None for name in (x, y)]
    varying = sorted({name for grid in grids for name in grid.swept} - set(asked))
    rest = sorted(varying, key=prominence, reverse=True)
    if set(rest[:2]) == set(RATES):
        rest[:2] = RATES
    filled = [name or (rest.pop(0) if rest else None) for name in asked]
    return [name for name in filled if name]


def is_grid(grid: Grid, axes: list[str]) -> bool:
    """Whether the cells lie on a lattice in `axes`, as opposed to a random search."""
    if grid.suggestions is not None and axes:
        return False
    # An import's optimizers need not share their hyperparameters.
    axes = [name for name in axes if name in grid.cells]
    if grid.blocks or grid.stand_ins is not None or not axes:
        return True
    levels = [grid.cells[name].nunique(dropna=False) for name in axes]
    slices = grid.slices(axes).max() + 1
    if len(grid.cells) < _LEAST_FILL * slices * np.prod(levels):
        return False
    if sum(count > 1 for count in levels) == 2:
        return len(grid.cells) > max(levels)
    # Any values at all fill a lattice of one axis, so here their spacing has to tell.
    return all(
        count <= _MOST_UNEVEN_VALUES or _is_even(grid, name)
        for name, count in zip(axes, levels, strict=True)
    )


def _is_even(grid: Grid, name: str) -> bool:
    if not grid.is_numeric(name):
        return True
    values = np.unique(grid.cells[name])
    gaps = [np.diff(values), np.diff(np.log(values[values > 0]))]
    return any(len(gap) > 1 and gap.max() < 3 * gap.min() for gap in gaps)


def find_plane(grids: dict[str, Grid], x: str | None, y: str | None) -> Plane:
    """An adaptive search is no even sample of any window: it bounds none, and has no cell in it."""
    even = {name: grid for name, grid in grids.items() if not grid.adaptive}
    rateless = [name for name, grid in even.items() if len(grid.cells) == 1 and grid.rateless]
    if not any(grid.has_rates for grid in grids.values()):
        rateless = []
    axes = choose_axes(list(grids.values()), x, y)
    sampled = {name: even[name] for name in even if name not in rateless}
    plane = _common(sampled, axes, _bounding(sampled, axes, [x, y]))
    inside = {name: np.full(len(grid.cells), name in rateless) for name, grid in grids.items()}
    has_lambda = any("lambda" in grid.cells for grid in grids.values())
    plane = replace(
        plane,
        inside=inside | {name: one & ~grids[name].off_grid for name, one in plane.inside.items()},
        comparable=[] if plane.disjoint else [*plane.comparable, *rateless],
        rateless=rateless,
        own_axes={name: _own_axes(grid, axes, has_lambda, [x, y]) for name, grid in grids.items()},
        has_lambda=has_lambda,
        says_lr=any(grid.says_lr for grid in grids.values()),
    )
    if has_lambda:
        return replace(plane, rate_widths={rate: _widths(plane, sampled, rate) for rate in RATES})
    return _with_own_sizes(plane, sampled)


def _widths(plane: Plane, grids: dict[str, Grid], rate: str) -> dict[str, Boxes]:
    """Along one of two rates, in the rows that lie inside the window."""
    swept = _sweeping(grids, [rate])
    ranked = {name: grid for name, grid in swept.items() if name in plane.comparable}
    across = {name: one for name, one in plane.window.items() if name != rate}
    common = _measurable(ranked, [rate], False) if ranked else None
    found = {}
    for name, grid in swept.items():
        window = common if name in ranked else _measurable({name: grid}, [rate], False)
        if window and is_grid(grid, plane.own_axes[name]) and is_grid(grid, [rate]):
            found[name] = boxes(grid, window, within(grid, across if name in ranked else {}))
    return found


def _own_axes(grid: Grid, axes: list[str], has_lambda: bool, asked: list[str | None]) -> list[str]:
    """The task's axes, unless this optimizer sweeps others."""
    if has_lambda:
        kept = [name for name in axes if name in grid.cells]
        return kept if kept == axes else choose_axes([grid], *kept)
    swept = [name for name in grid.swept if grid.is_numeric(name)]
    return choose_axes([grid], *(n if n in ("gamma", *asked, *swept) else None for n in axes))


def _bounding(grids: dict[str, Grid], axes: list[str], asked: list[str | None]) -> list[str]:
    """The axes that bound the common window."""
    has_rates = any(grid.has_rates for grid in grids.values())
    has_y = any(grid.has_y for grid in grids.values())
    # Such an axis bounds the window even where some optimizer lacks it, and so goes unranked.
    firm = [*RATES, *([] if has_y else asked)]
    # β or δ may fill an axis of the picture, but only a rate or a user's choice bounds a window.
    found = [
        name
        for name in axes
        if (name in (*RATES, *asked) or not has_rates)
        and all(grid.is_numeric(name) for grid in grids.values() if name in grid.axes)
        and any(name in grid.swept for grid in grids.values())
        and (name in firm or all(name in grid.cells for grid in grids.values()))
    ]
    swept = _sweeping(grids, found)
    if has_y or _sweeping(swept, axes).keys() != swept.keys():
        return found
    # With no λ, another axis takes its place, provided that this costs no optimizer its rank.
    if not swept or not _measurable(swept, axes, may_be_linear=True):
        return found
    plane, line = (_common(swept, axes, bounding) for bounding in (axes, found))
    return axes if plane.comparable == line.comparable else found


def _sweeping(grids: dict[str, Grid], axes: list[str]) -> dict[str, Grid]:
    return {name: grid for name, grid in grids.items() if set(axes) <= set(grid.swept)}


def _common(grids: dict[str, Grid], axes: list[str], bounding: list[str]) -> Plane:
    swept = _sweeping(grids, bounding)
    window = _overlap(swept, bounding, positive=False) if swept else {}
    if (bounding and not swept) or any(low > high for low, high in window.values()):
        everything = {name: np.ones(len(grid.cells), bool) for name, grid in grids.items()}
        return Plane(axes, {}, True, everything, [])

    kept = {name: within(grid, window) for name, grid in swept.items()}
    comparable = [name for name, cells in kept.items() if cells.any()]
    inside = {
        name: kept[name] if name in comparable else np.ones(len(grid.cells), bool)
        for name, grid in grids.items()
    }
    has_y = any(grid.has_y for grid in grids.values())
    shared = _measurable(swept, bounding, not has_y) if len(bounding) == 2 else None
    areas = {
        name: boxes(grids[name], shared)
        for name in comparable
        if shared and is_grid(grids[name], axes)
    }
    plane = Plane(axes, window, False, inside, comparable)
    return replace(plane, areas=areas, shared=shared) if areas else plane


def _with_own_sizes(plane: Plane, grids: dict[str, Grid]) -> Plane:
    """Widths along γ, and where no plane is common to all, each optimizer's area in its own."""
    ranked = {name: grid for name, grid in grids.items() if name in plane.comparable}
    areas, widths = dict(plane.areas), {}
    for name, grid in grids.items():
        own = plane.own_axes[name]
        if not is_grid(grid, own):
            continue
        bounds = plane.window if name in ranked else {}
        each = [_measurable(ranked if a in bounds else {name: grid}, [a], True) for a in own]
        sides = {axis: side for axis, side in zip(own, each, strict=True) if side}
        if "gamma" in sides:
            widths[name] = boxes(grid, sides["gamma"])
        if len(sides) == 2 and not plane.shared:
            across, up = sides.values()
            areas[name] = boxes(grid, Window(across.ranges | up.ranges, across.linear | up.linear))
    shared = plane.shared
    # An import may be of a minimax sweep that left λ out, so a width does not rank it.
    if not shared and "gamma" in plane.window and not any(grid.has_y for grid in grids.values()):
        shared = next((widths[name].window for name in ranked if name in widths), None)
    return replace(plane, areas=areas, widths=widths, shared=shared)


def _measurable(grids: dict[str, Grid], axes: list[str], may_be_linear: bool) -> Window | None:
    """The window that these grids share, if it has a size. A rate is always in decades."""
    if not all(grid.is_numeric(name) for grid in grids.values() for name in axes):
        return None
    lattices = [grid for grid in grids.values() if is_grid(grid, axes)] or grids.values()
    linear = [
        name
        for name in axes
        if may_be_linear and not rates_among([name])
        if all(is_linear(grid.values(name)) for grid in lattices)
    ]
    spans, positive = (_overlap(grids, axes, positive) for positive in (False, True))
    ranges = {name: (spans if name in linear else positive)[name] for name in axes}
    has_size = all(low < high for low, high in ranges.values())
    has_logarithm = all(name in linear or spans[name][0] >= 0 for name in axes)
    return Window(ranges, frozenset(linear)) if has_size and has_logarithm else None


def _overlap(grids: dict[str, Grid], axes: list[str], positive: bool) -> dict[str, Range]:
    window = {}
    for name in axes:
        columns = [
            np.append(grid.values(name), grid.ranges.get(name, ())) for grid in grids.values()
        ]
        lows = [c[c > 0].min(initial=np.inf) if positive else c.min() for c in columns]
        window[name] = (float(max(lows)), float(min(c.max() for c in columns)))
    return window
