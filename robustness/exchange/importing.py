"""Another tool's sweep into a store."""

from collections import Counter
from dataclasses import dataclass

from robustness.exchange.columns import choose_columns
from robustness.exchange.description import describe
from robustness.exchange.dictionaries import open_dictionaries
from robustness.exchange.levels import into_levels
from robustness.exchange.mlflow import drop_parents
from robustness.exchange.proposals import Proposal, proposals
from robustness.exchange.repeats import settle_repeats
from robustness.exchange.request import ImportOptions
from robustness.exchange.rows import Row, read_rows
from robustness.exchange.sheet import batches
from robustness.exchange.sources import read_sheet
from robustness.store import Result, Store
from robustness.store.folder import Location
from robustness.store.publishing import create, publish, unwritable
from robustness.study.resolved import Trial, trial_id


@dataclass(frozen=True)
class Imported:
    store: Store
    statuses: Counter[str]
    notes: list[str]
    """Each choice that was made for the user, and all that was not taken as a result."""


def import_sweep(source: str, out: Location, request: ImportOptions) -> Imported:
    """Nothing is written until all of `source` has been read and found good."""
    sheet = read_sheet(source, request)
    open_dictionaries(sheet, [*request.named, *request.ignore])
    columns = choose_columns(sheet, request)
    drop_parents(sheet, columns)
    rows, levels = into_levels(sheet, read_rows(sheet, columns, request), request)
    rows = settle_repeats(sheet, columns, rows, request.repeats)
    proposed = proposals(sheet, rows, request.sampler)
    store = create(out, describe(sheet, columns, rows, levels, request))
    try:
        # An import has no plan to show that it was cut short, so the folder becomes a store only
        # once it holds every row.
        store.delete_manifest()
        _add(store, rows, list(columns.params), proposed)
        publish(store)
        store.save_manifest()
    except OSError as error:
        raise unwritable(store.folder, error) from error
    return Imported(
        store, Counter(row.outcome.status for row in rows), list(dict.fromkeys(sheet.notes))
    )


def _add(store: Store, rows: list[Row], names: list[str], proposed: dict[int, Proposal]) -> None:
    pairs = {(row.task, row.optimizer) for row in rows}
    lineages = {pair: store.study.lineage(*pair) for pair in pairs}
    for batch in batches(rows):
        trials, results = [], []
        for at, task, optimizer, cell, seed, (status, score, error), initial_score, _ in batch:
            params = {k: v for k, v in zip(names, cell, strict=True) if v is not None}
            identity = trial_id(lineages[task, optimizer], params, seed)
            trials.append(Trial(identity, task, optimizer, seed, params, *proposed.get(at, ())))
            results.append(Result(status, score, initial_score, error=error))
        store.add(trials, results)
