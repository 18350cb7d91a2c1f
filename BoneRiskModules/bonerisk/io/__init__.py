"""Reading and writing files. Frames and units are converted here, once."""

from bonerisk.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, settings=["ReadSettings"])
