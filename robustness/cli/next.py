"""`robustness next`."""

import json
import shutil
import textwrap
from typing import Annotated

from typer import Argument, Option


def next_(
    store: Annotated[str, Argument(metavar="DIR", help="A store.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON list.")] = False,
) -> None:
    """For each open claim: why, the command that would settle it, and its cost."""
    from robustness.analysis.judgement import Judgement
    from robustness.report import next_steps
    from robustness.report.names import Names

    judgement = Judgement.of_store(store)
    sources = judgement.comparisons.sources
    # A program reads labels.
    call = str if as_json else Names.of(sources).plain
    records = [next_steps.record(sources, step, call) for step in judgement.next_steps]
    if as_json:
        print(json.dumps(records, indent=1))
        return
    for one in records:
        along = f" along {one['axis']}" if "axis" in one else ""
        _print(f"{call(one['task']) if one['task'] else 'all tasks'}, {one['id']}{along}", "")
        _print(one["why"])
        _print(one["advice"] + (f" {next_steps.cost(one)}." if one["remedy"] else ""))
        # Never wrapped, so that it can be pasted.
        print(f"    {_printable(one['command'])}\n" if one["command"] else "")
    if judgement.claims:
        print(f"Open: {len(records)} of {len(judgement.claims)} claims")
    else:
        print("No claim was tested; name a subject under `analysis:` in the study file")


def _print(text: str, indent: str = "  ") -> None:
    width = shutil.get_terminal_size().columns
    lines = textwrap.wrap(_printable(text), max(width - 2, 40), break_on_hyphens=False)
    print("\n".join(indent + line for line in lines))


def _printable(text: str) -> str:
    """Free of the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)
