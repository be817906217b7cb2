"""`robustness status` and `robustness repair`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from robustness.cli.shared import print_table

if TYPE_CHECKING:
    from robustness.store.progress import StudyProgress

_FAILURES_SHOWN = 20
# Enough to tell a million trials apart, but for a chance of one in 10^8.
_ID_SHOWN = 12
_REPLAY = "To look into a trial: robustness replay STUDY --out DIR --trial ID --pdb"


def status(store: Annotated[str, Argument(metavar="DIR", help="A store.")]) -> None:
    """Trials done, diverged, failed and left, with their causes and the time left."""
    from robustness.store import Store
    from robustness.store.progress import PROGRESS_COLUMNS, StudyProgress, duration

    opened = Store.open(store)
    progress = StudyProgress.of(opened.study, opened.trials(PROGRESS_COLUMNS))
    print_table(
        ["task", "optimizer", "ok", "diverged", "failed", "left"],
        [(*pair, c.ok, c.diverged, c.failed, c.left) for pair, c in progress.pairs.items()],
        text_columns=2,
    )
    if causes := [(key, count) for key, count in progress.divergences.items() if key[2]]:
        print()
        print_table(
            ["task", "optimizer", "went first", "such as trial", "diverged"],
            [(*key, progress.examples[key][:_ID_SHOWN], count) for key, count in sorted(causes)],
            text_columns=4,
        )
        if unknown := progress.total().diverged - sum(count for _, count in causes):
            print(f"The store has no cause for the other {unknown:,}")
        print()
    print_totals(progress)
    if causes and not progress.failures:
        print(_REPLAY)
    if any(block.refine and not block.refine.settled for block in opened.study.blocks):
        print("Refining has not ended, and will add trials beyond those counted here")
    if progress.total().left:
        workers = opened.manifest.workers
        seconds = progress.seconds_left(workers, opened.manifest.estimates)
        if seconds is None:
            print("Time left: not known until each task has finished a trial")
        else:
            print(f"Time left: about {duration(seconds)}, with {workers} packs at a time")


def repair(store: Annotated[str, Argument(metavar="DIR", help="A store.")]) -> None:
    """Check every file of a store, and mend what is missing, damaged or stale. Trains nothing."""
    from robustness.store.repair import repair_at

    print("\n".join(repair_at(store)) or "Nothing to mend")


def print_totals(progress: "StudyProgress") -> None:
    total = progress.total()
    print(
        f"{total.finished:,} trials done ({total.diverged:,} of them diverged), "
        f"{total.failed:,} failed, {total.left:,} left"
    )
    if (fresh := progress.fresh).finished or fresh.failed:
        print(
            f"On fresh seeds, to confirm claims: {fresh.finished:,} trials done "
            f"({fresh.diverged:,} of them diverged), {fresh.failed:,} failed"
        )
    if progress.unplanned:
        print(
            f"The store also holds {progress.unplanned:,} other trials, which the report includes"
        )
    for key, count in progress.failures.most_common(_FAILURES_SHOWN):
        task, optimizer, error = key
        print(f"  {count:,} failed on {task} with {optimizer}: {error}")
        print(f"    such as trial {progress.examples[key][:_ID_SHOWN]}")
    if (more := len(progress.failures) - _FAILURES_SHOWN) > 0:
        print(f"  and {more:,} more distinct failures, in the `error` column of the trials table")
    if progress.failures:
        print(_REPLAY)
