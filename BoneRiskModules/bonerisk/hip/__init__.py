"""Hip CT: femur segmentation, bone density, registration, and risk by similarity to a library (Li et al. 2009)."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.hip.aligning import align_files as align_files
    from bonerisk.hip.densities import measure as measure
    from bonerisk.hip.finding import find_femurs as find_femurs
    from bonerisk.hip.measuring import measure_files as measure_files
    from bonerisk.hip.registration import assess as assess
    from bonerisk.hip.registration import register as register
    from bonerisk.hip.scoring import score_files as score_files
    from bonerisk.hip.settings import AlignSettings as AlignSettings
    from bonerisk.hip.settings import HipScoreSettings as HipScoreSettings
    from bonerisk.hip.settings import HipSettings as HipSettings
    from bonerisk.hip.settings import HipTrainSettings as HipTrainSettings
    from bonerisk.hip.training import train_model as train_model

__getattr__, __all__ = lazy_exports(__name__, __file__)
