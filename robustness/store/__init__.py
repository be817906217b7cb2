"""The result store: Parquet in and out, through pyarrow.fs."""

from robustness.store.schema import Result
from robustness.store.store import Store, load_metrics, load_trials

__all__ = ["Result", "Store", "load_metrics", "load_trials"]
