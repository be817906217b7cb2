"""For each open claim, the remedy for the larger part of its doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from robustness.analysis.claims import obstacles as why
from robustness.analysis.claims.confirming import is_open_part, latest, needed_p
from robustness.analysis.claims.evidence import Claim, Evidence
from robustness.analysis.claims.fresh import Results
from robustness.analysis.claims.tolerates_more import ToleranceLead
from robustness.analysis.claims.transfers import AcrossTasks
from robustness.analysis.claims.wider import SizeLead
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.intervals.adjustment import ALPHA
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.settling import grids, seeds
from robustness.analysis.settling.costs import Change, Costs, Trials
from robustness.study.confirmation import MAX_SEEDS, MOST_SEEDS, Confirmation, looks_up_to
from robustness.study.origins import Origin, seeds_override
from robustness.study.resolved import Analysis

Remedy = Literal["finish", "confirm", "seeds", "finer", "wider", "unrefine"]
_UNFINISHED = (
    why.TrialsToRun,
    why.StillRefining,
    why.NoFinishedCell,
    why.UnfinishedCells,
    why.UnfinishedDefault,
)
# An estimate from a few seeds is too rough to stake more on at once.
_MOST_GROWTH = 4
_Forecast = tuple[list[Confirmation], int | None]
"""The looks that a figure may yet take, and about how many seeds it needs."""


@dataclass(frozen=True)
class Command:
    origin: Origin | None
    """None if the store does not know how these tasks were run."""
    only: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    max_seeds: int | None = None
    """Given if it confirms on fresh seeds."""


@dataclass(frozen=True)
class NextStep:
    claim: Claim
    remedy: Remedy | None = None
    """None if no more of the same trials could settle it."""
    commands: Sequence[Command] = ()
    trials: Trials = field(default_factory=Trials)
    hours: float | None = None
    """For the likely number of trials."""
    most_hours: float | None = None
    seeds: int | None = None
    """About how many it needs: fresh ones to confirm, or else on all cells."""
    doubt: dict[Remedy, float] = field(default_factory=dict)
    """Of a difference of sizes, the part that each remedy would shrink."""


def causes(claim: Claim) -> list[why.Obstacle]:
    """Its obstacles, at whichever levels."""
    found = claim.outcome.obstacles
    return [one.obstacle if isinstance(one, why.AtLevels) else one for one in found]


class Advisor:
    """`frozen` has the parts that a run would confirm, if its `analysis` were `question`."""

    def __init__(
        self,
        comparisons: Comparisons,
        judged: list[Claim],
        frozen: list[tuple[Claim, Evidence, Confirmation]],
        known: Sequence[Confirmation],
        results: Results,
        question: Analysis | None,
    ) -> None:
        self._comparisons, self._question = comparisons, question
        self._known, self._results = known, results
        self._judged, self._needed = judged, needed_p(judged)
        self._frozen = frozen
        self._costs = Costs(comparisons)
        # Each of a task's claims asks about all of them.
        self._forecasts: dict[tuple[int, int], _Forecast] = {}

    def steps(self) -> Iterator[NextStep]:
        unfinished = self._costs.unfinished()
        for claim in self._judged:
            if claim.adjusted == "inconclusive":
                step = self._step(claim)
                if step.remedy and unfinished:
                    # A run replaces the store's plan. A task that it left out would then pass for
                    # finished, and be judged on whichever cells it happens to have.
                    own = self._bases(claim) if step.remedy == "finish" else []
                    bases = list(dict.fromkeys([*own, *unfinished]))
                    step = self._changed(claim, "finish", bases, Change())
                likely, most = map(self._costs.hours, (step.trials.likely, step.trials.most))
                yield replace(step, hours=likely, most_hours=most) if step.remedy else step

    def _step(self, claim: Claim) -> NextStep:
        outcome, bases = claim.outcome, self._bases(claim)
        obstacles = causes(claim)
        is_unfinished = any(isinstance(one, _UNFINISHED) for one in obstacles)
        if is_unfinished or outcome.lacking:
            finishing = self._changed(claim, "finish", bases, Change())
            if finishing.trials.most:
                return finishing
        parts = [one for one in outcome.evidence if is_open_part(claim, one, self._needed)]
        if is_unfinished or not parts:
            return NextStep(claim)
        if any(isinstance(one, why.InferredCells) for one in obstacles):
            override = f"optimizers.{claim.subject}.refine=false"
            change = Change((override,), (claim.subject,), unrefined=True)
            return self._changed(claim, "unrefine", bases, change)
        if any(one is claim for one, _, _ in self._frozen):
            return self._confirmation(claim, bases[0])
        if outcome.verdict == "refuted":
            parts = [one for one in parts if not one.favours and one.p <= ALPHA]
        # The study's own seeds no longer move a figure that fresh ones have replaced.
        if not (parts := [one for one in parts if not one.fresh]):
            return NextStep(claim)
        # The part that is nearest to refuting the claim, or else the furthest from supporting it.
        part = min(parts, key=lambda one: (one.favours, one.p if not one.favours else -one.p))
        if isinstance(part, SizeLead | ToleranceLead) and not part.blocked_by:
            return self._by_doubt(claim, part, parts)
        return self._more_seeds(claim, bases, part)

    def _bases(self, claim: Claim) -> list[str]:
        if claim.task:
            return [claim.task]
        across = (one.tasks for one in claim.outcome.evidence if isinstance(one, AcrossTasks))
        return list(next(across, self._comparisons.main))

    def _changed(self, claim: Claim, remedy: Remedy, bases: list[str], change: Change) -> NextStep:
        commands: list[Command] = []
        for base in bases:
            origin, overrides = self._costs.origin(base), change.overrides
            overrides += self._asking(origin)
            if change.seeds:
                overrides += (seeds_override(self._costs.seeds(base, change.seeds)),)
            same = (one for one in commands if (one.origin, one.overrides) == (origin, overrides))
            if earlier := next(same, None):
                commands[commands.index(earlier)] = replace(earlier, only=(*earlier.only, base))
            else:
                commands.append(Command(origin, (base,), overrides))
        commands = [replace(one, only=one.only + change.optimizers) for one in commands]
        trials = sum((self._costs.trials(base, change) for base in bases), Trials())
        return NextStep(claim, remedy, commands, trials)

    def _asking(self, origin: Origin | None) -> tuple[str, ...]:
        """A run sets the store's `analysis`, which must stay the one that left the claim open."""
        stored = origin.analysis if origin else self._comparisons.sources.studies[0].analysis
        if stored.good == AnalysisOptions.good:
            stored = stored.model_copy(update={"good": None})
        if self._question is None or self._question == stored:
            return ()
        return (f"analysis={self._question.model_dump_json(exclude_none=True)}",)

    def _more_seeds(self, claim: Claim, bases: list[str], part: Evidence) -> NextStep:
        now = max(len(self._costs.seeds(base)) for base in bases)
        needed = None if part.blocked_by else seeds.study_seeds(part, self._p_for(claim, part))
        wanted = min(max(needed or 2 * now, now + 1), _MOST_GROWTH * now)
        if part.blocked_by:
            needed = wanted = max(why.FEWEST_AGREEING, now + 1)
        return replace(self._changed(claim, "seeds", bases, Change(seeds=wanted)), seeds=needed)

    def _p_for(self, claim: Claim, part: Evidence) -> float:
        return self._needed / (1 if part.favours else len(claim.outcome.evidence))

    def _by_doubt(
        self, claim: Claim, part: SizeLead | ToleranceLead, parts: list[Evidence]
    ) -> NextStep:
        base = self._bases(claim)[0]
        if isinstance(part, SizeLead):
            comparison, everyone = self._comparisons.main[base], self._costs.optimizers(base)
            # An edge that `--window` has drawn is no edge of the grids.
            options = self._comparisons.options
            at_edge = () if options.window else part.doubt.at_edge
            edge, sides = grids.at_the_edge(comparison, at_edge, options.good)
            met = {claim.subject, *(one.rival for one in parts)}
            finer = grids.regridded(comparison, [one for one in everyone if one in met], everyone)
            # The window is the range that all optimizers share.
            wider = grids.regridded(comparison, everyone, everyone, sides) if sides else Change()
        else:
            along = part.levels.axis
            edge = len(part.doubt.at_edge) * part.levels.range / (len(along.values) - 1) / 2
            finer, wider = (grids.with_more_levels(along, widen) for widen in (False, True))
        doubt: dict[Remedy, float] = {
            "seeds": part.doubt.seeds,
            "finer": part.doubt.grid + part.doubt.unknown,
            "wider": edge,
        }
        changes: dict[Remedy, Change] = {"finer": finer, "wider": wider}
        possible = [name for name in doubt if name == "seeds" or changes[name].overrides]
        remedy = max(possible, key=doubt.__getitem__)
        if remedy == "seeds":
            return replace(self._more_seeds(claim, [base], part), doubt=doubt)
        return replace(self._changed(claim, remedy, [base], changes[remedy]), doubt=doubt)

    def _confirmation(self, claim: Claim, base: str) -> NextStep:
        """The command takes on every open claim of the task, so all their trials are counted."""
        parts = [part for part in self._frozen if part[0].task == base]
        own = [part for part in parts if part[0] is claim]
        for limit in self._limits(own):
            if (needed := self._seeds_for(own, limit)) is None or needed <= limit:
                break
        ahead = [self._forecast(*part, limit) for part in parts]
        step = self._changed(claim, "confirm", [base], Change())
        return replace(
            step,
            commands=[replace(one, max_seeds=limit) for one in step.commands],
            trials=step.trials + seeds.fresh_trials(ahead, self._results),
            seeds=needed,
        )

    def _limits(self, parts: list[tuple[Claim, Evidence, Confirmation]]) -> list[int]:
        """For `--max-seeds`: that of an attempt under way, or else more than any has had."""
        attempts = [one for *_, draft in parts if (one := latest(self._known, draft.contrast))]
        most = max((one.looks[-1] for one in attempts), default=MAX_SEEDS // 2)
        if not all(map(self._is_spent, attempts)):
            return [most]
        return [min(2 * most * growth, MOST_SEEDS) for growth in (1, 2, _MOST_GROWTH)]

    def _is_spent(self, one: Confirmation) -> bool:
        return all(trial.trial_id in self._results for trial in one.trials(one.looks[-1]))

    def _forecast(self, claim: Claim, part: Evidence, draft: Confirmation, limit: int) -> _Forecast:
        if (key := (id(part), limit)) not in self._forecasts:
            ahead = seeds.looks_ahead(draft, self._known, self._results, limit)
            frozen = ahead[-1] if ahead else draft.model_copy(update={"looks": looks_up_to(limit)})
            needed = seeds.fresh_seeds(part, frozen.fearing(draft), self._p_for(claim, part))
            self._forecasts[key] = ahead, needed
        return self._forecasts[key]

    def _seeds_for(
        self, parts: list[tuple[Claim, Evidence, Confirmation]], limit: int
    ) -> int | None:
        """One part can refute a claim, and support needs them all."""
        found: dict[bool, list[int]] = {True: [], False: []}
        for claim, part, draft in parts:
            _, needed = self._forecast(claim, part, draft, limit)
            found[part.favours].append(needed or MOST_SEEDS)
        needed = min(found[False]) if found[False] else max(found[True])
        return needed if needed < MOST_SEEDS else None
