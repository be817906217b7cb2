"""Knowing when an optimizer fails everywhere on a task, so that no more is spent on it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from robustness.store.progress import Pair
from robustness.study.packing import pair_of, shared_settings
from robustness.study.resolved import Result, Trial, canonical


@dataclass
class Allowance:
    """After how many failures, with no result, a worker hands the rest of its pack back.

    Tune takes packs long before it starts them, so all of a pair's share one that can be changed.
    """

    failures: int | None


class Breaker:
    """A pair is given up once `most` trials have failed, and none has ever had a result.

    They must be of as many different cells, and of as many choices of the hyperparameters that are
    not floats, if the pair has so many. Packs begin with a coarse grid, so these span its window.
    """

    def __init__(
        self,
        most: int,
        groups: Iterable[list[Trial]],
        working: Collection[Pair],
        hosts: Mapping[str, str],
    ) -> None:
        self._most, self._hosts = most, hosts
        self.allowances: dict[Pair, Allowance] = defaultdict(lambda: Allowance(most))
        self.allowances.update({(hosts.get(t, t), o): Allowance(None) for t, o in working})
        self._cells_by_choice: dict[Pair, Counter[str]] = defaultdict(Counter)
        for group in groups:
            self._cells_by_choice[pair_of(group, hosts)] |= {_choice(group[0]): len(group)}
        self._failed: dict[Pair, list[Trial]] = defaultdict(list)

    def has_given_up(self, pair: Pair) -> bool:
        return self.allowances[pair].failures == 0

    def failures(self, pair: Pair) -> int:
        return len(self._failed[pair])

    def note(self, pack: Sequence[Trial], results: Sequence[Result]) -> None:
        allowance = self.allowances[pair := pair_of(pack, self._hosts)]
        if any(result.status != "failed" for result in results):
            allowance.failures = None
        if allowance.failures is None:
            return
        failed, cells = self._failed[pair], self._cells_by_choice[pair]
        failed += pack
        if (
            len(failed) >= self._most
            and len(set(map(_cell, failed))) >= min(self._most, cells.total())
            and len(set(map(_choice, failed))) >= min(self._most, len(cells))
        ):
            allowance.failures = 0


def _cell(trial: Trial) -> tuple[str, str]:
    return trial.task, canonical(trial.params)


def _choice(trial: Trial) -> str:
    return canonical(shared_settings(trial.params))
