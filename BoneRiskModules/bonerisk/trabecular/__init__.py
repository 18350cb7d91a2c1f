"""Segmenting trabecular bone in CT, and measuring its structure."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.trabecular.commands import measure_files as measure_files
    from bonerisk.trabecular.methods.dispatch import segment as segment
    from bonerisk.trabecular.pipeline import Specimen as Specimen
    from bonerisk.trabecular.pipeline import measure as measure
    from bonerisk.trabecular.settings import TrabecularSettings as TrabecularSettings
    from bonerisk.trabecular.structure.indices import morphometry as morphometry
    from bonerisk.trabecular.structure.thickness import local_thickness as local_thickness

__getattr__, __all__ = lazy_exports(__name__, __file__)
