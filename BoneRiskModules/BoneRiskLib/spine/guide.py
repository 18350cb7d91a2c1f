"""Guided placement: what to click next, proposed points, and grades that follow a dragged point."""

import html
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from bonerisk.io.landmarks.record import LEVELS, parse_label
from bonerisk.spine.doubts import facing_doubts
from bonerisk.spine.drawing import grade_color
from bonerisk.spine.faults import REVERSED
from bonerisk.spine.geometry import level_indices
from bonerisk.spine.morphometry import Morphometry, measure
from bonerisk.spine.settings import MorphometrySettings
from BoneRiskLib.form import Form
from BoneRiskLib.markups import startPlacing, stopPlacing
from BoneRiskLib.scene import Node
from BoneRiskLib.spine import points
from BoneRiskLib.spine.diagram import gradesDiagram, nextPointDiagram
from BoneRiskLib.spine.outlines import Outlines

_MOST_PROBLEMS = 3
# In the order of `POINTS`.
_CLICK = (
    _("Click the upper anterior point of {level}."),
    _("Click the upper middle point of {level}."),
    _("Click the upper posterior point of {level}."),
    _("Click the lower anterior point of {level}."),
    _("Click the lower middle point of {level}."),
    _("Click the lower posterior point of {level}."),
)
_EVENTS = (
    "PointModified",
    "PointPositionDefined",
    "PointPositionUndefined",
    "PointRemoved",
    "TransformModified",
    "DisplayModified",
)


