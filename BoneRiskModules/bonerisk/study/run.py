"""One run of a command: analyse each scan, then write results.csv, summary.json and report.html."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from bonerisk import __version__
from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io import source_files
from bonerisk.io.records import Row
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Column, Note, Section
from bonerisk.report.page import write_report
from bonerisk.settings import Settings
from bonerisk.study import overview
from bonerisk.study.descriptives import describe, descriptive_section
from bonerisk.study.folder import STANDARD_FILES, OutputFolder, dated_folder, folder_names
from bonerisk.study.outcome import Content, Finished
from bonerisk.study.settings import OutputSettings, StudySettings
from bonerisk.study.tasks import Task, Work, run_all
from bonerisk.study.writer import Writer, digest


@dataclass(frozen=True)
class Results:
    """What a command wrote into `folder`. `failures` pairs each subject that has no result with the reason."""

    folder: Path
    rows: Sequence[Row]
    summary: Mapping[str, Any]
    sections: Sequence[Section]
    columns: Sequence[Column]
    failures: Sequence[tuple[str, str]]


class Run:
    """The frame of every command.

    `sources` are the files that the user named, such as the cohort table and the model, and
    `settings` are all the records that bear on the result::

        with Run("trabecular measure", cohort.sources, [settings, reading], study, progress) as run:
            finished = run.each(partial(measure_scan, settings=settings, reading=reading), cohort.scans)
            return run.finish_scans("Trabecular structure", finished, COLUMNS)
    """

    def __init__(
        self,
        command: str,
        sources: Iterable[Path],
        settings: Sequence[Settings],
        study: OutputSettings | None = None,
        progress: Progress = silent,
    ) -> None:
        self.command, self.settings, self.progress = command, settings, progress
        self.study = StudySettings(**study.as_dict()) if study else StudySettings()
        self._values = {name: value for record in settings for name, value in record.as_dict().items()}
        self._inputs = {Path(source).resolve() for source in sources}
        self._files: set[str] = set()
        self._records: set[Path] = set()
        self._started = time.perf_counter()
        path = Path(self.study.out or dated_folder(command)).resolve()
        self._folder = OutputFolder(path, digest(command, self._values), self._inputs)

    @property
    def folder(self) -> Path:
        return self._folder.path

    def __enter__(self) -> Self:
        self._folder.refuse_another_run(self.study.overwrite)
        self._writer(self._inputs).check(STANDARD_FILES)
        self._folder.claim()
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.release()

    def each(
        self,
        work: Work,
        scans: Sequence[Scan],
        *,
        progress: Progress | None = None,
        key: Any = None,
        shared_files: Sequence[Path] = (),
        fields: Collection[str] | None = None,
    ) -> list[Finished]:
        """Analyse the scans that are not finished yet, on all cores, and write their files.

        A bad scan among several comes back with its `error`; if none is good, the reason is raised.

        Parameters
        ----------
        key
            Plain values that stand for all else that `work` depends on. By default, the run's settings.
        shared_files
            Files that `work` reads for every scan, such as a model. All scans are redone if one changes.
        fields
            The only cells that `work` needs. It is shown no others and no blank ones, so editing those redoes nothing.
        """
        progress = progress or portion(self.progress, 0, 0.95)
        recipe = (__version__, self.command, self._values if key is None else key, [*map(_stamp, shared_files)])
        tasks = self._tasks(
            work, scans if fields is None else [_with_only(fields, scan) for scan in scans], digest(recipe)
        )
        if len(tasks) == 1:
            sections = tasks[0].run(progress).sections()
            finished = [replace(tasks[0].load() or Finished(scans[0]), sections=sections)]
        else:
            errors = dict(run_all([task for task in tasks if task.load() is None], self.study, progress))
            finished = [
                Finished(task.scan, error=errors[task]) if task in errors else task.load() or _lost(task.scan)
                for task in tasks
            ]
        if all(item.error for item in finished):
            raise InputError("No scan could be analysed.\n" + overview.failure_list(failures_of(finished)))
        for task, item in zip(tasks, finished, strict=True):
            self._records.add(task.record)
            self._files.update(task.prefix + name for name in item.files)
        return [replace(item, scan=scan) for item, scan in zip(finished, scans, strict=True)]

    def finish_scans(
        self,
        title: str,
        finished: Sequence[Finished],
        columns: Sequence[Column],
        *,
        summary: Mapping[str, Any] | None = None,
        sections: Sequence[Section] = (),
        files: Mapping[str, Content] | None = None,
    ) -> Results:
        """Finish with the scans' own rows, and their usual report after any `sections` of the command's."""
        rows = [row for item in finished for row in overview.result_rows(item)]
        if len(finished) == 1:
            (item,) = finished
            usual = overview.scan_sections(item, columns)
            summary = {**item.details, "notes": item.notes, **(summary or {})}
        else:
            described = describe(rows, columns)
            usual = overview.cohort_sections(finished, rows, columns)
            if described:
                usual.insert(1, descriptive_section(described, columns))
                files = {"descriptives.csv": described, **(files or {})}
            details = [{"subject": item.scan.subject, **item.details} for item in finished if item.details]
            summary = {"details": details, **(summary or {})}
        return self.finish(
            title,
            rows,
            [*sections, *usual],
            columns=columns,
            summary={"scans": len(finished), **summary},
            files=files,
            failures=failures_of(finished),
            subtitle=finished[0].scan.title if len(finished) == 1 else f"{len(finished):,} scans",
        )

    def finish(
        self,
        title: str,
        rows: Sequence[Row],
        sections: Sequence[Section],
        *,
        columns: Sequence[Column] = (),
        summary: Mapping[str, Any] | None = None,
        files: Mapping[str, Content] | None = None,
        failures: Sequence[tuple[str, str]] = (),
        subtitle: str = "",
    ) -> Results:
        """Write the three standard files, and any other `files` of the whole run."""
        self.progress(0.97, "Writing the report")
        options = [option for record in self.settings for option in record.as_options()]
        summary = {
            "command": self.command,
            **(summary or {}),
            "failed": [{"subject": subject, "error": error} for subject, error in failures],
            "options": options,
            "settings": self._values,
            "versions": overview.versions(),
            "seconds": round(time.perf_counter() - self._started, 2),
        }
        page = [*sections, *overview.closing_sections(rows, columns, summary)]
        if failures:
            page.insert(0, Section("Not analysed", [Note(overview.failure_list(failures, most=200))]))

        report = partial(write_report, title=title, subtitle=subtitle, sections=page)
        files = {**(files or {}), "results.csv": rows, "summary.json": summary, "report.html": report}
        writer = self._writer(self._inputs)
        writer.check(files)
        self._folder.begin_results({*self._files, *files}, self._records, writer)
        writer.write(files)
        return Results(self.folder, rows, summary, sections, columns, failures)

    def _writer(self, inputs: Iterable[Path]) -> Writer:
        return Writer(self.folder, frozenset(inputs), self.study.overwrite)

    def _tasks(self, work: Work, scans: Sequence[Scan], recipe: str) -> list[Task]:
        # A cluster's workers have another working directory.
        scans = [replace(scan, files={role: path.absolute() for role, path in scan.files.items()}) for scan in scans]
        self._inputs.update(path.resolve() for scan in scans for path in scan.files.values())
        inputs_in = defaultdict(list)
        for path in self._inputs:
            inputs_in[path.parent].append(path)
        prefixes = [f"{name}/" for name in folder_names(scans)] if len(scans) > 1 else [""]
        tasks = []
        for scan, prefix in zip(scans, prefixes, strict=True):
            stamps = {role: _stamp(path) for role, path in scan.files.items()}
            record = self._folder.records / f"{digest(recipe, prefix, scan.fields, stamps)}.npz"
            writer = self._writer(inputs_in[(self.folder / prefix).resolve()])
            input_bytes = sum(size for stamp in stamps.values() for _, size, _ in stamp)
            tasks.append(Task(work, scan, writer, prefix, record, input_bytes))
        return tasks


def _with_only(fields: Collection[str], scan: Scan) -> Scan:
    return replace(scan, fields={name: cell for name, cell in scan.fields.items() if cell and name in fields})


def _lost(scan: Scan) -> Finished:
    return Finished(scan, error="Its results are not in the output folder. All workers must share that folder.")


def failures_of(finished: Sequence[Finished]) -> list[tuple[str, str]]:
    """What has no result, and why: whole scans, and single rows with an `error` cell."""
    failures = []
    for item in finished:
        failures += [(item.scan.title, item.error)] if item.error else []
        failures += [
            (f"{item.scan.subject} {overview.row_part(row)}".strip(), row["error"])
            for row in item.rows
            if row.get("error")
        ]
    return failures


def _stamp(path: Path) -> list[tuple[Path, int, int]]:
    """What changes when an input does."""
    states = ((file, file.stat()) for file in source_files(path.resolve()) if file.exists())
    return [(file, state.st_size, state.st_mtime_ns) for file, state in states]
