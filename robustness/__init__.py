"""Hyperparameter-robustness studies of minimax optimizers.

`run` trains a study into a store, and `analyze` measures it. The examples of all other names
continue from this one:

    >>> import robustness
    >>> study = {
    ...     "seeds": 2,
    ...     "tasks": {"toy": {"workload": "quadratic", "steps": 20, "noise": 0.001}},
    ...     "grid": {"gamma": [0.001, 0.01, 0.1], "lambda": [0.01, 0.1]},
    ...     "optimizers": ["adafm", "sgda"],
    ... }
    >>> outcome = robustness.run(study, "results", report=False)
    >>> report = robustness.analyze("results")
    >>> report.summary["optimizer"].tolist()
    ['adafm', 'sgda']
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from robustness.moved import MovedModules

if TYPE_CHECKING:
    from robustness.comparing import compare
    from robustness.errors import InputError, RunError
    from robustness.optimizers.contract import Optimizer
    from robustness.replaying import replay
    from robustness.report import analyze
    from robustness.runner import run
    from robustness.store import load_metrics, load_trials
    from robustness.study.descriptions import Choice, Interval, Scoring, TaskSettings
    from robustness.study.resolved import Metric
    from robustness.training.modules.contract import Game, Minimization
    from robustness.training.workload import Point, Workload

__all__ = [
    "Choice",
    "Game",
    "InputError",
    "Interval",
    "Metric",
    "Minimization",
    "Optimizer",
    "Point",
    "RunError",
    "Scoring",
    "TaskSettings",
    "Workload",
    "analyze",
    "compare",
    "load_metrics",
    "load_trials",
    "replay",
    "run",
]

sys.meta_path.append(MovedModules())

# Each name is imported when first used, so that `import robustness` loads neither torch nor Ray.
_HOMES = {
    "Choice": "study.descriptions",
    "Game": "training.modules.contract",
    "InputError": "errors",
    "Interval": "study.descriptions",
    "Metric": "study.resolved",
    "Minimization": "training.modules.contract",
    "Optimizer": "optimizers.contract",
    "Point": "training.workload",
    "RunError": "errors",
    "Scoring": "study.descriptions",
    "TaskSettings": "study.descriptions",
    "Workload": "training.workload",
    "analyze": "report",
    "compare": "comparing",
    "load_metrics": "store",
    "load_trials": "store",
    "replay": "replaying",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'robustness' has no attribute {name!r}")
    return getattr(importlib.import_module(f"robustness.{_HOMES[name]}"), name)
