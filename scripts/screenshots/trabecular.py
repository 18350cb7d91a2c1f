"""Trabecular Segment on its synthetic example."""

from collections.abc import Iterator
from typing import Any


def pictures(host: Any) -> Iterator[tuple[str, list[Any]]]:
    widget = host.open("TrabecularSegment")
    host.click(widget, widget.ui.exampleButton)
    host.apply(widget, task="measure")
    widget.ui.shownMap.currentIndex = 1
    form = host.form_picture(widget)
    size = 560, form.height
    yield "trabecular", [form, host.slice_picture("Red", size), host.three_d_picture(size)]
