"""A finer grid or a wider window, of hyperparameters or of a task's levels, as `--set` has it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from robustness.analysis import measures
from robustness.analysis.measures import area
from robustness.analysis.measures.quality import Comparison
from robustness.analysis.settling.costs import Change
from robustness.study.axes import axis
from robustness.study.levels import MAX_LEVELS, TaskAxis
from robustness.study.resolved import RATES

Side = tuple[str, int]
"""An axis, and 0 for its low end or -1 for its high one."""


class Written(NamedTuple):
    text: str
    values: list[float]
    """As a study would read the text."""


def _written(places: np.ndarray, linear: bool, kept: Sequence[float]) -> Written:
    """As a range, if that holds every value of `kept`, whose trials are then not trained again."""
    values = places if linear else 10**places
    texts = [f"{value:.12g}" for value in values]
    scale = "linear" if linear else "log"
    ranged = axis({scale: [texts[0], texts[-1]], "num": len(texts)}, float, 0.0, "").values()
    if set(kept) <= set(ranged) and np.allclose(ranged, values, atol=0):
        return Written(f"{{{scale}: [{texts[0]}, {texts[-1]}], num: {len(texts)}}}", ranged)
    listed = sorted({*kept, *map(float, texts)})
    return Written(f"[{', '.join(f'{value:.12g}' for value in listed)}]", listed)


def _places(values: Sequence[float], linear: bool) -> np.ndarray:
    return np.array(values) if linear else np.log10([value for value in values if value > 0])


def finer(values: Sequence[float], linear: bool) -> Written:
    """With a value between each two."""
    places = _places(values, linear)
    halves = np.interp(np.arange(2 * len(places) - 1) / 2, range(len(places)), places)
    return _written(halves, linear, values)


def wider(values: Sequence[float], linear: bool, ends: Collection[int], count: int) -> Written:
    """By so many values at each of these ends. None of them is 0 or less."""
    places = _places(values, linear)
    steps = np.arange(1, count + 1)
    below = places[0] - (places[1] - places[0]) * steps[::-1] if 0 in ends else steps[:0]
    above = places[-1] + (places[-1] - places[-2]) * steps if -1 in ends else steps[:0]
    below = below[below > 1e-9 * places[-1]] if linear else below
    return _written(np.concatenate([below, places, above]), linear, values)


def at_the_edge(
    comparison: Comparison, optimizers: Collection[str], good: float
) -> tuple[float, set[Side]]:
    """The size of these good regions' boxes at the window's edge, and the sides that they touch.

    Only a rate is known to have room beyond its range.
    """
    size, sides = 0.0, set()
    for name in optimizers:
        graded, boxes = comparison.graded(name), comparison.plane.compared[name]
        region = measures.good_region(graded.quality, good) & boxes.on_edge
        region &= boxes.slices == area.outline(graded, boxes, good).slice
        size += float(boxes.area[region].sum())
        cells = graded.landscape.grid.cells[region]
        for rate in boxes.window.ranges.keys() & RATES & set(cells):
            low, high = boxes.window.ranges[rate]
            touched = {0: (cells[rate] <= low).any() and low > 0, -1: (cells[rate] >= high).any()}
            sides |= {(rate, end) for end, touches in touched.items() if touches}
    return (size, sides) if sides else (0.0, set())


def regridded(
    comparison: Comparison,
    optimizers: Sequence[str],
    everyone: Collection[str],
    sides: Collection[Side] = (),
) -> Change:
    """Wider at these `sides`, or else finer. `everyone` has all of the study's optimizers."""
    window = comparison.plane.shared
    assert window
    written: dict[str, dict[str, Written]] = {name: {} for name in window.ranges}
    for label in optimizers:
        grid = comparison.landscapes[label].grid
        for name in filter(grid.is_numeric, window.ranges if grid.suggestions is None else ()):
            values, linear = sorted(set(grid.values(name).tolist())), name in window.linear
            ends = [end for rate, end in sides if rate == name]
            is_whole = name not in RATES and all(value.is_integer() for value in values)
            if len(_places(values, linear)) > 1 and not is_whole and (ends or not sides):
                more = max(len(values) // 4, 2)
                found = wider(values, linear, ends, more) if ends else finer(values, linear)
                written[name][label] = found
    overrides, axes = [], dict[str, dict[str, list[float]]]()
    for name, each in written.items():
        texts = {label: one.text for label, one in each.items()}
        if texts.keys() == set(everyone) and len(set(texts.values())) == 1:
            texts = {"*": texts.popitem()[1]}
        overrides += [f"optimizers.{label}.{name}={text}" for label, text in texts.items()]
        for label, one in each.items():
            axes.setdefault(label, {})[name] = one.values
    return Change(tuple(overrides), () if set(axes) == set(everyone) else (*axes,), axes=axes)


def with_more_levels(along: TaskAxis, widen: bool) -> Change:
    """No change where the levels are no positive numbers."""
    values = list(along.values.values())
    if not all(type(value) in (int, float) and value > 0 for value in values):
        return Change()
    # A share such as `imratio` has little room above.
    ends = [0] if max(values) < 1 and along.name != "loss_scale" else [0, -1]
    found = wider(values, False, ends, 1) if widen else finer(values, False)
    if all(type(value) is int for value in values):
        whole = sorted({max(round(value), 1) for value in found.values})
        found = Written(str(whole), [*whole])
    if not len(values) < len(found.values) <= MAX_LEVELS:
        return Change()
    override = f"tasks.{along.base}.vary.{along.name}={found.text}"
    labels, new = list(along.values), sorted(set(found.values) - set(values))
    nearest = abs(np.log(np.divide.outer(new, values))).argmin(axis=1)
    return Change((override,), levels=tuple(labels[at] for at in nearest))
