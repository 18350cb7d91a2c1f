"""What every segmentation method returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Segmented:
    """A bone mask and how the method came by it.

    Attributes
    ----------
    bone
        Boolean, on the image's grid.
    figures
        More cells for results.csv.
    details
        More for summary.json.
    notes
        What the user should know before trusting the mask.
    maps
        Intermediate images by name, on the same grid.
    """

    bone: np.ndarray
    figures: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)
