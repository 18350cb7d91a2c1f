"""Radiograph Texture on its synthetic example."""

from collections.abc import Iterator
from typing import Any


def pictures(host: Any) -> Iterator[tuple[str, list[Any]]]:
    widget = host.open("RadiographTexture")
    host.click(widget, widget.ui.exampleButton)
    host.apply(widget, task="measure")
    form = host.form_picture(widget)
    yield "texture", [form, host.slice_picture("Red", (760, form.height))]

    scored = host.apply(widget, task="score")
    # In place of this machine's temporary folder.
    widget.form.setValues(model="example/model.bonerisk")
    form = host.form_picture(widget)
    yield "texture-score", [form, host.chart_picture(scored.chartNode, (760, form.height))]
