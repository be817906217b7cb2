"""`robustness plan`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from robustness.cli.shared import Only, Overrides, StudyName, print_table

if TYPE_CHECKING:
    from robustness.plugins.catalog import LoadedStudy
    from robustness.store.remaining import Remaining

Row = dict[str, Any]


def plan(
    study: StudyName,
    overrides: Overrides = None,
    only: Only = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    measure: Annotated[
        bool, Option("--measure", help="Load the data, time a few steps, and estimate the cost.")
    ] = False,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Count, and cost, only what this store lacks.")
    ] = None,
) -> None:
    """Count a study's trials, with no training or download."""
    from robustness.plugins.catalog import load_study

    loaded = load_study(study, overrides or (), only or ())
    resolved = loaded.study
    seeds = len(resolved.seeds)
    least, most = resolved.sizes(), resolved.unrefined().sizes()
    rows: dict[tuple[str, str], Row] = {
        (task, optimizer): {"task": task, "optimizer": optimizer, "cells": n // seeds, "trials": n}
        for (task, optimizer), n in most.items()
    }
    whole: Row = {"name": resolved.name, "seeds": seeds}
    counts = {"trials": most, "trials_at_least": least}
    if out is not None:
        left = _left(loaded, out)
        counts |= {"left": left.most, "left_at_least": left.least}
        whole["changed"] = left.changed
    refines = any(block.refine for block in resolved.blocks)
    for key, count in counts.items():
        if refines or not key.endswith("_at_least"):
            whole[key] = sum(count.values())
            for pair, row in rows.items():
                row[key] = count[pair]
    if measure:
        from robustness.planning import estimates

        wanted = {pair: count for pair, count in counts.get("left", most).items() if count}
        for estimate in estimates(loaded, wanted) if wanted else ():
            rows[estimate.task, estimate.optimizer] |= estimate._asdict()
        whole["hours"] = sum(row.setdefault("hours", 0.0) for row in rows.values())
        whole["memory_bytes"] = max(row.get("memory_bytes", 0) for row in rows.values())
    if as_json:
        print(json.dumps({**whole, "rows": list(rows.values())}, indent=1))
    else:
        _print_plan(whole, list(rows.values()))


def _left(loaded: "LoadedStudy", out: str) -> "Remaining":
    from robustness.store import Store
    from robustness.store.remaining import Remaining, remaining

    study = loaded.study
    if (store := Store.if_any(out)) is None:
        return Remaining(study.sizes(), study.unrefined().sizes(), {})
    return remaining(loaded.as_stored(study, store.study), store)


def _print_plan(whole: Row, rows: list[Row]) -> None:
    counts = [key for key in ("trials", "left") if key in whole]
    header = ["task", "optimizer", "cells", *counts]
    lines = [
        [row["task"], row["optimizer"], row["cells"], *(_count(row, key) for key in counts)]
        for row in rows
    ]
    if timed := [row for row in rows if "device" in row]:
        header += ["pack size", "hours", "memory"]
        for line, row in zip(lines, rows, strict=True):
            if "device" in row:
                memory = f"{row['memory_bytes'] / 2**20:,.1f} MiB"
                line += [row["pack_size"], _hours(row["hours"]), memory]
    print_table(header, lines, text_columns=2)
    seeds = f"{whole['seeds']:,} seed{'s' * (whole['seeds'] != 1)}"
    left = f"; {_count(whole, 'left')} left" if "left" in whole else ""
    print(f"{whole['name']}: {_count(whole, 'trials')} trials, with {seeds}{left}")
    for label, how in whole.get("changed", {}).items():
        print(
            f"The stored rows of {label} do not count: {'; '.join(how)}. "
            f"A run needs --rerun {shlex.quote(label)}"
        )
    if refines := "trials_at_least" in whole:
        print("A refined grid trains its coarse cells, and then as many as its results call for.")
    if timed:
        print(
            f"{'At most' if refines else 'About'} {_hours(whole['hours'])} hours on one worker "
            f"({timed[0]['device']}) if no trial diverges; divide by the number of workers. "
            "Tracing and compiling steps come on top. Memory is one pack's tensors and data."
        )


def _count(row: Row, key: str) -> str:
    least = row.get(f"{key}_at_least", row[key])
    return f"{least:,}" + (f" to {row[key]:,}" if least < row[key] else "")


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
