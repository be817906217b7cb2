"""Lays the rows of the trials table, and the plan, out by cell and seed."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustness.analysis.landscape import Grid
from robustness.analysis.sources import Sources
from robustness.study.resolved import Params, canonical


@dataclass(frozen=True)
class Layout:
    """One task's grids, which share one list of seeds."""

    seeds: np.ndarray
    grids: dict[str, Grid]
    renumbered: bool
    """Whether the trials' seeds had too little in common to be kept."""
    conflicts: int
    """Rows left out because another row has the same cell and seed but another score."""

    def rows(self) -> np.ndarray:
        return np.concatenate([grid.rows[grid.rows >= 0] for grid in self.grids.values()])


def _plain(value: Any) -> float | str:
    """1 and 1.0 are one setting; whatever is no number is a label."""
    if isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value):
        return float(value)
    return value if isinstance(value, str) else canonical(value)


class _Catalog:
    """Numbers the distinct cells of all tasks and optimizers."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._cells: list[tuple[Any, ...]] = []

    def number(self, params: Params) -> int:
        key = tuple((name, _plain(v)) for name, v in sorted(params.items()) if v is not None)
        number = self._numbers.setdefault(key, len(self._cells))
        if number == len(self._cells):
            self._cells.append(key)
        return number

    def table(self, numbers: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame([dict(self._cells[number]) for number in numbers], index=numbers)
        for name, values in table.items():
            if values.dtype.kind != "f":
                table[name] = values.fillna("none").map(
                    lambda value: value if isinstance(value, str) else f"{value:.12g}"
                )
        return table.sort_values(list(table.columns)) if len(table.columns) else table


Plan = list[tuple[np.ndarray, list[int]]]
"""For each block, its cells' numbers and its seeds."""


def lay_out(sources: Sources) -> dict[str, Layout]:
    catalog = _Catalog()
    params = sources.trials["params"].cat
    numbers = np.array([catalog.number(json.loads(text)) for text in params.categories], int)
    trials = sources.trials[["task", "optimizer", "seed", "status", "score"]].assign(
        cell=numbers[params.codes]
    )
    plans: dict[tuple[str, str], Plan] = defaultdict(list)
    for study in sources.studies:
        for block in study.blocks:
            cells = np.array([catalog.number(cell) for cell in block.cells()], int)
            plans[block.task, block.optimizer].append((cells, study.seeds))
    layouts = {}
    for task in sources.tasks:
        own = {optimizer: plan for (name, optimizer), plan in plans.items() if name == task}
        rows = trials[trials["task"] == task]
        if own or len(rows):
            layouts[task] = _layout(rows, own, sources, catalog)
    return layouts


def _layout(
    rows: pd.DataFrame, plans: dict[str, Plan], sources: Sources, catalog: _Catalog
) -> Layout:
    trial = ["optimizer", "cell", "seed"]
    rows = rows.iloc[np.argsort(rows["status"] == "failed", kind="stable")]
    repeated = rows.duplicated(trial)
    conflicts = repeated & ~rows.duplicated([*trial, "score"]) & (rows["status"] != "failed")
    rows = rows[~repeated]

    # Some tools draw a fresh seed for every trial. Such seeds pair nothing with anything.
    turn = rows.sort_values("seed").groupby(trial[:2], observed=True).cumcount()
    most = rows.groupby("optimizer", observed=True)["seed"].nunique().max()
    renumbered = not plans and bool(most > 2 * (turn.max() + 1))
    if renumbered:
        rows = rows.assign(seed=turn)

    planned_seeds = [seed for plan in plans.values() for _, seeds in plan for seed in seeds]
    seeds = np.union1d(rows["seed"], np.array(planned_seeds, int))
    grids = {}
    for name, method in sources.optimizers.items():
        own, plan = rows[rows["optimizer"] == name], plans.get(name, [])
        if plan or len(own):
            cells = catalog.table(np.unique(np.concatenate([own["cell"], *(c for c, _ in plan)])))
            grids[name] = _grid(cells, own, plan, seeds, method.defaults)
    return Layout(seeds, grids, renumbered, int(conflicts.sum()))


def _grid(
    cells: pd.DataFrame, trials: pd.DataFrame, plan: Plan, seeds: np.ndarray, defaults: Params
) -> Grid:
    rows = np.full((len(cells), len(seeds)), -1)
    rows[cells.index.get_indexer(trials["cell"]), seeds.searchsorted(trials["seed"])] = trials.index
    planned = np.zeros(rows.shape, bool)
    blocks = [cells.index.get_indexer(numbers) for numbers, _ in plan]
    for block, (_, wanted) in zip(blocks, plan, strict=True):
        planned[np.ix_(block, np.isin(seeds, wanted))] = True
    # An import has no plan, so the seeds that most of its cells have stand in for one.
    required = planned[planned.any(axis=1)].all(axis=0) if plan else (rows >= 0).mean(axis=0) >= 0.5
    default = _default(cells, defaults, complete=bool(plan))
    return Grid(cells, rows, planned, np.asarray(required), blocks, default, np.ones(len(cells)))


def _default(cells: pd.DataFrame, defaults: Params, complete: bool) -> int | None:
    """The cell at the optimizer's defaults. An import need only name the two rates."""
    named = {name for name, value in defaults.items() if value is not None}
    needed = named if complete else named & {"gamma", "lambda"}
    if not named & set(cells.columns) or not needed <= set(cells.columns):
        return None
    match = np.ones(len(cells), bool)
    for name in defaults.keys() & set(cells.columns):
        values, wanted = cells[name], defaults[name]
        if wanted is None:
            match &= (values.isna() | (values == "none")).to_numpy()
        elif isinstance(plain := _plain(wanted), float):
            numbers = pd.to_numeric(values, errors="coerce")
            match &= np.isclose(numbers, plain, rtol=1e-9, atol=0)
        else:
            match &= (values == plain).to_numpy()
    return int(match.argmax()) if match.sum() == 1 else None
