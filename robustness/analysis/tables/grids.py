"""Lays the rows of the trials table, and the plan, out by cell and seed."""

import json
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustness.analysis.tables.defaults import default_cell, departures, fixed, plain
from robustness.analysis.tables.inference import fine_axis, nearest
from robustness.analysis.tables.landscape import Grid
from robustness.analysis.tables.sources import Sources
from robustness.study.grids import rates_among
from robustness.study.resolved import (
    EVEN_SAMPLERS,
    RATES,
    REFINE,
    Block,
    Method,
    Params,
    Refinement,
    Search,
    Span,
    concerns_y,
)


@dataclass(frozen=True)
class TaskGrids:
    """One task's grids, which share one list of seeds."""

    seeds: np.ndarray
    grids: dict[str, Grid]
    renumbered: bool
    """Whether the trials' seeds had too little in common to be kept."""
    conflicts: int
    """Rows left out because another row has the same cell and seed but another score."""
    unbegun: list[str]
    """The optimizers whose searches have no trial yet."""

    def rows(self) -> np.ndarray:
        return np.concatenate([grid.rows[grid.rows >= 0] for grid in self.grids.values()])


class _Catalog:
    """Numbers the distinct cells of all tasks and optimizers."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._cells: list[tuple[Any, ...]] = []
        self._settings: dict[tuple[str, Any], tuple[str, Any]] = {}
        self._blocks: dict[str, np.ndarray] = {}
        self._tables: dict[tuple[bytes, int], pd.DataFrame] = {}

    def number(self, params: Params) -> int:
        key = tuple((name, plain(v)) for name, v in sorted(params.items()) if v is not None)
        if (number := self._numbers.get(key)) is None:
            # A million cells have few settings between them, and each is kept once.
            key = tuple(map(self._settings.setdefault, key, key))
            number = self._numbers[key] = len(self._cells)
            self._cells.append(key)
        return number

    def numbers(self, block: Block) -> np.ndarray:
        """Of its full grid, which other tasks and optimizers mostly share."""
        key = repr((block.axes, block.implied))
        if key not in self._blocks:
            self._blocks[key] = np.fromiter(map(self.number, block.full_grid()), int)
        return self._blocks[key]

    def params(self, number: int) -> Params:
        return dict(self._cells[number])

    def table(self, numbers: np.ndarray, method: Method | None = None) -> pd.DataFrame:
        """The levels of a task mostly have the same cells, and then share one table."""
        if (key := (numbers.tobytes(), id(method))) not in self._tables:
            self._tables[key] = self._table(numbers, method)
        return self._tables[key]

    def _table(self, numbers: np.ndarray, method: Method | None) -> pd.DataFrame:
        table = pd.DataFrame([dict(self._cells[number]) for number in numbers], index=numbers)
        if method:
            table = table.fillna(method.implied(table.columns))
        for name, values in table.items():
            if values.dtype.kind != "f":
                table[name] = values.fillna("none").map(
                    lambda value: value if isinstance(value, str) else f"{value:.12g}"
                )
        return table.sort_values(list(table.columns)) if len(table.columns) else table


class _Planned(NamedTuple):
    """One block."""

    cells: np.ndarray
    """The numbers of all its cells, in the block's own order."""
    seeds: list[int]
    refine: Refinement | None


Plan = list[_Planned]
Searches = dict[str, tuple[Search, list[int]]]
"""For each optimizer, its search and the seeds."""


def lay_out(sources: Sources) -> dict[str, TaskGrids]:
    catalog = _Catalog()
    params = sources.trials["params"].cat
    numbers = np.array([catalog.number(json.loads(text)) for text in params.categories], int)
    columns = ["task", "optimizer", "seed", "status", "score", "sampler", "suggestion"]
    trials = sources.trials[columns].assign(cell=numbers[params.codes])
    plans: dict[str, dict[str, Plan]] = defaultdict(lambda: defaultdict(list))
    searches: dict[str, Searches] = defaultdict(dict)
    for study in sources.studies:
        for block in study.blocks:
            cells = catalog.numbers(block)
            plans[block.task][block.optimizer].append(_Planned(cells, study.seeds, block.refine))
        for search in study.searches:
            searches[search.task][search.optimizer] = (search, study.seeds)
    layouts, known = {}, dict[Hashable, dict[str, Any]]()
    for task in sources.tasks:
        rows = trials[trials["task"] == task]
        if plans[task] or len(rows):
            layout = _layout(rows, plans[task], searches[task], sources, catalog)
            layouts[task] = replace(layout, grids=_on_task(layout.grids, sources, task, known))
    return layouts


