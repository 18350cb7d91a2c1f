#!/usr/bin/env python3
"""Write the archive for Slicer's Extensions Manager, "Install from file". It needs only Python."""

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULES = ROOT / "BoneRiskModules"
CMAKE = ROOT / "CMakeLists.txt"
CATALOGUE = ROOT / "Resources" / "BoneRisk.json"
_GITHUB = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def shipped_files() -> list[Path]:
    """The modules, their two packages and their resources, relative to the modules' folder."""
    files = (path.relative_to(MODULES) for path in MODULES.rglob("*") if path.is_file())
    return sorted(
        path
        for path in files
        if path.name != "CMakeLists.txt" and not any(part.startswith((".", "__pycache__")) for part in path.parts)
    )


def description() -> str:
    """The .s4ext file, from the CMake variables and the catalogue entry."""
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', CMAKE.read_text(encoding="utf-8")))
    entry = json.loads(CATALOGUE.read_text(encoding="utf-8"))
    keys = ("depends", "homepage", "contributors", "iconurl", "description", "screenshoturls")
    fields = {
        "scm": entry["scm_type"],
        "scmurl": entry["scm_url"],
        "scmrevision": entry["scm_revision"],
        "build_subdirectory": entry["build_subdirectory"],
        "category": entry["category"],
        **{key: cmake[key.upper()] for key in keys},
        "status": "",
        "enabled": "1",
    }
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build(out: Path, slicer: str, macos_revision: str | None = None) -> Path:
    name = f"BoneRisk-Slicer-{slicer}" + (f"-macOS-{macos_revision}" if macos_revision else "")
    top = f"{name}/Slicer.app/Contents/Extensions-{macos_revision}/BoneRisk" if macos_revision else name
    out.mkdir(parents=True, exist_ok=True)
    path = out / f"{name}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        # Slicer takes the top folder's name from the first entry, which must be a file inside it.
        archive.write(ROOT / "LICENSE", f"{top}/share/Slicer-{slicer}/BoneRisk-LICENSE.txt")
        archive.writestr(f"{top}/share/Slicer-{slicer}/BoneRisk.s4ext", description())
        for file in shipped_files():
            archive.write(MODULES / file, f"{top}/lib/Slicer-{slicer}/qt-scripted-modules/{file.as_posix()}")
    return path


def set_address(address: str) -> None:
    """Point the catalogue entry, and the CMake file's copies of its address, at another GitHub repository."""
    old = _GITHUB.fullmatch(json.loads(CATALOGUE.read_text(encoding="utf-8"))["scm_url"])
    new = _GITHUB.fullmatch(address)
    if not (old and new):
        raise SystemExit("Give the address as https://github.com/NAME/SlicerBoneRisk")
    for path in (CATALOGUE, CMAKE):
        path.write_text(path.read_text(encoding="utf-8").replace(old[1], new[1]), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="The folder to write to (default: dist).")
    parser.add_argument("--slicer", default="5.12", help="Slicer's major.minor version (default: 5.12).")
    parser.add_argument("--macos-revision", metavar="N", help="For macOS: slicer.app.revision of the installed Slicer.")
    parser.add_argument("--set-address", metavar="URL", help="First record the repository's public address.")
    options = parser.parse_args()
    if not re.fullmatch(r"\d+\.\d+", options.slicer) or not (options.macos_revision or "0").isdigit():
        parser.error("--slicer takes a version such as 5.12, and --macos-revision a number")
    if options.set_address:
        set_address(options.set_address)
    print(build(options.out, options.slicer, options.macos_revision))


if __name__ == "__main__":
    main()
