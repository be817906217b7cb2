"""The few cells that decide a figure, chosen on the study's seeds alone."""

import json

import numpy as np

from robustness.analysis.claims.beats import BestLead
from robustness.analysis.claims.divergence import possible_loss
from robustness.analysis.claims.evidence import Claim, Evidence
from robustness.analysis.claims.fresh import contrast_values
from robustness.analysis.claims.untuned import DefaultQuality
from robustness.analysis.comparisons import Comparisons
from robustness.analysis.measures import mean
from robustness.analysis.measures.heldout import best_row
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.scale import Scale
from robustness.analysis.tables.sources import Sources
from robustness.study.confirmation import Confirmation, Contrast, FrozenCell
from robustness.study.resolved import canonical


def draft_of(comparisons: Comparisons, claim: Claim, evidence: Evidence) -> Confirmation | None:
    """With no seeds or looks yet. None if this figure is not one that a few cells can decide."""
    if not isinstance(evidence, DefaultQuality | BestLead) or evidence.obstacles:
        return None
    comparison = comparisons.every[evidence.level or claim.task or ""]
    task = comparisons.sources.tasks[comparison.name]
    is_main_score = comparison.scale == Scale(task.score, task.metrics[task.score])
    if not is_main_score or comparisons.steps(comparison.name) is not None:
        return None
    if not (chosen := choose_cells(comparison, claim.subject, evidence.rival)):
        return None
    cells = [_cell(comparisons.sources, comparison, *one) for one in chosen]
    if not all(cell.lineage for cell in cells):
        return None
    anchors, weight = comparison.anchors(), 1.0 if evidence.rival else evidence.threshold.value
    contrast = Contrast(
        task=comparison.name,
        metric=task.score,
        own=cells[0],
        against=sorted(cells[1:], key=lambda cell: (cell.optimizer, canonical(cell.params))),
        weight=weight,
        rival=evidence.rival,
    )
    return Confirmation(
        contrast=contrast,
        untrained=anchors.untrained,
        gain=anchors.best - anchors.untrained,
        pilot=pilot_values(comparison, chosen, weight).tolist(),
        feared=feared_values(comparison, chosen, weight),
        first_seed=0,
        looks=[],
    )


def choose_cells(comparison: Comparison, subject: str, rival: str | None) -> list[tuple[str, int]]:
    """The subject's cell, and then those that it is held against."""
    if rival is None:
        default, best = comparison.landscapes[subject].grid.default, comparison.anchors().best_cells
        return [(subject, default), *best] if best and default is not None else []
    seeds = comparison.common_seeds(subject, rival)
    rows = [(name, best_row(comparison.graded(name, seeds).choice)) for name in (subject, rival)]
    found = [(name, row) for name, row in rows if row is not None]
    return found if len(found) == 2 else []


def pilot_values(comparison: Comparison, cells: list[tuple[str, int]], weight: float) -> np.ndarray:
    """The contrast of these cells on the study's seeds."""
    seeds, (subject, own) = comparison.common_seeds(*(name for name, _ in cells)), cells[0]
    merit = np.array([comparison.graded(name, seeds).merit[cell] for name, cell in cells])
    starts = comparison.landscapes[subject].untrained[own, seeds]
    starts = np.where(np.isnan(starts), comparison.anchors().untrained, starts)
    values = contrast_values(merit, starts, weight)
    return values[np.isfinite(values)]


def feared_values(
    comparison: Comparison, cells: list[tuple[str, int]], weight: float
) -> list[float]:
    """The contrast on a seed where one cell is lost, on either side that has a cell at risk."""
    untrained = comparison.anchors().untrained
    graded = [(comparison.graded(name), cell) for name, cell in cells]
    usual = np.array([mean(one.merit[cell]) for one, cell in graded])
    merit = np.where(np.eye(len(cells), dtype=bool), untrained, usual[:, None])
    at_risk = [possible_loss(one, one.merit, cell, untrained) > 0 for one, cell in graded]
    values = np.where(at_risk, contrast_values(merit, untrained, weight), np.nan)
    # A median of three or more takes little notice of one cell.
    against = np.fmax.reduce(values[1:]) if len(cells) <= 3 else np.nan
    return [float(one) for one in (values[0], against) if np.isfinite(one)]


def _cell(sources: Sources, comparison: Comparison, optimizer: str, cell: int) -> FrozenCell:
    """An import has no lineage, as nothing here could train it."""
    row = sources.trials.iloc[comparison.landscapes[optimizer].grid.rows[cell].max()]
    study, task = sources.studies[row["store"]], comparison.name
    has_code = study.tasks[task].code and study.optimizers[optimizer].code
    lineage = study.lineage(task, optimizer) if has_code else ""
    return FrozenCell(optimizer=optimizer, params=json.loads(row["params"]), lineage=lineage)
