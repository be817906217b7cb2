"""What would settle each open claim, in words and as a command."""

import shlex
from typing import Any

from robustness.analysis.claims import obstacles as why
from robustness.analysis.claims.evidence import Claim
from robustness.analysis.findings import Findings
from robustness.analysis.settling.steps import Command, NextStep, causes
from robustness.analysis.tables.sources import Sources
from robustness.analysis.wording import counted, listing, number
from robustness.report import verdicts
from robustness.report.claim_rows import renamed
from robustness.report.names import Call
from robustness.study.confirmation import MAX_SEEDS

_DOUBTS = {"seeds": "the seeds", "finer": "the grid", "wider": "the edge"}
_HINTS: dict[type[why.Obstacle], str] = {
    why.NoDefaultCell: "Add the default of each axis to its grid",
    why.AbsentRivals: "Add the rivals to the study, or name others with --rival",
    why.NoResult: "Add that optimizer to the task, or mend what makes its trials fail",
    why.NoGain: "Train for longer, or on a grid that holds rates at which something learns",
    why.FewTasks: "Add a task on which something learns",
    why.NoRegion: "Give them grids over the same ranges",
    why.NoCommonWindow: "Give all of the task's optimizers grids over the same ranges",
    why.SearchedSubject: "Give it a grid, or a `sobol` search",
    why.SearchedRival: "Give it a grid, or a `sobol` search",
}


def record(sources: Sources, step: NextStep, call: Call = str) -> dict[str, Any]:
    """As `next --json` and claims.json have it. Only its prose goes by `call`."""
    claim, trials = step.claim, step.trials
    counts = {
        "trials": trials.most,
        "trials_likely": trials.likely,
        "trials_at_least": trials.least,
    }
    return {
        "id": claim.id,
        "task": claim.task,
        **({"axis": claim.axis} if claim.axis else {}),
        "why": _why(step, call),
        "remedy": step.remedy,
        "advice": " ".join(filter(None, [_advice(step), _caveat(sources, step, call)])),
        "command": _command(sources, step),
        **{key: count.total() if step.remedy else None for key, count in counts.items()},
        "core_hours": step.most_hours,
        "core_hours_likely": step.hours,
        "seeds": step.seeds,
    }


def of_claim(findings: Findings, claim: Claim) -> dict[str, Any] | None:
    found = (step for step in findings.judgement.next_steps if step.claim is claim)
    return next((record(findings.comparisons.sources, step) for step in found), None)


def _why(step: NextStep, call: Call) -> str:
    parts = [verdicts.reason(renamed(step.claim, call).outcome), verdicts.adjustment(step.claim)]
    if not step.claim.is_tested:
        parts.insert(0, "Not tested.")
    if sizes := [f"{number(size)} from {_DOUBTS[name]}" for name, size in step.doubt.items()]:
        parts.append(f"The doubt is {listing(sizes)}.")
    return " ".join(filter(None, parts))


def _advice(step: NextStep) -> str:
    needs = f"if its estimate is right, it needs about {step.seeds}"
    needs = needs if step.seeds else "its estimate is so near the threshold that none may do"
    match step.remedy:
        case "finish":
            return "Finish the study."
        case "confirm":
            return f"Confirm it on fresh seeds, with the task's other open claims; {needs}."
        case "seeds":
            return f"Train more seeds on all cells; {needs}."
        case "finer":
            return "Add levels in between." if step.claim.axis else "Make the grid twice as fine."
        case "wider":
            beyond = "Add levels beyond the ends, which are costed as the ends are."
            return beyond if step.claim.axis else "Widen the window."
        case "unrefine":
            return "Train the cells that refinement left out."
    if not causes(step.claim) and any(one.fresh for one in step.claim.outcome.evidence):
        return "It rests on fresh seeds; `robustness next` on its store says how to add to them."
    kinds = map(type, causes(step.claim))
    hints = dict.fromkeys(f"{_HINTS[kind]}." for kind in kinds if kind in _HINTS)
    return " ".join(["No more of the same trials can settle it.", *hints])


def _arguments(command: Command) -> list[str]:
    """Of two overrides of one key, the later stands."""
    own = command.origin.overrides if command.origin else []
    replaced = {one.partition("=")[0] for one in command.overrides}
    overrides = [*(one for one in own if one.partition("=")[0] not in replaced), *command.overrides]
    words = [word for one in overrides for word in ("--set", one)]
    words += [word for label in command.only for word in ("--only", label)]
    if command.max_seeds:
        words.append("--until-decided")
        words += [] if command.max_seeds == MAX_SEEDS else ["--max-seeds", str(command.max_seeds)]
    return words


def _command(sources: Sources, step: NextStep) -> str | None:
    lines, store = [], str(sources.stores[0].folder) if sources.stores else ""
    for command in step.commands:
        if (origin := command.origin) is None:
            return None
        if origin.folder:
            lines.append(["cd", origin.folder])
        lines.append(["robustness", "run", origin.study, "--out", store, *_arguments(command)])
    return " && ".join(map(shlex.join, lines)) or None


def _caveat(sources: Sources, step: NextStep, call: Call) -> str:
    pairs = step.trials.most
    if any(not sources.tasks[task].code for task, _ in pairs):
        asked = (one for command in step.commands for one in command.overrides)
        study = " and ".join(dict.fromkeys(asked))
        tasks, optimizers = (
            listing(map(call, dict.fromkeys(one))) for one in zip(*pairs, strict=True)
        )
        return (
            f"These trials were imported, so run {optimizers} on {tasks} where they came from"
            f"{f', with {study},' if study else ''} and import them all again."
        )
    if unknown := [command for command in step.commands if command.origin is None]:
        flags = listing([f"`{shlex.join(_arguments(command))}`" for command in unknown])
        return f"The command that ran the study is not known here; give it {flags}."
    for origin in (command.origin for command in step.commands if command.origin):
        if origin.has_changed:
            return f"{origin.study} has changed since, or is not here, so the cost may differ."
        if not origin.is_exact:
            return "An earlier --only may have left more to train, which `plan --out` counts."
    return ""


def cost(found: dict[str, Any]) -> str:
    """Of a record that has a remedy."""
    least, likely, most = (found[f"trials{end}"] for end in ("_at_least", "_likely", ""))
    hours = found["core_hours_likely"]
    time = "" if hours is None else f", about {number(hours, 2)} core-hours"
    if least == most:
        return f"{counted(most, 'trial')}{time}"
    if likely == most:
        return f"Up to {most:,} trials{f' (at least {least:,})' if least else ''}{time}"
    return f"Likely {likely:,} trials (from {least:,} to {most:,}){time}"
