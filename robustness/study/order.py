"""The order of a study file's labels, which a store keeps whichever of them a run trains."""

from collections.abc import Sequence
from typing import NamedTuple

from robustness.study.levels import family
from robustness.study.resolved import Study


class LabelOrder(NamedTuple):
    """Also of those that `--only` leaves out, apart from the levels of a task that is left out."""

    tasks: Sequence[str] = ()
    optimizers: Sequence[str] = ()

    def applied(self, study: Study) -> Study:
        """Levels follow their base. What is not listed here comes last, and keeps its order."""
        tasks = sorted(
            study.tasks,
            key=lambda one: (_place(self.tasks, family(one, study.tasks)), _place(self.tasks, one)),
        )
        optimizers = sorted(study.optimizers, key=lambda one: _place(self.optimizers, one))
        return study.model_copy(
            update={
                "tasks": {label: study.tasks[label] for label in tasks},
                "optimizers": {label: study.optimizers[label] for label in optimizers},
            }
        )


def _place(labels: Sequence[str], label: str) -> int:
    return labels.index(label) if label in labels else len(labels)
