"""Whether a user's `score` can serve a whole pack at once, which for a small model saves most of
its time."""

import warnings

import torch
from torch import Tensor

from robustness.training.evaluation import metrics_at, scored_at_once
from robustness.training.memory import peak_bytes
from robustness.training.pack import over_trials, repeated
from robustness.training.problem import started
from robustness.training.snapshot import PluginState
from robustness.training.trees import map_tensors
from robustness.training.workload import Tensors, Workload

_MOST_BYTES = 2**28


@torch.no_grad()
def scores_in_packs(workload: Workload) -> bool:
    """If it is small, changes nothing, and gives under vmap what it gives alone."""
    game, start = started(workload, traceable=True)
    own = game.x.flatten(start.x), game.y.flatten(start.y), start.buffers
    alone: Tensors = {}

    def one(x: Tensor, y: Tensor, buffers: Tensors) -> Tensors:
        return metrics_at(game, x, y, buffers, seed=0)

    before = PluginState(workload)
    try:
        taken = peak_bytes(workload.device, lambda: alone.update(one(*own)))
        if taken * scored_at_once(game) > _MOST_BYTES or before.changed():
            return False
        workload.packs_evaluation = True
        with warnings.catch_warnings():
            # vmap has no rule for some operation, and would tell the user of it.
            warnings.filterwarnings("error", "There is a performance drop")
            packed = over_trials(one, map_tensors(lambda tensor: repeated(tensor, 2), own))
        return all(bool(packed[name].isclose(alone[name], 1e-4).all()) for name in alone)
    except Exception:
        # An error of the score's own comes again in the first real scoring.
        return False
    finally:
        before.restore()
