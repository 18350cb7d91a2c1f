"""These reach the package index, as an install does."""

import subprocess
import sys
from pathlib import Path

import pytest

from bonerisk.analyses import ANALYSES

ROOT = Path(__file__).resolve().parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "x86_64-manylinux_2_28", "x86_64-apple-darwin"])
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
def test_every_requirement_has_a_released_wheel(platform, python):
    requirements = ROOT / "BoneRiskModules/Resources/requirements.txt"
    options = [
        "--only-binary=:all:",
        "--prerelease=disallow",
        f"--python-platform={platform}",
        f"--python-version={python}",
    ]
    assert "numba==" in run(*UV, "pip", "compile", requirements, f"--python={sys.executable}", *options)


def test_a_wheel_and_a_git_address_install_the_same_and_run_the_demo(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # A repository of the files as they are now, so that uncommitted work is tested too.
    git = ["git", f"--git-dir={tmp_path / 'copy.git'}", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run("git", "init", "--quiet", "--bare", tmp_path / "copy.git")
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--quiet", "--message=Copy", cwd=ROOT)
    run(*UV, "build", "--wheel", f"--python={sys.executable}", "--out-dir", tmp_path, ROOT)

    contents = []
    for name, source in (
        ("wheel", next(tmp_path.glob("*.whl"))),
        ("git", f"bonerisk @ git+{(tmp_path / 'copy.git').as_uri()}"),
    ):
        run(*UV, "venv", f"--python={sys.executable}", tmp_path / name)
        run(*UV, "pip", "install", f"--python={tmp_path / name}", source)
        (package,) = (tmp_path / name).glob("lib/*/site-packages/bonerisk")
        contents.append({file.relative_to(package): file.read_bytes() for file in package.rglob("*") if file.is_file()})
        assert run(tmp_path / name / "bin/bonerisk", "--version", cwd=tmp_path).startswith("bonerisk ")
    assert contents[0] == contents[1]

    # The two are the same to the byte, and a first demo compiles every kernel, so one serves for both.
    run(tmp_path / "wheel/bin/bonerisk", "demo", "--out", "demo", cwd=tmp_path)
    assert len(list(tmp_path.glob("demo/*/report.html"))) == len(ANALYSES)
