"""The pictures of the hip reports. Every femur is shown as a left one, upright, so that all can be compared."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bonerisk.hip.anatomy import NECK, REGIONS
from bonerisk.hip.calibration import DensityScale
from bonerisk.hip.densities import Hip
from bonerisk.hip.femur import Femur
from bonerisk.hip.projection import PIXEL_MM
from bonerisk.image import Image
from bonerisk.imaging.motions import carry, unit
from bonerisk.imaging.sampling import sample
from bonerisk.report.blocks import Picture
from bonerisk.report.charts import chart
from bonerisk.report.pictures import slice_picture

OUTLINE = (1.0, 0.55, 0.0)
_WINDOW = (-150, 900)
_PIXEL_MM = 0.4
# In pixels: how wide a report shows each view, and how large it is drawn there and on a contact sheet.
VIEW_WIDTH, _VIEW_SIZE, _THUMBNAIL_SIZE = 210, 300, 220
_VIEWS = ("In the plane of neck and shaft", "Along the neck, from above", "Across the neck")


def _views(femur: Femur, thumbnail: bool) -> dict[str, np.ndarray]:
    """The LPS points of three sections as (row, column, 3), by caption. A thumbnail shows only the first."""
    anatomy = femur.anatomy
    lateral, behind, up, head = anatomy.frame(femur.side)[:3].T
    axis, radius = anatomy.neck_axis, anatomy.radius
    upper = up - axis * (up @ axis)
    # Each one's centre, its ways to the right and down, and its width in head radii.
    planes = [
        (head + radius * (0.9 * lateral - 1.1 * up + 0.15 * behind), lateral, -up, 5.2),
        # Just above the axis, along which two regions meet.
        (head + radius * axis + upper, axis, behind, 5.2),
        (anatomy.neck, behind, -unit(upper), 3.2),
    ]
    views = {}
    for caption, (centre, right, down, width) in zip(_VIEWS, planes[:1] if thumbnail else planes, strict=False):
        steps = np.arange(-width * radius / 2, width * radius / 2, _PIXEL_MM)
        views[caption] = centre + steps[:, None] * right + steps[:, None, None] * down
    return views


def region_pictures(hip: Hip, thumbnail: bool = False) -> list[Picture]:
    """Sections with the femur and its regions outlined, and the neck tinted."""
    pictures, size = [], _THUMBNAIL_SIZE if thumbnail else _VIEW_SIZE
    for caption, points in _views(hip.femur, thumbnail).items():
        inside = sample(hip.stored.with_voxels(hip.inside), points) > 0.5
        labels = np.zeros(inside.shape, np.uint8)
        labels[inside] = hip.femur.anatomy.regions(points[inside])
        outlines = [(inside, (1.0, 1.0, 1.0)), *((labels == region.label, region.color) for region in REGIONS)]
        # The last view is all neck.
        fills = [] if caption == _VIEWS[-1] else [(labels == NECK, REGIONS[NECK - 1].color)]
        grey = sample(hip.stored, points)
        pictures.append(slice_picture(grey, caption, window=_WINDOW, outlines=outlines, fills=fills, size=size))
    return pictures


def projection_picture(hip: Hip) -> Picture:
    """The simulated DXA with its regions."""
    areal, labels = hip.projection.areal, hip.projection.regions
    outlines = [(labels == region.label, region.color) for region in REGIONS[1:]]
    caption = "Simulated DXA" if hip.scale else "Projection, uncalibrated"
    window = (0.0, float(np.nanpercentile(areal, 99)))
    return slice_picture(
        np.nan_to_num(areal), caption, step=(PIXEL_MM,) * 2, window=window, outlines=outlines, size=_VIEW_SIZE
    )


def overlay_pictures(femur: Femur, reference: Femur, matrix: np.ndarray, thumbnail: bool = False) -> list[Picture]:
    """The registered scan under the reference's outline."""
    return [
        slice_picture(
            sample(femur.image, carry(matrix, points)),
            caption,
            window=_WINDOW,
            outlines=[(reference.holds(points), OUTLINE)],
            size=_THUMBNAIL_SIZE if thumbnail else _VIEW_SIZE,
        )
        for caption, points in _views(reference, thumbnail).items()
    ]


def map_picture(
    values: Image,
    region: Image,
    caption: str,
    legend: str,
    row: int,
    limits: tuple[float, float] | None = None,
    outline: Image | None = None,
) -> Picture:
    """The coronal slice `row` of a map in the standard pose. Without `limits` it is signed, with blue below 0."""
    reach = float(np.percentile(abs(values.voxels[region.voxels]), 99.9)) or 1.0
    colors = {"cmap": "gray" if limits else "RdBu_r", "clim": limits or (-reach, reach)}

    def draw(axes: Any) -> None:
        inside = region.voxels[:, row]
        shown = axes.imshow(np.where(inside, values.voxels[:, row], np.nan), origin="lower", **colors)
        axes.contour(inside, [0.5], colors="grey", linewidths=0.8)
        if outline and outline.voxels[:, row].any():
            axes.contour(outline.voxels[:, row], [0.5], colors="black", linewidths=1.4)
        axes.set_axis_off()
        axes.figure.colorbar(shown, label=legend, shrink=0.75)

    return chart(draw, caption, (3.8, 3.2))


def calibration_pictures(scale: DensityScale) -> list[Picture]:
    """The rods as they were found, and their line."""
    if not scale.rods:
        return []
    rods = scale.rods
    low, high = rods.centres.min(axis=0) - 40 / rods.step, rods.centres.max(axis=0) + 40 / rods.step
    box = tuple(map(slice, low.clip(0).astype(int), high.astype(int)))
    window = (float(rods.values.min()) - 150, float(rods.values.max()) + 50)
    found = slice_picture(
        rods.section[box],
        "The rods' cores",
        step=rods.step.tolist(),
        window=window,
        outlines=[(rods.cores()[box], OUTLINE)],
    )
    draw = partial(_draw_line, scale, scale.facts["rod_densities"], rods.values)
    return [found, chart(draw, f"R² {scale.facts['r_squared']:.4f}", (3.8, 2.8))]


def _draw_line(scale: DensityScale, densities: Sequence[float], values: np.ndarray, axes: Any) -> None:
    axes.plot(values, scale(values), color="grey")
    axes.plot(values, densities, "o")
    axes.set(xlabel="Voxel value", ylabel=f"mg {scale.material}/cm³")
