"""Attention as one picture: for each kind, a row of heat maps a layer and a column a head.

Everything is placed by hand, in units of one cell, so that labels keep their size at any length.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len

from transformer.display import fonts
from transformer.display.heads import TITLES, Heads, labels_of
from transformer.errors import require

CELL = 0.16  # The side of one token's cell, in inches.
DPI = 110
MOST_PIXELS = 80_000_000
CAPTION = 12  # The width of a head's caption, in cells.
HEADING, ABOVE = 2.5, 2.5  # The cells above a kind of attention, and above each of its rows.


def figure(kinds: dict[str, Heads]) -> Figure:
    advice = "The picture shows codes instead. Add a font to font.family in your matplotlibrc."
    codes = {ord(c): f"[U+{ord(c):04X}]" for c in fonts.missing(labels_of(kinds), advice)}
    kinds = {
        kind: heads._replace(
            queries=[text.translate(codes) for text in heads.queries],
            keys=[text.translate(codes) for text in heads.keys],
        )
        for kind, heads in kinds.items()
    }
    left = max(_room(heads.queries) for heads in kinds.values())
    width = max(36, left + max(len(x.heads) * _pitch(x)[0] for x in kinds.values()) + 5)
    heights = [HEADING + len(heads.layers) * _pitch(heads)[1] for heads in kinds.values()]
    pixels = width * sum(heights) * (CELL * DPI) ** 2
    require(
        pixels <= MOST_PIXELS,
        f"This picture would have {pixels / 1e6:,.0f} million pixels. Choose a --kind, --layer "
        "or --head, or write an .html page.",
    )

    result = Figure((CELL * width, CELL * sum(heights)), DPI)
    axes = result.add_axes((0, 0, 1, 1))
    text = partial(axes.text, family=fonts.families(), size=8, parse_math=False, usetex=False)
    for (kind, heads), top in zip(kinds.items(), np.cumsum([0, *heights]), strict=False):
        text(0.5, top + 1.7, TITLES[kind], size=10)
        _draw(axes, text, heads, left, top + HEADING)
    scale = axes.inset_axes((width - 4.5, HEADING + ABOVE, 0.8, 3.5), transform=axes.transData)
    result.colorbar(axes.images[0], scale, ticks=[0, 0.5, 1]).ax.tick_params(labelsize=8)
    axes.set(xlim=(0, width), ylim=(sum(heights), 0))
    axes.set_axis_off()
    return result


def _draw(axes: Axes, text: Callable[..., Any], heads: Heads, left: float, top: float) -> None:
    across, down = _pitch(heads)
    entropy, distance = heads.entropy, heads.distance
    rows, columns = len(heads.queries), len(heads.keys)
    for i, j in np.ndindex(entropy.shape):
        x, y = left + j * across, top + i * down + ABOVE
        extent = x, x + columns, y + rows, y
        style: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
        axes.imshow(heads.weights[i, j], extent=extent, **style)
        axes.add_patch(Rectangle((x, y), columns, rows, fill=False, color="0.7", lw=0.5))
        text(x, y - 1.3, f"layer {heads.layers[i]}, head {heads.heads[j]}")
        text(x, y - 0.4, f"entropy {entropy[i, j]:.2f}, distance {distance[i, j]:.1f}", c="0.35")
        for k, label in enumerate(heads.keys):
            text(x + k + 0.5, y + rows + 0.3, **_downwards(label), ha="center", va="top")
        for k, label in enumerate(heads.queries if j == 0 else ()):
            text(x - 0.3, y + k + 0.5, label, ha="right", va="center")


def _downwards(label: str) -> dict[str, Any]:
    """Returns how to draw a column's label. Wide characters, such as Chinese, stay upright."""
    letters = label.lstrip("▁")
    if letters and all(cell_len(letter) == 2 for letter in letters):
        # Above a Chinese word, the mark of a space would read as the character for "one".
        return {"s": "\n".join(label.replace("▁", "␣")), "linespacing": 1.0}
    return {"s": label, "rotation": 90}


def _pitch(heads: Heads) -> tuple[float, float]:
    """Returns the cells from one heat map to the next, across and down."""
    return max(len(heads.keys), CAPTION) + 1, ABOVE + len(heads.queries) + _room(heads.keys)


def _room(labels: Sequence[str]) -> float:
    return 1 + 0.5 * max(map(cell_len, labels))
