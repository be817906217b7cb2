"""The `import` and `export` commands."""

import shlex
from typing import Annotated, Any, Literal

import typer

from robustness.cli.shared import Only
from robustness.errors import InputError


def _column(flag: str, holds: str) -> Any:
    return typer.Option(flag, metavar="COL", help=f"The column of {holds}.")


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


def import_(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="CSV, JSON Lines, Parquet, a Ray Tune experiment's folder or an Optuna storage.",
        ),
    ],
    out: Annotated[str, _text("--out", "DIR", "The folder for the new store.")],
    score: Annotated[str | None, _column("--score", "the final score")] = None,
    maximize: Annotated[bool, typer.Option("--maximize", help="Higher is better.")] = False,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower is better.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Judge the score on a log scale.")] = False,
    floor: Annotated[
        float | None, _text("--floor", "X", "With --log, analysis raises smaller scores to X.")
    ] = None,
    task: Annotated[str | None, _column("--task", "the task's label")] = None,
    optimizer: Annotated[str | None, _column("--optimizer", "the optimizer's label")] = None,
    seed: Annotated[str | None, _column("--seed", "the seed")] = None,
    initial_score: Annotated[str | None, _column("--initial-score", "the untrained score")] = None,
    gamma: Annotated[str | None, _column("--gamma", "γ, the step size of x")] = None,
    lambda_: Annotated[str | None, _column("--lambda", "λ, the step size of y")] = None,
    beta: Annotated[str | None, _column("--beta", "β, the momentum")] = None,
    param: Annotated[
        list[str] | None, _column("--param", "another hyperparameter (repeats)")
    ] = None,
    vary: Annotated[str | None, _column("--vary", "a task axis, such as the width")] = None,
    base: Annotated[
        str | None, _text("--base", "VALUE", "The base among its levels. [default: the middle one]")
    ] = None,
    default: Annotated[
        list[str] | None,
        _text("--default", "[LABEL.]NAME=VALUE", "A value of the default cell (repeats)."),
    ] = None,
    state: Annotated[str | None, _column("--state", "how each trial ended")] = None,
    ignore: Annotated[
        list[str] | None, _text("--ignore", "COL", "Do not pick up this column (repeats).")
    ] = None,
    treat: Annotated[
        list[str] | None,
        _text(
            "--treat",
            "STATE=KIND",
            "Count a state, or an `empty` score, as finished, diverged or missing (repeats).",
        ),
    ] = None,
    repeats: Annotated[
        Literal["seeds", "first", "last"] | None,
        typer.Option(help="Rows of one cell and seed are replicates (seeds), or keep only one."),
    ] = None,
    task_name: Annotated[
        str | None, _text("--task-name", "NAME", "The label of a sweep's only task.")
    ] = None,
    optimizer_name: Annotated[
        str | None, _text("--optimizer-name", "NAME", "The label of a sweep's only optimizer.")
    ] = None,
    experiment: Annotated[
        str | None,
        _text("--experiment", "NAME", "Imports with the same NAME share tasks of the same label."),
    ] = None,
    study: Annotated[
        list[str] | None, _text("--study", "NAME", "The Optuna study to read (repeats).")
    ] = None,
    sampler: Annotated[
        Literal["grid", "random", "sobol", "tpe", "adaptive"] | None,
        typer.Option(help="What chose the cells. tpe and adaptive stay out of shares and areas."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="A CSV's decimal mark, if in doubt.")
    ] = None,
    delimiter: Annotated[
        str | None, _text("--delimiter", "CHAR", "What separates a CSV's values, if in doubt.")
    ] = None,
    encoding: Annotated[
        str | None, _text("--encoding", "NAME", "A text file's encoding, if not UTF-8.")
    ] = None,
) -> None:
    """Turn another tool's sweep into a store.

    Columns named task, optimizer, seed, gamma, lambda, beta or initial_score need no flag.
    A key in a column of dictionaries is named as config/lr.
    A NaN or infinite score is a diverged trial, and an empty one is missing.
    """
    from robustness.exchange.importing import import_sweep
    from robustness.exchange.request import ImportOptions
    from robustness.exchange.sheet import listing

    if maximize and minimize:
        raise InputError("give --maximize or --minimize, not both")
    columns = {"score": score, "state": state, "task": task, "optimizer": optimizer, "seed": seed}
    columns |= {"gamma": gamma, "lambda": lambda_, "beta": beta, "initial_score": initial_score}
    columns |= {"vary": vary}
    request = ImportOptions(
        columns={role: name for role, name in columns.items() if name is not None},
        params=param or (),
        ignore=ignore or (),
        direction="max" if maximize else "min" if minimize else None,
        log=log,
        floor=floor,
        task_name=task_name,
        optimizer_name=optimizer_name,
        experiment=experiment,
        repeats=repeats,
        treat=treat or (),
        decimal=decimal,
        delimiter=delimiter,
        encoding=encoding,
        studies=study or (),
        sampler=sampler,
        base=base,
        defaults=default or (),
    )
    imported = import_sweep(file, out, request)
    for note in imported.notes:
        print(note)
    described, counts = imported.store.study, imported.statuses
    print(f"Tasks: {listing(described.tasks)}. Optimizers: {listing(described.optimizers)}.")
    print(
        f"Trials imported into {imported.store.folder}: {counts.total():,} "
        f"({counts['ok']:,} ok, {counts['diverged']:,} diverged, {counts['failed']:,} missing)."
    )


def export(
    directory: Annotated[str, typer.Argument(metavar="DIR", help="A store.")],
    optuna: Annotated[
        str | None, _text("--optuna", "URL", "An Optuna storage, such as sqlite:///sweep.db.")
    ] = None,
    tensorboard: Annotated[
        str | None, _text("--tensorboard", "FOLDER", "A new folder for TensorBoard's --logdir.")
    ] = None,
    only: Only = None,
    name: Annotated[
        str | None,
        _text("--name", "NAME", "Starts each Optuna study's name, in place of the study's own."),
    ] = None,
) -> None:
    """Write a store's trials for optuna-dashboard, or with their curves for TensorBoard.

    Each task and optimizer becomes one Optuna study, and exporting again adds only what is new.
    In TensorBoard each trial is one run.
    """
    if optuna and not tensorboard:
        _to_optuna(directory, optuna, name, only or [])
    elif tensorboard and not optuna:
        if name is not None:
            raise InputError("--name is for Optuna's studies; leave it out with --tensorboard")
        _to_tensorboard(directory, tensorboard, only or [])
    else:
        raise InputError("give one of --optuna URL and --tensorboard FOLDER")


def _to_tensorboard(directory: str, folder: str, only: list[str]) -> None:
    from robustness.exchange.tensorboard import export_tensorboard

    runs = export_tensorboard(directory, folder, only)
    print(f"Exported {runs:,} runs. To see them: tensorboard --logdir {shlex.quote(folder)}")


def _to_optuna(directory: str, optuna: str, name: str | None, only: list[str]) -> None:
    from robustness.exchange.exporting import export_optuna
    from robustness.exchange.optuna_storage import shown

    for study in export_optuna(directory, optuna, name, only):
        statuses = [trial.user_attrs["status"] for trial in study.added]
        print(
            f"{study.name!r}: {len(statuses):,} added ({statuses.count('diverged'):,} diverged "
            f"and {statuses.count('failed'):,} failed, both as FAIL), "
            f"{study.present:,} there already."
        )
    print(f"Exported to {shown(optuna)}.")
