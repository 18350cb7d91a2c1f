"""Filling the child's package folder, from wheels made here."""

import zipfile

import numpy as np
import pytest
import slicer

from bonerisk.image import Image
from BoneRiskLib import packages, worker
from BoneRiskLib.child import Child
from BoneRiskLib.volumes import addVolume


def make_wheel(folder, name, version, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {other}" for other in requires)]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *metadata, ""]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """BoneRisk lacks one package, and pip sees only this empty folder."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    (tmp_path / "requirements.txt").write_text("marrow>=1\n")
    monkeypatch.setattr(packages, "REQUIREMENTS", tmp_path / "requirements.txt")
    monkeypatch.setenv("BONERISK_HOME", str(tmp_path / "Müller 骨"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    packages._slicerHasThem.cache_clear()
    yield folder
    packages._slicerHasThem.cache_clear()


def leftovers():
    return list(packages.homeFolder().glob("*"))


def test_nothing_is_installed_on_opening_or_after_declining(host, wheels):
    widget = host.open("TrabecularSegment")
    assert not host.messages
    host.answer(agree=False)
    addVolume(Image(np.eye(8)[None] * np.ones((8, 1, 1)), (0.1,) * 3), "scan")
    host.click(widget, widget.ui.applyButton)
    assert "Download them now" in host.messages[0]
    assert "Nothing was installed" in widget.ui.statusLabel.text
    assert not leftovers()
    assert widget.ui.applyButton.enabled


def test_without_an_index_the_failure_is_explained(host, wheels):
    widget = host.open("TrabecularSegment")
    widget.start(widget.logic.installPackages, then=print)
    host.wait(lambda: not widget.job)
    assert "Check the network connection" in host.messages[-1]
    assert not leftovers()


def test_an_install_cut_short_leaves_nothing(host, wheels):
    make_wheel(wheels, "marrow", "1.0")
    widget = host.open("TrabecularSegment")
    widget.start(widget.logic.installPackages, then=print)
    host.wait(leftovers)
    host.click(widget, widget.ui.cancelButton)
    assert widget.ui.statusLabel.text == "Cancelled."
    assert not leftovers()
    assert not packages.areInstalled()


def test_another_numpy_goes_to_the_child_alone(host, wheels, monkeypatch):
    make_wheel(wheels, "marrow", "1.0", ["numpy<1"])
    make_wheel(wheels, "numpy", "0.1")
    outdated = packages.homeFolder() / "packages-of-an-earlier-release"
    outdated.mkdir(parents=True)
    slicer.util.getModuleLogic("TrabecularSegment").installPackages()
    assert leftovers() == [packages.packageFolder()]

    def numpy_version(child):
        host.wait(lambda: child.exitStatus is not None)
        (version,) = child.log.newLines()
        child.stop()
        return version

    report = "import numpy; print(numpy.__version__)"
    monkeypatch.setattr(worker, "_START", worker._START.partition("from bonerisk")[0] + report)
    assert numpy_version(worker._start()) == "0.1"
    assert numpy_version(Child(["-c", report], {})) == np.__version__
