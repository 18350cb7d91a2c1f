"""One scan's part of the report."""

from typing import Any

import numpy as np

from bonerisk.image import Image
from bonerisk.report.blocks import Block, Gallery, Picture, Section, Text
from bonerisk.report.charts import chart
from bonerisk.report.pictures import slice_picture
from bonerisk.trabecular.pipeline import REGION, Specimen
from bonerisk.trabecular.views import View

_OUTLINE = (1.0, 0.45, 0.1)
_MAPS = {
    "thickness": ("Thickness", "mm"),
    "separation": ("Separation", "mm"),
    "bv_tv": ("BV/TV in a sliding window", ""),
    "anisotropy": ("Anisotropy in a sliding window", ""),
}
_FEATURES = {
    "fch_alpha": "α: smoothed grey value",
    "fch_beta": "β: side of the edges",
    "fch_lambda": "λ: likeness to bone",
}


def thumbnail(specimen: Specimen) -> Picture:
    """For a cohort's overview."""
    return _outlined(specimen, specimen.views[0], 220)


def scan_sections(specimen: Specimen) -> list[Section]:
    """The segmentation, the maps, and what the method saw."""
    method = specimen.details["method_reason"] or f"The method was {specimen.row['method']}."
    legend = "The bone is outlined in orange" + ("." if specimen.region is None else ", and the region in blue.")
    slices = Gallery([_outlined(specimen, view, 340) for view in specimen.views])
    maps = Gallery([_map(specimen, name) for name in _MAPS if name in specimen.images], 220)
    rim = "Thickness and separation are blank near the edge, where the largest sphere is cut off and cannot be known."
    remarks = [Text(rim)] if specimen.settings.thickness == "subvoxel" else []
    return [
        Section("Segmentation", [Text(f"{method} {legend}"), slices]),
        Section("Maps", [maps, *remarks]),
        *specimen.sections,
        *(Section("Inside the method", [block]) for block in _workings(specimen)),
    ]


def _outlined(specimen: Specimen, view: View, size: int) -> Picture:
    outlines = [(view.of(specimen.bone), _OUTLINE)]
    if specimen.region is not None:
        outlines.append((view.of(specimen.bone.with_voxels(specimen.region)), REGION.color))
    return slice_picture(view.of(view.grey), view.caption, step=view.step, outlines=outlines, size=size)


def _map(specimen: Specimen, name: str) -> Picture:
    view, (caption, unit) = specimen.views[0], _MAPS[name]
    values = _slice(specimen, name)
    if specimen.region is not None:
        values *= view.of(specimen.bone.with_voxels(specimen.region))
    heat = np.where(values > 0, values, np.nan)
    return slice_picture(view.of(view.grey), caption, step=view.step, heat=heat, heat_unit=unit, size=360)


def _slice(specimen: Specimen, name: str) -> np.ndarray:
    image = specimen.images[name]
    assert isinstance(image, Image)
    return specimen.views[0].of(image).astype(np.float32)


def _workings(specimen: Specimen) -> list[Block]:
    """FCH's features, or ARG's assessment of each limit."""

    def draw(axes: Any) -> None:
        assessments = np.array(specimen.details["assessments"])
        axes.plot(specimen.details["sd_limits"], np.where(assessments > 0, assessments / assessments.max(), np.nan))
        axes.axvline(specimen.row["arg_sd_limit"], color="grey", linestyle=":")
        axes.set(xlabel="Limit of the region's SD", ylabel="Assessment, relative to the best")

    if "assessments" in specimen.details:
        return [Gallery([chart(draw, "ARG keeps the region with the best assessment.")], 420)]
    step = specimen.views[0].step
    features = [
        slice_picture(_slice(specimen, name), caption, step=step)
        for name, caption in _FEATURES.items()
        if name in specimen.images
    ]
    return [Gallery(features)] if features else []
