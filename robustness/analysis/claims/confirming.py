"""Which look at fresh seeds comes next, and what the looks so far make of the claims."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from robustness.analysis.claims.evidence import Claim, Evidence
from robustness.analysis.claims.freezing import draft_of
from robustness.analysis.claims.fresh import Results, confirmed
from robustness.analysis.claims.judging import with_holm
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.intervals.adjustment import ALPHA
from robustness.study.confirmation import (
    FIRST_FRESH_SEED,
    MOST_SEEDS,
    Confirmation,
    Contrast,
    looks_up_to,
    merged,
)

FIRM = 0.005
"""The p within which the study's own seeds settle a claim that fresh ones could confirm.

Taking only the open claims would give each two chances at 5%, and ties with skewed seeds would end
as `supported` nearly twice as often.
"""


class Confirming:
    """`study_claims` rest on the study's seeds alone, and so does every choice of cells."""

    def __init__(self, comparisons: Comparisons, study_claims: list[Claim]) -> None:
        self._claims = study_claims
        self._scales = {name: one.scale for name, one in comparisons.every.items()}
        self._drafts = [
            [draft_of(comparisons, claim, one) for one in claim.outcome.evidence]
            for claim in study_claims
        ]

    def judged(self, known: Sequence[Confirmation], results: Results) -> list[Claim]:
        """Each figure that fresh seeds bear on gives way to theirs. Then comes Holm's method."""
        found = []
        for claim, drafts in zip(self._claims, self._drafts, strict=True):
            evidence = [
                self._with_fresh(one, draft, known, results) if draft else one
                for one, draft in zip(claim.outcome.evidence, drafts, strict=True)
            ]
            found.append(replace(claim, outcome=replace(claim.outcome, evidence=evidence)))
        return with_holm(found)

    def _with_fresh(
        self,
        evidence: Evidence,
        draft: Confirmation,
        known: Sequence[Confirmation],
        results: Results,
    ) -> Evidence:
        contrast, scale = draft.contrast, self._scales[draft.contrast.task]
        on_topic = (one for one in known if one.contrast.topic == contrast.topic)
        attempts = [found for one in on_topic if (found := confirmed(one, scale, results))]
        own = next((one for one in attempts[::-1] if one.confirmation.contrast == contrast), None)
        evidence = replace(evidence, set_aside=tuple(one for one in attempts if one is not own))
        if not own:
            return evidence
        return evidence.on(replace(own, confirmation=own.confirmation.fearing(draft)))

    def open_parts(self, judged: list[Claim]) -> Iterator[tuple[Claim, Evidence, Confirmation]]:
        """The figures on which fresh seeds could settle a claim, each as it would be frozen."""
        needed = needed_p(judged)
        for claim, drafts in zip(judged, self._drafts, strict=True):
            for evidence, draft in zip(claim.outcome.evidence, drafts, strict=True):
                if draft and needs_fresh_seeds(claim, evidence, needed):
                    yield claim, evidence, draft

    def next_looks(
        self,
        known: Sequence[Confirmation],
        results: Results,
        max_seeds: int,
        can_train: Callable[[Contrast], bool],
        failed: Collection[str] = (),
    ) -> list[Confirmation]:
        """The looks that were begun and not finished, or else the next of each open part.

        So a run that is killed and resumed takes the looks that an undisturbed one does. One that
        waits for nothing but `failed` trials holds no other up.
        """

        def lacking(one: Confirmation) -> set[str]:
            return {trial.trial_id for trial in one.trials(one.asked)} - results.keys()

        drafts = (draft for drafts in self._drafts for draft in drafts if draft)
        begun = [one for draft in drafts if (one := latest(known, draft.contrast))]
        unfinished = [
            one
            for one in merged([], begun)
            if lacking(one) - set(failed) and one.asked <= max_seeds and can_train(one.contrast)
        ]
        if unfinished:
            return unfinished
        following = (
            next_look(draft, known, results, max_seeds)
            for _, _, draft in self.open_parts(self.judged(known, results))
            if not ((one := latest(known, draft.contrast)) and lacking(one))
        )
        return merged([], [one for one in following if one and can_train(one.contrast)])


def needed_p(judged: list[Claim]) -> float:
    """A claim that is still open outlasts Holm's method if its p is at most this."""
    open_tests = sum(one.p_holm is not None and one.adjusted == "inconclusive" for one in judged)
    return ALPHA / max(open_tests, 1)


def needs_fresh_seeds(claim: Claim, evidence: Evidence, needed: float) -> bool:
    return is_open_part(claim, evidence, needed) or _is_narrow(claim, evidence)


def is_open_part(claim: Claim, evidence: Evidence, needed: float) -> bool:
    """Also where another part refutes the claim but for Holm's method, as it may cease to."""
    if claim.adjusted != "inconclusive":
        return False
    # With a part lacking, nothing could support the claim.
    return not evidence.favours or (evidence.p > needed and not claim.outcome.lacking)


def _is_narrow(claim: Claim, evidence: Evidence) -> bool:
    """Whether a verdict rests on this part, and on the study's seeds, but not firmly."""
    outcome = claim.outcome
    if claim.adjusted == "inconclusive" or evidence.fresh or (outcome.p or 0) <= FIRM:
        return False
    if outcome.verdict != "refuted":
        return evidence.p > FIRM
    against = [one for one in outcome.evidence if not one.favours]
    return evidence is min(against, key=lambda one: one.p)


def latest(known: Sequence[Confirmation], contrast: Contrast) -> Confirmation | None:
    return next((one for one in known[::-1] if one.contrast == contrast), None)


def next_look(
    draft: Confirmation, known: Sequence[Confirmation], results: Results, max_seeds: int
) -> Confirmation | None:
    """None if it would take more than `max_seeds`."""
    contrast, looks = draft.contrast, looks_up_to(max_seeds)
    current = latest(known, contrast)
    if current and current.asked < current.looks[-1]:
        asked = next(look for look in current.looks if look > current.asked)
        return current.model_copy(update={"asked": asked}) if asked <= max_seeds else None
    earlier = [
        one.attempt
        for one in known
        if one.contrast.topic == contrast.topic
        and any(trial.trial_id in results for trial in one.trials(one.asked))
    ]
    update = {"looks": looks, "attempt": max(earlier, default=0) + 1}
    if current:
        # Its seeds still count: a look's level holds whatever led to taking it.
        asked = next((look for look in looks if look > current.asked), 0)
        return current.model_copy(update=update | {"asked": asked}) if asked else None
    # Whoever changed the question or the grid may have seen the earlier seeds.
    used = [one.first_seed + MOST_SEEDS for one in known if one.contrast.task == contrast.task]
    update |= {"first_seed": max(used, default=FIRST_FRESH_SEED), "asked": looks[0]}
    return draft.model_copy(update=update)
