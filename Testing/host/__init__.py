"""A stand-in for desktop Slicer, which no package index has.

MRML, the module logics, `slicer.util` and rendering are Slicer's own, from slicer-core. Qt is PySide6, behind proxies
that behave as PythonQt does. The application, the module base classes and a few CTK and MRML widgets are ours.
"""

import os

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from host.application import Host, start

__all__ = ["Host", "start"]
