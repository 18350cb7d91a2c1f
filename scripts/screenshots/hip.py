"""Similarity Risk on the synthetic pelvis and cohort."""

from collections.abc import Iterator
from typing import Any

import slicer


def pictures(host: Any) -> Iterator[tuple[str, list[Any]]]:
    widget = host.open("SimilarityRisk")
    host.click(widget, widget.ui.exampleButton)

    host.apply(widget, task="measure", rods="0,75,150", material="HA")
    form = host.form_picture(widget)
    size = 560, form.height
    yield "hip-measure", [form, host.slice_picture("Green", size, fit=False), host.three_d_picture(size, (0, 1, 0))]

    host.apply(widget, task="score", side="left")
    # In place of this machine's temporary folder.
    widget.form.setValues(model="example/model.bonerisk")
    form = host.form_picture(widget)
    resemblance = host.slice_picture("Green", (760, form.height), fit=False)
    widget.ui.shownMap.currentIndex = 2
    yield "hip", [form, resemblance, host.slice_picture("Green", (760, form.height), fit=False)]

    slicer.mrmlScene.Clear()
    host.click(widget, widget.ui.exampleButton)
    result = host.apply(widget, task="train", library_voxel=1.5)
    size = 620, 620
    yield "hip-train", [host.slice_picture("Green", size, fit=False), host.chart_picture(result.chartNode, size)]
