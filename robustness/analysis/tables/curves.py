"""One metric's evaluations, for many trials."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd


class Ragged(NamedTuple):
    """An array for each trial, end to end. Trials whose arrays are equal may share a start."""

    starts: np.ndarray
    items: np.ndarray


@dataclass(frozen=True)
class Curves:
    """Each trial's evaluations, by rising step. Trials are rows of the trials table.

    `row`, `step` and `value` are the long form, which is large: take it of a few trials at a time.
    """

    counts: np.ndarray
    all_steps: Ragged
    all_values: Ragged

    @property
    def trials(self) -> int:
        return len(self.counts)

    @cached_property
    def row(self) -> np.ndarray:
        return np.repeat(np.arange(self.trials, dtype=np.int32), self.counts)

    @cached_property
    def step(self) -> np.ndarray:
        return self._long(self.all_steps)

    @cached_property
    def value(self) -> np.ndarray:
        return self._long(self.all_values)

    def _long(self, ragged: Ragged) -> np.ndarray:
        shifts = np.repeat(ragged.starts - _starts(self.counts), self.counts)
        return ragged.items[shifts + np.arange(len(shifts))]

    def of(self, rows: np.ndarray) -> "Curves":
        counts, rows = np.zeros_like(self.counts), rows[rows >= 0]
        counts[rows] = self.counts[rows]
        return replace(self, counts=counts)

    def at(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's value at exactly its entry of `steps`, and whether it has one."""
        rows = np.flatnonzero(self.counts)
        values, found = np.full(self.trials, np.nan), np.zeros(self.trials, bool)
        values[rows], found[rows] = self.lookup(rows, steps[rows])
        return values, found

    def lookup(self, rows: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for pairs of a trial that has evaluations and a step, which may broadcast."""
        starts, items = self.all_steps.starts[rows], self.all_steps.items
        places = _last_within(items, starts, self.counts[rows], steps).clip(0)
        found = items[starts + places] == steps
        values = self.all_values.items[self.all_values.starts[rows] + places]
        return np.where(found, values, np.nan), found

    def last_steps(self, most: float | None = None) -> np.ndarray:
        """Each trial's last step, or -1. Of a metric that only rises, the last within `most`."""
        rows = np.flatnonzero(self.counts)
        places = self.counts[rows] - 1
        if most is not None:
            values = self.all_values
            places = _last_within(values.items, values.starts[rows], places + 1, np.array(most))
            rows, places = rows[places >= 0], places[places >= 0]
        last = np.full(self.trials, -1, self.all_steps.items.dtype)
        last[rows] = self.all_steps.items[self.all_steps.starts[rows] + places]
        return last

    def against(self, other: "Curves") -> "Curves":
        """With the values of `other`, such as gradient evaluations, in the place of the steps."""
        ours = replace(self, counts=self.counts * (other.counts > 0))
        steps, found = other.lookup(ours.row, ours.step)
        return gathered(ours.row[found], steps[found], ours.value[found], self.trials)

    def with_steps_as_values(self) -> "Curves":
        return replace(self, all_values=self.all_steps)

    def turns(self) -> "Curves":
        """With each evaluation's place among its trial's as its value."""
        places = np.arange(1, len(self.row) + 1) - _starts(self.counts)[self.row]
        return gathered(self.row, self.step, places, self.trials)

    def steps(self) -> np.ndarray:
        return np.unique(self._one_of_each(self.all_steps).step)

    def distinct(self) -> "Curves":
        """Without the trials that share their steps and values with an earlier one."""
        return self._one_of_each(self.all_steps, self.all_values)

    def _one_of_each(self, *arrays: Ragged) -> "Curves":
        rows = np.flatnonzero(self.counts)
        starts = pd.DataFrame(np.column_stack([one.starts[rows] for one in arrays]))
        return self.of(rows[~starts.duplicated()])

    def in_common(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which all these trials have a value, and the values by step and trial.

        Trials that have no evaluation at all are left out.
        """
        rows = np.unique(rows[(rows >= 0) & (self.counts[rows] > 0)])
        if not len(rows):
            return np.empty(0, int), np.empty((0, 0))
        steps = self.all_steps.items[self.all_steps.starts[rows[0]] :][: self.counts[rows[0]]]
        values, _ = self.lookup(rows, steps[:, None])
        whole = ~np.isnan(values).any(axis=1)
        return steps[whole], values[whole]


class Collector:
    """Builds `Curves` a file at a time, and keeps once what neighbouring trials share.

    Most trials share their steps and their counts of gradients, so little but scores remains.
    """

    def __init__(self, trials: int, step_type: np.dtype | type = np.int64) -> None:
        self._counts = np.zeros(trials, np.int64)
        self._types = step_type, np.float64
        self._starts = np.zeros((2, trials), np.int64)
        # These grow in place, where joining arrays would need the memory twice.
        self._items = bytearray(), bytearray()

    def add(self, row: np.ndarray, step: np.ndarray, value: np.ndarray) -> None:
        """All evaluations of some trials, in any order."""
        firsts = np.flatnonzero(np.diff(row, prepend=-1))
        is_falling = (np.diff(step) < 0) & (np.diff(row) == 0)
        if is_falling.any() or len(np.unique(row[firsts])) < len(firsts):
            order = np.lexsort([step, row])
            row, step, value = row[order], step[order], value[order]
            firsts = np.flatnonzero(np.diff(row, prepend=-1))
        rows, counts = row[firsts], np.diff(firsts, append=len(row))
        self._counts[rows] = counts
        before = (np.arange(len(row)) - np.repeat(counts, counts)).clip(0)
        for at, column in enumerate([step, value] if len(row) else []):
            column = column.astype(self._types[at], copy=False)
            is_new = np.logical_or.reduceat(column != column[before], firsts)
            is_new |= np.diff(counts, prepend=0) != 0
            ends = len(self._items[at]) // column.itemsize + np.cumsum(counts * is_new)
            self._starts[at, rows] = ends - counts
            self._items[at].extend(column[np.repeat(is_new, counts)].data.cast("B"))

    def curves(self) -> Curves:
        items = map(np.frombuffer, self._items, self._types)
        return Curves(self._counts, *map(Ragged, self._starts, items))


def gathered(row: np.ndarray, step: np.ndarray, value: np.ndarray, trials: int) -> Curves:
    """From the long form."""
    collector = Collector(trials, step.dtype)
    collector.add(row, step, value)
    return collector.curves()


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _last_within(
    items: np.ndarray, starts: np.ndarray, counts: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """By bisection, the place of each rising array's last item that is within its limit, or -1."""
    places = np.full(np.broadcast_shapes(starts.shape, limits.shape), -1)
    for power in reversed(range(int(counts.max(initial=0)).bit_length())):
        further = np.minimum(places + 2**power, counts - 1)
        places = np.where(items[starts + further] <= limits, further, places)
    return places
