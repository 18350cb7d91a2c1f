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
    yield "hip-measure", [form, host.slice_picture("Red", size), host.three_d_picture(size, (0, 1, 0))]

    host.apply(widget, task="score", side="left")
    # In place of this machine's temporary folder.
    widget.form.setValues(model="example/model.bonerisk")
    form = host.form_picture(widget)
    resemblance = _close_up(host, (560, form.height))
    widget.ui.shownMap.currentIndex = 2
    yield "hip", [form, resemblance, _close_up(host, (560, form.height))]

    slicer.mrmlScene.Clear()
    host.click(widget, widget.ui.exampleButton)
    result = host.apply(widget, task="train", library_voxel=1.5)
    size = 620, 620
    yield "hip-train", [host.slice_picture("Green", size, fit=False), host.chart_picture(result.chartNode, size)]


def _close_up(host: Any, size: tuple[int, int]) -> Any:
    host.slice_picture("Green", size, fit=False)
    slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeGreen").SetFieldOfView(170, 170 * size[1] / size[0], 1)
    return host.slice_picture("Green", size, fit=False)
