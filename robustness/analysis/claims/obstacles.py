"""Why an interval cannot decide a claim, or why there is no interval."""

from collections.abc import Sequence
from dataclasses import dataclass

from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.landscape import State

FEWEST_SEEDS = 3
FEWEST_AGREEING = 5


@dataclass(frozen=True)
class Obstacle:
    """A claim may define its own. One that the report has no sentence for is worded from its
    class's name and its fields."""


@dataclass(frozen=True)
class FewSeeds(Obstacle):
    seeds: int
    needed: int = FEWEST_SEEDS


@dataclass(frozen=True)
class SeedsAgree(Obstacle):
    """The interval has no width, which so few seeds can give by chance."""

    seeds: int
    needed: int = FEWEST_AGREEING


@dataclass(frozen=True)
class TrialsToRun(Obstacle):
    """Of the optimizers that set s*."""

    trials: int


@dataclass(frozen=True)
class StillRefining(Obstacle):
    pass


@dataclass(frozen=True)
class NoFinishedCell(Obstacle):
    optimizer: str | None = None
    """None stands for all that set s*."""


@dataclass(frozen=True)
class UnfinishedCells(Obstacle):
    optimizer: str
    cells: int


@dataclass(frozen=True)
class UnfinishedDefault(Obstacle):
    pass


@dataclass(frozen=True)
class InferredCells(Obstacle):
    """Refinement left out cells, one of which might serve every task."""


@dataclass(frozen=True)
class NoResult(Obstacle):
    optimizer: str


@dataclass(frozen=True)
class AbsentRivals(Obstacle):
    rivals: tuple[str, ...]


@dataclass(frozen=True)
class SearchedSubject(Obstacle):
    optimizer: str


@dataclass(frozen=True)
class SearchedRival(Obstacle):
    optimizer: str


@dataclass(frozen=True)
class NoGain(Obstacle):
    """s* is not shown to be better than s₀."""


@dataclass(frozen=True)
class UnknownDefaults(Obstacle):
    optimizer: str


@dataclass(frozen=True)
class NoDefaultCell(Obstacle):
    optimizer: str
    says_lr: bool


@dataclass(frozen=True)
class NoRate(Obstacle):
    optimizers: tuple[str, ...]


@dataclass(frozen=True)
class NoRegion(Obstacle):
    """Their grids do not span the common window."""

    optimizers: tuple[str, ...]


@dataclass(frozen=True)
class NoCommonWindow(Obstacle):
    """Any optimizer of the task can be the cause, also one that the claim does not name."""


@dataclass(frozen=True)
class NoCommonSeed(Obstacle):
    subject: str
    rival: str


@dataclass(frozen=True)
class NoEqualBudget(Obstacle):
    pass


@dataclass(frozen=True)
class FewTasks(Obstacle):
    trained: int


@dataclass(frozen=True)
class NothingShared(Obstacle):
    """Between the tasks: no finished cell, or else no seed."""

    optimizer: str
    cells: int


@dataclass(frozen=True)
class AtLevels(Obstacle):
    """Another obstacle, at these levels of a task axis."""

    labels: tuple[str, ...]
    obstacle: Obstacle


@dataclass(frozen=True)
class FewLevels(Obstacle):
    trained: int


@dataclass(frozen=True)
class NoCellAtEveryLevel(Obstacle):
    optimizer: str


def few_seeds(seeds: int) -> tuple[Obstacle, ...]:
    return (FewSeeds(seeds),) if seeds < FEWEST_SEEDS else ()


def unsettled_best(comparisons: Sequence[Comparison]) -> tuple[Obstacle, ...]:
    """Any trial yet to come may raise s*, and so lower every quality."""
    setters = [one.landscapes[name] for one in comparisons for name in one.setters]
    if unrun := sum(landscape.count(State.UNRUN) for landscape in setters):
        return (TrialsToRun(unrun),)
    if any((plan := landscape.grid.refinement) and not plan.settled for landscape in setters):
        return (StillRefining(),)
    return (NoFinishedCell(),) if any(one.provisional for one in comparisons) else ()


def unfinished_cells(comparisons: Sequence[Comparison], optimizer: str) -> tuple[Obstacle, ...]:
    cells = sum(int((~one.landscapes[optimizer].finished).sum()) for one in comparisons)
    return (UnfinishedCells(optimizer, cells),) if cells else ()


def unusable(comparison: Comparison, subject: str) -> list[Obstacle]:
    """Why this task can say nothing at all about the subject."""
    if subject not in comparison.landscapes or not comparison.landscapes[subject].seeds.any():
        return [NoResult(subject)]
    if comparison.landscapes[subject].grid.adaptive:
        return [SearchedSubject(subject)]
    return [] if comparison.trained else [NoGain()]
