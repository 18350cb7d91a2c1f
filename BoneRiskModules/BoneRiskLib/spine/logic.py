"""The `bonerisk spine` commands, on nodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from bonerisk.errors import InputError
from bonerisk.io.landmarks import Landmarks, read_landmarks, write_landmarks
from bonerisk.spine.settings import ConvertSettings, MorphometrySettings, ShapeScoreSettings, ShapeTrainSettings
from BoneRiskLib.job import Job, Output, Steps, blocking
from BoneRiskLib.logic import AnalysisLogic, File, Result, records, tableFile
from BoneRiskLib.scan import loadImage
from BoneRiskLib.scene import Node, isNode
from BoneRiskLib.spine import points
from BoneRiskLib.tables import addTable, readRows
from BoneRiskLib.volumes import addVolume

Source = Node | File | Sequence[Node | File]
_MOST_OPENED = 20


class VertebralShapeLogic(AnalysisLogic):
    """Landmarks are a list of points labelled L1-SA and so on, a table node, a file, a folder, or several of these.

    A list of points is the subject that its name says.
    """

    analysis = "spine"

    addSpine = staticmethod(points.addSpine)
    proposePoints = staticmethod(points.proposePoints)
    acceptPoints = staticmethod(points.acceptPoints)
    swapFacing = staticmethod(points.swapFacing)

    @blocking
    def measure(
        self,
        job: Job,
        markupsNode: Source,
        normals: Source | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Measure and grade each vertebra. The result's `nodes["spines"]` is a table with the curvature."""
        settings = records(keywords, MorphometrySettings)
        arguments = [*_files(job, markupsNode, keywords), *_options(job, "--normals", normals, keywords)]
        output = yield from job.run("spine", "measure", *arguments, settings=settings)
        return self._spineResult(job, output, "grades", markupsNode, tableNode, ("spines", "agreement"))

    @blocking
    def score(
        self, job: Job, markupsNode: Source, model: File | None = None, tableNode: Node | None = None, **keywords: Any
    ) -> Steps[Result]:
        """Score a spine with a model file, by default the built-in one of L1 to L4."""
        settings = records(keywords, ShapeScoreSettings)
        arguments = [*_files(job, markupsNode, keywords), *_modelOption(model)]
        output = yield from job.run("spine", "score", *arguments, settings=settings)
        return self._spineResult(job, output, "shape score", markupsNode, tableNode)

    @blocking
    def measureCohort(
        self,
        job: Job,
        landmarks: Source = (),
        cohort: Node | File | None = None,
        normals: Source | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Grade many spines, into the folder `out`."""
        arguments = [*_study(job, landmarks, cohort, keywords), *_options(job, "--normals", normals, keywords)]
        output = yield from self.runCohort(job, "measure", arguments, [MorphometrySettings], keywords)
        return self._spineResult(job, output, "Spine cohort", tables=("spines", "agreement"))

    @blocking
    def scoreCohort(
        self,
        job: Job,
        landmarks: Source = (),
        cohort: Node | File | None = None,
        model: File | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Score many spines. If the cohort table has labels, that validates the model."""
        arguments = [*_study(job, landmarks, cohort, keywords), *_modelOption(model)]
        output = yield from self.runCohort(job, "score", arguments, [ShapeScoreSettings], keywords)
        return self._spineResult(job, output, "Spine scores")

    @blocking
    def train(self, job: Job, cohort: Node | File, landmarks: Source = (), **keywords: Any) -> Steps[Result]:
        """Train and cross-validate a shape model. The result's `nodes` hold its risk shapes and leave-out study."""
        arguments = [tableFile(job, cohort), *_options(job, "--landmarks", landmarks, keywords)]
        output = yield from self.runCohort(job, "train", arguments, [ShapeTrainSettings], keywords)
        return self._spineResult(job, output, "Spine model", tables=("shapes", "leave_out"))

    @blocking
    def openLandmarks(self, job: Job, landmarks: Source, **keywords: Any) -> Steps[Result]:
        """Load the spines of a table or a TPS file as lists of points. The first is the result's `markupsNode`."""
        settings = records(keywords | {"to": "mrk.json"}, ConvertSettings)
        output = yield from job.run("spine", "convert", *_files(job, landmarks, keywords), settings=settings)
        if len(output.rows) > _MOST_OPENED:
            message = _("There are {count} spines. Choose one person's with --subject.")
            raise InputError(message.format(count=len(output.rows)))
        nodes = {}
        for row in output.rows:
            name = " ".join(filter(None, map(row.get, ("subject", "visit", "reader"))))
            nodes[name] = points.addLandmarks(read_landmarks(output.folder / row["landmarks"])[0], name)
        return self.result(job, output, "Opened spines", markupsNode=next(iter(nodes.values())), nodes=nodes)

    @blocking
    def exportLandmarks(self, job: Job, markupsNode: Source, **keywords: Any) -> Steps[Result]:
        """Write points, where Slicer shows them, into the folder `out` in the format `to`."""
        arguments = _files(job, markupsNode, keywords, asShown=True)
        output = yield from self.runCohort(job, "convert", arguments, [ConvertSettings], keywords)
        return self._spineResult(job, output, "export", markupsNode)

    def addExample(self, folder: Path) -> dict[str, Any]:
        volume = addVolume(loadImage(folder / "radiograph.nrrd"), "Synthetic radiograph")
        spine = points.addLandmarks(read_landmarks(folder / "spine.mrk.json")[0], "Synthetic spine")
        spine.SetNodeReferenceID(points.IMAGE_ROLE, volume.GetID())
        files = {name: folder / f"{name}.csv" for name in ("cohort", "landmarks")}
        return {"volumeNode": volume, "markupsNode": spine, **files}

    def _spineResult(
        self,
        job: Job,
        output: Output,
        title: str,
        source: Source = (),
        tableNode: Node | None = None,
        tables: Sequence[str] = (),
    ) -> Result:
        markupsNode: Node | None = source if isNode(source, points.POINT_LIST) else None
        prefix = f"{markupsNode.GetName()} {title}" if markupsNode else title
        paths = {name: output.folder / f"{name}.csv" for name in tables}
        nodes = {name: addTable(readRows(path), f"{prefix} {name}") for name, path in paths.items() if path.exists()}
        return self.result(job, output, title, markupsNode, tableNode, markupsNode=markupsNode, nodes=nodes)


def _files(job: Job, source: Source | None, keywords: Mapping[str, Any], asShown: bool = False) -> list[Path]:
    """Lists of points go into one table, whose subjects can have any name."""
    parts = source if isinstance(source, list | tuple) else [source] * (source is not None)
    (settings,) = records({name: keywords.get(name) for name in ("levels", "spacing")}, MorphometrySettings)
    files: list[Path] = []
    spines: list[Landmarks] = []
    for part in parts:
        if isNode(part, "vtkMRMLMarkupsNode"):
            spine = points.landmarksOf(part, settings.levels)
            if spine.problems:
                raise InputError(f"{spine.subject}: {next(iter(spine.problems.values()))}")
            spines.append(spine if asShown else points.inPatient(spine, part, settings.spacing))
        else:
            files.append(tableFile(job, part))
    if spines:
        files.append(job.newPath("landmarks.csv"))
        write_landmarks(files[-1], spines)
    return files


def _options(job: Job, option: str, source: Source | None, keywords: Mapping[str, Any]) -> list[File]:
    return [word for path in _files(job, source, keywords) for word in (option, path)]


def _study(job: Job, landmarks: Source, cohort: Node | File | None, keywords: Mapping[str, Any]) -> list[File]:
    return [*_files(job, landmarks, keywords), *(("--cohort", tableFile(job, cohort)) if cohort else ())]


def _modelOption(model: File | None) -> list[File]:
    return ["--model", Path(model)] if model else []
