"""A study's trials trained into a store in this process, as a run's driver and workers would."""

import torch

from robustness.plugins.catalog import load_study
from robustness.plugins.tasks import load_tasks
from robustness.store.checkpoints import CheckpointSlot
from robustness.store.publishing import record
from robustness.store.resuming import open_for_run
from robustness.study.packing import loss_scales, packable_groups, pair_of
from robustness.sweep.pending import PendingTrials
from robustness.training.checkpoint import Checkpoint
from robustness.training.recovery import Recovery


def fill(source, out, overrides=(), samples=False):
    loaded = load_study(source, overrides)
    study, tasks = load_tasks(loaded)
    store = open_for_run(out, study, (), print)
    train_pending(store, loaded, tasks, PendingTrials(study, store), samples)
    record(store)
    return store


def train_pending(store, loaded, tasks, pending, samples=False, request=None):
    study, hosts = pending.study, pending.study.hosts()
    trainers = {
        k: t.recipe.trainer(t.data(), torch.device("cpu"), request) for k, t in tasks.items()
    }

    def train(pack):
        first, slot = pack[0], CheckpointSlot(store.folder, [trial.trial_id for trial in pack])
        optimizer, cells = loaded.optimizers[first.optimizer].load(), [t.params for t in pack]
        how = {"checkpoint": Checkpoint(slot, 600), "loss_scales": loss_scales(study, pack)}
        how["samples"] = samples and first.seed == study.seeds[0]
        return trainers[pair_of(pack, hosts)[0]].train(optimizer, cells, first.seed, **how)

    packs = packable_groups(pending.first, hosts)
    for pack in packs:
        results = [result for _, some in Recovery().train(pack, train) for result in some]
        store.add(pack, results)
        packs += packable_groups(pending.note(pack, results), hosts)
