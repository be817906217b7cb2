"""One pass over a figure gives what matplotlib's own two would."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib import colormaps, rc_context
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
    fill(cells, sides, sides, colours)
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


def difference(*images, slack=0):
    """The largest, once a shift of a pixel is blurred away and each square of 16 pixels may move
    up or down by `slack`."""
    one, other = (np.int16(im.convert("RGB").filter(ImageFilter.GaussianBlur(4))) for im in images)
    worst = []
    for shift in range(-slack, slack + 1):
        gaps = abs(one - np.roll(other, shift, axis=0)).reshape(len(one), -1)
        gaps = np.maximum.reduceat(gaps, range(0, len(gaps), 16))
        worst.append(np.maximum.reduceat(gaps, range(0, gaps.shape[1], 16 * 3), axis=1))
    return np.min(worst, axis=0).max()


@pytest.fixture(scope="module")
def both():
    with for_page():
        return pixels_and_pdf(everything())


def test_the_pixels_are_those_of_a_png(both):
    """Before 3.11, matplotlib sets a line two pixels lower in its PNG than in its own PDF."""
    with for_page(), rc_context({"text.hinting": "no_hinting"}):
        png = Image.open(io.BytesIO(saved("png")))
    spoilt = both[0].copy()
    spoilt[:40, np.flatnonzero(spoilt[:40, :, 0].min(axis=0) < 128)[-1] - 12 :] = 255
    whole, without_a_letter = (
        difference(Image.fromarray(one), png, slack=3) for one in (both[0], spoilt)
    )
    assert whole < 20 < without_a_letter


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler")
def test_the_page_does_not_show_between_cells():
    ax, sides = chart(1, 1, width=2).item(), np.arange(10.0)
    shades = np.random.default_rng(0).integers(0, 3, (9, 9))
    fill(ax, sides, sides, np.uint8([[0, 0, shade, 255] for shade in range(3)])[shades])
    ax.set(xlim=(0, 9), ylim=(0, 9))
    ax.figure.savefig(plain := io.BytesIO(), format="pdf")
    for pdf in plain.getvalue(), pixels_and_pdf(ax.figure)[1]:
        for dpi in "50", "72", "110":
            png = subprocess.check_output(["pdftoppm", "-png", "-r", dpi], input=pdf)
            assert np.asarray(Image.open(io.BytesIO(png)))[3:-3, 3:-3].max() < 8


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler")
def test_the_pdf_shows_what_matplotlibs_own_does(both):
    with for_page():
        files = both[1], saved("pdf")
    shown = [subprocess.check_output(["pdftoppm", "-png"], input=one) for one in files]
    assert difference(*(Image.open(io.BytesIO(one)) for one in shown)) < 20
