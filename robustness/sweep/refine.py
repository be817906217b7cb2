"""Trains a fine grid only where the good region's border may run, and around the best cell.

After the coarse cells, each round takes the coarsest lattice that still has untrained cells beside
the border or among the eight around the best cell, and trains those on all seeds. The lattice's
step goes from `stride` down to 1, so it ends when all of the border lies between trained cells.

This saves trials, not always time: rounds follow one another and the last are small, so a cluster
that could train the full grid at once finishes that sooner.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from robustness.analysis import measures
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables import sources
from robustness.analysis.tables.grids import lay_out
from robustness.analysis.tables.inference import beside_the_border
from robustness.analysis.tables.plane import find_plane
from robustness.analysis.tables.scale import Scale
from robustness.analysis.tables.scoring import ScoreReader
from robustness.study.levels import family, neighbours
from robustness.study.refinement import every, strides
from robustness.study.resolved import RATES, Block, Method, Result, Study, Trial, canonical


class Refining:
    """All the grids of one task, since what is good depends on the best that any of them reaches.

    A round follows from the results of the rounds before it, and never from a stored trial that
    they did not ask for. So a resumed run replays them, and chooses what an undisturbed one does.
    """

    def __init__(
        self,
        study: Study,
        task: str,
        methods: dict[str, Method],
        finished: pa.Table,
        neighbour: "Refining | None" = None,
    ) -> None:
        """`methods` are all of the store's optimizers, also those that this run leaves alone."""
        self.blocks = [block for block in study.blocks if block.task == task]
        self.regions: dict[str, np.ndarray] | None = None
        """Once it has settled, which of each refined block's cells are good."""
        self._task, self._neighbour = task, neighbour
        self._study = study.model_copy(update={"optimizers": methods, "searches": []})
        own = finished.filter(pc.field("task") == task).select(sources.COLUMNS).to_pylist()
        self._rows: dict[str, dict[str, Any]] = {row["trial_id"]: row for row in own}
        ours = {optimizer for name, optimizer in study.sizes() if name == task}
        self._bystanders = [row for row in own if row["optimizer"] not in ours]

    def note(self, trial: Trial, result: Result) -> None:
        row = trial._asdict() | vars(result) | {"params": canonical(trial.params)}
        self._rows[trial.trial_id] = {name: row[name] for name in sources.COLUMNS}

    def propose(self) -> list[Trial]:
        """Nothing, also while its neighbour has not settled."""
        while self.regions is None:
            study = self._study.model_copy(update={"blocks": self.blocks})
            trials = list(study.trials())
            if waiting := [trial for trial in trials if trial.trial_id not in self._rows]:
                return waiting
            if self._neighbour and self._neighbour.regions is None:
                break
            comparison = self._comparison(study, [self._rows[trial.trial_id] for trial in trials])
            regions = {b.optimizer: _region(comparison, b) for b in self.blocks if b.refine}
            more = [
                self._coarse_cells(block, regions[block.optimizer])
                or _next_cells(comparison, block, regions[block.optimizer])
                if block.refine
                else []
                for block in self.blocks
            ]
            self.blocks = [
                block.with_refinement(
                    chosen=sorted([*block.refine.chosen, *cells]), settled=not any(more)
                )
                if block.refine
                else block
                for block, cells in zip(self.blocks, more, strict=True)
            ]
            if not any(more):
                self.regions = regions
        return []

    def _region_in(self, block: Block) -> np.ndarray | None:
        """Its own, if it has settled on the same grid as this block of another task."""
        is_same = any((b.optimizer, b.axes) == (block.optimizer, block.axes) for b in self.blocks)
        return (self.regions or {}).get(block.optimizer) if is_same else None

    def _coarse_cells(self, block: Block, region: np.ndarray) -> list[int]:
        """Those that are still wanted: where the neighbour is good or, if that proves no guide
        since the two have no good cell in common, everywhere."""
        assert block.refine
        guide = self._neighbour._region_in(block) if self._neighbour else None
        found: list[int] = []
        for plane in _planes(block):
            lattice = _lattice(plane, block.refine.stride).ravel()
            if guide is not None and (guide & region)[plane].any():
                lattice = lattice[guide[lattice]]
            found += np.setdiff1d(lattice, block.refine.chosen).tolist()
        return found

    def _comparison(self, study: Study, rows: list[dict[str, Any]]) -> Comparison:
        """The results so far, judged exactly as the report will judge them."""
        task = study.tasks[self._task]
        trials = pd.DataFrame([*self._bystanders, *rows])
        trials = trials.astype(dict.fromkeys(sources.LABELS, "category"))
        trials = trials.astype(dict.fromkeys(sources.NUMBERS, float))
        known = sources.Sources([study], [], {self._task: task}, study.optimizers, trials)
        layout, scale = lay_out(known)[self._task], Scale(task.score, task.metrics[task.score])
        landscapes = ScoreReader(trials, {}).landscapes(task, layout, scale, None)
        reference = next(block.refine.reference for block in self.blocks if block.refine)
        count = 1 if any(b.refine and b.refine.one_best_cell for b in self.blocks) else None
        plane = find_plane(layout.grids, None, None)
        return Comparison(
            self._task, scale, layout.seeds, landscapes, plane, None, reference, count
        )


