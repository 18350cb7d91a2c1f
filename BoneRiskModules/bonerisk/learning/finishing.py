"""Writing what `train` and `score` found: the same files, columns and report for every analysis."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.io.records import Row, column_names
from bonerisk.learning.modelfile import MODEL_FILE
from bonerisk.learning.rows import COLUMNS
from bonerisk.learning.scoring import Scoring
from bonerisk.learning.sections import headline, imputation_notes, performance_sections, placement_chart
from bonerisk.learning.training import Training
from bonerisk.report.blocks import Column, Note, Section, Table, Text
from bonerisk.stats.roc import roc_curve
from bonerisk.study.outcome import Content
from bonerisk.study.overview import IDENTITY, headline_blocks, row_part
from bonerisk.study.run import Results, Run

_MOST_HEADLINED = 8
_MOST_DOUBTS = 5
_SYNTHETIC = "The model was trained on synthetic data, so its scores say nothing of real people."


def finish_training(
    run: Run,
    title: str,
    training: Training,
    *,
    sections: Sequence[Section] = (),
    notes: Sequence[str] = (),
    summary: Mapping[str, Any] | None = None,
    files: Mapping[str, Content] | None = None,
    columns: Sequence[Column] = (),
    failures: Sequence[tuple[str, str]] = (),
    scans: Sequence[Scan] = (),
) -> Results:
    """Write model.bonerisk and roc.csv beside the standard files.

    `scans` is the whole cohort, failed scans too, and gives results.csv its order. The other keywords add
    the analysis's own parts. To add columns to the rows, `dataclasses.replace` them.
    """
    model, figures = training.model, dict(training.model.performance)
    notes = [*[_SYNTHETIC] * model.synthetic, *notes, *imputation_notes(figures["missing_covariates"])]
    first, *rest = performance_sections(figures, training.is_case, training.curves, [c.name for c in model.covariates])
    rows = _with_failures(training.rows, failures, scans)
    return run.finish(
        title,
        rows,
        [
            Section(first.title, [*first.blocks, *map(Note, notes)]),
            *rest,
            *sections,
            _table(rows, columns, folded=True),
        ],
        columns=[*COLUMNS, *columns],
        summary={"headline": headline(figures), **figures, "notes": notes, **(summary or {})},
        files={
            MODEL_FILE: model.to_bytes(run.command.split()[0]),
            "roc.csv": _roc_rows(training.is_case, training.curves),
            **(files or {}),
        },
        failures=failures,
        subtitle=f"{len(training.rows):,} scores of {sum(figures['people'].values()):,} people",
    )


def finish_scoring(
    run: Run,
    title: str,
    scoring: Scoring,
    *,
    sections: Sequence[Section] = (),
    notes: Sequence[str] = (),
    summary: Mapping[str, Any] | None = None,
    files: Mapping[str, Content] | None = None,
    columns: Sequence[Column] = (),
    failures: Sequence[tuple[str, str]] = (),
    scans: Sequence[Scan] = (),
) -> Results:
    """Write classes.csv and, for a labelled cohort, roc.csv beside the standard files. See `finish_training`."""
    model, scored, figures = scoring.model, scoring.rows, scoring.performance
    notes = [
        *[_SYNTHETIC] * model.synthetic,
        *notes,
        *_flag_notes(scored),
        *imputation_notes(scoring.missing_covariates),
    ]
    if not figures and len({row.get("label") for row in scored} - {None, ""}) > 1:
        notes.append(
            f"The labels could not be matched to the model's classes ({', '.join(model.classes)}), so nothing was "
            "validated. Give their order, lowest risk first, with --classes."
        )
    tiles = headline_blocks(scored, [*COLUMNS, *columns]) if len(scored) <= _MOST_HEADLINED else []
    about = Text(f"The model in its own training cohort: {headline(model.performance)}")
    placement = placement_chart(model, [row["score"] for row in scored if row["predicted"]])
    page = [Section("Scores", [*tiles, *map(Note, notes), placement, about])]
    pair = model.pairs[0]
    own_files: dict[str, Content] = {
        "classes.csv": [
            {"class": model.classes[index], "percentile": percentile, "score": value}
            for index, quantiles in zip((pair.lower, pair.higher), pair.quantiles, strict=False)
            for percentile, value in enumerate(quantiles)
        ]
    }
    if figures:
        page[:0] = performance_sections(figures, scoring.is_case, scoring.curves, [c.name for c in model.covariates])
        own_files["roc.csv"] = _roc_rows(scoring.is_case, scoring.curves)
    rows = _with_failures(scored, failures, scans)
    subjects = {row["subject"] for row in rows}
    own_summary = {
        **({"headline": headline(figures), **figures} if figures else {}),
        "cutoff": pair.cutoffs[pair.main],
        "model": {"classes": model.classes, "settings": model.settings, "performance": model.performance},
        "notes": notes,
    }
    return run.finish(
        title,
        rows,
        [*page, *sections, _table(rows, columns, folded=bool(tiles))],
        columns=[*COLUMNS, *columns],
        summary=own_summary | dict(summary or {}),
        files=own_files | dict(files or {}),
        failures=failures,
        subtitle=rows[0]["subject"] if len(subjects) == 1 else f"{len(subjects):,} subjects",
    )


def _flag_notes(rows: Sequence[Row]) -> list[str]:
    flags = {
        "unlike_training": "unlike the model's training data, so the score may mean little",
        "in_training": "among the model's training scans, so the score flatters the model",
    }
    counts = {name: sum(row[name] for row in rows) for name in flags}
    doubts = Counter(row["doubt"] for row in rows if not row["predicted"]).most_common(_MOST_DOUBTS)
    if len(rows) == 1:
        return [*(f"This scan is {text}." for name, text in flags.items() if counts[name]), *dict(doubts)]
    return [
        *(f"{counts[name]:,} of {len(rows):,} scores are of scans {flags[name]}." for name in flags if counts[name]),
        *(f"{count:,} of {len(rows):,} scores have no class. {doubt}" for doubt, count in doubts),
    ]


def _with_failures(rows: Sequence[Row], failures: Sequence[tuple[str, str]], scans: Sequence[Scan]) -> list[Row]:
    """The rows and a row per failure, in the cohort's order, so that they line up with the user's table."""
    place = {name: number for number, scan in reversed([*enumerate(scans)]) for name in (scan.subject, scan.title)}
    failed = [
        {"subject": scans[place[name]].subject, **scans[place[name]].fields} if name in place else {"subject": name}
        for name, _ in failures
    ]
    every = [*rows, *(row | {"error": error} for row, (_, error) in zip(failed, failures, strict=True))]
    every.sort(key=lambda row: place.get(f"{row['subject']} {row_part(row)}", place.get(row["subject"], len(scans))))
    names = column_names([*rows, *every])
    return [{name: row.get(name) for name in names} for row in every] if failures else every


def _table(rows: Sequence[Row], columns: Sequence[Column], folded: bool) -> Section:
    listed = {column.name: column for column in (*IDENTITY, *COLUMNS, *columns, Column("error", "Error"))}
    return Section("Every scan", [Table(rows, list(listed.values()))], folded)


def _roc_rows(is_case: np.ndarray, curves: Mapping[str, np.ndarray]) -> list[Row]:
    return [
        {"model": name, "false_positive_rate": rate, "sensitivity": sensitivity, "cutoff": cutoff}
        for name, scores in curves.items()
        for rate, sensitivity, cutoff in zip(*(part.tolist() for part in roc_curve(is_case, scores)), strict=True)
    ]
