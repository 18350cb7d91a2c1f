"""Stands in for `slicer.i18n`."""

import sys
from pathlib import Path

from PySide6 import QtCore


def translate(context, text):
    return QtCore.QCoreApplication.translate(context, text)


def getContext(sourceFile):
    path = Path(sourceFile)
    return f"{path.parent.name}.{path.stem}" if path.with_name("__init__.py").exists() else path.stem


def tr(text):
    return translate(getContext(sys._getframe(1).f_code.co_filename), text)
