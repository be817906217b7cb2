"""Which column of a sheet stands for what."""

from collections import Counter
from dataclasses import dataclass

from robustness.errors import InputError
from robustness.exchange.request import RATES, ROLES, ImportOptions, flag
from robustness.exchange.sheet import Sheet, listing
from robustness.exchange.states import meanings


@dataclass(frozen=True)
class Columns:
    roles: dict[str, str]
    """The column of the score, and of any state, task, optimizer, seed, initial score and level."""
    params: dict[str, str]
    """The column of each hyperparameter."""
    unused: list[str]
    """The other columns that are not the same in every row."""


def choose_columns(sheet: Sheet, request: ImportOptions) -> Columns:
    roles = {role: sheet.require(name, flag(role)) for role, name in request.columns.items()}
    spelled = {sheet.require(name, "--param"): name for name in request.params}
    params = list(spelled)
    # By header, so that --ignore can also put aside a name that several columns share.
    headers = Counter(sheet.table.column_names)
    ignored = {n if n in headers else sheet.require(n, "--ignore") for n in request.ignore}
    _refuse_double_use(roles, params, ignored)

    labelled = {"task": request.task_name, "optimizer": request.optimizer_name}
    for role in ("score", "state", *ROLES):
        if labelled.get(role) and role in roles:
            raise InputError(f"give --{role} (a column) or --{role}-name (one label), not both")
        if role in roles or role in ignored:
            continue
        column = _by_name(sheet, role)
        if column is None or column in {*roles.values(), *params, *ignored}:
            continue
        if labelled.get(role):
            if len(sheet.distinct(column)) > 1:
                raise InputError(
                    f"--{role}-name would pool the {role}s in column {column!r} of {sheet.source}; "
                    f"leave it out, or add --param {column!r} or --ignore {column!r}"
                )
            continue
        roles[role] = column
        sheet.notes.append(f"Column {column!r} is taken as {flag(role)}.")
    if "score" not in roles:
        raise InputError(f"--score: name the column to judge by, among {listing(headers, 40)}")

    if not params:
        params = [name for name in sheet.hyperparameters if name not in {*roles.values(), *ignored}]
        if params:
            sheet.notes.append(f"Taken as --param: {listing(params, 40)}.")
    used = {*roles.values(), *params, *ignored}
    rates = {name: roles.pop(name) for name in RATES if name in roles}
    others = {spelled.get(column, column): column for column in params}
    for name in rates.keys() & others:
        raise InputError(
            f"column {others[name]!r} and {flag(name)} {rates[name]!r} would both be the "
            f"hyperparameter {name}; rename the column, or leave one of them out"
        )
    used |= sheet.keys.keys()
    unused = [
        name
        for name, column in zip(sheet.table.column_names, sheet.table.columns, strict=True)
        if name and name not in used and len(column.unique()) > 1
    ]
    if unused:
        sheet.notes.append(
            f"Not used, though they vary: {listing(unused)}. "
            "Name any that is a hyperparameter with --param."
        )
    return Columns(roles, rates | others, unused)


def _by_name(sheet: Sheet, role: str) -> str | None:
    """The column that needs no flag to play this role."""
    if role in sheet.roles or role == "score":
        return sheet.roles.get(role)
    if role != "state":
        column = sheet.find(role)
        # An all-empty column, as in a spreadsheet's template, says nothing.
        return column if column and sheet.distinct(column) != [""] else None
    words = meanings().keys() - {""}
    for column in filter(None, map(sheet.find, ("state", "status", "info/status"))):
        if words & {text.casefold() for text in sheet.distinct(column)}:
            return column
    return None


def _refuse_double_use(roles: dict[str, str], params: list[str], ignored: set[str]) -> None:
    uses = [(column, flag(role)) for role, column in roles.items()]
    uses += [(column, "--param") for column in params]
    uses += [(column, "--ignore") for column in ignored]
    first: dict[str, str] = {}
    for column, option in uses:
        other = first.setdefault(column, option)
        # One learning rate may well serve both players.
        if other != option and {other, option} != {"--gamma", "--lambda"}:
            raise InputError(f"column {column!r} is named by both {other} and {option}; keep one")
