"""The look of figures: fonts, sizes, colours and dashes."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from fontTools import subset
from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontProperties

from robustness.report.names import Names

Look = dict[str, Any]
"""The colour and dashes of one line."""

SMALLEST = 6.0
"""In points; what publishers ask of a figure's text."""

# Each has a lightness of its own, and stays apart from the rest for colour-blind readers: by 9 in
# CIELAB lightness, and by over 20 in CIELAB distance under simulated protanopia, deuteranopia and
# tritanopia. Further optimizers pair these colours with other dashes.
COLOURS = ["#1d58bd", "#f18d14", "#161416", "#2ca15c", "#8c1b14", "#91c9f7", "#c83f7c", "#322476"]
_DASHES = [
    (),
    (4, 1.5),
    (1, 1.2),
    (5, 1.3, 1, 1.3),
    (2.2, 2.2),
    (8, 1.5),
    (4, 1.1, 1, 1.1, 1, 1.1),
    (1, 1, 1, 3),
]
_FONT = "DejaVu Sans"
_SIZES: list[Any] = [
    "axes.labelsize",
    "axes.titlesize",
    "figure.titlesize",
    "legend.fontsize",
    "xtick.labelsize",
    "ytick.labelsize",
]
_TASTE: dict[Any, Any] = {
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlepad": 5,
    "axes.titlesize": "medium",
    "hatch.linewidth": 0.5,
    "legend.columnspacing": 1.3,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    **{
        f"{axis}tick.major.{key}": value
        for axis in "xy"
        for key, value in [("size", 2.5), ("pad", 2), ("width", 0.6)]
    },
}
_SCREEN: dict[Any, Any] = {"font.size": 9.5, "figure.titlesize": 11, "lines.linewidth": 1.5}
_SCREEN |= dict.fromkeys(_SIZES[3:], 9)
_PRINT: dict[Any, Any] = {"font.size": 8, "lines.linewidth": 1.2, "lines.markersize": 4}
_PRINT |= dict.fromkeys(_SIZES[3:], 7 / 8)
# A `$` in a label is a dollar sign; only `Names.drawn` marks mathematics.
_PLAIN_TEXT: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}


class Styles:
    """How each of these optimizers, or tasks, is drawn and what it is called."""

    def __init__(self, labels: Iterable[str], names: Names | None = None) -> None:
        self.names = names or Names()
        self._places = {label: at for at, label in enumerate(labels)}

    def __getitem__(self, label: str) -> Look:
        """No two of the first 64 have both their colour and their dashes in common."""
        turn, at = divmod(self._places[label], len(COLOURS))
        dashes = _DASHES[(at + turn) % len(_DASHES)]
        return {"color": COLOURS[at], "linestyle": (0, dashes) if dashes else "-"}

    def name(self, label: str, text: str = "") -> str:
        """For a figure, the label's name; or `text`, which starts with the label, renamed."""
        return self.names.drawn(label, text)


@contextmanager
def for_page() -> Iterator[None]:
    """Our look, whatever the user's own matplotlib settings are, and without changing them."""
    ours = _TASTE | _SCREEN | _PLAIN_TEXT | {"font.family": [_lean_font(), _FONT]}
    with matplotlib.style.context(["default", ours]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def for_paper() -> Iterator[None]:
    """The user's settings, and ours where theirs are matplotlib's defaults."""
    rc, default = matplotlib.rcParams, matplotlib.rcParamsDefault
    ours = {key: value for key, value in (_TASTE | _PRINT).items() if rc[key] == default[key]}
    base = max(SMALLEST, ours.get("font.size", rc["font.size"]))
    ours |= {key: base * ours[key] for key in _SIZES[3:] if key in ours} | {"font.size": base}
    with matplotlib.rc_context(ours | _PLAIN_TEXT):
        for key in _SIZES:
            rc[key] = max(SMALLEST, FontProperties(size=rc[key]).get_size_in_points())
        # By name, since "serif" may mean another font by the time the figure is saved.
        fonts = [font_manager.findfont(FontProperties(family=[one])) for one in rc["font.family"]]
        families = [font_manager.get_font(font).family_name for font in fonts]
        rc["font.family"] = list(dict.fromkeys([*families, _FONT]))
        yield


@cache
def _lean_font() -> str:
    """The few hundred glyphs of the font that most figures need, as a family of its own.

    Each PDF cuts its glyphs out of the font. With the whole font, that takes as long as drawing.
    """
    options = subset.Options(layout_features=[], legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    options.name_IDs = ["*"]
    source = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    folder = tempfile.mkdtemp(prefix="robustness-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path, family = f"{folder}/lean.ttf", "Robustness Report"
    with subset.load_font(source, options) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(unicodes=range(32, 127), text="βγδλ×²₀–−…≥")
        cutter.subset(font)
        font.save(path)
    font_manager.fontManager.ttflist.append(FontEntry(fname=path, name=family, size="scalable"))
    return family
