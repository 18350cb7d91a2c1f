"""The layers of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from bonerisk.analyses import ANALYSES

MODULES = Path(__file__).resolve().parents[1] / "BoneRiskModules"
LIBRARY = MODULES / "bonerisk"
SLICER_ONLY = {"slicer", "qt", "ctk", "vtk", "vtkmodules", "BoneRiskLib"}
# Each may import those before it. The files at the library's top come first of all.
LAYERS = ["imaging", "stats", "io", "report", "study", "learning"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def offences(files, is_banned):
    assert files
    return [
        f"{path.relative_to(MODULES)}: {'.'.join(name)}" for path in files for name in imports(path) if is_banned(name)
    ]


def reaches(parts):
    return lambda name: name[0] == "bonerisk" and name[1:2] and name[1] in parts


def test_the_library_knows_nothing_of_slicer():
    assert not offences(list(LIBRARY.rglob("*.py")), lambda name: name[0] in SLICER_ONLY)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_no_analysis_imports_another(analysis):
    files = list((LIBRARY / analysis).rglob("*.py"))
    assert not offences(files, reaches({*ANALYSES, "demo"} - {analysis}))
    assert not offences([file for file in files if file.name != "cli.py"], reaches({"cli"}))


@pytest.mark.parametrize("layer", LAYERS)
def test_shared_code_imports_only_what_is_below_it(layer):
    above = {*LAYERS[LAYERS.index(layer) + 1 :], *ANALYSES, "cli", "demo"}
    assert not offences(list((LIBRARY / layer).rglob("*.py")), reaches(above))


def test_the_top_files_import_no_layer():
    files = [file for file in LIBRARY.glob("*.py") if file.stem not in ("__init__", "__main__", "demo")]
    assert not offences(files, reaches({*LAYERS, *ANALYSES, "cli", "demo"}))


@pytest.mark.parametrize("analysis", [name for name in ANALYSES if (MODULES / "BoneRiskLib" / name).is_dir()])
def test_no_slicer_module_imports_another(analysis):
    others = set(ANALYSES) - {analysis}
    files = list((MODULES / "BoneRiskLib" / analysis).rglob("*.py"))
    assert not offences(files, lambda name: name[0] in ("bonerisk", "BoneRiskLib") and name[1:2] and name[1] in others)


def test_the_shared_slicer_code_knows_no_analysis():
    files = list((MODULES / "BoneRiskLib").glob("*.py"))
    assert not offences(
        files, lambda name: name[0] in ("bonerisk", "BoneRiskLib") and name[1:2] and name[1] in ANALYSES
    )


def test_help_imports_nothing_heavy():
    script = "import sys, bonerisk.cli; bonerisk.cli.run(['trabecular', 'measure', '--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    loaded = set(output.splitlines()[-1].split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "sklearn", "SimpleITK", "matplotlib"}
