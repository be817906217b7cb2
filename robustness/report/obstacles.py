"""Why a claim cannot be decided, in words."""

import re

from robustness.analysis.claims import obstacles as why
from robustness.analysis.wording import counted, listing

NO_GAIN = "s* is not shown to be better than s₀"


def sentence(obstacle: why.Obstacle) -> str:
    """Without its full stop."""
    match obstacle:
        case why.FewSeeds(seeds, needed):
            return f"A verdict needs {needed} seeds, and this has {seeds}"
        case why.SeedsAgree(seeds, needed):
            return f"An interval of no width needs {needed} seeds to decide, and this has {seeds}"
        case why.TrialsToRun(trials):
            return f"s* may still change, with {counted(trials, 'trial')} yet to run"
        case why.StillRefining():
            return "s* may still change, since a grid is still being refined"
        case why.NoFinishedCell(optimizer):
            return f"{optimizer} is unfinished" if optimizer else "No cell is finished"
        case why.UnfinishedCells(optimizer, cells):
            return f"{optimizer} has {counted(cells, 'unfinished cell')}"
        case why.UnfinishedDefault():
            return "The default cell is unfinished"
        case why.InferredCells():
            return "A cell that refinement left out might serve every task"
        case why.NoResult(optimizer):
            return f"{optimizer} has no result on this task"
        case why.AbsentRivals(rivals):
            return f"This task has no result of {listing(rivals)}"
        case why.SearchedSubject(optimizer):
            return f"A search chose the cells of {optimizer} by their scores"
        case why.SearchedRival(optimizer):
            return f"{optimizer} has no held-out best, since a search chose its cells"
        case why.NoGain():
            return NO_GAIN
        case why.UnknownDefaults(optimizer):
            return f"The store does not say what the defaults of {optimizer} are"
        case why.NoDefaultCell(optimizer, says_lr):
            rates = "lr" if says_lr else "rates"
            return f"No trial of {optimizer} has its default {rates} and the default of every axis"
        case why.NoRate(optimizers):
            return f"There is no rate, and so no region to compare, for {listing(optimizers)}"
        case why.NoRegion(optimizers):
            return f"No grid spans the common window for {listing(optimizers)}"
        case why.NoCommonWindow():
            return "It needs a window of rates that every optimizer's grid spans, and there is none"
        case why.NoCommonSeed(subject, rival):
            return f"{subject} and {rival} have no seed in common"
        case why.NoEqualBudget():
            return "They were never evaluated after equally many gradients"
        case why.FewTasks(trained):
            return f"It needs two tasks that count as trained, and has {trained}"
        case why.NothingShared(optimizer, cells):
            shared = "seed" if cells else "finished cell"
            return f"The tasks have no {shared} of {optimizer} in common"
        case why.AtLevels(labels, inner):
            return f"On {listing(labels)}: {sentence(inner)}"
        case why.FewLevels(trained):
            return f"It needs two levels that count as trained, and has {trained}"
        case why.NoCellAtEveryLevel(optimizer):
            return f"No cell of {optimizer} has a result at every level"
    return _from_its_names(obstacle)


def _from_its_names(obstacle: why.Obstacle) -> str:
    words = " ".join(re.findall("[A-Z][^A-Z]*", type(obstacle).__name__)).capitalize()
    details = "; ".join(
        f"{name.replace('_', ' ')}: {', '.join(map(str, one)) if isinstance(one, tuple) else one}"
        for name, one in vars(obstacle).items()
    )
    return f"{words} ({details})" if details else words
