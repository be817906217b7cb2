"""The next steps of all open claims, with those that share a command taken together."""

from typing import Any, NamedTuple

from robustness.analysis.claims.evidence import Claim
from robustness.analysis.findings import Findings
from robustness.report import next_steps
from robustness.report.names import Call


class ToDoItem(NamedTuple):
    claims: list[Claim]
    advice: str
    command: str | None
    cost: str
    """Empty if more trials are no remedy."""


class ToDo:
    def __init__(self, findings: Findings, call: Call = str) -> None:
        self._own = [
            (one.claim, next_steps.record(findings.comparisons.sources, one, call))
            for one in findings.judgement.next_steps
        ]
        groups: dict[str, list[tuple[Claim, dict[str, Any]]]] = {}
        for claim, record in sorted(self._own, key=lambda pair: _price(pair[1])):
            groups.setdefault(record["command"] or record["advice"], []).append((claim, record))
        # One command settles several claims, and so costs what the dearest of them does.
        steps = sorted(groups.values(), key=lambda group: _price(group[-1][1]))
        self.steps = [_step([claim for claim, _ in group], group[-1][1]) for group in steps]
        """The cheapest first, and last those for which more trials are no remedy."""

    def of(self, claim: Claim) -> ToDoItem | None:
        return next((_step([one], record) for one, record in self._own if one is claim), None)


def _price(record: dict[str, Any]) -> tuple[bool, float, int]:
    return not record["remedy"], record["core_hours_likely"] or 0, record["trials_likely"] or 0


def _step(claims: list[Claim], record: dict[str, Any]) -> ToDoItem:
    cost = next_steps.cost(record) if record["remedy"] else ""
    return ToDoItem(claims, record["advice"], record["command"], cost)
