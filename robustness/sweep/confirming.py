"""`--until-decided`: trains the frozen cells of open claims on fresh seeds, a look at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from robustness.analysis.claims.fresh import RESULT_COLUMNS, results_of
from robustness.analysis.judgement import Judgement
from robustness.errors import InputError, RunError
from robustness.store import Store
from robustness.store.locking import locked
from robustness.store.progress import Pair, StudyProgress
from robustness.store.publishing import record
from robustness.store.repair import mending
from robustness.study.confirmation import Contrast, merged
from robustness.study.resolved import Result, Study, Trial


class PendingFreshTrials:
    """Each look is in the store's manifest before any of its trials is handed out."""

    def __init__(
        self, study: Study, store: Store, max_seeds: int, say: Callable[[str], None]
    ) -> None:
        self.study = study
        self.first: list[Trial] = []
        self.failed: set[str] = set()
        """The trials that this run will not try again."""
        self._store, self._max_seeds, self._say = store, max_seeds, say
        self._sizes: Counter[Pair] = Counter()
        self._pairs, self._awaited = list(study.sizes()), 0
        mending(store, say, lambda: record(store))
        self._confirming = Judgement.of_store(store.folder.uri).confirming

    def begin(self) -> bool:
        """Whether there is anything for a further sweep to train."""
        self.first = self._next_round()
        self._sizes = Counter((trial.task, trial.optimizer) for trial in self.first)
        self._awaited = len(self.first)
        if not self.first and not self.failed:
            self._say(
                "Nothing is left to confirm on fresh seeds. For any claim that is still open, "
                "`robustness next` says what would settle it"
            )
        return bool(self.first)

    def sizes(self) -> dict[Pair, int]:
        return self._sizes

    def progress(self) -> StudyProgress:
        progress = StudyProgress()
        progress.plan(self._sizes)
        return progress

    def note(self, trials: Sequence[Trial], results: Sequence[Result]) -> list[Trial]:
        outcomes = zip(trials, results, strict=True)
        self.failed |= {trial.trial_id for trial, result in outcomes if result.status == "failed"}
        self._awaited -= len(trials)
        # Tune would take an error here for a trial's. `begin` meets it again, and raises it.
        with suppress(OSError, InputError, RunError):
            more = [] if self._awaited else self._next_round()
            pairs = [(trial.task, trial.optimizer) for trial in more]
            # The workers have only the tasks and sizes of the round that began this sweep.
            if more and self._sizes.keys() >= set(pairs):
                self._sizes.update(pairs)
                self._awaited = len(more)
                return more
        return []

    def _next_round(self) -> list[Trial]:
        store = self._store
        with locked(store.folder):
            # Another run may have frozen the same claims meanwhile.
            mending(store, self._say, lambda: record(store))
            while True:
                known = store.manifest.confirmations
                ids = {trial.trial_id for one in known for trial in one.trials(one.asked)}
                results = results_of([store.trials(RESULT_COLUMNS, ids)])
                looks = self._confirming.next_looks(
                    known, results, self._max_seeds, self._can_train, self.failed
                )
                store.manifest.confirmations = merged(known, looks)
                record(store)
                for one in looks:
                    task, rival = one.contrast.task, one.contrast.rival
                    what = f"the lead over {rival}" if rival else "the defaults"
                    self._say(f"Confirming {what} on {task}: {one.asked} fresh seeds")
                wanted = {t.trial_id: t for one in looks for t in one.trials(one.asked)}
                # A look is free where another claim has already trained its cells.
                if (
                    trials := [t for name, t in wanted.items() if name not in results]
                ) or not looks:
                    return trials

    def _can_train(self, contrast: Contrast) -> bool:
        if not (planned := {name for task, name in self._pairs if task == contrast.task}):
            return False
        absent = sorted({cell.optimizer for cell in contrast.cells} - planned)
        if absent:
            self._say(
                f"A claim on {contrast.task} stays open, since it needs cells of "
                f"{', '.join(absent)}, which this run lacks. `robustness next` gives the command"
            )
        return not absent