class Guide(slicer.util.VTKObservationMixin):
    """Follows one list of points. It refreshes the form when the number of placed or proposed ones changes."""

    def __init__(self, ui: Any, form: Form) -> None:
        super().__init__()
        self._ui, self._form = ui, form
        self.node: Node | None = None
        self.outlines = Outlines()
        self._guiding = self._busy = False
        self._counts = (0, 0)
        self._proposedAt: dict[int, tuple[float, ...]] = {}
        # A click is still being handled when its event arrives, so what follows from the last one waits its turn.
        self._afterClick = qt.QTimer()
        self._afterClick.setSingleShot(True)
        self._afterClick.connect("timeout()", self._finishClicking)

    def follow(self, node: Node | None) -> None:
        if node is not self.node:
            self.removeObservers()
            if node and self.node and self.node.GetScene() and points.shownLandmarks(self.node).levels:
                # Images lie on top of each other, so the last spine's points would be in the way.
                self.node.SetDisplayVisibility(False)
                node.SetDisplayVisibility(True)
            self.node, self._guiding, self._proposedAt = node, False, {}
            if node:
                for event in _EVENTS:
                    self.addObserver(node, getattr(node, event + "Event"), self._onPoints)
                self.addObserver(node, node.PointEndInteractionEvent, self._onDropped)
        self._onPoints()

    def close(self) -> None:
        self._afterClick.stop()
        self.removeObservers()
        self.outlines.remove()

    def place(self) -> None:
        """Let clicks in a view place the points that are still to come."""
        self._guiding = True
        self._onPoints()
        if self._toClick():
            startPlacing(self.node)

    def _toClick(self) -> list[int]:
        if not self.node:
            return []
        proposing = self._guiding and self._ui.proposeBox.checked
        return points.pointsToPlace(self.node, keyPointsOnly=proposing)

    def _onPoints(self, *_event: Any) -> None:
        if self._busy or slicer.mrmlScene.IsClosing():
            return
        self._busy = True
        try:
            self._acceptMovedPoint()
            self._show()
        finally:
            self._busy = False
        if self._guiding and not self._toClick():
            self._afterClick.start(0)
        counts = (self.node.GetNumberOfDefinedControlPoints() if self.node else 0, len(self._proposedAt))
        if counts != self._counts:
            self._counts = counts
            self._form.refresh()

    def _acceptMovedPoint(self) -> None:
        """A proposed point that moves by itself was dragged. When many move, it was the model or a transform."""
        node = self.node
        now = {i: tuple(node.GetNthControlPointPosition(i)) for i in points.proposedIndices(node)} if node else {}
        moved = [index for index, position in now.items() if self._proposedAt.get(index, position) != position]
        if len(moved) == 1:
            points.acceptPoints(node, moved)
            del now[moved[0]]
        self._proposedAt = now

    def _finishClicking(self) -> None:
        if not self._guiding or self._toClick():
            return
        self._guiding = False
        stopPlacing()
        if self._ui.proposeBox.checked:
            self._propose()

    def _onDropped(self, *_event: Any) -> None:
        if self._proposedAt and self._ui.proposeBox.checked:
            self._propose()

    def _propose(self) -> None:
        self._proposedAt = {}
        points.proposePoints(self.node)
        self._onPoints()

    def _show(self) -> None:
        ui, node, waiting = self._ui, self.node, self._toClick()
        landmarks = points.shownLandmarks(node) if node else None
        ui.acceptButton.enabled = bool(self._proposedAt)
        ui.resumeButton.enabled = bool(waiting)
        ui.liveRow.visible = bool(landmarks and landmarks.levels)
        if not (node and landmarks and landmarks.levels):
            ui.swapButton.visible = False
            self.outlines.clear()
            return
        trusted = "guideRow" in self._form.task.inputs and self._form.value("trust_facing")
        result = measure(points.inPatient(landmarks, node), MorphometrySettings(trust_facing=trusted))
        colors, rows = self._colors(node, result), level_indices(landmarks.levels)
        doubted = REVERSED in result.spines.faults[0].values() or bool(facing_doubts(result.spines))
        ui.swapButton.visible = not trusted and doubted
        if node.GetDisplayVisibility():
            captions = result.captions(0)
            self.outlines.show(landmarks.points, [colors[row] for row in rows], [captions[row] for row in rows])
        else:
            self.outlines.clear()

        if waiting and (self._guiding or np.isnan(result.values["grade"]).all()):
            node.SetControlPointPlacementStartIndex(waiting[0])
            level, point = parse_label(node.GetNthControlPointLabel(waiting[0])) or ("", 0)
            ui.diagram.text = nextPointDiagram(landmarks.levels, level, point)
            ui.advice.text = _paragraphs(
                _CLICK[point].format(level=level),
                _("{count} to go. The diagram faces right; your image may face either way.").format(count=len(waiting)),
                _("Where an endplate shows two rims, take the lower one."),
            )
        else:
            ui.diagram.text, ui.advice.text = gradesDiagram(result, colors), self._advice(result)

    def _colors(self, node: Node, result: Morphometry) -> list[str]:
        """For each of `LEVELS`. Proposed points always look intact, so a vertebra with any is not shown as sound."""
        unchecked = {named[0] for i in self._proposedAt if (named := parse_label(node.GetNthControlPointLabel(i)))}
        return [
            grade_color(None if level in unchecked and not grade else grade)
            for level, grade in zip(LEVELS, result.values["grade"][0], strict=True)
        ]

    def _advice(self, result: Morphometry) -> str:
        problems = [result.spines.problem(0, level) for level in result.spines.annotations[0].levels]
        lines = [*dict.fromkeys(filter(None, problems))][:_MOST_PROBLEMS]
        headline = result.headline
        if self._proposedAt:
            if not (result.values["fractured"] == 1).any():
                headline = _("Drag the blue points onto the bone.")
            caution = _("{count} points are proposed by a shape model, which does not see the image.")
            lines.append(caution.format(count=len(self._proposedAt)))
        else:
            lines += result.notes
        return _paragraphs(headline, *map(self._form.inOwnWords, lines))


def _paragraphs(headline: str, *lines: str) -> str:
    return f"<p><b>{html.escape(headline)}</b></p>" + "".join(f"<p>{html.escape(line)}</p>" for line in lines)
