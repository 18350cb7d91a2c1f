"""The packages that the child process needs. They go in a folder of their own, so Slicer's never change."""

import hashlib
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

import slicer
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from bonerisk.progress import Progress
from BoneRiskLib.child import Child, ChildError

REQUIREMENTS = Path(__file__).parents[1] / "Resources" / "requirements.txt"
_HOUR = 3600
_STEP = re.compile(r"(Collecting|Downloading) \w+|Installing collected packages")


def requirements() -> list[Requirement]:
    lines = (line.partition("#")[0].strip() for line in REQUIREMENTS.read_text(encoding="utf-8").splitlines())
    return [wanted for wanted in map(Requirement, filter(None, lines)) if not wanted.marker or wanted.marker.evaluate()]


def homeFolder() -> Path:
    """Where packages and compiled code are kept, for this user and this version of Slicer."""
    if chosen := os.environ.get("BONERISK_HOME"):
        base = Path(chosen)
    else:
        # On Windows the settings are in the roaming profile, which is no place for packages.
        base = Path(os.environ.get("LOCALAPPDATA") or Path(slicer.app.slicerUserSettingsFilePath).parent) / "BoneRisk"
    return base / f"Slicer-{slicer.app.majorVersion}.{slicer.app.minorVersion}"


def packageFolder() -> Path:
    """It only exists once it is complete, and its name changes with what it must hold."""
    recipe = [*map(str, requirements()), sys.implementation.cache_tag, sysconfig.get_platform()]
    return homeFolder() / f"packages-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"


def areInstalled() -> bool:
    return packageFolder().is_dir() or _slicerHasThem()


def askToInstall() -> None:
    question = _(
        "BoneRisk needs Python packages that Slicer lacks, such as numba and scikit-learn. "
        "Download them now from the Python Package Index?\n\n"
        "They take about 1 GB in {folder}. Slicer's own packages do not change."
    ).format(folder=homeFolder())
    if not slicer.util.confirmOkCancelDisplay(question, "BoneRisk", detailedText="\n".join(map(str, requirements()))):
        raise ChildError(_("Nothing was installed. BoneRisk cannot run without its packages, and will ask next time."))


def install(progress: Progress) -> Iterator[None]:
    """Fill the package folder, yielding while pip works. Stopped early, it leaves nothing."""
    folder = packageFolder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        target = Path(scratch) / "p"
        yield from _runPip(target, scratch, progress)
        # Another module, or another Slicer, may have been quicker.
        if not folder.exists():
            target.rename(folder)
    abandoned = [path for path in folder.parent.glob("partial-*") if time.time() - path.stat().st_mtime > _HOUR]
    for outdated in {*folder.parent.glob("packages-*"), *abandoned} - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)


def _runPip(target: Path, scratch: str, progress: Progress) -> Iterator[None]:
    # With --target pip ignores what is installed, so the set is consistent in itself, with a numpy of its own.
    arguments = ["-m", "pip", "install", "--target", str(target), "--requirement", str(REQUIREMENTS)]
    arguments += [
        "--only-binary=:all:",
        "--no-compile",
        "--no-input",
        "--retries=2",
        "--progress-bar=off",
        "--no-warn-conflicts",
    ]
    # Slicer may constrain pip to its own numpy, for which Intel macOS has no numba.
    environment = {"TMPDIR": scratch, "PIP_CONSTRAINT": "", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    pip, said, steps = Child(arguments, environment), [], 0
    progress(0, _("Installing packages"))
    try:
        while True:
            status = pip.exitStatus
            for line in map(str.strip, pip.log.newLines()):
                said.append(line)
                if step := _STEP.match(line):
                    steps += 1
                    progress(steps / (steps + 30), step[0])
            if status is not None:
                break
            yield
    finally:
        pip.stop()
    if status != 0:
        raise ChildError(
            _(
                "The packages could not be installed, and nothing was changed. "
                "Check the network connection and the free disk space, then try again."
            ),
            "\n".join(said),
        )


@cache
def _slicerHasThem() -> bool:
    try:
        return all(wanted.specifier.contains(metadata.version(wanted.name), True) for wanted in requirements())
    except metadata.PackageNotFoundError:
        return False
