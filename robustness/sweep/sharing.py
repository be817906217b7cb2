"""What the levels of a task share in a run: packs and their steps, or else their packs' size.

Levels of `loss_scale` train in their base's packs, unless the workload's own code names that
setting. Levels that keep every tensor's shape, such as those of `steps`, are sized only once.
"""

from collections.abc import Iterable, Mapping

from robustness.plugins.tasks import LoadedTask
from robustness.store.progress import Pair
from robustness.study.resolved import Study, Trial
from robustness.training.sizing import Sizing


class Sharing:
    """`groups` has all the trials that could share a pack, for each task that may yet train."""

    def __init__(
        self, study: Study, tasks: Mapping[str, LoadedTask], groups: Iterable[list[Trial]]
    ) -> None:
        self._pairs, self._tasks, hosts = list(study.sizes()), tasks, study.hosts()
        self.hosts = list(dict.fromkeys(hosts[group[0].task] for group in groups))
        """The tasks that workers need."""
        models = {
            label: level.base if level and tasks[label].keeps_shapes(level.axis) else label
            for label, task in study.tasks.items()
            for level in [task.level]
        }
        timed = {models[host]: host for host in reversed(self.hosts)}
        self._timed = {
            label: timed[models[host]] for label, host in hosts.items() if models[host] in timed
        }

    def as_timed(self, group: list[Trial]) -> list[Trial]:
        """As a group of the task whose sizing serves for it."""
        return [group[len(group) // 2]._replace(task=self._timed[group[0].task])] * len(group)

    def sizings(self, found: Mapping[Pair, Sizing]) -> dict[Pair, Sizing]:
        """For every pair that these serve."""
        served = {}
        for task, optimizer in self._pairs:
            if (timed := self._timed.get(task)) and (sizing := found.get((timed, optimizer))):
                longer = self._tasks[task].length / self._tasks[timed].length
                served[task, optimizer] = sizing._replace(
                    trial_seconds=sizing.trial_seconds * longer
                )
        return served
