"""Trabecular Segment on synthetic bone."""

from collections.abc import Iterator
from typing import Any

import slicer

from bonerisk.trabecular.synthetic import scan_of
from bonerisk.trabecular.wholebone.synthetic import long_bone
from BoneRiskLib.volumes import addVolume


def pictures(host: Any) -> Iterator[tuple[str, list[Any]]]:
    widget = host.open("TrabecularSegment")

    def beside_form(*views: str) -> list[Any]:
        form = host.form_picture(widget)
        size = 560, form.height
        return [form, *(host.three_d_picture(size) if v == "3D" else host.slice_picture(v, size) for v in views)]

    host.click(widget, widget.ui.exampleButton)
    host.apply(widget, task="measure")
    widget.ui.shownMap.currentIndex = 1
    yield "trabecular", beside_form("Red", "3D")

    host.apply(widget, task="simulate", blur_fwhm=0.3, slice_thickness=0.2)
    host.apply(widget, task="compare", blur_fwhm="0.3,0.3,0.35", marrow=0, bone=1800)
    yield "trabecular-compare", beside_form("Red")

    slicer.mrmlScene.Clear()
    addVolume(scan_of(long_bone()[0].voxels != 0, 0.045, 0.6, 30), "Synthetic long bone")
    host.apply(widget, task="measure")
    widget.ui.shownMap.currentIndex = widget.ui.shownMap.findText("BV/TV")
    yield "trabecular-whole-bone", beside_form("Red")
