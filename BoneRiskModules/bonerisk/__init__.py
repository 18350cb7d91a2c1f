"""From bone images to measurements and validated fracture-risk scores. For research, not diagnosis."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bonerisk.errors import BoneRiskError as BoneRiskError
    from bonerisk.image import Image as Image
    from bonerisk.io import read_image as read_image

__getattr__, __all__ = lazy_exports(__name__, __file__)
