"""Slices with overlays, drawn with Pillow: fast enough to make one for every scan of a study."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from bonerisk.image import Vector
from bonerisk.report.blocks import Picture

Overlay = tuple[np.ndarray, Vector]

# Dark violet through red to pale yellow, rising steadily in lightness.
HEAT = np.array([(20, 10, 70), (110, 25, 125), (205, 60, 95), (250, 150, 40), (250, 250, 170)])
_LEGEND_HEIGHT = 30


def slice_picture(
    grey: np.ndarray,
    caption: str = "",
    *,
    step: Sequence[float] = (1.0, 1.0),
    window: tuple[float, float] | None = None,
    fills: Sequence[Overlay] = (),
    outlines: Sequence[Overlay] = (),
    heat: np.ndarray | None = None,
    heat_range: tuple[float, float] | None = None,
    heat_unit: str = "",
    size: int = 420,
) -> Picture:
    """Draw a 2D array, first row on top, in its true proportions and `size` pixels along its longer side.

    `step` is the pixel size as (row, column). `fills` and `outlines` pair a mask with a colour from
    0 to 1. `heat` is a map that is shown wherever it is not NaN, above its colour legend.
    """
    extent = np.multiply(grey.shape, step)
    shape = np.maximum(1, np.round(extent * size / extent.max())).astype(int)
    nearest = np.ix_(*(((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(shape, grey.shape, strict=True)))

    values = np.asarray(grey[nearest], np.float32)
    level = np.nan_to_num(_scaled(values, window or _robust_range(values)))
    rgb = np.repeat(level[..., None] * 255, 3, axis=2)
    for mask, color in fills:
        inside = mask[nearest] != 0
        rgb[inside] = 0.55 * rgb[inside] + 0.45 * 255 * np.array(color)
    if heat is not None:
        mapped = np.asarray(heat[nearest], np.float32)
        heat_range = heat_range or _robust_range(mapped)
        known = np.isfinite(mapped)
        rgb[known] = _heat_colors(_scaled(mapped[known], heat_range))
    for mask, color in outlines:
        rgb[_border(mask[nearest] != 0)] = 255 * np.array(color)

    picture = Pillow.fromarray(rgb.astype(np.uint8))
    if heat_range is not None:
        picture = _with_legend(picture, heat_range, heat_unit)
    encoded = io.BytesIO()
    picture.save(encoded, "jpeg", quality=88, subsampling=0)
    return Picture(encoded.getvalue(), caption, "jpeg")


def _robust_range(values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    if not known.size:
        return 0.0, 1.0
    low, high = np.percentile(known[:: 1 + known.size // 20_000], [0.5, 99.5])
    return (low, high) if high > low else (known.min(), known.max())


def _scaled(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.clip((values - limits[0]) / ((limits[1] - limits[0]) or 1), 0, 1)


def _heat_colors(levels: np.ndarray) -> np.ndarray:
    stops = np.linspace(0, 1, len(HEAT))
    return np.stack([np.interp(levels, stops, channel) for channel in HEAT.T], axis=-1)


def _border(mask: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 1, mode="edge")
    return mask & ~(padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])


def _with_legend(picture: Pillow.Image, limits: tuple[float, float], unit: str) -> Pillow.Image:
    width, height = max(picture.width, 140), picture.height
    canvas = Pillow.new("RGB", (width, height + _LEGEND_HEIGHT), "white")
    canvas.paste(picture)
    bar = np.tile(_heat_colors(np.linspace(0, 1, width)).astype(np.uint8), (9, 1, 1))
    canvas.paste(Pillow.fromarray(bar), (0, height + 3))
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(14)
    for x, anchor, text in (
        (0, "la", f"{limits[0]:.3g}"),
        (width / 2, "ma", unit),
        (width, "ra", f"{limits[1]:.3g}"),
    ):
        pen.text((x, height + 13), text, "black", font, anchor)
    return canvas
