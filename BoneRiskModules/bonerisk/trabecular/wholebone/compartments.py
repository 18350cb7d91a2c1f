"""A bone's compartments on the scan's own grid, and the figures of its cortex."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.imaging.blocks import central_box
from bonerisk.imaging.filters import gaussian, reaches, separable
from bonerisk.imaging.grey import otsu_threshold, quantile
from bonerisk.imaging.morphology import beside
from bonerisk.io.values import distinct_values
from bonerisk.report.blocks import Gallery, Section, Text
from bonerisk.threads import in_slabs
from bonerisk.trabecular.methods.choice import FINEST_CLINICAL, is_mask, resolution
from bonerisk.trabecular.structure.thickness import local_thickness

TRABECULAR = Segment(1, "Trabecular compartment", (0.34, 0.71, 0.91))
CORTEX = Segment(2, "Cortex", (0.90, 0.62, 0.0))
# Scanco's usual Gaussian, of 0.8 voxels.
SMOOTHING = separable(*[gaussian(0.8, radius=2)] * 3)
# Above this voxel size, slice thickness or blur in mm, pores are lost.
_RESOLVING = 0.2
_LEAST_THICKNESS_VOXELS = 3
# A cortex must be this many blurs thick, and the second number under a blur (mm) that fuses trabeculae to it.
_LEAST_BLURS, _LEAST_FUSING_BLURS, _FUSING = 2.3, 4, 0.55
# The blur is read in a block of this many voxels a side.
_BLUR_BLOCK = 128
# Larger scans are sampled down to this many voxels, for the thickness and for the threshold.
_MOST_THICKNESS_VOXELS, _MOST_LEVEL_VOXELS = 2**25, 4e6


@dataclass(frozen=True, eq=False)
class WholeBone:
    """A bone or a cut specimen that was found in `image`.

    Attributes
    ----------
    labels
        On the image's grid: 1 in the trabecular compartment, 2 in the cortex, otherwise 0.
    row
        Its cells of results.csv.
    """

    image: Image
    labels: np.ndarray
    has_cortex: bool
    row: Mapping[str, float]
    notes: tuple[str, ...]

    @property
    def trabecular(self) -> np.ndarray:
        return self.labels == TRABECULAR.label

    @property
    def cortex(self) -> np.ndarray:
        return self.labels == CORTEX.label

    @property
    def segmentation(self) -> Segmentation:
        return Segmentation(self.image.with_voxels(self.labels), (TRABECULAR, CORTEX)[: 1 + self.has_cortex])

    def sections(self) -> list[Section]:
        from bonerisk.report.pictures import slice_picture

        box = bounding_box(self.labels, np.array(self.labels.shape) // 20)
        pictures = []
        for axis, name in enumerate("zyx"):
            middle = (*box[:axis], (box[axis].start + box[axis].stop) // 2, *box[axis + 1 :])
            fills = [(self.labels[middle] == part.label, part.color) for part in (TRABECULAR, CORTEX)]
            step = np.delete(self.image.step, axis).tolist()
            pictures.append(slice_picture(self.image.voxels[middle], f"Across {name}", step=step, fills=fills))
        legend = (
            "The trabecular compartment is blue and the cortex orange. To correct them, edit compartments.seg.nrrd "
            "and give it as --region."
        )
        return [Section("Compartments", [Text(legend), Gallery(pictures)])]


def measure_compartments(image: Image, labels: np.ndarray) -> WholeBone:
    """The figures of compartments that were found or drawn: `labels` is 1 for trabecular and 2 for cortex."""
    box = bounding_box(labels, 3)
    crop, parts = image.crop(box), labels[box]
    row = _volumes_and_densities(crop, parts)
    if "ct_v_mm3" not in row:
        return WholeBone(image, labels, False, row, ())
    cells, notes = _cortex_figures(crop, parts)
    return WholeBone(image, labels, True, row | cells, tuple(notes))


def solid_level(voxels: np.ndarray, inside: np.ndarray) -> float:
    """What parts bone from marrow in a sharp scan, and the cortex from the rest in a blurred one."""
    sample = (slice(None, None, 1 + int((voxels.size / _MOST_LEVEL_VOXELS) ** (1 / 3))),) * 3
    values = voxels[sample][inside[sample] != 0].astype(np.float32)
    # A solid object is all bone.
    return otsu_threshold(values[None, None]) if np.ptp(values) else float(values[0] + voxels.min()) / 2


def _volumes_and_densities(image: Image, labels: np.ndarray) -> dict[str, float]:
    def totals(start: int, stop: int) -> np.ndarray:
        slab = labels[start:stop]
        masks = (slab == part.label for part in (TRABECULAR, CORTEX))
        return np.array([(np.count_nonzero(m), image.voxels[start:stop].sum(where=m, dtype=float)) for m in masks])

    trabecular, cortex = np.sum(in_slabs(totals, len(labels), 4), axis=0)
    parts = {"tt": trabecular + cortex, "ct": cortex, "tb": trabecular} if cortex[0] else {"tb": trabecular}
    row = {f"{name}_v_mm3": float(count * image.voxel_volume) for name, (count, _) in parts.items()}
    if line := image.calibration:
        row |= {f"{name}_bmd_mg_cm3": float(line.slope * s / n + line.intercept) for name, (n, s) in parts.items()}
    return row


def _porosity(image: Image, labels: np.ndarray) -> float:
    """The share of the cortex that is not bone.

    Surface voxels are left out: they are part soft tissue or marrow, and no pores.
    """
    level = solid_level(image.voxels, labels)
    is_sharp = distinct_values(image.voxels, 2)
    bone = image.voxels > level if is_sharp else reaches(image.voxels, SMOOTHING, level)
    deep = ~beside(labels != CORTEX.label)
    total = np.count_nonzero(deep)
    return float(1 - np.count_nonzero(deep & bone) / total) if total else math.nan


def _cortex_figures(image: Image, labels: np.ndarray) -> tuple[dict[str, float], list[str]]:
    """Ct.Th and Ct.Po, blanks for what the scan does not resolve, and why."""
    cortex = labels == CORTEX.label
    if blur := _blur(image, cortex):
        # A blur leaves a thick wall's surface halfway between its plateau and the marrow.
        plateau, marrow = quantile(image.voxels, cortex, 0.9), quantile(image.voxels, labels == TRABECULAR.label, 0.1)
        cortex &= image.voxels >= (plateau + marrow) / 2
    stride = int(np.ceil((labels.size / _MOST_THICKNESS_VOXELS) ** (1 / 3)))
    thickness = local_thickness(cortex[::stride, ::stride, ::stride], stride * image.step).mean
    if thickness < blur * (_LEAST_FUSING_BLURS if blur > _FUSING else _LEAST_BLURS):
        blanks = ["ct_th_mm", "ct_po", "ct_v_mm3", *(["ct_bmd_mg_cm3"] if image.calibration else [])]
        note = "The cortex is too thin for the scan's blur, which would widen it. Its own figures are left blank."
        return dict.fromkeys(blanks, math.nan), [note]
    notes = []
    if thickness < _LEAST_THICKNESS_VOXELS * max(image.spacing):
        notes.append(f"The cortex is under {_LEAST_THICKNESS_VOXELS} voxels thick, so its figures are rough.")
    if not blur and resolution(image) <= _RESOLVING:
        return {"ct_th_mm": thickness, "ct_po": _porosity(image, labels)}, notes
    notes.append("The scan does not resolve the cortex's pores, so Ct.Po is left blank.")
    return {"ct_th_mm": thickness, "ct_po": math.nan}, notes


def _blur(image: Image, cortex: np.ndarray) -> float:
    """In mm, or 0 in a scan that resolves the cortex. A thin cortex's edges look sharp, but none beats two pixels."""
    if resolution(image) <= FINEST_CLINICAL or is_mask(image):
        return 0
    from bonerisk.trabecular.clinical.edges import edge_width

    width = edge_width(image.crop(central_box(cortex, _BLUR_BLOCK)))
    return max(width, 2 * min(image.spacing)) if width > _RESOLVING else 0