def _on_task(
    grids: dict[str, Grid], sources: Sources, label: str, known: dict[Hashable, dict[str, Any]]
) -> dict[str, Grid]:
    """With what follows from the task: the name of the rate, and the default cells."""
    task = sources.tasks[label]
    names = {name for grid in grids.values() for name in grid.cells}
    has_one_rate = not task.has_y or (task.workload == "imported" and "lambda" not in names)
    says_lr, found = has_one_rate and "lr" not in names, {}
    for name, grid in grids.items():
        grid = replace(grid, has_y=task.has_y, says_lr=says_lr)
        if (key := (name, grid.geometry)) not in known:
            known[key] = _against_defaults(grid, sources.optimizers[name])
        found[name] = replace(grid, **known[key])
    return found


def _against_defaults(grid: Grid, method: Method) -> dict[str, Any]:
    """The fields of a grid that depend on its optimizer's defaults."""
    defaults = method.defaults | method.implied(grid.cells)
    if not grid.has_y:
        idle = [key for key, value in defaults.items() if concerns_y(key, value)]
        defaults = {key: value for key, value in defaults.items() if key not in idle}
        grid = replace(grid, cells=grid.cells.drop(columns=idle, errors="ignore"))
    default = default_cell(grid, method.model_copy(update={"defaults": defaults}))
    return {
        "cells": grid.cells,
        "default": default,
        # An import may hold a rate under any name, or leave out the one that was tuned.
        "rateless": bool(method.code) and not rates_among([*defaults, *grid.cells]),
        "fixed": fixed(grid, method, defaults),
        "departures": departures(replace(grid, default=default), defaults),
    }


def _layout(
    rows: pd.DataFrame,
    plans: dict[str, Plan],
    searches: Searches,
    sources: Sources,
    catalog: _Catalog,
) -> TaskGrids:
    trial = ["optimizer", "cell", "seed"]
    rows = rows.iloc[np.argsort(rows["status"] == "failed", kind="stable")]
    repeated = rows.duplicated(trial)
    conflicts = repeated & ~rows.duplicated([*trial, "score"]) & (rows["status"] != "failed")
    made = rows.drop_duplicates(["optimizer", "seed", "suggestion"]).dropna(subset="suggestion")
    rows = rows[~repeated]
    turns = None if plans or searches else _turns(rows)
    if turns is not None:
        rows = rows.assign(seed=turns)

    planned_seeds = [seed for plan in plans.values() for block in plan for seed in block.seeds]
    seeds = np.union1d(rows["seed"], np.array(planned_seeds, int))
    grids = {}
    for name, method in sources.optimizers.items():
        own, plan = rows[rows["optimizer"] == name], plans.get(name, [])
        if not plan and not len(own):
            continue
        grid = _grid(own, plan, seeds, catalog, method)
        if name in searches:
            grid = _as_planned(grid, *searches[name], seeds, made[made["optimizer"] == name])
        grids[name] = grid
    unbegun = [name for name in searches if name not in grids]
    return TaskGrids(seeds, grids, turns is not None, int(conflicts.sum()), unbegun)


def _turns(rows: pd.DataFrame) -> pd.Series | None:
    """Some tools draw a fresh seed for every trial. Such seeds pair nothing with anything."""
    turns = rows.sort_values("seed").groupby(["optimizer", "cell"], observed=True).cumcount()
    seeds = rows.groupby("optimizer", observed=True)["seed"].agg(["nunique", "size"])
    # A search shares no cell between its seeds, but has many trials on each.
    searched = rows["suggestion"].notna().groupby(rows["optimizer"], observed=True).any()
    fresh = seeds["nunique"][~searched | (2 * seeds["nunique"] > seeds["size"])]
    return turns if fresh.max() > 2 * (turns.max() + 1) else None


