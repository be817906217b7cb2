"""What a reader must know where a grid ends before the good settings do."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustness.analysis.measures import ROUNDING, area, mean
from robustness.analysis.measures.heldout import leaders
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.tables.plane import is_grid
from robustness.analysis.wording import describe_values, listing, size_word, symbol
from robustness.report.names import Call


def about_edges(
    comparison: Comparison, rows: pd.DataFrame, good: float, call: Call
) -> Iterator[str]:
    has_area = rows["good_area"].notna()
    # A width is not worth a warning of its own where an area says the same.
    has_width = ~has_area | (rows["ranked_by"] == "gamma_width")
    for size, cut in [
        ("area", rows["touches_edge"] & has_area),
        ("width", rows["width_touches_edge"] & has_width),
    ]:
        if len(own := rows[cut.fillna(False)]):
            ranks = (window := comparison.plane.shared) and size_word(window) == size
            yield (
                "the good region touches the window's edge for "
                f"{listing(map(call, own['optimizer']))}, so that {size} is a lower "
                f"bound{'; a wider grid could change the ranking' if ranks else ''}."
            )
    if comparison.plane.has_lambda or not comparison.trained:
        return
    outermost = [
        f"{call(name)} ({where})"
        for name in comparison.landscapes
        if (where := _outermost(comparison, name))
    ]
    if outermost:
        yield (
            f"the best cell lies at the edge of the grid for {listing(outermost)}; a setting "
            "beyond it may be better."
        )
    for name in (name for name in comparison.plane.areas if name in comparison.plane.widths):
        for axis in _widest_at_zero(comparison, name, good):
            yield (
                f"the good region of {call(name)} is widest at {symbol(axis, comparison.plane)} = "
                "0, which has no place on a log axis. Its width counts those cells, and its area "
                "does not."
            )


def _outermost(comparison: Comparison, optimizer: str) -> str:
    """The ends of its axes at which all of its best cells lie. Nothing lies beyond a least of 0."""
    graded, axes = comparison.graded(optimizer), comparison.plane.own_axes[optimizer]
    grid, best = graded.landscape.grid, leaders(mean(graded.choice))
    if not is_grid(grid, axes) or np.isnan(graded.landscape.merit[best]).all():
        return ""
    ends = {
        name: end
        for name in axes
        if name in grid.axes and grid.is_numeric(name)
        for values in (grid.values(name), grid.cells[name])
        for end in (values.min(), values.max())
        if end and (grid.cells[name][best] == end).all()
    }
    return describe_values([*ends], ends.values(), grid)


def _widest_at_zero(comparison: Comparison, optimizer: str, good: float) -> Iterator[str]:
    graded, rows = comparison.graded(optimizer), comparison.plane.widths[optimizer]
    window = comparison.plane.areas[optimizer].window
    widths = np.nan_to_num(area.by_slice(graded, rows, good))[rows.slices]
    for name in window.ranges:
        placed = window.has_room(name, graded.landscape.grid.cells[name].to_numpy())
        # By less than a cell, it is as likely the seeds' doing.
        if widths.max() - widths[placed].max() > rows.area.max() - ROUNDING:
            yield name
