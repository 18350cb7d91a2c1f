"""From a scan to the bone in it."""

from dataclasses import replace

import numpy as np

from bonerisk.grid import match_labels, respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.imaging.filters import correlate
from bonerisk.imaging.morphology import shrink
from bonerisk.io.values import distinct_values
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.noise import lacks_structure
from bonerisk.trabecular.wholebone.compartments import SMOOTHING, WholeBone, measure_compartments, solid_level
from bonerisk.trabecular.wholebone.envelope import Envelope, find_envelope
from bonerisk.trabecular.wholebone.survey import survey

# Contours are smooth, so a larger scan is averaged down to this many voxels to find them.
_WORKING_VOXELS = 2**25
_BYTES_PER_WORKING_VOXEL = 10
# Shares of a specimen, and of its depths, that no trabecular bone reaches.
_MOSTLY, _ALL = 0.6, 0.9
_WITH_CORTEX = (
    "A bone with a cortex is in view, so its trabecular compartment was measured. --region all takes the box."
)
_WITHOUT_CORTEX = "The specimen does not fill the box, so only its inside was measured. --region all takes the box."
_WITH_NEIGHBOURS = "More than one bone is in view. The largest was taken; crop the scan to measure another."


def find_bone(image: Image, progress: Progress = silent) -> WholeBone | None:
    """The bone or specimen in a grey or binary scan, split into its compartments.

    None if there is nothing to leave out: trabecular bone fills the box, or the box holds a plain
    object without marrow spaces.
    """
    if (seen := survey(image)) is None:
        return None
    # Late, since a cube gets by without scipy.
    from bonerisk.trabecular.wholebone.contour import split

    progress(0, "Finding the outer contour")
    crop = image.crop(seen.box)
    working = _working_copy(crop)
    if (envelope := find_envelope(working.voxels, working.spacing[0], seen.outline_level)) is None:
        return None
    working = working.with_voxels(_dense(working, envelope))

    progress(0.3, "Splitting cortex from trabecular bone")
    if (parts := split(envelope, working.voxels)) is None:
        return None
    labels = np.zeros(image.shape, np.uint8)
    labels[seen.box] = match_labels(working.with_voxels(parts), crop)
    del working, parts

    progress(0.7, "Measuring the compartments")
    bone = measure_compartments(image, labels)
    notes = [_WITH_CORTEX if bone.has_cortex else _WITHOUT_CORTEX, *bone.notes]
    if envelope.has_neighbours:
        notes.append(_WITH_NEIGHBOURS)
    return replace(bone, notes=tuple(notes))


def _dense(working: Image, envelope: Envelope) -> np.ndarray:
    """Which voxels are solid bone. Around a wet specimen in air, the dark rim would make its marrow count too."""
    dense = working.voxels > solid_level(working.voxels, envelope.inside)
    if dense.mean(where=envelope.inside) > _MOSTLY and not distinct_values(working.voxels, 2):
        deep = shrink(envelope.inside, envelope.width / 8)
        if deep.any() and dense.mean(where=deep) > _ALL and not lacks_structure(working, deep):
            return working.voxels > solid_level(working.voxels, deep)
    return dense


def _working_copy(crop: Image) -> Image:
    """The scan in cubic voxels, not too many, and with its noise damped."""
    is_sharp = distinct_values(crop.voxels, 2)
    finest, volume = min(crop.spacing), crop.voxels.size * crop.voxel_volume
    size = finest * np.ceil((volume / _WORKING_VOXELS) ** (1 / 3) / finest)
    require_memory(volume / size**3 * _BYTES_PER_WORKING_VOXEL + crop.voxels.size, "Finding the bone's contours")
    if size > finest:
        crop = coarsened(crop, 1.01 * size)
    if not np.allclose(crop.spacing, size, rtol=0.01):
        crop = respace(crop, size)
    return crop if is_sharp else crop.with_voxels(correlate(crop.voxels, SMOOTHING))
