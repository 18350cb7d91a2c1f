import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
MODULES = sorted(path.stem for path in (ROOT / "BoneRiskModules").glob("*.py"))
ENTRY = json.loads((ROOT / "Resources/BoneRisk.json").read_text())
REPOSITORY = ENTRY["scm_url"].removeprefix("https://github.com/").removesuffix(".git")


def build(out, *options, root=ROOT):
    command = [sys.executable, root / "scripts/build_extension.py", "--out", out, *options]
    return Path(subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip())


def source_files():
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()
    return [name for name in names if (ROOT / name).exists()]


def fields(archive):
    (name,) = (name for name in archive.namelist() if name.endswith(".s4ext"))
    return dict(line.split(" ", 1) for line in archive.read(name).decode().splitlines())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with zipfile.ZipFile(build(tmp_path_factory.mktemp("dist"))) as opened:
        yield opened


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_the_archive_and_the_tree_list_the_same_files(archive, tmp_path):
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, f"-DSlicer_DIR={Path(__file__).parent}", "-DBUILD_TESTING=ON"]
    subprocess.run(configure, check=True, capture_output=True)
    tree = sorted(name.split("/", 1)[1] for name in source_files() if name.startswith("BoneRiskModules/"))
    tree.remove("CMakeLists.txt")
    assert sorted((tmp_path / "files.txt").read_text().split()) == tree
    assert sorted(name.split("/qt-scripted-modules/")[1] for name in archive.namelist() if "/lib/" in name) == tree
    assert (tmp_path / "modules.txt").read_text().split() == MODULES
    assert (tmp_path / "tests.txt").read_text().split() == [f"{name}.py" for name in MODULES]


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ([], "lib/Slicer-5.12"),
        (
            ["--slicer", "5.10", "--macos-revision", "34045"],
            "Slicer.app/Contents/Extensions-34045/BoneRisk/lib/Slicer-5.10",
        ),
    ],
)
def test_slicers_own_archive_reader_finds_the_modules(tmp_path, options, folder):
    unpack = "import slicer, sys; sys.exit(not slicer.vtkArchive.UnZip(*sys.argv[1:]))"
    path = build(tmp_path / "dist", *options)
    (tmp_path / "extensions").mkdir()
    subprocess.run([sys.executable, "-c", unpack, path, tmp_path / "extensions"], check=True)
    (top,) = (tmp_path / "extensions").iterdir()
    assert sorted(file.stem for file in (top / folder / "qt-scripted-modules").glob("*.py")) == MODULES
    assert (top / folder.replace("lib/", "share/") / "BoneRisk.s4ext").is_file()


def test_the_description_points_at_pictures_in_the_repository(archive):
    described = fields(archive)
    assert described["scmurl"] == described["homepage"] + ".git"
    screenshots = described["screenshoturls"].split()
    assert screenshots
    for address in (described["iconurl"], *screenshots):
        with Image.open(
            ROOT / address.removeprefix(f"https://raw.githubusercontent.com/{REPOSITORY}/main/")
        ) as picture:
            assert picture.format == "PNG"
            assert min(picture.size) >= 128


def test_the_catalogue_entry_meets_the_rules_of_schema_1_0_1():
    texts = ("$schema", "category", "scm_url", "scm_revision", "build_subdirectory")
    properties = {
        **{name: {"type": "string"} for name in texts},
        "scm_type": {"enum": ["git", "local"]},
        "build_dependencies": {"type": "array", "items": {"type": "string"}},
        "enabled": {"type": "boolean"},
        "tier": {"enum": [1, 3, 5]},
    }
    jsonschema.validate(ENTRY, {"required": list(texts[:3]), "properties": properties, "additionalProperties": False})
    assert re.fullmatch(r"https://.+/SlicerBoneRisk\.git", ENTRY["scm_url"])


def test_one_option_moves_the_repositorys_address(tmp_path):
    holders = [name for name in source_files() if REPOSITORY.encode() in (ROOT / name).read_bytes()]
    assert sorted(holders) == ["CMakeLists.txt", "Resources/BoneRisk.json"]
    for name in (*holders, "LICENSE", "scripts/build_extension.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    with zipfile.ZipFile(build(tmp_path, "--set-address", "https://github.com/lab/Moved", root=tmp_path)) as moved:
        addresses = re.findall(r"https://\S+", " ".join(fields(moved).values()))
    assert len(addresses) > 3
    assert all("/lab/Moved" in address for address in addresses)
