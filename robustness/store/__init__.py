"""The result store: Parquet in and out, through pyarrow.fs."""

from robustness.store.store import Store, load_metrics, load_trials
from robustness.study.resolved import Result

__all__ = ["Result", "Store", "load_metrics", "load_trials"]
