"""What a file holds, and the choice among its segments."""

import colorsys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image, Segment, Vector
from bonerisk.io.values import distinct_values

MOST_LABELS = 1000


@dataclass(frozen=True, eq=False)
class Layers:
    """Images on one grid: just one, unless Slicer needed more for segments that overlap.

    `segments` are those that the file names, each with the index of its layer. Without `has_position`, the
    file says nothing of where its voxels lie.
    """

    images: tuple[Image, ...]
    segments: tuple[tuple[int, Segment], ...] = ()
    has_position: bool = True

    @cached_property
    def _values(self) -> list[list[float]]:
        found = []
        for image in self.images:
            image.require_finite()
            values = distinct_values(image.voxels, MOST_LABELS + 1)
            if values is None or (len(values) > 2 and any(value % 1 for value in values)):
                raise InputError("It holds grey values, not labels. Threshold it, or name the mask instead.")
            found.append([value for value in values if value])
        return found

    @property
    def present(self) -> list[tuple[int, Segment]]:
        """The segments that hold voxels. Those of a plain label map are named after their values."""
        if self.segments:
            return [(layer, segment) for layer, segment in self.segments if segment.label in self._values[layer]]
        labels = [round(value) for value in self._values[0]]
        return [(0, Segment(label, str(label), _colour(label))) for label in labels]

    def mask(self, choice: str | int | None) -> np.ndarray:
        """The voxels of a segment, by name or label value; of several, with commas between; or of "all"."""
        chosen = self._choose("" if choice is None else str(choice).strip())
        if len(self.images) == 1 and len(chosen) == len(self._values[0]):
            return self.images[0].voxels != 0
        inside = np.zeros(self.images[0].shape, bool)
        for layer, segment in chosen:
            for plane, labels in zip(inside, self.images[layer].voxels, strict=True):
                plane |= labels == segment.label
        return inside

    def _choose(self, choice: str) -> list[tuple[int, Segment]]:
        present = self.present
        if not present:
            raise InputError("It is empty.")
        if found := self._called(choice):
            return found
        if choice.lower() == "all" or (not choice and len(present) == 1):
            return present
        parts = [self._called(part.strip()) for part in choice.split(",")]
        if all(parts):
            return list({entry for part in parts for entry in part})
        names = ", ".join(repr(segment.name[:80]) if self.segments else segment.name for _, segment in present[:30])
        cause = f"It has no segment {choice!r} with voxels in it" if choice else "It holds several segments"
        raise InputError(f"{cause}. Choose from {names} with --segment, or join them with --segment all.")

    def _called(self, word: str) -> list[tuple[int, Segment]]:
        for spell in (lambda part: part.name, lambda part: part.name.casefold(), lambda part: str(part.label)):
            found = [(layer, segment) for layer, segment in self.present if spell(segment) in (word, word.casefold())]
            if word and len(found) > 1:
                raise InputError(f"Several of its segments answer to {word!r}. Give each its own name, and use that.")
            if word and found:
                return found
        return []


def _colour(label: int) -> Vector:
    """Steps of the golden angle keep the hues of neighbouring labels apart."""
    return colorsys.hsv_to_rgb(label * 0.382 % 1, 0.6, 0.9)
