"""Copies stores into this folder, with no more of their curves than the verdicts need.

    python findings/keep.py results/adafm-claim results/adafm-claim-linear

Each copy is a store, which `analyze` reads and `run` and `compare` add to.
"""

import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from robustness.analysis.comparisons import FRECHET, GRAD_EVALS
from robustness.store.checksum import with_checksum
from robustness.store.copies import MANIFEST, PUBLISHED
from robustness.store.folder import Folder
from robustness.store.schema import METRICS
from robustness.store.store import Store, with_part


def thinned(metrics, steps):
    """Each trial's start, its end, and its last point within the budget of one gradient a step."""
    if steps is None:
        return metrics
    is_within = (pc.field("metric") == GRAD_EVALS) & (pc.field("value") <= steps)
    last = metrics.filter(is_within).group_by("trial_id").aggregate([("step", "max")])
    own = last["step_max"].take(pc.index_in(metrics["trial_id"], last["trial_id"]))
    is_end = pc.is_in(metrics["step"], pa.array([0, steps], metrics["step"].type))
    return metrics.filter(pc.or_kleene(is_end, pc.equal(metrics["step"], own)))


def keep(source, target):
    store = Store.open(source)
    snapshot, folder, tables = store.snapshot(), Folder(target), []
    for label, task in store.study.tasks.items():
        # Where the data lay is no use to anyone else.
        task.incidental["path"] = None
        trials = snapshot.trials.filter(pc.field("task") == label)
        curves = snapshot.metrics([task.score, FRECHET, GRAD_EVALS], trials["trial_id"].to_pylist())
        metrics = thinned(pa.concat_tables([METRICS.empty_table(), *curves]), task.steps)
        content = with_checksum(metrics.combine_chunks())
        # Named by its content, so that git sees no change in a task that has none.
        part = hashlib.sha256(content).hexdigest()[:24]
        folder.write(f"metrics/{part}.parquet", content)
        tables.append(with_part(trials, part))
    folder.write_table(PUBLISHED, pa.concat_tables(tables))
    # Git keeps the spare copies.
    store.manifest.revision = 0
    # They may hold this machine's paths, and a preset is known by the study's name.
    store.manifest.origins = None
    folder.write(MANIFEST, store.manifest.model_dump_json(indent=1).encode())


if __name__ == "__main__":
    for source in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            keep(source, scratch)
            target = Path(__file__).parent / source.name
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(scratch, target)
