"""The example of docs/architecture.md, added to a copy of the source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SELF_TEST = """
import sys, host, slicer
application = host.start(sys.argv[1], ("SkullShape",))
slicer.selfTests["SkullShape"]()
assert not application.errors, application.errors
"""


def test_new_files_alone_give_a_command_and_a_module(tmp_path, read_csv):
    modules, added = tmp_path / "modules", ROOT / "docs/new-analysis"
    shutil.copytree(ROOT / "BoneRiskModules", modules, ignore=shutil.ignore_patterns("*.nb?"))
    assert not [file for file in added.rglob("*.*") if (modules / file.relative_to(added)).exists()]
    shutil.copytree(added, modules, dirs_exist_ok=True)
    environment = os.environ | {
        "PYTHONPATH": f"{modules}{os.pathsep}{ROOT / 'Testing'}",
        "BONERISK_HOME": str(tmp_path),
    }

    def python(*arguments):
        subprocess.run([sys.executable, *arguments], env=environment, cwd=tmp_path, check=True)

    python("-m", "bonerisk", "skull", "example", "--out", "example")
    python("-m", "bonerisk", "skull", "measure", "example/skull.nrrd", "--threshold", "2000", "--out", "none")
    assert [row["bone_mm3"] for row in read_csv(tmp_path / "none/results.csv")] == ["0"]
    python("-c", SELF_TEST, modules)
