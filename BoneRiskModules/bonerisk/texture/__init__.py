"""Radiograph texture: fractal, lacunarity, entropy, co-occurrence and wavelet features, and scores from them."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.texture.commands import measure_files as measure_files
    from bonerisk.texture.commands import score_files as score_files
    from bonerisk.texture.commands import train_model as train_model
    from bonerisk.texture.measuring import Texture as Texture
    from bonerisk.texture.measuring import measure as measure
    from bonerisk.texture.outlines import Outline as Outline
    from bonerisk.texture.outlines import from_corners as from_corners
    from bonerisk.texture.settings import TextureScoreSettings as TextureScoreSettings
    from bonerisk.texture.settings import TextureSettings as TextureSettings
    from bonerisk.texture.settings import TextureTrainSettings as TextureTrainSettings

__getattr__, __all__ = lazy_exports(__name__, __file__)
