"""What is frozen before a claim is tested on fresh seeds."""

from collections.abc import Iterator
from statistics import fmean

from robustness.errors import InputError
from robustness.study.resolved import CONFIRM, Params, Record, Trial, trial_ids

FIRST_LOOK = 5
MAX_SEEDS = 40
MOST_SEEDS = 10_000
# A study's seeds are below 2³². NumPy would read 2³² + n as the words (n, 1), and so draw one of
# the streams of seed n; here the high word is the number of no stream.
FIRST_FRESH_SEED = 10**12


def seed_limit(until_decided: bool, max_seeds: int | None) -> int | None:
    """None if nothing is to be confirmed."""
    if max_seeds is None:
        return MAX_SEEDS if until_decided else None
    if not until_decided:
        raise InputError("--max-seeds goes with --until-decided; the study's own are `seeds`")
    if max_seeds not in range(FIRST_LOOK, MOST_SEEDS + 1):
        raise InputError(
            f"--max-seeds is {max_seeds!r}; give a whole number from {FIRST_LOOK} to {MOST_SEEDS:,}"
        )
    return int(max_seeds)


def looks_up_to(max_seeds: int) -> list[int]:
    """5, 10, 20 and so on, and last `max_seeds` itself."""
    doubling = (FIRST_LOOK * 2**times for times in range(MOST_SEEDS.bit_length()))
    return [*(seeds for seeds in doubling if seeds < max_seeds), max_seeds]


class FrozenCell(Record):
    optimizer: str
    params: Params
    lineage: str


class Contrast(Record):
    """For each seed, (own − s₀) − weight · (median of `against` − s₀), in merit at the end.

    It is all that the options of an analysis decide, so equal contrasts may share their evidence.
    """

    task: str
    metric: str
    own: FrozenCell
    against: list[FrozenCell]
    weight: float
    """`good` against the k best cells, and 1 against a rival's best."""
    rival: str | None = None

    @property
    def cells(self) -> list[FrozenCell]:
        return [self.own, *self.against]

    @property
    def topic(self) -> set[str]:
        """The same wherever one claim is put to one experiment, by whatever cells and options,
        and whichever of two rivals is the subject."""
        return {cell.lineage for cell in (self.cells if self.rival else [self.own])}


class Confirmation(Record):
    contrast: Contrast
    untrained: float
    """The study's s₀, for a seed that has none of its own."""
    gain: float
    """The study's s* − s₀."""
    pilot: list[float]
    """The contrast on the study's seeds."""
    feared: list[float]
    """What it would be on a seed that loses a cell which may diverge or collapse."""
    first_seed: int
    looks: list[int]
    attempt: int = 1
    """Each further one on a topic has half the 5% of the one before."""
    asked: int = 0
    """The latest look whose seeds a run has begun to train. All else here never changes."""

    @property
    def shares(self) -> int:
        return len(self.looks) * 2 ** (self.attempt - 1)

    def fearing(self, draft: "Confirmation") -> "Confirmation":
        """To be read, not stored: with any risk that came to light after the cells were frozen."""
        usual = fmean(self.pilot or [0.0])
        sides = {value > usual for value in self.feared}
        more = [value for value in draft.feared if (value > usual) not in sides]
        return self.model_copy(update={"feared": self.feared + more})

    def is_same(self, other: "Confirmation") -> bool:
        return self == other.model_copy(update={"asked": self.asked})

    def trials(self, seeds: int) -> Iterator[Trial]:
        """Seed by seed, one for each of the contrast's cells."""
        task, cells = self.contrast.task, self.contrast.cells
        fresh = range(self.first_seed, self.first_seed + seeds)
        ids = [trial_ids(cell.lineage, cell.params, fresh) for cell in cells]
        for seed, *names in zip(fresh, *ids, strict=True):
            for cell, name in zip(cells, names, strict=True):
                yield Trial(name, task, cell.optimizer, seed, cell.params, CONFIRM)


def merged(earlier: list[Confirmation], later: list[Confirmation]) -> list[Confirmation]:
    """Each once, at its latest look."""
    found = list(earlier)
    for one in later:
        at = next((at for at, other in enumerate(found) if one.is_same(other)), None)
        if at is None:
            found.append(one)
        elif one.asked > found[at].asked:
            found[at] = one
    return found
