"""Finding a whole bone in a scan, and splitting it into cortex and trabecular compartment."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.trabecular.wholebone.compartments import WholeBone as WholeBone
    from bonerisk.trabecular.wholebone.compartments import measure_compartments as measure_compartments
    from bonerisk.trabecular.wholebone.finding import find_bone as find_bone

__getattr__, __all__ = lazy_exports(__name__, __file__)
