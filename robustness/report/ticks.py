"""As many ticks as an axis has room for, chosen once. Lengths are in inches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from robustness.analysis.wording import number
from robustness.report.lettering import Size, size, wrap, write
from robustness.report.style import SMALLEST

_MOST = 7
_LONGEST_LABEL = 1.0
_MOST_IRREGULAR = 12
_MOST_IN_A_GROUP = 4
_Option = tuple[Sequence[float], Sequence[str], bool]


@dataclass(frozen=True)
class Ticks:
    values: Sequence[float]
    shares: np.ndarray
    """How far along the axis each lies."""
    labels: list[str]
    sizes: list[Size]
    """Of each label: its width is along the axis, and its height away from it."""
    turned: bool = False

    @property
    def depth(self) -> float:
        return max((one.height for one in self.sizes), default=0)

    def overhang(self, length: float) -> tuple[float, float]:
        """How far labels reach beyond the start of the axis, and beyond its end."""
        at, half = self.shares * length, np.array([one.width / 2 for one in self.sizes])
        return (half - at).max(initial=0), (at + half - length).max(initial=0)

    def fit(self, length: float, gap: float) -> bool:
        widths = np.array([one.width for one in self.sizes])
        needed = (widths[1:] + widths[:-1]) / 2 + gap
        return bool((abs(np.diff(self.shares)) * length >= needed).all())


def style_of(axis: Axis, key: str) -> Any:
    """Such as `xtick.major.size`, for the key `major.size`."""
    name: Any = f"{'x' if isinstance(axis, XAxis) else 'y'}tick.{key}"
    return rcParams[name]


class _LevelLocator(FixedLocator):
    def __init__(self, count: int, always: Sequence[int]) -> None:
        super().__init__(range(count))
        self.always = always


def label_levels(axis: Axis, labels: Sequence[str], always: Sequence[int] = ()) -> None:
    """Names the places 0, 1, 2… Unlike `set_ticks`, it makes no artist for those not shown.

    Those in `always` cannot be told from their neighbours, and are the last to lose their labels.
    """
    axis.set_major_locator(_LevelLocator(len(labels), always))
    axis.set_major_formatter(FixedFormatter(labels))


def label_groups(axis: Axis, names: Sequence[str], labels: Sequence[str], gap: int) -> None:
    """Names groups of places, `gap` places apart, and with `labels` the places in each of them."""
    places = np.arange(len(names))[:, None] * (len(labels) + gap) + np.arange(len(labels))
    axis.set_major_locator(FixedLocator(places.mean(axis=1).tolist()))
    axis.set_major_formatter(FixedFormatter(names))
    axis.set_minor_locator(FixedLocator(places.ravel().tolist()))
    axis.set_minor_formatter(FixedFormatter([*labels] * len(names)))
    axis.remove_overlapping_locs = False


def choose(axis: Axis, length: float) -> Ticks:
    options = _given(axis) if isinstance(axis.get_major_locator(), FixedLocator) else _round(axis)
    return _first_to_fit(axis, length, options, FontProperties(size=style_of(axis, "labelsize")))


def choose_in_groups(axis: Axis, length: float) -> Ticks | None:
    """The same few places of each group, if the axis has `label_groups`."""
    if not _has_groups(axis):
        return None
    return _first_to_fit(axis, length, _in_groups(axis), _small_font(axis))


def _has_groups(axis: Axis) -> bool:
    return isinstance(axis.get_minor_formatter(), FixedFormatter)


def _small_font(axis: Axis) -> FontProperties:
    usual = FontProperties(size=style_of(axis, "labelsize")).get_size_in_points()
    return FontProperties(size=max(SMALLEST, 0.8 * usual))


def _first_to_fit(
    axis: Axis, length: float, options: Iterator[_Option], font: FontProperties
) -> Ticks:
    across, scale = isinstance(axis, XAxis), axis.get_transform()
    start, end = scale.transform(np.array(axis.get_view_interval(), float))
    gap = font.get_size_in_points() / 72 * (0.5 if across else 0.3)

    def measured(values: Sequence[float], labels: Sequence[str], turned: bool) -> Ticks:
        shares = (scale.transform(np.array(values, float)) - start) / (end - start)
        kept = np.flatnonzero(abs(shares - 0.5) < 0.5 + 1e-9).tolist()
        texts = [wrap(labels[at], font, _LONGEST_LABEL) for at in kept]
        sizes = [size(text, font) for text in texts]
        if turned or not across:
            sizes = [Size(one.height, one.width) for one in sizes]
        return Ticks([values[at] for at in kept], shares[kept], texts, sizes, turned and across)

    found = (measured(*option) for option in options)
    return next((one for one in found if one.fit(length, gap)), measured([], [], False))


def fix(axis: Axis, ticks: Ticks) -> None:
    axis.set_minor_locator(NullLocator())
    axis.set_major_locator(FixedLocator(ticks.values))
    artists = [tick.label1 for tick in axis.get_major_ticks(len(ticks.values))]
    for artist, label in zip(artists, ticks.labels, strict=True):
        write(artist, label)
        artist.set_rotation(90 if ticks.turned else 0)
    axis.set_major_formatter(FixedFormatter([artist.get_text() for artist in artists]))


def fix_in_groups(axis: Axis, ticks: Ticks) -> None:
    """After `fix`. These take over the marks from the groups' names."""
    axis.set_minor_locator(FixedLocator(ticks.values))
    axis.set_minor_formatter(FixedFormatter(ticks.labels))
    look = {key: style_of(axis, f"major.{key}") for key in ("size", "width", "pad")}
    axis.set_tick_params("minor", labelsize=_small_font(axis).get_size(), **look)
    axis.set_tick_params("major", tick1On=False)


