"""The end of every `example` command."""

from collections.abc import Mapping, Sequence

from bonerisk.report.blocks import Gallery, Note, Picture, Section, Table
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run


def finish_example(run: Run, headline: str, files: Mapping[str, Content], pictures: Sequence[Picture] = ()) -> Results:
    """Write synthetic `files`, with a report that shows and lists them. A subfolder is listed once."""
    rows = [{"file": name} for name in dict.fromkeys(name.partition("/")[0] for name in files)]
    section = Section("Example", [Note("These data are synthetic."), Gallery(pictures), Table(rows)])
    return run.finish(f"bonerisk {run.command}", rows, [section], summary={"headline": headline}, files=files)
