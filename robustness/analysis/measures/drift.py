"""How fast the good region moves along a rate as the level of a task axis changes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from robustness.analysis.intervals import Estimate, jackknife
from robustness.analysis.measures import area, is_good, mean
from robustness.analysis.measures.levels import Levels
from robustness.analysis.measures.quality import Comparison, Graded
from robustness.analysis.tables.boxes import Boxes, boxes
from robustness.analysis.tables.plane import is_grid
from robustness.analysis.tables.window import Window, within
from robustness.study.resolved import RATES

FEWEST_LEVELS = 3


def centre(points: np.ndarray, areas: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of the good region among these cells, along each column of `points`.

    NaN where the region is empty, or reaches the outermost cells and so may go on beyond them.
    """
    region = points[shares >= 0.5]
    if not len(region):
        return np.full(points.shape[1], np.nan)
    within = (region.min(axis=0) > points.min(axis=0)) & (region.max(axis=0) < points.max(axis=0))
    return np.where(within, np.average(points, 0, areas * np.nan_to_num(shares)), np.nan)


def slope(positions: np.ndarray, centres: np.ndarray) -> float:
    """By least squares, over the levels that have a centre."""
    there = ~np.isnan(centres)
    if len(np.unique(positions[there])) < FEWEST_LEVELS:
        return np.nan
    along = positions[there] - positions[there].mean()
    # A region that stays put has a slope of 0, not of a rounding error that excludes 0.
    return float(np.round(along @ centres[there] / (along @ along), 12)) + 0.0


@dataclass(frozen=True)
class RatePlane:
    """One optimizer's cells at one level, laid out by the rates that it sweeps."""

    boxes: Boxes
    points: np.ndarray
    """Each cell's log₁₀ of each rate."""
    settings: list[tuple[str, ...]]
    """What each slice has of all other hyperparameters, by which levels are matched."""

    @property
    def rates(self) -> list[str]:
        return [*self.boxes.window.ranges]

    def cells(self, setting: tuple[str, ...]) -> np.ndarray:
        """Those in the window that have this setting."""
        number = self.settings.index(setting) if setting in self.settings else -1
        return np.flatnonzero((self.boxes.slices == number) & (self.boxes.area > 0))


def rate_plane(comparison: Comparison, optimizer: str) -> RatePlane | None:
    """None if it sweeps no rate, or not on a grid."""
    grid, plane = comparison.landscapes[optimizer].grid, comparison.plane
    common, ranges = plane.ranges if optimizer in plane.comparable else plane.limits, {}
    for rate in (name for name in RATES if name in grid.swept and grid.is_numeric(name)):
        values = grid.values(rate)
        low, high = common.get(rate, (0, np.inf))
        low, high = max(low, values[values > 0].min(initial=np.inf)), min(high, values.max())
        if low < high:
            ranges[rate] = (float(low), float(high))
    if not ranges or not is_grid(grid, [*ranges]):
        return None
    across = {name: one for name, one in plane.limits.items() if name not in ranges}
    own = boxes(grid, Window(ranges), within(grid, across))
    if not own.area.any():
        return None
    others = grid.cells.drop(columns=[*ranges]).iloc[np.unique(own.slices, return_index=True)[1]]
    settings = [
        tuple(sorted(f"{name}={value}" for name, value in zip(others, row, strict=True)))
        for row in others.to_numpy()
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        return RatePlane(own, np.log10(grid.cells[[*ranges]].to_numpy()), settings)


def _rate_planes(comparisons: Iterable[Comparison], optimizer: str) -> list[RatePlane | None]:
    """Most levels have the same cells in the same window, and laying them out is slow."""
    known: dict[object, RatePlane | None] = {}
    found = []
    for one in comparisons:
        grid, plane = one.landscapes[optimizer].grid, one.plane
        key = grid.geometry, optimizer in plane.comparable, *plane.ranges.items()
        if key not in known:
            known[key] = rate_plane(one, optimizer)
        found.append(known[key])
    return found


class Drift:
    """Of one optimizer that has results at every level that counts."""

    def __init__(self, levels: Levels, optimizer: str, good: float) -> None:
        self.levels, self.optimizer, self.good = levels, optimizer, good
        self.planes = _rate_planes(levels.counted.values(), optimizer)
        base = levels.all_positions[[*levels.axis.values].index(levels.axis.base)]
        self.home = int(abs(levels.positions - base).argmin())
        """The level at which the other hyperparameters are chosen: the base, or the nearest."""

    def cells(self, graded: list[Graded]) -> list[np.ndarray]:
        """Each level's cells at the β, or other setting, whose region is largest at the base."""
        nothing = np.empty(0, int)
        if not (home := self.planes[self.home]):
            return [nothing] * len(graded)
        sizes = area.areas(graded[self.home].chooser.quality, home.boxes, self.good)
        sizes = np.where(home.boxes.counted, np.nan_to_num(mean(sizes)), -1)
        setting = home.settings[sizes.round(9).argmax()]
        return [plane.cells(setting) if plane else nothing for plane in self.planes]

    def centres(self, graded: list[Graded]) -> np.ndarray:
        """Indexed [rate, level], in the order of RATES."""
        found = np.full((len(RATES), len(graded)), np.nan)
        for at, (plane, cells) in enumerate(zip(self.planes, self.cells(graded), strict=True)):
            if plane and len(cells):
                shares = mean(is_good(graded[at].quality, self.good))
                inner, outer = shares[plane.boxes.neighbours.T]
                # A region may go on into cells that have no result, as beyond the window's edge.
                cut = plane.boxes.neighbours[(inner >= 0.5) & np.isnan(outer), 0]
                if not np.isin(cut, cells).any():
                    own = centre(plane.points[cells], plane.boxes.area[cells], shares[cells])
                    found[[RATES.index(rate) for rate in plane.rates], at] = own
        return found

    def estimates(self) -> dict[str, Estimate]:
        """By rate. There is no slope unless the axis is in decades."""
        levels = self.levels
        positions = levels.positions if levels.in_decades else np.zeros(len(levels.counted))
        slopes = levels.replicates(
            self.optimizer, lambda graded: [slope(positions, row) for row in self.centres(graded)]
        )
        seeds = levels.fewest_seeds(self.optimizer)
        return {
            r: jackknife(own, seeds) for r, own in zip(RATES, np.transpose(slopes), strict=True)
        }