class RefiningLevels:
    """A base and its levels. Their rounds end together, so that they can share packs.

    A level first trains every other coarse value of γ and λ. Once its neighbour towards the base
    has settled, it adds more coarse cells by that one's good region. So a level that is put
    between two others can add cells to the outer one.
    """

    def __init__(self) -> None:
        self.members: dict[str, Refining] = {}
        """Each comes after its neighbour."""

    @property
    def blocks(self) -> list[Block]:
        return [block for member in self.members.values() for block in member.blocks]

    def note(self, trial: Trial, result: Result) -> None:
        self.members[trial.task].note(trial, result)

    def propose(self) -> list[Trial]:
        return [trial for member in self.members.values() for trial in member.propose()]


def refiners(
    study: Study, methods: dict[str, Method], finished: pa.Table
) -> dict[str, RefiningLevels]:
    """By base, for the tasks that have a refined grid."""
    refined = {block.task: study.tasks[block.task] for block in study.blocks if block.refine}
    inner = neighbours(refined)
    found: dict[str, RefiningLevels] = defaultdict(RefiningLevels)
    for task in [*(label for label in refined if label not in inner), *inner]:
        members = found[family(task, study.tasks)].members
        members[task] = Refining(study, task, methods, finished, members.get(inner.get(task, "")))
    return found


def _region(comparison: Comparison, block: Block) -> np.ndarray:
    """Over the places in the block. Where nothing has trained, a border would only trace noise."""
    assert block.refine
    graded = comparison.graded(block.optimizer)
    region = measures.good_region(graded.quality, block.refine.good) & comparison.trained
    return region[graded.landscape.grid.blocks[0]]


def _planes(block: Block) -> np.ndarray:
    """The places in the block, indexed [other hyperparameters, γ, λ]."""
    places = np.arange(block.full_count()).reshape([len(values) for values in block.axes.values()])
    places = np.moveaxis(places, [list(block.axes).index(name) for name in RATES], [-2, -1])
    return places.reshape(-1, *places.shape[-2:])


def _lattice(plane: np.ndarray, stride: int) -> np.ndarray:
    return plane[np.ix_(*(every(stride, count) for count in plane.shape))]


def _next_cells(comparison: Comparison, block: Block, region: np.ndarray) -> list[int]:
    """The places in the block of the cells to train next."""
    assert block.refine
    graded = comparison.graded(block.optimizer)
    landscape = graded.landscape
    cells = landscape.grid.blocks[0]
    merit = np.nan_to_num(measures.mean(graded.choice), nan=-np.inf)
    merit[np.isnan(landscape.merit).all(axis=1)] = -np.inf

    taken = np.isin(np.arange(len(cells)), block.refine.chosen)
    found: list[int] = []
    for plane in _planes(block):
        for stride in strides(block.refine.stride):
            lattice = _lattice(plane, stride)
            here = cells[lattice]
            border = beside_the_border(region[lattice], landscape.begun[here])
            wanted = border | _summit(merit[here])
            if fresh := lattice[wanted & ~taken[lattice]].tolist():
                found += fresh
                break
    return found


def _summit(merit: np.ndarray) -> np.ndarray:
    """The best point of a lattice and the eight around it; none if no point has a score."""
    across, up = np.unravel_index(merit.argmax(), merit.shape)
    rows, columns = np.indices(merit.shape)
    return (abs(rows - across) <= 1) & (abs(columns - up) <= 1) & (merit.max() > -np.inf)
