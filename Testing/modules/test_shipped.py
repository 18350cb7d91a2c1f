"""The archive, unpacked elsewhere, in a Python that has only what Slicer bundles."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from scanners import save_ct

ROOT = Path(__file__).resolve().parents[2]
BUNDLED = ["numpy", "scipy", "SimpleITK", "pydicom", "pillow", "packaging", "charset-normalizer", "pip", "vtk"]
HOST = ["slicer-core", "PySide6-Essentials", "shiboken6"]
# Like PythonSlicer, it puts Slicer's packages first and runs Python as a process of its own.
LAUNCHER = '#!/bin/sh\nPYTHONPATH="{packages}:$PYTHONPATH" "{python}" "$@"\nexit $?\n'
START = """
import importlib.util, sys
sys.executable = sys.argv[2]
import host, slicer
application = host.start(sys.argv[1])
assert not any(map(importlib.util.find_spec, ["numba", "sklearn", "skimage", "pandas", "matplotlib", "psutil"]))
names = sorted(slicer.selfTests)
widgets = [application.open(name) for name in names]
from BoneRiskLib import packages
assert packages.__file__.startswith(sys.argv[1]) and sys.modules["bonerisk"].__file__.startswith(sys.argv[1])
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Run a script in that Slicer."""
    folder = tmp_path_factory.mktemp("shipped") / "Müller 骨"
    subprocess.run([sys.executable, ROOT / "scripts" / "build_extension.py", "--out", folder], check=True)
    zipfile.ZipFile(next(folder.glob("*.zip"))).extractall(folder)
    (modules,) = folder.glob("*/lib/Slicer-5.12/qt-scripted-modules")
    venv.create(folder / "slicer", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "slicer"}))
    for distribution in map(metadata.distribution, BUNDLED + HOST):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))
    python, launcher = folder / "slicer" / "bin" / "python", folder / "PythonSlicer"
    launcher.write_text(LAUNCHER.format(packages=packages, python=python), encoding="utf-8")
    launcher.chmod(0o755)
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "Testing"), "BONERISK_HOME": str(folder / "home")}

    def contents():
        shipped = {path for path in modules.rglob("*") if path.is_file() and path.suffix != ".pyc"}
        return shipped, {(path, path.is_symlink()) for path in packages.iterdir() if path.name != "__pycache__"}

    def run(script):
        before = contents()
        script = START + script + "\nassert not application.errors, application.errors"
        subprocess.run([python, "-c", script, modules, launcher], env=environment, cwd=folder, check=True)
        assert contents() == before

    return run


@pytest.fixture(scope="module")
def old_pydicom(tmp_path_factory):
    """A folder with that package. It also shows that a package index answers."""
    folder = tmp_path_factory.mktemp("pydicom")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--retries=0", "-t", folder]
    if subprocess.run([*install, "pydicom==2.4.4"], check=False).returncode:
        pytest.skip("No package index answers")
    return str(folder)


def test_declining_leaves_every_form_working_and_results_need_only_the_bundled_packages(installed):
    """The child is then this checkout, whose loops are compiled already."""
    installed(
        f"""
application.answer(agree=False)
for widget in widgets:
    for task in widget.tasks:
        widget.form.setValues(task=task.method)
    application.click(widget, widget.ui.exampleButton)
    assert "Nothing was installed" in widget.ui.statusLabel.text

from BoneRiskLib import worker
sys.executable, worker.__file__ = {sys.executable!r}, {str(ROOT / "BoneRiskModules" / "BoneRiskLib" / "worker.py")!r}
packages.areInstalled = lambda: True
for name in names:
    slicer.selfTests[name]()
"""
    )


def test_dicom_headers_are_read_with_the_pydicom_of_slicer_5_10(old_pydicom, tmp_path):
    save_ct(tmp_path, np.zeros((3, 8, 8)), KVP=120)
    script = "import sys, bonerisk.io as io; assert io.read_header(sys.argv[1]).acquisition['kvp'] == 120"
    subprocess.run([sys.executable, "-c", script, tmp_path], env={**os.environ, "PYTHONPATH": old_pydicom}, check=True)


@pytest.mark.usefixtures("old_pydicom")
def test_the_first_click_asks_installs_and_runs(installed):
    installed(
        """
widget, said = application.open("TrabecularSegment"), set()
widget.ui.exampleButton.click()
application.wait(lambda: said.add(widget.ui.statusLabel.text) or not widget.job, 900)
assert any(text.startswith(("Collecting", "Downloading")) for text in said), (said, application.messages)
slicer.selfTests["TrabecularSegment"]()
assert len(application.apply(widget, task="measureCohort", jobs=2).rows) == 4
assert any(packages.homeFolder().glob("compiled/*/*.nbi"))
assert len(application.messages) == 1, application.messages
"""
    )
