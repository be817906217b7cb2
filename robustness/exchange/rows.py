"""A sheet's rows as trials: whose they are, in which cell and with which seed."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from robustness.errors import InputError
from robustness.exchange.columns import Columns
from robustness.exchange.float32 import originals
from robustness.exchange.mlflow import is_mlflow
from robustness.exchange.numbers import Notation, choose_notations, is_absent
from robustness.exchange.outcomes import ImportedResult, read_outcomes
from robustness.exchange.request import RATES, ImportOptions
from robustness.exchange.sheet import Sheet, listing

Setting = float | str | None
Cell = tuple[Setting, ...]

# pandas writes the integers of a column that has a gap as 1.0.
_INTEGER = re.compile(r"([+-]?\d{1,19})([.,]00?)?", re.ASCII)


class Row(NamedTuple):
    position: int
    """Its index in the sheet."""
    task: str
    optimizer: str
    cell: Cell
    """A value, or None, for each of `Columns.params`."""
    seed: int
    outcome: ImportedResult
    initial_score: float | None
    level: Setting
    """Its value in the column of `--vary`."""


def read_rows(sheet: Sheet, columns: Columns, request: ImportOptions) -> list[Row]:
    roles = columns.roles
    numeric = [roles[role] for role in ("score", "initial_score", "vary") if role in roles]
    notations = choose_notations(sheet, [*numeric, *columns.params.values()], request.decimal)
    initial: list[float | None] = [None] * len(sheet)
    if "initial_score" in roles:
        initial = sheet.parse(roles["initial_score"], notations[roles["initial_score"]].finite)
    levels: list[Setting] = [None] * len(sheet)
    if varied := roles.get("vary"):
        levels = _settings(sheet, varied, notations[varied].setting)
    fields = zip(
        _labels(sheet, columns, "task", request.task_name or sheet.name),
        _labels(sheet, columns, "optimizer", request.optimizer_name or "imported"),
        _cells(sheet, columns, notations),
        _seeds(sheet, roles.get("seed")),
        read_outcomes(sheet, columns, notations[roles["score"]], request),
        initial,
        levels,
        strict=True,
    )
    rows, placeless, unset, bare, tuned = [], [], [], [], set()
    nothing = (None,) * len(columns.params)
    # An MLflow experiment also holds runs that sum up a sweep or a fold. In another table, a
    # result with no settings is likelier a slip.
    mlflow = is_mlflow(sheet)
    for position, (task, optimizer, cell, seed, outcome, untrained, level) in enumerate(fields):
        is_placed = task and optimizer and seed is not None and not (varied and level is None)
        if outcome.status == "failed" and (not is_placed or (cell and cell == nothing)):
            placeless.append(position)
            continue
        if not is_placed or seed is None:
            if mlflow and cell and cell == nothing:
                unset.append(position)
                continue
            had = {"task": task, "optimizer": optimizer, "seed": seed is not None, "vary": False}
            role = next(role for role, value in had.items() if not value)
            raise InputError(
                f"{sheet.at(position)} has a result but no {role.replace('vary', 'level')} in "
                f"column {roles[role]!r}; fill it in, or remove the row"
            )
        rows.append(Row(position, task, optimizer, cell, seed, outcome, untrained, level))
        if cell == nothing:
            bare.append(rows[-1])
        else:
            tuned.add(optimizer)

    strays = {row.position for row in bare if row.optimizer in tuned}
    if strays and not mlflow:
        raise InputError(
            f"{sheet.at(min(strays))} has a result but no value for "
            f"{listing(columns.params.values())}, which other rows of its optimizer have; "
            "fill it in, or remove the row if it is a total"
        )
    if strays := strays.union(unset):
        rows = [row for row in rows if row.position not in strays]
        sheet.notes.append(
            f"Runs with a result but no value for {listing(columns.params.values())}, left out as "
            f"parents or summaries: {len(strays):,} (first at {sheet.place(min(strays))})."
        )
    if all(row.outcome.status == "failed" for row in rows):
        raise InputError(
            f"{sheet.source} has no trial with both a result and settings. " + " ".join(sheet.notes)
        )
    _note_gaps(sheet, columns, rows)
    if placeless:
        sheet.notes.append(
            f"Of the missing rows, left out for want of a task, optimizer, seed or cell: "
            f"{len(placeless):,} (first at {sheet.place(placeless[0])})."
        )
    return rows


def _labels(sheet: Sheet, columns: Columns, role: str, default: str) -> list[str]:
    if role not in columns.roles:
        sheet.notes.append(f"The one {role} is labelled {default!r} (--{role}-name).")
        return [default] * len(sheet)
    _note_lookalikes(sheet, columns.roles[role], sheet.distinct(columns.roles[role]))
    return sheet.parse(columns.roles[role], str)


def _note_lookalikes(sheet: Sheet, column: str, words: list[str]) -> None:
    """A slip of the keyboard splits one optimizer, or one cell, in two."""
    spellings: dict[str, str] = {}
    for word in words:
        letters = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
        if (other := spellings.setdefault(letters, word)) != word:
            sheet.notes.append(f"Column {column!r} has {other!r} and {word!r}; they stay apart.")


def _note_gaps(sheet: Sheet, columns: Columns, rows: list[Row]) -> None:
    """An optimizer may lack a hyperparameter. To lack it only here and there may be a slip."""
    for index, column in enumerate(columns.params.values()):
        having = {(row.task, row.optimizer) for row in rows if row.cell[index] is not None}
        gaps = [r for r in rows if r.cell[index] is None and (r.task, r.optimizer) in having]
        if gaps:
            sheet.notes.append(
                f"Rows with no {column!r}, where others of their optimizer have one: "
                f"{len(gaps):,} (first at {sheet.place(gaps[0].position)})."
            )


def _cells(sheet: Sheet, columns: Columns, notations: dict[str, Notation]) -> list[Cell]:
    axes: list[list[Setting]] = []
    for name, column in columns.params.items():
        read = notations[column].rate if name in RATES else notations[column].setting
        axes.append(_settings(sheet, column, read))
    return list(zip(*axes, strict=True)) if axes else [()] * len(sheet)


def _settings(sheet: Sheet, column: str, read: Callable[[str], Setting]) -> list[Setting]:
    axis = _without_copies(sheet, column, sheet.parse(column, read))
    values = set(axis)
    words = sorted(value for value in values if isinstance(value, str))
    _note_lookalikes(sheet, column, words)
    if words and any(isinstance(value, float) for value in values):
        sheet.notes.append(f"Column {column!r} holds numbers and also text: {listing(words)}.")
    return axis


def _without_copies(sheet: Sheet, column: str, axis: list[Setting]) -> list[Setting]:
    """Each value that passed through float32 joins its original, where the column has that too."""
    copied, apart = originals({value for value in axis if isinstance(value, float)})
    if apart:
        groups = _some([" and ".join(f"{value:.12g}" for value in group) for group in apart])
        sheet.notes.append(
            f"Column {column!r} has values that float32 cannot tell apart, and that stay apart "
            f"here: {groups}."
        )
    if not copied:
        return axis
    pairs = _some([f"{copy:.12g} is {original:.12g}" for copy, original in copied.items()])
    sheet.notes.append(
        f"Column {column!r} has values beside their float32 copies, taken as one: {pairs}."
    )
    return [copied.get(value, value) if isinstance(value, float) else value for value in axis]


def _some(phrases: list[str], most: int = 30) -> str:
    return "; ".join(phrases[:most]) + (f"; {len(phrases) - most:,} more" if phrases[most:] else "")


def _seeds(sheet: Sheet, column: str | None) -> list[int | None]:
    if column is None:
        return [0] * len(sheet)
    texts = [t for t in sheet.distinct(column) if not is_absent(t)]
    integers = {
        text: int(match[1])
        for text in texts
        if (match := _INTEGER.fullmatch(text)) and abs(int(match[1])) < 2**63
    }
    if names := sorted(set(texts) - integers.keys()):
        # Sorted, so that the order of the rows does not decide which seed is which.
        taken = set(integers.values())
        free = (seed for seed in range(len(texts)) if seed not in taken)
        integers |= dict(zip(names, free, strict=False))
        shown = ", ".join(f"{name!r} is {integers[name]}" for name in names[:8])
        sheet.notes.append(
            f"Seeds that are not 64-bit integers are numbered in sorted order: {shown}"
            + (", and so on." if names[8:] else ".")
        )
    return sheet.parse(column, integers.get)
