"""Trabecular structure from clinical CT: restoring it, simulating scanners, and comparing with micro-CT."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.trabecular.clinical.comparison import compare as compare
    from bonerisk.trabecular.clinical.estimation import find_scanner as find_scanner
    from bonerisk.trabecular.clinical.estimation import suits_restore as suits_restore
    from bonerisk.trabecular.clinical.registration import register as register
    from bonerisk.trabecular.clinical.restoration import restore as restore
    from bonerisk.trabecular.clinical.restoration import restore_spacing as restore_spacing
    from bonerisk.trabecular.clinical.scanner import Scanner as Scanner
    from bonerisk.trabecular.clinical.sensitivity import find_sensitivity as find_sensitivity
    from bonerisk.trabecular.clinical.settings import Protocol as Protocol
    from bonerisk.trabecular.clinical.simulator import simulate as simulate

__getattr__, __all__ = lazy_exports(__name__, __file__)
