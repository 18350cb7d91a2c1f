"""Plots, in one style. matplotlib takes half a second to import, so only a plot that is drawn pays for it."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from bonerisk.report.blocks import Picture

# Okabe and Ito's colours, which colour-blind readers can tell apart. Controls take the first, cases the second.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def chart(draw: Callable[[Any], object], caption: str, size: tuple[float, float] = (4.4, 3.3)) -> Picture:
    """Call `draw(axes)` on new matplotlib axes of `size` inches. The SVG, whose text can be edited, suits a paper."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style: Any = {
        "axes.prop_cycle": cycler(color=COLORS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "font.size": 10,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "bonerisk",
        "text.parse_math": False,
    }
    with rc_context(style):
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.add_subplot())
        drawing = io.BytesIO()
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    return Picture(drawing.getvalue(), caption, "svg+xml")


def bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Edges for a histogram. Values that differ by rounding alone share a bin."""
    room = 0.0 if np.ptp(values) > 1e-6 * abs(values).max() else 0.01 * abs(values).max() or 0.5
    return np.linspace(values.min() - room, values.max() + room, count + 1)
