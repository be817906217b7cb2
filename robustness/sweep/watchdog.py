"""Telling a pack that has stalled from one that is slow.

Each phase of each task and optimizer has a limit of its own. Well before that limit the work is
suspect, and the run prints its Python stack.
"""

from dataclasses import dataclass, field

from robustness.training.pulse import Phase, Pulse

_LEAST_SECONDS = 120
_TIMES_THE_MEAN = 1000
_MOST_SECONDS_FOR_THE_MEAN = 3600
_TIMES_THE_LONGEST = 10
# For what has never been timed at this size, and while a compiler or another program is at work.
_TIMES_IF_UNTIMED = 30


def _for_each_phase() -> list:
    return [0] * len(Phase)


@dataclass(eq=False)
class Pace:
    """How long one task and optimizer has taken on this worker. Outlives the training process."""

    ended: list[int] = field(default_factory=_for_each_phase)
    largest: list[int] = field(default_factory=_for_each_phase)
    seconds: list[float] = field(default_factory=_for_each_phase)
    longest: float = 0.0

    def start_cold(self) -> None:
        """A new process must load and build anew what the last had at hand."""
        self.largest = [
            size if phase is Phase.STEP else -1
            for phase, size in zip(Phase, self.largest, strict=True)
        ]


class Watchdog:
    """For one piece of work. It knows only the time that `tick` is told of."""

    def __init__(self, pulse: Pulse, pace: Pace, limit: float | None) -> None:
        self._pulse, self._pace, self._limit = pulse, pace, limit
        for phase in Phase:
            pulse.ended[phase], pulse.largest[phase] = pace.ended[phase], pace.largest[phase]
        pulse.begin()
        self._beats, self.phase = pulse.beats, pulse.phase
        self._waits_for_a_program = False
        self.quiet = 0.0
        """The seconds since the last sign of progress."""

    def tick(self, seconds: float, runs_a_program: bool = False) -> None:
        pulse, pace = self._pulse, self._pace
        self.quiet += seconds
        self._waits_for_a_program |= runs_a_program
        if pulse.beats != self._beats:
            pace.ended, pace.largest = pulse.ended.tolist(), pulse.largest.tolist()
            pace.seconds[self.phase] += self.quiet
            pace.longest = max(pace.longest, self.quiet)
            self._beats, self.phase = pulse.beats, pulse.phase
            self.quiet, self._waits_for_a_program = 0.0, False

    def _is_timed(self) -> bool:
        pace, phase = self._pace, self.phase
        is_known = pace.ended[phase] > 0 and pace.largest[phase] >= self._pulse.trials
        return is_known and not self._waits_for_a_program

    def _limit_if_timed(self) -> float:
        if self._limit is not None:
            return self._limit
        pace = self._pace
        mean = pace.seconds[self.phase] / max(pace.ended[self.phase], 1)
        scaled = min(_TIMES_THE_MEAN * mean, _MOST_SECONDS_FOR_THE_MEAN)
        return max(_LEAST_SECONDS, scaled, _TIMES_THE_LONGEST * pace.longest)

    @property
    def limit(self) -> float:
        return self._limit_if_timed() * (1 if self._is_timed() else _TIMES_IF_UNTIMED)

    @property
    def is_suspect(self) -> bool:
        return self.quiet > self._limit_if_timed() / (4 if self._is_timed() else 1)

    @property
    def is_stalled(self) -> bool:
        return self.quiet > self.limit
