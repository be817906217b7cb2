"""What a reader must know where a search or a refinement, not a full grid, chose the cells."""

from collections.abc import Iterator

import numpy as np

from robustness.analysis.measures import area, mean
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables.grids import TaskGrids
from robustness.analysis.wording import listing, number
from robustness.report.names import Call


def about_searches(comparison: Comparison, layout: TaskGrids, call: Call) -> Iterator[str]:
    if layout.unbegun:
        yield f"the search has no trial yet for {listing(map(call, layout.unbegun))}."
    adaptive = [name for name, one in comparison.landscapes.items() if one.grid.adaptive]
    if not adaptive:
        return
    yield (
        f"a search chose the cells of {listing(map(call, adaptive))} by their scores. They are no "
        "even sample, so they have no share, area, best of N, importance, held-out best or rank."
    )
    anchors = comparison.anchors()
    if anchors.from_searches:
        yield (
            "only such searches can set s*, so it is the mean of each seed's best trial and is not "
            "held out. It flatters, and some search reaches it by definition; add a grid or a "
            "Sobol search for a fair mark."
        )
        return
    for name in adaptive if comparison.trained else ():
        graded = comparison.graded(name)
        best = float(mean(np.fmax.reduce(graded.merit, axis=0, initial=np.nan)))
        if best > np.fmax(anchors.best, anchors.bounds[1]):
            yield (
                f"the best trials of {call(name)} average "
                f"{number(comparison.scale.score(best), 4)}, beyond s*, which a search does not "
                "set. That may be luck; to find out, put its best cell in a grid."
            )


def about_refinement(
    comparison: Comparison, options: AnalysisOptions, score: str, call: Call
) -> Iterator[str]:
    """`score` is the task's own, which is what a refinement follows."""
    grids = {
        name: one.grid for name, one in comparison.landscapes.items() if one.grid.inferred.any()
    }
    if not grids:
        return
    counts = [
        f"{grid.inferred.sum():,} of {len(grid.cells):,} for {call(name)}"
        for name, grid in grids.items()
    ]
    yield (
        f"refined grids have cells that are inferred from the nearest trained one: "
        f"{listing(counts)}. An island smaller than the coarse step can be missed, and regrets "
        "are only as fine as that step. The intervals allow for neither."
    )
    plans = {name: grid.refinement for name, grid in grids.items() if grid.refinement}
    if unplanned := [name for name in grids if name not in plans]:
        yield (
            f"a plan that this store no longer has refined {listing(map(call, unplanned))}, so the "
            "threshold that it followed, and whether it finished, is not known."
        )
    if running := [name for name, plan in plans.items() if not plan.settled]:
        yield (
            f"refinement has not finished for {listing(map(call, running))}, so the areas may "
            "still change."
        )
    followed = sorted({plan.good for plan in plans.values()} - {options.good})
    asked = [
        *([f"a quality of {listing(map(number, followed))}"] if followed else []),
        *([score] if comparison.scale.name != score else []),
        *(["the last step"] if (options.at_step, options.at_grad_evals) != (None, None) else []),
    ]
    if asked:
        yield (
            f"the grids were refined for {listing(asked)}, and this report asks for another. "
            "Away from the border that was followed, they are only as fine as their coarse cells."
        )
    for name in grids if comparison.trained else ():
        if boxes := comparison.plane.areas.get(name):
            doubtful = area.in_doubt(comparison.graded(name), boxes, options.good)
            if (size := boxes.total(doubtful).max()) > 0:
                yield (
                    f"the border of {call(name)}'s good region runs through inferred cells, which "
                    f"leaves up to {number(size)} decades² in doubt."
                )
