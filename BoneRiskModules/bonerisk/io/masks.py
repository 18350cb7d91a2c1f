"""Masks and segmentations."""

from pathlib import Path

import numpy as np

from bonerisk.grid import match_labels, match_mask
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io.images import read_image
from bonerisk.io.nrrd import read_nrrd


def read_mask(path: Path | str, like: Image, segment: str | int | None = None) -> np.ndarray:
    found = read_labels(path)
    chosen = [part.label for part in found.segments if segment is None or str(segment) in (part.name, str(part.label))]
    mask = found.labels.with_voxels(np.isin(found.labels.voxels, chosen))
    return mask.voxels if not mask.has_spacing and mask.shape == like.shape else match_mask(mask, like)


def read_labels(path: Path | str, like: Image | None = None) -> Segmentation:
    labels = read_image(path)
    named = [part for _, part in read_nrrd(Path(path)).segments()] if str(path).endswith(".seg.nrrd") else []
    named = named or [Segment(int(value), str(value), (0.9, 0.8, 0.6)) for value in np.unique(labels.voxels) if value]
    return Segmentation(like.with_voxels(match_labels(labels, like)) if like else labels, tuple(named))
