"""How much of a store's plan is done."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from robustness.store.plan import PLAN_COLUMNS, is_planned
from robustness.study.resolved import CONFIRM, Study

Pair = tuple[str, str]


class TrialSummary(NamedTuple):
    task: str
    optimizer: str
    status: str
    seconds: float | None
    error: str | None
    divergence: str | None = None
    trial_id: str | None = None


PROGRESS_COLUMNS = list(dict.fromkeys([*PLAN_COLUMNS, "sampler", *TrialSummary._fields]))


@dataclass
class Counts:
    planned: int = 0
    ok: int = 0
    diverged: int = 0
    failed: int = 0
    seconds: float = 0.0

    @property
    def finished(self) -> int:
        return self.ok + self.diverged

    @property
    def left(self) -> int:
        return max(self.planned - self.finished - self.failed, 0)


@dataclass
class StudyProgress:
    pairs: defaultdict[Pair, Counts] = field(default_factory=lambda: defaultdict(Counts))
    failures: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """How often each (task, optimizer, error) happened, on fresh seeds too."""
    divergences: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """The same for (task, optimizer, what went first), which is empty where no one noted it."""
    examples: dict[tuple[str, str, str], str] = field(default_factory=dict)
    """A trial's id for each key of those two."""
    unplanned: int = 0
    """Rows that the latest plan does not ask for. Analysis reads them all the same."""
    fresh: Counts = field(default_factory=Counts)
    """The trials that confirm claims, which are not in `pairs`."""

    @classmethod
    def of(cls, study: Study, trials: pa.Table) -> "StudyProgress":
        """A store with no plan, such as an import, counts all its rows."""
        progress = cls()
        sizes = study.sizes()
        progress.plan(sizes)
        is_fresh = pc.equal(trials["sampler"], CONFIRM).fill_null(False).to_numpy()
        rows = trials.select(TrialSummary._fields)
        fresh, rows = (
            rows.filter(is_fresh),
            rows.filter(is_planned(study, trials) if sizes else ~is_fresh),
        )
        progress.unplanned = len(trials) - len(rows) - len(fresh)
        apart = cls()
        apart.add(TrialSummary(**row) for row in fresh.to_pylist())
        progress.fresh, progress.failures = apart.total(), apart.failures
        progress.examples = {key: apart.examples[key] for key in apart.failures}
        keys = ["task", "optimizer", "status", "error", "divergence"]
        sums = [([], "count_all"), ("seconds", "sum"), ("trial_id", "min")]
        for group in rows.group_by(keys, use_threads=False).aggregate(sums).to_pylist():
            count, seconds, example = map(group.pop, ["count_all", "seconds_sum", "trial_id_min"])
            progress._add(TrialSummary(seconds=seconds, trial_id=example, **group), count)
        return progress

    def plan(self, sizes: Mapping[Pair, int]) -> None:
        for pair, size in sizes.items():
            self.pairs[pair].planned = size

    def add(self, outcomes: Iterable[TrialSummary]) -> None:
        for outcome in outcomes:
            self._add(outcome, 1)

    def _add(self, outcome: TrialSummary, count: int) -> None:
        """`count` trials, which took the outcome's seconds in all."""
        task, optimizer, status, seconds, error, divergence, example = outcome
        counts = self.pairs[task, optimizer]
        setattr(counts, status, getattr(counts, status) + count)
        if status != "failed":
            counts.seconds += seconds or 0.0
        if status != "ok":
            kinds = self.failures if status == "failed" else self.divergences
            kinds[key := (task, optimizer, error or divergence or "")] += count
            if example:
                self.examples.setdefault(key, example)

    def total(self, task: str | None = None) -> Counts:
        chosen = [vars(counts) for (name, _), counts in self.pairs.items() if task in (None, name)]
        return Counts(**{key: sum(counts[key] for counts in chosen) for key in vars(Counts())})

    def seconds_left(self, workers: int, estimates: Mapping[str, float]) -> float | None:
        """From the pair's own trials so far, else its task's, else the timing before training."""
        seconds = 0.0
        for (task, _), counts in self.pairs.items():
            if not counts.left:
                continue
            seen = counts if counts.finished else self.total(task)
            each = seen.seconds / seen.finished if seen.finished else estimates.get(task)
            if each is None:
                return None
            seconds += each * counts.left
        return seconds / workers


def finished_counts(study: Study, finished: pa.Table) -> Counter[Pair]:
    """How many of these rows, which need `PLAN_COLUMNS`, each pair's plan asks for."""
    pairs = finished.select(["task", "optimizer"]).filter(is_planned(study, finished))
    groups = pairs.group_by(pairs.column_names, use_threads=False).aggregate([([], "count_all")])
    return Counter({(g["task"], g["optimizer"]): g["count_all"] for g in groups.to_pylist()})


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
