"""Vertebral morphometry, and fracture risk from the spine's shape, from six points on each vertebra."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.spine.commands import measure_files as measure_files
    from bonerisk.spine.commands import score_files as score_files
    from bonerisk.spine.commands import train_model as train_model
    from bonerisk.spine.inputs import read_study as read_study
    from bonerisk.spine.morphometry import Morphometry as Morphometry
    from bonerisk.spine.morphometry import measure as measure
    from bonerisk.spine.proposal import propose as propose
    from bonerisk.spine.risk import load_model as load_model
    from bonerisk.spine.risk import score as score
    from bonerisk.spine.risk import train as train
    from bonerisk.spine.settings import MorphometrySettings as MorphometrySettings
    from bonerisk.spine.settings import ShapeScoreSettings as ShapeScoreSettings
    from bonerisk.spine.settings import ShapeTrainSettings as ShapeTrainSettings

__getattr__, __all__ = lazy_exports(__name__, __file__)
