"""The three slices through the middle of a region that reports show."""

from dataclasses import dataclass, replace

import numpy as np

from bonerisk.grid import bounding_box, resample
from bonerisk.image import Image


@dataclass(frozen=True, eq=False)
class View:
    """A copy of the slice across one array axis, as an image one voxel thick."""

    axis: int
    grey: Image

    @property
    def caption(self) -> str:
        return f"Across {'zyx'[self.axis]}"

    @property
    def step(self) -> list[float]:
        return np.delete(self.grey.step, self.axis).tolist()

    def of(self, image: Image) -> np.ndarray:
        """The same slice of an image on any grid, in 2D."""
        return resample(image, self.grey, order=0).voxels.squeeze(self.axis)


def take_views(image: Image, region: np.ndarray | None) -> list[View]:
    """The slices show the region and a tenth of its width around it."""
    box = tuple(map(slice, (0, 0, 0), image.shape))
    if region is not None:
        box = bounding_box(region, np.array(region[bounding_box(region)].shape) // 10)
    views = []
    for axis in range(3):
        middle = (box[axis].start + box[axis].stop) // 2
        cut = image.crop((*box[:axis], slice(middle, middle + 1), *box[axis + 1 :]))
        views.append(View(axis, replace(cut, voxels=cut.voxels.copy())))
    return views
