"""Spines as small vector pictures. They are plain enough to need no plotting library, which Slicer lacks."""

from collections.abc import Sequence
from html import escape

import numpy as np

from bonerisk.io.landmarks.record import Landmarks
from bonerisk.report.charts import COLORS
from bonerisk.spine.geometry import OUTLINE, depths, median
from bonerisk.spine.procrustes import as_complex

# Grades 0 to 3, then no grade.
GRADE_COLORS = ("#1b9e77", "#e6ab02", "#e6671a", "#d7191c", "#8c8c8c")
_SHAPE_COLORS = (COLORS[0], COLORS[-1], COLORS[1], COLORS[2])
_RING = 'r="6" fill="none" stroke="#f08a24" stroke-width="3"'
_MARGIN, _LINE = 10, 13


def grade_color(grade: float | None) -> str:
    return GRADE_COLORS[-1 if grade is None or np.isnan(grade) else int(grade)]


def spine_svg(
    points: np.ndarray,
    colors: Sequence[str],
    captions: Sequence[str],
    ghost: np.ndarray | None = None,
    text_width: int = 130,
    body: float = 46,
    marked: complex | None = None,
) -> bytes:
    """Draw upright vertebrae (level, point), each with its caption, over the dashed outlines of `ghost`.

    A vertebra is about `body` pixels deep, and the point `marked` gets a ring.
    """
    known = points[np.isfinite(points)]
    depth = median(depths(points))
    scale = body / (depth if depth > 0 else max(np.ptp(known.real), np.ptp(known.imag)) or 1)
    known = np.append(known, _rows(ghost))
    corner = known.real.min() + 1j * known.imag.max()

    def on_page(values: np.ndarray) -> np.ndarray:
        return ((values - corner) * scale).conj() + _MARGIN * (1 + 1j)

    parts = [_outline(row, 'fill="none" stroke="#777" stroke-dasharray="3 2"') for row in on_page(_rows(ghost))]
    for row, color, caption in zip(on_page(points), colors, captions, strict=True):
        if not (placed := row[np.isfinite(row)]).size:
            continue
        parts.append(_outline(row, f'fill="{color}" fill-opacity=".25" stroke="{color}" stroke-width="1.5"'))
        parts += [f'<circle cx="{point.real:.1f}" cy="{point.imag:.1f}" r="1.8" fill="{color}"/>' for point in placed]
        x, y = placed.real.max() + 8, placed.imag.mean() + 4
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}" font-size="{_LINE}">{escape(caption)}</text>')
    if marked is not None:
        (ring,) = on_page(np.array([marked]))
        parts.append(f'<circle cx="{ring.real:.1f}" cy="{ring.imag:.1f}" {_RING}/>')
    far = on_page(known)
    width, height = far.real.max() + text_width, far.imag.max() + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="sans-serif" fill="#333">'
        f'<rect width="{width:.0f}" height="{height:.0f}" fill="#fff"/>{"".join(parts)}</svg>'
    ).encode()


def risk_shape_svgs(shapes: Sequence[Landmarks], body: float = 46) -> list[bytes]:
    """The low-risk, mean and high-risk shapes, or others after them, each over the mean."""
    spines = [as_complex(shape.points)[..., 0] for shape in shapes]
    return [
        spine_svg(points, [color] * len(points), shapes[0].levels, spines[1], 45, body)
        for points, color in zip(spines, _SHAPE_COLORS, strict=False)
    ]


def _rows(points: np.ndarray | None) -> np.ndarray:
    return np.empty((0, 6), complex) if points is None else points


def _outline(points: np.ndarray, style: str) -> str:
    if np.isnan(points).any():
        return ""
    corners = " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points[OUTLINE[:-1]])
    return f'<polygon points="{corners}" stroke-linejoin="round" {style}/>'
