"""Rows as table nodes and plots, and table nodes as files."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from bonerisk.io.records import Row, column_names
from bonerisk.report.blocks import Column, shown
from BoneRiskLib.scene import Node, addNode, sourceFile

_MOST_MARKED = 3
_FILE_COLUMNS = ("image", "mask", "region", "reference", "landmarks")
# Slicer saves tables without escaping these, and would read back other text.
_SAVABLE = str.maketrans('"\t\r\n', "'   ")
# Told apart by people with any common colour blindness.
_COLORS = (
    (0, 0.45, 0.7),
    (0.84, 0.37, 0),
    (0, 0.62, 0.45),
    (0.8, 0.47, 0.65),
    (0.9, 0.62, 0),
    (0.34, 0.71, 0.91),
    (0, 0, 0),
)


def addTable(rows: Sequence[Row], name: str, columns: Sequence[Column] = ()) -> Node:
    node = addNode("vtkMRMLTableNode", name)
    node.SetUseColumnTitleAsColumnHeader(True)
    setRows(node, rows, columns)
    return node


def setRows(tableNode: Node, rows: Sequence[Row], columns: Sequence[Column] = ()) -> None:
    """Replace a table's content. `columns` give units and meanings."""
    table = vtk.vtkTable()
    for name in column_names(rows):
        table.AddColumn(_column(name, [row.get(name) for row in rows]))
    with slicer.util.NodeModify(tableNode):
        tableNode.SetAndObserveTable(table)
        for column in columns:
            if table.GetColumnByName(column.name):
                tableNode.SetColumnUnitLabel(column.name, column.unit)
                tableNode.SetColumnDescription(column.name, f"{column.label}. {column.meaning}".strip())


def rowsOf(tableNode: Node) -> list[dict[str, Any]]:
    """A table's rows. An undefined number is None."""
    table = tableNode.GetTable()
    columns = [table.GetColumn(index) for index in range(table.GetNumberOfColumns())]
    return [
        {column.GetName(): _defined(column.GetValue(row)) for column in columns}
        for row in range(table.GetNumberOfRows())
    ]


def readRows(path: Path) -> list[dict[str, Any]]:
    """A CSV file that a command wrote, with its columns of numbers as numbers."""
    with path.open(newline="", encoding="utf-8") as file:
        rows: list[dict[str, Any]] = list(csv.DictReader(file))
    for name in set(column_names(rows)) - {"subject"}:
        try:
            numbers = [float(row[name]) if row[name] else None for row in rows]
        except ValueError:
            continue
        for row, number in zip(rows, numbers, strict=True):
            row[name] = number
    return rows


def writeTable(tableNode: Node, path: Path) -> Path:
    """A table node as a command's input. Its paths stay relative to the file that it was loaded from."""
    rows, source = rowsOf(tableNode), sourceFile(tableNode)
    for row in rows:
        for name, cell in row.items():
            if source and cell and isinstance(cell, str) and name.strip().casefold() in _FILE_COLUMNS:
                beside = source.parent / cell.strip().replace("\\", "/")
                row[name] = str(beside) if beside.exists() else cell
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, column_names(rows))
        writer.writeheader()
        writer.writerows(rows)
    return path


def addChart(
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    title: str,
    xTitle: str,
    yTitle: str,
    lines: bool = True,
) -> Node:
    """A plot of named (x, y) curves, drawn as lines or as points."""
    chart = addNode("vtkMRMLPlotChartNode", title)
    chart.SetTitle(title)
    chart.SetXAxisTitle(xTitle)
    chart.SetYAxisTitle(yTitle)
    for index, (name, (xs, ys)) in enumerate(curves.items()):
        table = addTable([{"x": float(x), "y": float(y)} for x, y in zip(xs, ys, strict=True)], f"{title} {name}")
        # The legend shows this name, so it is not made unique.
        series = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName("x")
        series.SetYColumnName("y")
        series.SetPlotType(series.PlotTypeScatter)
        series.SetLineStyle(series.LineStyleSolid if lines else series.LineStyleNone)
        series.SetMarkerStyle(series.MarkerStyleNone if lines else series.MarkerStyleCircle)
        series.SetColor(*_COLORS[index % len(_COLORS)])
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def addRocChart(path: Path) -> Node:
    curves: dict[str, Any] = {}
    for row in readRows(path):
        xs, ys = curves.setdefault(str(row["model"]), ([], []))
        xs.append(row["false_positive_rate"])
        ys.append(row["sensitivity"])
    return addChart(curves, "ROC", _("1 - specificity"), _("Sensitivity"))


def addClassChart(path: Path, rows: Sequence[Row]) -> Node:
    """Where a few scores fall among those of the model's training classes. A doubtful score has no place there."""
    curves: dict[str, Any] = {}
    for row in readRows(path):
        xs, ys = curves.setdefault(_("Training class {label}").format(label=shown(row["class"])), ([], []))
        xs.append(row["score"])
        ys.append(row["percentile"])
    scored = [row for row in rows if row.get("score") is not None and not row.get("doubt")]
    for marked in scored if len(scored) <= _MOST_MARKED else ():
        name = " ".join(str(marked[key]) for key in ("subject", "side", "level") if marked.get(key))
        curves[name] = [marked["score"]] * 2, [0, 100]
    return addChart(curves, _("Scores"), _("Score"), _("Percentile of the class"))


def _column(name: str, values: Sequence[Any]) -> Any:
    """Whole numbers, numbers with NaN for a blank, or else text."""
    kinds = {type(value) for value in values if value != ""}
    isBlankText = kinds <= {NoneType} and "" in values
    if not isBlankText and all(issubclass(kind, int | float | NoneType) for kind in kinds):
        numbers = np.array([None if value == "" else value for value in values], float)
        isWhole = all(issubclass(kind, int) for kind in kinds) and (abs(numbers) < 2**31).all()
        column = vtk.vtkIntArray() if isWhole else vtk.vtkDoubleArray()
        column.DeepCopy(numpy_support.numpy_to_vtk(numbers))
    else:
        column = vtk.vtkStringArray()
        for value in values:
            column.InsertNextValue("" if value is None else str(value).translate(_SAVABLE))
    column.SetName(name)
    return column


def _defined(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
