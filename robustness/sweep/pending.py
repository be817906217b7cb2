"""Which trials a run still has to train. Needs no Ray, so a finished study never starts one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from robustness.store import Store
from robustness.store.progress import PROGRESS_COLUMNS, Pair, StudyProgress
from robustness.store.publishing import record
from robustness.store.store import FINISHED, FRESH
from robustness.study.resolved import Result, Study, Trial
from robustness.sweep.search import Searching

if TYPE_CHECKING:
    from robustness.sweep.refine import RefiningLevels


class Planner(Protocol):
    """Proposes trials in rounds, each from the results of those before."""

    def propose(self) -> list[Trial]:
        """The next round, or nothing once it is done."""

    def note(self, trial: Trial, result: Result) -> None: ...


class Work(Protocol):
    """What one sweep trains."""

    study: Study
    first: list[Trial]
    """The trials that wait for no result."""

    def note(self, trials: Sequence[Trial], results: Sequence[Result]) -> list[Trial]:
        """Returns the trials that these results lead to."""

    def sizes(self) -> Mapping[Pair, int]:
        """How many trials it has, as far as is known."""

    def progress(self) -> StudyProgress:
        """Of those, before the sweep."""


class PendingTrials:
    def __init__(self, study: Study, store: Store) -> None:
        self.study = study
        """This run's plan, which grows where a grid is refined."""
        self._store = store
        refined = dict.fromkeys(block.task for block in study.blocks if block.refine)
        done = set(store.trials(["trial_id", "status"]).filter(FINISHED)["trial_id"].to_pylist())
        self.first = [
            trial
            for trial in study.trials()
            if trial.trial_id not in done and trial.task not in refined
        ]
        self._refiners: dict[str, RefiningLevels] = {}
        self._planners: dict[str, Planner] = {}
        self._awaited: Counter[Planner] = Counter()
        if not (study.searches or refined):
            return
        finished = store.trials().filter(FINISHED & ~FRESH)
        for search in study.searches:
            for seed in study.seeds:
                self.first += self._round(Searching(study, search, seed, finished))
        if refined:
            # It judges results as a report does, which other runs need not load.
            from robustness.sweep import refine

            self._refiners = refine.refiners(study, store.study.optimizers, finished)
            for planner in self._refiners.values():
                self.first += self._round(planner)
            self._update_plan()
            # A run that has nothing left to train would not save the rounds that it replayed.
            record(store)

    def _update_plan(self) -> None:
        """The store's plan may hold more than this run's, so only our own blocks are replaced."""
        grown = {
            (block.task, block.optimizer): block
            for planner in self._refiners.values()
            for block in planner.blocks
            if block.refine
        }

        def updated(study: Study) -> Study:
            blocks = [grown.get((block.task, block.optimizer), block) for block in study.blocks]
            return study.model_copy(update={"blocks": blocks})

        self.study, self._store.manifest.study = updated(self.study), updated(self._store.study)

    def _round(self, planner: Planner) -> list[Trial]:
        trials = planner.propose()
        self._planners |= {trial.trial_id: planner for trial in trials}
        self._awaited[planner] = len(trials)
        return trials

    def sizes(self) -> Mapping[Pair, int]:
        return self.study.sizes()

    def progress(self) -> StudyProgress:
        return StudyProgress.of(self.study, self._store.trials(PROGRESS_COLUMNS).filter(FINISHED))

    def note(self, trials: Sequence[Trial], results: Sequence[Result]) -> list[Trial]:
        more = []
        for trial, result in zip(trials, results, strict=True):
            if planner := self._planners.pop(trial.trial_id, None):
                planner.note(trial, result)
                self._awaited[planner] -= 1
                if not self._awaited[planner]:
                    more += self._round(planner)
                    self._update_plan()
        return more
