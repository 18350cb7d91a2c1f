"""Measuring the texture of one region of one image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.image import Image
from bonerisk.texture.features import all_features
from bonerisk.texture.patch import Patch, cut_patch
from bonerisk.texture.planes import Region
from bonerisk.texture.settings import TextureSettings


@dataclass(frozen=True, eq=False)
class Texture:
    """The `features` of a `patch`, and by name the `maps` behind them, which are NaN where they have no value."""

    features: Mapping[str, float]
    maps: Mapping[str, Image]
    patch: Patch
    settings: TextureSettings
    version: str = __version__

    @property
    def row(self) -> dict[str, Any]:
        """Its cells of results.csv."""
        size = self.patch.pixel_size
        height, width = np.multiply(self.patch.grey.shape, size or np.nan)
        return {
            **self.features,
            "region_pixels": self.patch.pixel_count,
            "region_width_mm": width,
            "region_height_mm": height,
            "tilt_deg": self.patch.tilt,
            "pixel_size_mm": size,
            "scale_source": self.patch.scale_source,
        }


def measure(image: Image, region: Region = None, settings: TextureSettings | None = None) -> Texture:
    """Measure a radiograph, or one slice of a volume.

    Parameters
    ----------
    image
        With bone bright.
    region
        A mask on the image's grid, an `Outline` such as `from_corners` gives, or None for all of it.
    """
    settings = settings or TextureSettings()
    patch = cut_patch(image, region, settings, settings)
    found = all_features(patch.grey, settings.scales(patch.pixel_size))
    maps = {name: patch.image.with_voxels(values) for name, values in found.maps.items()}
    return Texture(found.features, maps, patch, settings)
