"""Over how much of a task axis one setting stays good.

A table here is indexed [level, cell, seed]. A choice, indexed [cell, seed], marks the cells that
are scored on each seed: those that lead on the other seeds. Cells that tie share the choice.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustness.analysis.intervals import Estimate, jackknife
from robustness.analysis.measures import area, difference, is_good, mean
from robustness.analysis.measures.heldout import leaders, mean_of_others
from robustness.analysis.measures.levels import Levels, SharedCells
from robustness.analysis.measures.quality import Comparison, Graded
from robustness.analysis.tables.window import within

SETTINGS = ("default", "tuned", "widest")


def tolerances(shares: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Σ box × share of good seeds, over the first axis of `shares`."""
    return np.tensordot(boxes, shares, 1)


def along(table: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """At each level, the mean over seeds of the chosen cells."""
    cells = choice.any(axis=1)
    return mean(mean(np.where(choice[cells], table[:, cells], np.nan), axis=1))


def best_choice(merit: np.ndarray) -> np.ndarray:
    """From one level's table, in which a cell that may not be chosen is NaN."""
    others = mean_of_others(merit)
    return leaders(np.where(np.isnan(others).all(axis=0), merit, others))


def widest_choice(hits: np.ndarray, boxes: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    # A level that has no other seed has no say, unless that is so of every level.
    others = mean_of_others(hits)
    others = np.where(np.isnan(others).all(axis=(0, 1)), hits, others)
    return leaders(np.where(candidates[:, None], tolerances(np.nan_to_num(others), boxes), np.nan))


def border_error(good: np.ndarray, gaps: np.ndarray) -> float:
    """σ for these cells, as [level, cell]: a border lies anywhere between two levels."""
    return float(np.sqrt(mean(gaps**2 / 12 @ (good[1:] != good[:-1]))))


class Choices(NamedTuple):
    """Which cells stand for each of SETTINGS."""

    default: np.ndarray
    tuned: np.ndarray
    widest: np.ndarray


@dataclass(frozen=True)
class Extent:
    """Where along the axis a setting is good, when it is chosen on all seeds."""

    cell: int | None
    """Its row in the grid of the first level that counts."""
    grid_error: float
    touches_end: bool


class Tolerance:
    """The measures of one optimizer that has results at every level that counts."""

    def __init__(self, levels: Levels, optimizer: str, good: float) -> None:
        self.levels, self.optimizer, self.good = levels, optimizer, good
        self.cells = SharedCells(levels, optimizer)
        self._whole = levels.graded(optimizer)
        limits = (one.plane.limits for one in levels.counted.values())
        self._inside = self.cells.by_cell([*map(within, self.cells.grids, limits)]).all(axis=0)
        # As in an area, an unfinished cell counts with the seeds that it has, and an inferred one
        # with its stand-in's. Among many levels, some would else rule out nearly every cell.
        begun = [one.landscape.begun & (not one.landscape.grid.adaptive) for one in self._whole]
        self.candidates = np.asarray(self.cells.by_cell(begun).all(axis=0) & self._inside)
        """The cells that may be chosen as the widest."""

    def estimates(self) -> dict[str, Estimate]:
        """The three tolerances and the two worsts, by their columns."""
        levels, seeds = self.levels, self.levels.fewest_seeds(self.optimizer)
        sums, profiles = map(np.array, zip(*self._replicates(), strict=True))
        found = {}
        for at, name in enumerate(SETTINGS):
            found[f"{name}_tolerance"] = jackknife(sums[:, at], seeds).clipped(0, levels.range)
        worst, extremes = profiles.min(axis=-1), self._extremes().min(axis=-1)
        for at, name in enumerate(SETTINGS[:2]):
            one = jackknife(worst[:, at], seeds).including(extremes[:, at])
            found[f"{name}_worst"] = one.clipped(0, 1)
        return found

    def profiles(self) -> dict[str, Estimate]:
        """The quality of the default and of the tuned cell at each level."""
        profiles = np.array([one for _, one in self._replicates()])
        found = jackknife(profiles, self.levels.fewest_seeds(self.optimizer))
        found = found.including(self._extremes()).clipped(0, 1)
        return {name: Estimate(*(p[at] for p in found)) for at, name in enumerate(SETTINGS[:2])}

    def extents(self) -> dict[str, Extent]:
        """Where cells tie, the mean of their errors, and whether any of them reaches an end."""
        shares, chosen = (mean(self._hits(one)) for one in (self._whole, _choosers(self._whole)))
        widest = np.where(self.candidates, tolerances(chosen, self.levels.boxes), np.nan)
        tuned = mean(self._base_merit(self._whole))
        found = {}
        for name, cells in zip(
            SETTINGS, [self.cells.default, leaders(tuned), leaders(widest)], strict=True
        ):
            good = shares[:, cells] >= 0.5
            found[name] = Extent(
                int(self.cells.rows[0][cells.argmax()]) if cells.any() else None,
                border_error(good, self.levels.gaps),
                bool(good[self.levels.ends].any()),
            )
        return found

    def doubt(self) -> float:
        """By how much unfinished cells, and inferred ones at a border, could move the widest."""
        each = zip(self.levels.counted.values(), self._whole, strict=True)
        unknown = self.cells.by_cell([self._unknown(*level) for level in each])
        shares = mean(self._hits(self._whole))
        most, least = (
            tolerances(np.where(unknown, guess, shares), self.levels.boxes) for guess in (1, 0)
        )
        return float(most[self._inside].max(initial=0) - least[self.candidates].max(initial=0))

    def widest(self, beside: str) -> np.ndarray:
        """The replicates of `widest_tolerance`, on the seeds that another optimizer has too."""
        return np.array([sums[-1] for sums, _ in self._replicates(beside)])

    def _unknown(self, comparison: Comparison, graded: Graded) -> np.ndarray:
        unfinished, boxes = ~graded.landscape.finished, comparison.plane.areas.get(self.optimizer)
        if boxes and graded.landscape.grid.inferred.any():
            return unfinished | area.in_doubt(graded, boxes, self.good)
        return unfinished

    def _replicates(self, *beside: str) -> list[tuple[np.ndarray, np.ndarray]]:
        levels, optimizer = self.levels, self.optimizer
        # Most rivals have all of its seeds, so that one result serves against each.
        seeds = (one.common_seeds(optimizer, *beside).tobytes() for one in levels.counted.values())
        if (key := (Tolerance, optimizer, self.good, *seeds)) not in levels.kept:
            levels.kept[key] = levels.replicates(optimizer, self._measure, beside)
        return list(levels.kept[key])

    def _measure(self, graded: list[Graded]) -> tuple[np.ndarray, np.ndarray]:
        """The tolerance of each of SETTINGS, and the quality of the first two at each level."""
        quality = self.cells.by_trial(graded, lambda one: one.quality)
        hits = is_good(quality, self.good)
        has_selector = any(one.selection for one in graded)
        choices = self._choices(graded, self._hits(_choosers(graded)) if has_selector else hits)
        sums = [tolerances(along(hits, choice), self.levels.boxes) for choice in choices]
        return np.array(sums), np.array([along(quality, choice) for choice in choices[:2]])

    def _extremes(self) -> np.ndarray:
        """The qualities of `_measure`, with every level's s* at either end of its interval."""
        choices = self._choices(self._whole, self._hits(_choosers(self._whole)))
        each = (c.extremes(self.optimizer, lambda one: one) for c in self.levels.counted.values())
        ends = (self.cells.by_trial([*end], lambda g: g.quality) for end in zip(*each, strict=True))
        return np.array([[along(quality, choice) for choice in choices[:2]] for quality in ends])

    def _choices(self, graded: list[Graded], hits: np.ndarray) -> Choices:
        return Choices(
            np.broadcast_to(self.cells.default[:, None], hits.shape[1:]),
            best_choice(self._base_merit(graded)),
            widest_choice(hits, self.levels.boxes, self.candidates),
        )

    def _base_merit(self, graded: list[Graded]) -> np.ndarray:
        merit = self.cells.by_trial(graded, lambda one: one.choice)
        return merit[self.levels.base] if self.levels.base is not None else merit[0] * np.nan

    def _hits(self, graded: list[Graded]) -> np.ndarray:
        return is_good(self.cells.by_trial(graded, lambda one: one.quality), self.good)


def _choosers(graded: list[Graded]) -> list[Graded]:
    return [one.chooser for one in graded]


def best_at_each_level(levels: Levels, optimizer: str) -> Estimate:
    """The quality of the cell that is chosen anew at each level, among all that it has there."""

    def best(graded: list[Graded]) -> list[float]:
        return [along(one.quality[None], best_choice(one.choice)).item() for one in graded]

    replicates = np.array(levels.replicates(optimizer, best))
    return jackknife(replicates, levels.fewest_seeds(optimizer)).clipped(0, 1)


def widest_difference(first: Tolerance, second: Tolerance) -> Estimate:
    """On the seeds that both have."""
    lead = difference(first.widest(second.optimizer), second.widest(first.optimizer))
    return jackknife(lead, first.levels.fewest_seeds(first.optimizer, second.optimizer))
