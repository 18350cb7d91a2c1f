"""Make the pictures in docs/images: Testing/run-in-slicer scripts/make_screenshots.py [NAME...]

Each file in scripts/screenshots has a function `pictures(host)`. It drives a module on synthetic data, and yields
a name with the pictures to put side by side under it.
"""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import slicer
from PIL import Image

import host

SCRIPTS = Path(__file__).resolve().parent
IMAGES = SCRIPTS.parent / "docs" / "images"
GAP = 6


def side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    size = sum(picture.width + GAP for picture in pictures) - GAP, max(picture.height for picture in pictures)
    sheet, left = Image.new("RGB", size, "#efefef"), 0
    for picture in pictures:
        sheet.paste(picture, (left, 0))
        left += picture.width + GAP
    return sheet


def main(names: Sequence[str]) -> None:
    IMAGES.mkdir(exist_ok=True)
    for scene in sorted((SCRIPTS / "screenshots").glob("*.py")):
        if names and scene.stem not in names:
            continue
        slicer.mrmlScene.Clear()
        for name, pictures in runpy.run_path(str(scene))["pictures"](host.start()):
            side_by_side(pictures).save(IMAGES / f"{name}.png", optimize=True)
            print(IMAGES / f"{name}.png")


if __name__ == "__main__":
    main(sys.argv[1:])
