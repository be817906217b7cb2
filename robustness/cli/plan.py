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
    least = resolved.sizes()
    refined = [block for block in resolved.blocks if block.refine]
    most = least | {(block.task, block.optimizer): block.full_count() * seeds for block in refined}
    rows: dict[tuple[str, str], dict[str, Any]] = {
        (task, optimizer): {"task": task, "optimizer": optimizer, "cells": n // seeds, "trials": n}
        for (task, optimizer), n in most.items()
    }
    whole = {"name": resolved.name, "seeds": seeds, "trials": sum(most.values())}
    if refined:
        whole["trials_at_least"] = sum(least.values())
        for pair, row in rows.items():
            row["trials_at_least"] = least[pair]
    if measure:
        from robustness.planning import estimates

        for estimate in estimates(loaded):
            pair = estimate.task, estimate.optimizer
            rows[pair] |= estimate._asdict() | {"hours": estimate.hours * most[pair] / least[pair]}
        whole["hours"] = sum(row["hours"] for row in rows.values())
        whole["memory_bytes"] = max(row["memory_bytes"] for row in rows.values())
    if as_json:
        print(json.dumps({**whole, "rows": list(rows.values())}, indent=1))
    else:
        _print_plan(whole, list(rows.values()))


def _print_plan(whole: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    header = ["task", "optimizer", "cells", "trials"]
    lines = [[row["task"], row["optimizer"], row["cells"], _trials(row)] for row in rows]
    if "hours" in whole:
        header += ["pack size", "hours", "memory"]
        for line, row in zip(lines, rows, strict=True):
            memory = f"{row['memory_bytes'] / 2**20:,.1f} MiB"
            line += [row["pack_size"], _hours(row["hours"]), memory]
    print_table(header, lines, text_columns=2)
    seeds = f"{whole['seeds']:,} seed{'s' * (whole['seeds'] != 1)}"
    print(f"{whole['name']}: {_trials(whole)} trials, with {seeds}")
    if refines := "trials_at_least" in whole:
        print("A refined grid trains its coarse cells, and then as many as its results call for.")
    if "hours" in whole:
        print(
            f"{'At most' if refines else 'About'} {_hours(whole['hours'])} hours on one worker "
            f"({rows[0]['device']}) if no trial diverges; divide by the number of workers. "
            "Memory is one pack's tensors and data."
        )


def _trials(row: dict[str, Any]) -> str:
    least = row.get("trials_at_least", row["trials"])
    return f"{least:,}" + (f" to {row['trials']:,}" if least < row["trials"] else "")


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
