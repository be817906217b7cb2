"""`robustness next`."""

import json
import shutil
import textwrap
from typing import Annotated, Any

from typer import Argument, Option


def next_(
    store: Annotated[str, Argument(metavar="DIR", help="A store.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON list.")] = False,
) -> None:
    """For each open claim: why, the command that would settle it, and its cost."""
    from robustness.analysis.judgement import Judgement
    from robustness.analysis.wording import listing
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
    # Claims that lack the same thing on several tasks are told once.
    alike: dict[object, list[dict[str, Any]]] = {}
    for one in records:
        key = one["id"], one.get("axis"), one["why"], one["advice"]
        alike.setdefault(id(one) if one["remedy"] else key, []).append(one)
    for group in alike.values():
        one, tasks = group[0], (call(r["task"]) if r["task"] else "all tasks" for r in group)
        along = f" along {one['axis']}" if "axis" in one else ""
        _print(f"{listing(tasks)}, {one['id']}{along}", "")
        _print(one["why"])
        _print(one["advice"] + (f" {next_steps.cost(one)}." if one["remedy"] else ""))
        # Never wrapped, so that it can be pasted.
        print(f"    {_printable(one['command'])}\n" if one["command"] else "")
    if claims := judgement.claims:
        total = f"Open: {len(records)} of {len(claims)} claims"
        if untested := sum(not claim.is_tested for claim in claims):
            total += f", {untested} of them not tested"
        if 0 < untested < len(claims):
            total += f". Holm's method runs over the {len(claims) - untested} tested."
        print(total)
    else:
        print("No claim was tested; name a subject under `analysis:` in the study file")


def _print(text: str, indent: str = "  ") -> None:
    width = shutil.get_terminal_size().columns
    lines = textwrap.wrap(_printable(text), max(width - 2, 40), break_on_hyphens=False)
    print("\n".join(indent + line for line in lines))


def _printable(text: str) -> str:
    """Free of the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)
