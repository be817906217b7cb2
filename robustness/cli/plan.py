"""`robustness plan`."""

import json
from typing import Annotated, Any

from typer import Option

from robustness.cli.shared import Only, Overrides, StudyName, print_table


def plan(
    study: StudyName,
    overrides: Overrides = None,
    only: Only = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    measure: Annotated[
        bool, Option("--measure", help="Load the data, time a few steps, and estimate the cost.")
    ] = False,
) -> None:
    """Count a study's trials, with no training or download."""
    from robustness.plugins.catalog import load_study

    loaded = load_study(study, overrides or (), only or ())
    resolved = loaded.study
    seeds = len(resolved.seeds)
    rows: dict[tuple[str, str], dict[str, Any]] = {
        (task, optimizer): {"task": task, "optimizer": optimizer, "cells": n // seeds, "trials": n}
        for (task, optimizer), n in resolved.sizes().items()
    }
    whole = {"name": resolved.name, "seeds": seeds, "trials": sum(resolved.sizes().values())}
    if measure:
        from robustness.planning import estimates

        for estimate in estimates(loaded):
            rows[estimate.task, estimate.optimizer] |= estimate._asdict()
        whole["hours"] = sum(row["hours"] for row in rows.values())
        whole["memory_bytes"] = max(row["memory_bytes"] for row in rows.values())
    if as_json:
        print(json.dumps({**whole, "rows": list(rows.values())}, indent=1))
    else:
        _print_plan(whole, list(rows.values()))


def _print_plan(whole: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    header = ["task", "optimizer", "cells", "trials"]
    lines = [[row[name] for name in header] for row in rows]
    if "hours" in whole:
        header += ["pack size", "hours", "memory"]
        for line, row in zip(lines, rows, strict=True):
            memory = f"{row['memory_bytes'] / 2**20:,.1f} MiB"
            line += [row["pack_size"], _hours(row["hours"]), memory]
    print_table(header, lines, text_columns=2)
    seeds = f"{whole['seeds']:,} seed{'s' * (whole['seeds'] != 1)}"
    print(f"{whole['name']}: {whole['trials']:,} trials, with {seeds}")
    if "hours" in whole:
        print(
            f"About {_hours(whole['hours'])} hours on one worker ({rows[0]['device']}) if no trial "
            "diverges; divide by the number of workers. Memory is one pack's tensors and data."
        )


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
