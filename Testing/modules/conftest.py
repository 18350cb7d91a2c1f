import sys

import pytest

import host as slicer_host

# The modules' code imports `qt` and Slicer's base classes, which exist only once the host runs.
_hook = sys.excepthook
_HOST = slicer_host.start()
sys.excepthook = _hook


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """The application, with an empty scene. An exception in a slot or an error from VTK fails the test."""
    import slicer

    monkeypatch.setattr(sys, "excepthook", _HOST.note_exception)
    _HOST.answer(agree=True)
    yield _HOST
    _HOST.check_hierarchy()
    slicer.mrmlScene.Clear()
    slicer.app.processEvents()
    errors = list(_HOST.errors)
    for collected in (_HOST.errors, _HOST.messages, _HOST.opened):
        collected.clear()
    assert not errors, "\n".join(errors)
