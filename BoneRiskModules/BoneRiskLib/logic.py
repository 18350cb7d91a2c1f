"""What the logic classes share: settings from keywords, cohorts, examples and results."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from bonerisk.report.blocks import Column
from bonerisk.settings import Settings, describe, refuse_unknown
from bonerisk.study.settings import StudySettings
from BoneRiskLib import packages, tables
from BoneRiskLib.examples import exampleFolder, isExample, markExamples
from BoneRiskLib.job import Job, Output, Steps, blocking
from BoneRiskLib.scene import Node, addReport, fileName, groupUnder, requireNode

File = Path | str
Records = Sequence[type[Settings]]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The nodes that a logic method added to the scene. Those that do not apply are None.

    Attributes
    ----------
    tableNode, rows, columns
        The command's results.csv as a node, this run's rows as dictionaries, and what the columns mean.
    summary, failures
        Its summary.json, and each subject that has no result with the reason.
    reportNode
        Its report.html, as a text node.
    maps, nodes
        Volumes to lay over `volumeNode`, and any other nodes, each by name.
    folder, modelPath
        Where a cohort's files are, and the model that `train` wrote there.
    """

    tableNode: Node
    reportNode: Node
    rows: Sequence[dict[str, Any]]
    columns: Sequence[Column]
    summary: Mapping[str, Any]
    failures: Sequence[Sequence[str]]
    volumeNode: Node | None = None
    segmentationNode: Node | None = None
    transformNode: Node | None = None
    markupsNode: Node | None = None
    chartNode: Node | None = None
    maps: Mapping[str, Node] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    folder: Path | None = None
    modelPath: Path | None = None


def records(keywords: Mapping[str, Any], *kinds: type[Settings]) -> list[Any]:
    """One settings record of each kind, filled from keywords."""
    names = [[setting.name for setting in describe(kind)] for kind in kinds]
    refuse_unknown(keywords, [name for own in names for name in own])
    return [kind(**{n: keywords[n] for n in own if n in keywords}) for kind, own in zip(kinds, names, strict=True)]


def tableFile(job: Job, table: Node | File) -> Path:
    """A table that is given as a node or as a file."""
    if isinstance(table, Path | str):
        return Path(table)
    requireNode(table, "vtkMRMLTableNode", "a table node or the path of a table")
    return tables.writeTable(table, job.newPath(fileName(table, ".csv")))


class AnalysisLogic(ScriptedLoadableModuleLogic):
    """Base of the logic classes. `analysis` is the first word of their commands."""

    analysis: ClassVar[str]

    @blocking
    def installPackages(self, job: Job) -> Steps[None]:
        """Install what the analyses need without asking, for scripts that run unattended."""
        if not packages.areInstalled():
            yield from packages.install(job.progress)

    @blocking
    def loadExample(self, job: Job) -> Steps[dict[str, Any]]:
        """Make synthetic data and load it. Returns nodes and paths, named as the methods' arguments."""
        folder = exampleFolder(self.analysis)
        if not folder.is_dir():
            output = yield from job.run(self.analysis, "example")
            shutil.move(output.folder, folder)
        example = self.addExample(folder)
        markExamples(example.values())
        return example

    def addExample(self, folder: Path) -> dict[str, Any]:
        """Load the files of the `example` command."""
        raise NotImplementedError

    def runCohort(
        self, job: Job, command: str, arguments: Sequence[File], kinds: Records, keywords: Mapping
    ) -> Steps[Output]:
        """Run a command whose files stay, in `out` or in a new folder beside Slicer's saved scenes."""
        *settings, study = records(keywords, *kinds, StudySettings)
        dated = f"bonerisk-results/{self.analysis}-{command}-{datetime.now():%Y%m%d-%H%M%S}"
        out = Path(study.out or Path(slicer.app.defaultScenePath) / dated)
        study = replace(study, out=None)
        return (yield from job.run(self.analysis, command, *arguments, settings=[*settings, study], out=out))

    def result(
        self,
        job: Job,
        output: Output,
        title: str,
        source: Node | None = None,
        tableNode: Node | None = None,
        **nodes: Any,
    ) -> Result:
        """Add the table, report and any plot of scores, and file all that the job added under `source`.

        The rows are appended to `tableNode` if there is one. `nodes` are further fields of `Result`.
        """
        name = f"{source.GetName()} {title}" if source else title
        report = addReport(output.folder / "report.html", f"{name} report")
        nodes["chartNode"] = nodes.get("chartNode") or _addUsualChart(output)
        if not output.folder.is_relative_to(job.folder.resolve()):
            model = output.folder / "model.bonerisk"
            nodes |= {"folder": output.folder, "modelPath": model if model.exists() else None}
        if source and source.IsA("vtkMRMLVolumeNode"):
            nodes.setdefault("volumeNode", source)
        if tableNode:
            requireNode(tableNode, "vtkMRMLTableNode", "a table node")
            tables.setRows(tableNode, [*tables.rowsOf(tableNode), *output.rows], output.columns)
        else:
            tableNode = tables.addTable(output.rows, f"{name} results", output.columns)
        shown = [node for node in job.addedNodes if node.GetScene() and not node.GetHideFromEditors()]
        markExamples(shown if isExample(source) else ())
        groupUnder(source, title, [n for n in shown if n.IsA("vtkMRMLStorableNode") or n.IsA("vtkMRMLPlotChartNode")])
        facts = {"rows": output.rows, "columns": output.columns, "summary": output.summary, "failures": output.failures}
        return Result(tableNode=tableNode, reportNode=report, **facts, **nodes)  # type: ignore[arg-type]


class CohortLogic(AnalysisLogic):
    """An analysis whose `measure` takes a cohort of scans. It names that command's settings records."""

    measuring: ClassVar[Records]

    @blocking
    def measureCohort(self, job: Job, cohort: Node | File, **keywords: Any) -> Steps[Result]:
        """Measure every scan of a cohort table, into the folder `out`."""
        arguments: list[File] = ["--cohort", tableFile(job, cohort)]
        output = yield from self.runCohort(job, "measure", arguments, self.measuring, keywords)
        return self.result(job, output, f"{self.analysis.capitalize()} cohort")


class ModelLogic(CohortLogic):
    """An analysis of scans that has `train` and `score` too."""

    scoring: ClassVar[Records]
    training: ClassVar[Records]

    @blocking
    def scoreCohort(self, job: Job, cohort: Node | File, model: File, **keywords: Any) -> Steps[Result]:
        """Score every scan of a cohort table. If it has labels, that validates the model."""
        arguments: list[File] = ["--cohort", tableFile(job, cohort), "--model", Path(model)]
        output = yield from self.runCohort(job, "score", arguments, self.scoring, keywords)
        return self.result(job, output, f"{self.analysis.capitalize()} scores")

    @blocking
    def train(self, job: Job, cohort: Node | File, **keywords: Any) -> Steps[Result]:
        """Train and cross-validate a model on a labelled cohort table. It is saved at the result's `modelPath`."""
        output = yield from self.runCohort(job, "train", [tableFile(job, cohort)], self.training, keywords)
        return self.result(job, output, f"{self.analysis.capitalize()} model", **self.addTrained(output.folder))

    def addTrained(self, _folder: Path) -> dict[str, Any]:
        """Load what else `train` wrote, as fields of its result."""
        return {}


def _addUsualChart(output: Output) -> Node | None:
    if (output.folder / "roc.csv").exists():
        return tables.addRocChart(output.folder / "roc.csv")
    if (output.folder / "classes.csv").exists():
        return tables.addClassChart(output.folder / "classes.csv", output.rows)
    return None
