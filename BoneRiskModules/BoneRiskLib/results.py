"""The Results section of a form. What it shows is in the parameter node, so it comes back with a saved scene."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bonerisk.io.records import write_table
from BoneRiskLib.controls import Choice
from BoneRiskLib.logic import Result
from BoneRiskLib.maps import mapTitle
from BoneRiskLib.scene import Node, fileName, isNode, openFile, openReport
from BoneRiskLib.segments import openInEditor
from BoneRiskLib.tables import rowsOf
from BoneRiskLib.volumes import overlayInViews, showVolumes

_ROWS_IN_VIEW = 4
_LONGEST_SUBJECT = 30
# The view makes an object of every cell, which takes seconds for a larger table.
_MOST_ROWS = 3000


class ResultsSection:
    def __init__(self, ui: Any, parameterNode: Callable[[], Node]) -> None:
        self._ui, self._parameterNode = ui, parameterNode
        self._maps = Choice("shownMap", ui.shownMap)
        ui.shownMap.connect("currentIndexChanged(int)", lambda _index: self.showInViews())
        ui.reportButton.connect("clicked()", lambda: openReport(self._stored("resultReport")))
        ui.folderButton.connect("clicked()", lambda: openFile(Path(self._parameterNode().GetParameter("resultFolder"))))

    def keep(self, result: Result, text: str, inputs: Sequence[Node], editsInto: str) -> None:
        """Replace the last run's result. Its segments are hidden, unless they are among this run's `inputs`."""
        segmentations = [node for node in result.nodes.values() if isNode(node, "vtkMRMLSegmentationNode")]
        if result.segmentationNode or result.volumeNode != self._stored("resultVolume"):
            for node in {*self._all("resultSegments"), *self._all("resultOtherSegments")} - {*inputs}:
                node.SetDisplayVisibility(node == result.segmentationNode)
        references = {
            "resultTable": [result.tableNode],
            "resultReport": [result.reportNode],
            "resultVolume": [result.volumeNode],
            "resultSegments": [result.segmentationNode],
            "resultOtherSegments": segmentations,
            "resultMaps": [*result.maps.values()],
        }
        subjects, parameters = {row.get("subject") for row in result.rows}, self._parameterNode()
        with slicer.util.NodeModify(parameters):
            for role, nodes in references.items():
                parameters.RemoveNodeReferenceIDs(role)
                for node in filter(None, nodes):
                    parameters.AddNodeReferenceID(role, node.GetID())
            parameters.SetParameter("resultSubject", (subjects.pop() or "") if len(subjects) == 1 else "")
            parameters.SetParameter("resultText", text)
            parameters.SetParameter("resultEditsInto", editsInto)
            parameters.SetParameter("resultFolder", str(result.folder or ""))

    def refresh(self) -> None:
        ui, parameters, table = self._ui, self._parameterNode(), self._stored("resultTable")
        subject, folder = parameters.GetParameter("resultSubject"), parameters.GetParameter("resultFolder")
        ui.resultsSection.visible = bool(table)
        title = _("Results for {subject}") if subject else _("Results")
        # A single & would mark a shortcut key.
        ui.resultsSection.text = title.format(subject=subject[:_LONGEST_SUBJECT].replace("&", "&&"))
        ui.resultLabel.text = parameters.GetParameter("resultText")
        rows = table.GetNumberOfRows() if table else 0
        listed = table if rows <= _MOST_ROWS else None
        ui.resultTable.visible = bool(listed)
        ui.resultTable.setFixedHeight(50 + 30 * min(rows, _ROWS_IN_VIEW))
        if ui.resultTable.mrmlTableNode() != listed:
            ui.resultTable.setMRMLTableNode(listed)
        ui.reportButton.enabled = bool(self._stored("resultReport"))
        ui.editButton.visible = bool(parameters.GetParameter("resultEditsInto") and self._stored("resultSegments"))
        ui.folderButton.visible = bool(folder) and Path(folder).is_dir()
        titles = {node.GetID(): mapTitle(node) for node in self._all("resultMaps")}
        self._maps.offer({"": _("None")} | titles, overlayInViews())
        ui.mapRow.visible = ui.shownMap.count > 1

    def showInViews(self) -> None:
        """Show the result's volume under the chosen map, which its segments then only outline."""
        overlay = slicer.mrmlScene.GetNodeByID(self._maps.text())
        if volume := self._stored("resultVolume"):
            showVolumes(volume, overlay)
        if (segments := self._stored("resultSegments")) and segments.GetDisplayNode():
            segments.GetDisplayNode().SetVisibility2DFill(not overlay)
            segments.GetDisplayNode().SetOpacity2DOutline(0.25 if overlay else 1)

    def editSegments(self) -> tuple[str, Node]:
        """Open the result's segments in Segment Editor. Returns the input that they are meant for, and them."""
        self._maps.reset()
        self.showInViews()
        for other in self._all("resultOtherSegments"):
            other.SetDisplayVisibility(False)
        openInEditor(segments := self._stored("resultSegments"))
        return self._parameterNode().GetParameter("resultEditsInto"), segments

    def saveTable(self) -> None:
        """Ask for a place, and write the table there as a command writes results.csv."""
        table = self._parameterNode().GetNodeReference("resultTable")
        proposed = str(Path(slicer.app.defaultScenePath, fileName(table, ".csv")))
        if path := qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), _("Save table"), proposed, "CSV (*.csv)"):
            write_table(Path(path), rowsOf(table))

    def _stored(self, role: str) -> Node | None:
        return self._parameterNode().GetNodeReference(role)

    def _all(self, role: str) -> list[Node]:
        parameters = self._parameterNode()
        indices = range(parameters.GetNumberOfNodeReferences(role))
        return [node for index in indices if (node := parameters.GetNthNodeReference(role, index))]