def _grid(
    trials: pd.DataFrame, plan: Plan, seeds: np.ndarray, catalog: _Catalog, method: Method
) -> Grid:
    numbers = np.unique(np.concatenate([trials["cell"], *(block.cells for block in plan)]))
    refined = [trials["cell"][trials["sampler"] == REFINE], *(b.cells for b in plan if b.refine)]
    lattices = _lattices(numbers, np.unique(np.concatenate(refined)), catalog)
    numbers = np.unique(np.concatenate([numbers, *(n.ravel() for n in lattices)]))
    cells = catalog.table(numbers, method)

    rows = np.full((len(cells), len(seeds)), -1)
    places = cells.index.get_indexer(trials["cell"]), seeds.searchsorted(trials["seed"])
    rows[places] = trials.index
    planned = np.zeros(rows.shape, bool)
    blocks = [cells.index.get_indexer(block.cells) for block in plan]
    for own, block in zip(blocks, plan, strict=True):
        wanted = own[block.refine.chosen] if block.refine else own
        planned[np.ix_(wanted, np.isin(seeds, block.seeds))] = True
    # An import has no plan, so the seeds that most of its cells have stand in for one.
    common = (rows >= 0).sum(axis=0) >= (rows >= 0).any(axis=1).sum() / 2
    required = np.asarray(planned[planned.any(axis=1)].all(axis=0) if plan else common)
    grid = Grid(cells, rows, planned, required, blocks, None, np.ones(len(cells)))

    if samplers := set(trials["sampler"].dropna()) - {REFINE}:
        sampler = min(samplers, key=lambda name: (name in EVEN_SAMPLERS, name))
        order = trials.sort_index().sort_values("suggestion", kind="stable")
        suggestions = np.full(rows.shape, -1)
        # Where seeds were renumbered, several trials have one number, and their rows' order counts.
        ranks = order.groupby("seed").cumcount()[trials.index]
        suggestions[places] = np.fmax(ranks, trials["suggestion"])
        grid = replace(grid, sampler=sampler, suggestions=suggestions)
        return replace(grid, required=np.zeros(len(seeds), bool)) if grid.adaptive else grid
    if lattices:
        trained = cells.index.isin(trials["cell"][trials["status"] != "failed"])
        refinement = next((block.refine for block in plan if block.refine), None)
        return replace(_with_stand_ins(grid, lattices, trained), refinement=refinement)
    return grid


def _lattices(numbers: np.ndarray, refined: np.ndarray, catalog: _Catalog) -> list[np.ndarray]:
    """For each β that was refined, the numbers of all cells of its fine grid, indexed [γ, λ]."""
    if not len(refined):
        return []
    cells = catalog.table(numbers)
    others = [name for name in cells if name not in RATES]
    lattices = []
    for _, own in cells.groupby(others, dropna=False) if others else [(None, cells)]:
        if own.index.isin(refined).any() and set(RATES) <= set(own):
            rest = catalog.params(own.index[0])
            gammas, lambdas = (fine_axis(own[name]).values.tolist() for name in RATES)
            fine = [
                catalog.number(rest | {"gamma": g, "lambda": y}) for g in gammas for y in lambdas
            ]
            lattices.append(np.reshape(fine, (len(gammas), len(lambdas))))
    return lattices


def _with_stand_ins(grid: Grid, lattices: list[np.ndarray], trained: np.ndarray) -> Grid:
    stand_ins, weights = np.arange(len(grid.cells)), grid.weights.copy()
    for numbers in lattices:
        cells = grid.cells.index.get_indexer(numbers.ravel()).reshape(numbers.shape)
        across, up = (fine_axis(grid.cells[name].to_numpy()[cells.ravel()]) for name in RATES)
        weights[cells] = np.outer(across.widths(), up.widths())
        if trained[cells].any():
            # A cell whose trials failed stays missing.
            bare = (grid.rows[cells] < 0).all(axis=-1)
            stand_ins[cells[bare]] = cells.ravel()[nearest(trained[cells], across, up)[bare]]
    return replace(grid, sampler=REFINE, stand_ins=stand_ins, weights=weights)


def _as_planned(
    grid: Grid, search: Search, wanted: list[int], seeds: np.ndarray, made: pd.DataFrame
) -> Grid:
    spans = {name: span for name, span in search.space.items() if isinstance(span, Span)}
    done = made["seed"].isin(wanted) & (made["suggestion"] < search.trials)
    return replace(
        grid,
        ranges={name: (span.low, span.high) for name, span in spans.items()},
        pending=search.trials * len(wanted) - int(done.sum()),
        required=grid.required if grid.adaptive else np.isin(seeds, wanted),
    )
