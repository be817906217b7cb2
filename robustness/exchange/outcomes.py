"""What came of each row: a score, divergence or nothing."""

from collections import Counter
from typing import NamedTuple

from robustness.errors import InputError
from robustness.exchange.columns import Columns
from robustness.exchange.numbers import Notation
from robustness.exchange.request import ImportOptions
from robustness.exchange.sheet import BadValueError, Sheet
from robustness.exchange.states import EMPTY, meanings
from robustness.study.resolved import Status


class ImportedResult(NamedTuple):
    status: Status
    score: float | None = None
    error: str | None = None


_INFINITE = 1.797e308
"""MLflow's database holds an infinite score as the largest float."""

_DIVERGED = ImportedResult("diverged")
_NO_SCORE = ImportedResult("failed", error="the score is empty in the imported sweep")


def read_outcomes(
    sheet: Sheet, columns: Columns, notation: Notation, request: ImportOptions
) -> list[ImportedResult]:
    meaning = meanings(request.treat)

    def state(text: str) -> tuple[str, str]:
        if text.casefold() not in meaning:
            raise BadValueError(
                f"is not a known state; add --treat '{text}=finished', '=diverged' or "
                f"'=missing', or --ignore {columns.roles['state']!r}"
            )
        return text, meaning[text.casefold()]

    scores = sheet.parse(columns.roles["score"], notation.score)
    states = [("", "finished")] * len(sheet)
    if "state" in columns.roles:
        states = sheet.parse(columns.roles["state"], state)

    outcomes = []
    unfinished: Counter[str] = Counter()
    for row, (score, (word, kind)) in enumerate(zip(scores, states, strict=True)):
        # Divergence is for good, so it is a result even if the trial crashed afterwards.
        if kind == "diverged" or (score is not None and not abs(score) < _INFINITE):
            outcomes.append(_DIVERGED)
        elif kind == "missing":
            unfinished[word] += 1
            reason = f": {sheet.errors[row]}" if row in sheet.errors else ""
            outcomes.append(ImportedResult("failed", error=f"imported in state {word}{reason}"))
        elif score is None:
            outcomes.append(_DIVERGED if meaning[EMPTY] == "diverged" else _NO_SCORE)
        else:
            outcomes.append(ImportedResult("ok", score))

    if empty := outcomes.count(_NO_SCORE):
        sheet.notes.append(
            f"Missing, with an empty score: {empty:,} (first at "
            f"{sheet.place(outcomes.index(_NO_SCORE))}). pandas saves NaN as an empty value; "
            f"if these diverged, add --treat {EMPTY}=diverged."
        )
    for word, count in unfinished.items():
        sheet.notes.append(f"Missing, in state {word!r}: {count:,}; their scores are not used.")
    stateless = [r for r, (word, _) in enumerate(states) if not word and outcomes[r].status == "ok"]
    if stateless and any(word for word, _ in states):
        sheet.notes.append(
            f"Taken as finished, though they have no state and other rows do: {len(stateless):,} "
            f"(first at {sheet.place(stateless[0])}). Remove any that is a total."
        )
    _note_lengths(sheet, columns, outcomes)
    if all(outcome.status == "failed" for outcome in outcomes):
        raise InputError(
            f"{sheet.source} has no finished trial with a score in column "
            f"{columns.roles['score']!r}. " + " ".join(sheet.notes)
        )
    return outcomes


def _note_lengths(sheet: Sheet, columns: Columns, outcomes: list[ImportedResult]) -> None:
    """W&B's export recipe has no state, and a crashed run's summary keeps its last score."""
    if "state" in columns.roles or "summary/_step" not in columns.unused:
        return
    lengths = zip(sheet.parse("summary/_step", Notation().number), outcomes, strict=True)
    steps = {step for step, outcome in lengths if step is not None and outcome.status == "ok"}
    if len(steps) > 1:
        sheet.notes.append(
            f"The scored runs ended at steps {min(steps):.0f} to {max(steps):.0f}, and no column "
            "says which of them finished; export run.state too, in a column named state."
        )


# As the first release named it.
Outcome = ImportedResult
