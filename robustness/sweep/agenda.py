"""Which trials a run still has to train. Needs no Ray, so a finished study never starts one."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from robustness.store import Store
from robustness.study.resolved import Result, Study, Trial
from robustness.sweep.search import Searching


class Planner(Protocol):
    """Proposes trials in rounds, each from the results of those before."""

    def propose(self) -> list[Trial]:
        """The next round, or nothing once it is done."""

    def note(self, trial: Trial, result: Result) -> None: ...


class Agenda:
    def __init__(self, study: Study, store: Store, trials: pa.Table) -> None:
        self.study = study
        """This run's plan, which grows where a grid is refined."""
        finished = trials.filter(pc.field("status") != "failed")
        done = set(finished["trial_id"].to_pylist())
        self.first = [trial for trial in study.trials() if trial.trial_id not in done]
        """The trials that wait for no result."""
        self._planners: dict[str, Planner] = {}
        self._awaited: Counter[Planner] = Counter()
        for search in study.searches:
            for seed in study.seeds:
                self.first += self._round(Searching(study, search, seed, finished))

    def _round(self, planner: Planner) -> list[Trial]:
        trials = planner.propose()
        self._planners |= {trial.trial_id: planner for trial in trials}
        self._awaited[planner] = len(trials)
        return trials

    def note(self, trials: Sequence[Trial], results: Sequence[Result]) -> list[Trial]:
        """Returns the trials that these results lead to."""
        more = []
        for trial, result in zip(trials, results, strict=True):
            if planner := self._planners.pop(trial.trial_id, None):
                planner.note(trial, result)
                self._awaited[planner] -= 1
                if not self._awaited[planner]:
                    more += self._round(planner)
        return more
