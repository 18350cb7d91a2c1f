"""`bonerisk demo`: every analysis on synthetic data, and one report that leads to theirs."""

from dataclasses import replace
from importlib import import_module

from bonerisk.analyses import ANALYSES
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Link, Note, Section, Text
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings

_SECTIONS_SHOWN = 2


def run_demo(study: StudySettings | None = None, progress: Progress = silent) -> Results:
    """Run each analysis's own demo into a folder of its name."""
    sections = [
        Section("About", [Note("All data here are synthetic. The figures say nothing about real bones or people.")])
    ]
    rows = []
    with Run("demo", [], [], study, progress) as run:
        for number, name in enumerate(ANALYSES):
            share = portion(progress, 0.95 * number / len(ANALYSES), 0.95 * (number + 1) / len(ANALYSES))
            results = import_module(f"bonerisk.{name}.demo").run_demo(
                replace(run.study, out=str(run.folder / name)), share
            )
            report = (results.folder / "report.html").relative_to(run.folder).as_posix()
            command = f"bonerisk {results.summary['command']}"
            shown = [section for section in results.sections[:_SECTIONS_SHOWN] if not section.folded]
            blocks = [block for section in shown for block in section.blocks]
            title = import_module(f"bonerisk.{name}.cli").app.info.help.rstrip(".")
            sections.append(Section(title, [Text(f"From {command}."), *blocks, Link("The full report", report)]))
            rows.append({"analysis": name, "command": command, "report": report})
        return run.finish("BoneRisk demo", rows, sections, subtitle="Every analysis, on synthetic data")
