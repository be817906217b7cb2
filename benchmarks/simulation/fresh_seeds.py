"""All of `--until-decided`: the study's own seeds, then fresh ones at every look until decided.

The truth is the landscape's, so a poor choice of frozen cells counts against the method too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from robustness.analysis.claims.beats import beats
from robustness.analysis.claims.confirming import FIRM, needed_p, needs_fresh_seeds
from robustness.analysis.claims.evidence import Claim
from robustness.analysis.claims.freezing import choose_cells, feared_values, pilot_values
from robustness.analysis.claims.fresh import EQUIVALENCE, Confirmed, contrast_values
from robustness.analysis.claims.holds import holds
from robustness.analysis.claims.judging import with_holm
from robustness.analysis.claims.untuned import untuned
from robustness.analysis.measures.quality import Comparison
from robustness.study.confirmation import MAX_SEEDS, Confirmation, Contrast, looks_up_to
from simulation.frame import Scenario, Truth
from simulation.levels import axis
from simulation.planted import NOISES, NORMAL, Hill, Noise, comparison
from simulation.untuned import hills

Sides = dict[str, tuple[Hill, Noise]]
Plant = Callable[[Noise, np.random.Generator, float], Sides]
GOOD = 0.9
LEADS = {"boundary": 0.0, "true": 0.02, "false": -0.02}
# `equivalent` is false from its margin outwards, and is counted as the table's `supported`.
TIES = {"boundary": EQUIVALENCE, "true": 0.0, "false": -2 * EQUIVALENCE}


def at_the_default(noise: Noise, rng: np.random.Generator, lead: float) -> Sides:
    """The default cell's quality is `GOOD` + `lead`."""
    return {name: (hill, noise) for name, hill in hills(noise, rng, GOOD + lead).items()}


def at_the_best(noise: Noise, rng: np.random.Generator, lead: float) -> Sides:
    own, rival = Hill.drawn(rng), Hill.drawn(rng)
    return {
        "own": (replace(own, top=(1 + lead) / noise.means(own).max()), noise),
        "rival": (replace(rival, top=1 / NORMAL.means(rival).max()), NORMAL),
    }


def played(sides: Sides, rng: np.random.Generator, seeds: int) -> Comparison:
    return comparison({k: one.scores(rng, hill, seeds) for k, (hill, one) in sides.items()})


def looks_at(
    task: Comparison, sides: Sides, rival: str | None, rng: np.random.Generator
) -> Iterator[Confirmed]:
    """Freezes cells on the study's seeds, and gives what each look at fresh ones finds."""
    cells, looks = choose_cells(task, "own", rival), looks_up_to(MAX_SEEDS)
    weight = 1.0 if rival else GOOD
    fresh = {k: np.nan_to_num(one.scores(rng, hill, MAX_SEEDS)) for k, (hill, one) in sides.items()}
    values = contrast_values(np.array([fresh[name][cell] for name, cell in cells]), 0.0, weight)
    frozen = Confirmation.model_construct(
        contrast=Contrast.model_construct(rival=rival, weight=weight),
        gain=task.anchors().best,
        pilot=pilot_values(task, cells, weight),
        feared=feared_values(task, cells, weight),
        looks=looks,
    )
    yield from (Confirmed(frozen, values[:look]) for look in looks)


def confirmed(plant: Plant, noise: Noise, lead: float, rng: np.random.Generator, seeds: int) -> str:
    rival = "rival" if plant is at_the_best else None
    task = played(sides := plant(noise, rng, lead), rng, seeds)
    own = beats(task, "own", {rival: [rival]}) if rival else untuned(task, "own", GOOD)
    if own.p is None or own.p <= FIRM:
        return own.verdict
    found = (look.verdict for look in looks_at(task, sides, rival, rng))
    return next((verdict for verdict in found if verdict != "inconclusive"), "inconclusive")


def holding(noise: Noise, near: int, rng: np.random.Generator, truth: Truth, seeds: int) -> str:
    """Of five levels, so many are `near` the threshold. Each takes its next look for as long as the
    claim needs it, so a level that was settled may be taken up again."""
    levels = [at_the_default(noise, rng, LEADS[truth]) for _ in range(near)]
    levels += [at_the_default(NORMAL, rng, 0.07) for _ in range(5 - near)]
    tasks = [played(sides, rng, seeds) for sides in levels]
    outcome = holds(axis(tasks), "own", GOOD)
    looks = {str(at): looks_at(task, levels[at], None, rng) for at, task in enumerate(tasks)}
    while True:
        judged = with_holm([Claim("holds", "0", "own", outcome)])
        taken = {
            one.level: look
            for one in outcome.evidence
            if needs_fresh_seeds(judged[0], one, needed_p(judged))
            and not one.obstacles
            and (look := next(looks[one.level], None))
        }
        if not taken:
            return outcome.verdict
        evidence = [
            one.on(taken[one.level]) if one.level in taken else one for one in outcome.evidence
        ]
        outcome = replace(outcome, evidence=evidence)


def verdict(plant: Plant, noise: Noise, rng: np.random.Generator, truth: Truth, seeds: int) -> str:
    return confirmed(plant, noise, LEADS[truth], rng, seeds)


def equivalent(noise: Noise, rng: np.random.Generator, truth: Truth, seeds: int) -> str:
    found = confirmed(at_the_default, noise, TIES[truth], rng, seeds)
    return "supported" if found == "equivalent" else "inconclusive"


SCENARIOS = [
    *(
        Scenario(f"{claim} on fresh seeds", name, partial(verdict, plant, noise))
        for claim, plant in [("untuned", at_the_default), ("beats", at_the_best)]
        for name, noise in NOISES.items()
    ),
    *(
        Scenario("holds on fresh seeds", name, partial(holding, noise, 1))
        for name, noise in NOISES.items()
    ),
    *(
        Scenario("holds on fresh seeds", f"{name}, all levels at 0.9", partial(holding, noise, 5))
        for name, noise in NOISES.items()
        if name in ("normal", "skewed")
    ),
    *(
        Scenario("equivalent", name, partial(equivalent, replace(noise, spread=0.01)))
        for name, noise in NOISES.items()
    ),
]
