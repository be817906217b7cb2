"""Reads each trial's score on one metric at one step."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from robustness.analysis.tables.curves import Curves
from robustness.analysis.tables.grids import TaskGrids
from robustness.analysis.tables.landscape import Landscape, State
from robustness.analysis.tables.scale import Scale
from robustness.study.resolved import Task

Steps = int | np.ndarray | None
"""One step for all trials, one for each row of the trials table, or None for the end."""


@dataclass(frozen=True)
class ScoreReader:
    trials: pd.DataFrame
    curves: dict[str, Curves]

    def landscapes(
        self, task: Task, layout: TaskGrids, scale: Scale, steps: Steps
    ) -> dict[str, Landscape]:
        state, scores, untrained = self._outcomes(task, layout, scale.name, steps)
        # Row -1, a trial that was never run, reads the entry that is appended here.
        state = np.append(state, State.ABSENT).astype(np.int8)
        scores = np.append(np.where(state[:-1] == State.OK, scores, np.nan), np.nan)
        untrained = np.append(np.where(np.isfinite(untrained), untrained, np.nan), np.nan)
        return {
            name: Landscape(
                grid,
                np.where(grid.planned & (grid.rows < 0), State.UNRUN, state[grid.rows]),
                scores[grid.rows],
                grid.spread(scale.merit(scores[grid.rows])),
                scale.merit(untrained[grid.rows]),
            )
            for name, grid in layout.grids.items()
        }

    def _outcomes(
        self, task: Task, layout: TaskGrids, metric: str, steps: Steps
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        trials = self.trials
        failed, diverged = ((trials["status"] == s).to_numpy() for s in ("failed", "diverged"))
        done = trials["steps_done"].to_numpy(float)
        scores, untrained = trials["score"].to_numpy(), trials["initial_score"].to_numpy()
        found = ~np.isnan(scores)
        if metric != task.score or steps is not None:
            curves = self.curves[metric].of(layout.rows())
            end = np.where(np.isnan(done), curves.last_steps(), done)
            wanted = end if steps is None else np.broadcast_to(steps, len(trials))
            values, evaluated = curves.at(wanted)
            if metric == task.score:
                # The trials table has the last step even where the metrics were not shared.
                final = found & (wanted == done)
                scores, found = np.where(final, scores, values), final | evaluated
            else:
                scores, found = values, evaluated
                start = curves.at(np.zeros(len(trials), int))[0]
                # An import's step 0 may be its first result rather than the untrained model.
                untrained = start if task.workload != "imported" else np.full(len(trials), np.nan)
            if steps is not None:
                diverged = diverged & np.where(np.isnan(done), ~found, done <= wanted)
        state = np.select(
            [failed, diverged, ~found, ~np.isfinite(scores)],
            [State.FAILED, State.DIVERGED, State.UNSCORED, State.DIVERGED],
            State.OK,
        )
        return state, scores, untrained
