"""The form's pictures, as rich text for a label."""

import base64
import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.io.landmarks.record import LEVELS, POINTS, Landmarks
from bonerisk.spine.builtin import shape_prior
from bonerisk.spine.drawing import grade_color, risk_shape_svgs, spine_svg
from bonerisk.spine.geometry import standing
from bonerisk.spine.morphometry import Morphometry
from bonerisk.spine.procrustes import as_complex
from bonerisk.spine.proposal import PRIOR_LEVELS

_HEIGHT = 220
_TEXT_WIDTH = 112
_RISKS = {"low risk": _("Low risk"), "mean": _("Mean"), "high risk": _("High risk")}


def nextPointDiagram(levels: Sequence[str], level: str, point: int) -> str:
    """An ordinary spine that faces right, with a ring around the point to click."""
    ordinary = as_complex(shape_prior().mean).reshape(-1, len(POINTS))
    # The model starts at T4, so higher levels borrow the shapes below.
    shift = max(0, LEVELS.index(PRIOR_LEVELS[0]) - LEVELS.index(levels[0]))
    rows = [LEVELS.index(name) + shift - LEVELS.index(PRIOR_LEVELS[0]) for name in levels]
    step = ordinary[-1].mean() - ordinary[-2].mean()
    points = np.array([ordinary[min(row, len(ordinary) - 1)] + step * max(0, row - len(ordinary) + 1) for row in rows])
    points = standing(points.ravel()).reshape(points.shape)
    marked = points[levels.index(level), point]
    return _image(
        spine_svg(points, [grade_color(None)] * len(levels), levels, None, _TEXT_WIDTH, _body(levels), marked)
    )


def gradesDiagram(result: Morphometry, colors: Sequence[str]) -> str:
    points, levels = result.spines.points[0], result.spines.annotations[0].levels
    if not np.isfinite(points).all(axis=1).any():
        return ""
    return _image(spine_svg(points, colors, result.captions(0), None, _TEXT_WIDTH, _body(levels)))


def riskShapesDiagram(rows: Sequence[Mapping[str, Any]]) -> str:
    """From the rows of a model's shapes.csv."""
    shapes = []
    for name in dict.fromkeys(row["subject"] for row in rows):
        own = [row for row in rows if row["subject"] == name]
        points = np.array([[[row[f"{point}_{axis}"] for axis in "xy"] for point in POINTS] for row in own])
        shapes.append(Landmarks(name, tuple(row["level"] for row in own), points))
    cells = (
        f"<td>{_image(svg)}<br>{html.escape(_RISKS[shape.subject])}</td>"
        for shape, svg in zip(shapes, risk_shape_svgs(shapes, _body(shapes[0].levels)), strict=True)
    )
    return f"<table><tr>{''.join(cells)}</tr></table>"


def _body(levels: Sequence[str]) -> float:
    return float(np.clip(_HEIGHT / len(levels), 18, 42))


def _image(svg: bytes) -> str:
    return f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