def _strides(count: int) -> list[int]:
    """A stride that reaches the last value tends to fall on round ones, and so comes early."""
    least = max(1, math.ceil(count / _MOST))
    return sorted(range(least, count + 1), key=lambda n: n * (1.9 if (count - 1) % n else 1))


def _given(axis: Axis) -> Iterator[_Option]:
    values = list((locator := axis.get_major_locator())())
    formatter = axis.get_major_formatter()
    # `set_ticks` with no labels leaves matplotlib's formatter, which may write mathtext.
    named = isinstance(formatter, FixedFormatter | FuncFormatter)
    labels = formatter.format_ticks(values) if named else _numbers(values)
    if isinstance(locator, _LevelLocator) and locator.always:
        for places in _around(len(values), locator.always):
            for turned in (False, True):
                yield places, [labels[at] for at in places], turned
    if named and (_has_groups(axis) or not _can_be_inferred(labels)):
        yield values, labels, False
        for stride in range(1, len(values) + 1):
            yield values[::stride], labels[::stride], True
    for stride in _strides(len(values)):
        yield values[::stride], labels[::stride], False


def _around(count: int, always: Sequence[int]) -> Iterator[list[int]]:
    """`always` and every so many of the other places; failing that, without those close to it."""
    others = [at for at in range(count) if at not in always]
    for stride in _strides(len(others)):
        for room in (1, stride):
            clear = [at for at in others[::stride] if all(abs(at - one) >= room for one in always)]
            yield sorted([*always, *clear])


def _in_groups(axis: Axis) -> Iterator[_Option]:
    """As many as may be, and then those with the shortest labels, which are the round values."""
    places = np.reshape(axis.get_minor_locator()(), (len(axis.get_major_locator()()), -1))
    count = places.shape[1]
    labels = np.array(axis.get_minor_formatter().format_ticks(places[0]))
    picks = [range(first, count, step) for step in range(1, count + 1) for first in range(step)]
    picks.sort(key=lambda one: (-len(one), len("".join(labels[one])), -one.step))
    for one in picks:
        if len(one) <= _MOST_IN_A_GROUP:
            yield places[:, one].ravel().tolist(), labels[one].tolist() * len(places), False


def _can_be_inferred(labels: Sequence[str]) -> bool:
    """Whether a reader can tell the levels that are left out from those that are not."""
    try:
        values = np.array(labels, float)
    except ValueError:
        return False
    if len(values) < 3 or len(values) > _MOST_IRREGULAR:
        return len(values) > _MOST_IRREGULAR
    with np.errstate(all="ignore"):
        steps = np.diff([values, np.log(values)])
        return bool((np.ptp(steps, axis=1) < 0.35 * abs(steps).max(axis=1)).any())


def _round(axis: Axis) -> Iterator[_Option]:
    low, high = sorted(axis.get_view_interval())
    locator = axis.get_major_locator()
    if isinstance(locator, NullLocator):
        return
    if axis.get_scale() == "log" and high >= 3 * low:
        powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        fine = [np.outer(powers, steps).ravel() for steps in [(1, 2, 5), (1, 3)]]
        for values in [*(fine if high < 200 * low else []), powers]:
            values = values[(values > low * 0.999) & (values < high * 1.001)]
            for stride in _strides(len(values)):
                if stride == 1 or np.isin(values, powers).all():
                    yield list(values[::stride]), _numbers(values[::stride]), False
        return
    if not isinstance(locator, MaxNLocator):
        locator = MaxNLocator()
    for count in range(_MOST, 0, -1):
        locator.set_params(nbins=count, steps=[1, 2, 5, 10])
        values = np.asarray(locator.tick_values(low, high))
        # What should be 0 is often 1e-17.
        values[abs(values) < (high - low) * 1e-9] = 0
        yield list(values), _numbers(values), False


def _numbers(values: Sequence[float] | np.ndarray) -> list[str]:
    """With the digits that it takes to tell neighbours apart."""
    closest = min(np.abs(np.diff(values)), default=math.inf)
    for digits in range(3, 17):
        labels = [number(value, digits) for value in values]
        wrong = abs(np.array(labels, float) - values)
        if (wrong <= np.maximum(closest / 100, np.abs(values) * 1e-12)).all():
            break
    return labels
