"""Vertebral Shape on its synthetic example."""

from collections.abc import Iterator
from typing import Any


def pictures(host: Any) -> Iterator[tuple[str, list[Any]]]:
    widget = host.open("VertebralShape")

    def beside_the_image() -> list[Any]:
        form = host.form_picture(widget)
        return [form, host.slice_picture("Red", (620, form.height))]

    host.click(widget, widget.ui.exampleButton)
    example = widget.form.value("markupsNode")
    widget.ui.topLevel.currentText = "T10"
    host.click(widget, widget.ui.newButton)
    placed = widget.form.value("markupsNode")
    for number in range(6):
        if number == 3:
            yield "spine-placing", beside_the_image()
        index = placed.GetControlPointPlacementStartIndex()
        placed.SetNthControlPointPosition(index, example.GetNthControlPointPosition(index))
    host.wait(lambda: widget.ui.acceptButton.enabled)
    yield "spine-proposed", beside_the_image()

    host.apply(widget, task="measure", markupsNode=example)
    yield "spine", beside_the_image()

    trained = host.apply(widget, task="train", leave_out="never")
    # In place of this machine's temporary folders.
    widget.form.setValues(cohort="example/cohort.csv", landmarks="example/landmarks.csv", leave_out="auto")
    widget.ui.resultLabel.text = widget.ui.resultLabel.text.replace(str(trained.modelPath), "trained/model.bonerisk")
    form = host.form_picture(widget)
    yield "spine-train", [form, host.chart_picture(trained.chartNode, (620, 620))]
