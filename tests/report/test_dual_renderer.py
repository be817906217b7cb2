"""One pass over a figure gives what matplotlib's own two would."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.patheffects import withStroke
from PIL import Image, ImageFilter

from robustness.report.cells import fill
from robustness.report.dual_renderer import DPI, pixels_and_pdf
from robustness.report.layout import arrange, chart
from robustness.report.lettering import formula
from robustness.report.style import for_page


def everything():
    """A figure with each kind of mark that reports have."""
    generator, sides = np.random.default_rng(0), np.arange(7.0)
    cells, lines = (axes := chart(1, 2, f"Title with {formula('x_1^2')} and γ")).flat
    colours = colormaps["viridis"](generator.integers(0, 4, (6, 6)) / 3, bytes=True)
    colours[0, :3] = 0
    fill(cells, sides, sides, colours, seam=0.25)
    cells.patch.set(hatch="////", edgecolor="grey")
    cells.plot([3], [3], "wo", ms=11, path_effects=[withStroke(linewidth=4, foreground="red")])
    cells.set(xlim=(0, 6), ylim=(0, 6), ylabel="upright")
    tint = generator.integers(0, 2, (6, 6, 1)).astype(np.uint8) * np.uint8([255, 0, 0, 90])
    fill(lines, sides + 1, sides, tint)
    (line,) = lines.plot([0.1, 2, 90], [1, 5, -9], "k--", marker="x", linewidth=3)
    lines.fill_between([1, 3], 0, [1, 9], alpha=0.4)
    lines.scatter(*generator.uniform(1, 6, (2, 20)), 60, generator.random((20, 3)))
    lines.set(xscale="log", xlim=(1, 7), ylim=(0, 6))
    bar = cells.figure.colorbar(
        ScalarMappable(), cells.figure.add_axes((0, 0, 1, 1)), orientation="horizontal"
    )
    bar.solids.set(rasterized=False, edgecolor="face")
    return arrange(axes, {"a line": line}, bar=bar)


def saved(kind):
    everything().savefig(file := io.BytesIO(), format=kind, dpi=DPI)
    return file.getvalue()


def difference(*images):
    """The largest, once a shift of a pixel is blurred away. A missing letter makes about 40."""
    one, other = (np.int16(im.convert("RGB").filter(ImageFilter.GaussianBlur(4))) for im in images)
    return abs(one - other).max()


@pytest.fixture(scope="module")
def both():
    with for_page():
        return pixels_and_pdf(everything())


def test_the_pixels_are_those_of_a_png(both):
    with for_page():
        assert difference(Image.fromarray(both[0]), Image.open(io.BytesIO(saved("png")))) < 35


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler")
def test_the_pdf_shows_what_matplotlibs_own_does(both):
    with for_page():
        files = both[1], saved("pdf")
    shown = [subprocess.check_output(["pdftoppm", "-png"], input=one) for one in files]
    assert difference(*(Image.open(io.BytesIO(one)) for one in shown)) < 20
