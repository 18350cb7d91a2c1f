"""Cohorts, from a table or from the files that the user named."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bonerisk.cohort import IDENTIFYING_COLUMNS, Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.io.names import FileFinder, extension, subject_names, without_uids
from bonerisk.io.settings import PER_SCAN, ReadSettings
from bonerisk.io.tables.cells import column_name
from bonerisk.io.tables.fields import read_field
from bonerisk.io.tables.labels import read_classes
from bonerisk.io.tables.problems import Problems, quoted
from bonerisk.io.tables.reading import read_table
from bonerisk.io.tables.sheets import TABLE_SUFFIXES
from bonerisk.io.tables.table import Table

# Columns that pick a part of a file.
_PARTS = ("region", "series", "segment", "slice")
_USUAL_FILES = ("mask", "region")
_REGION_WORDS = ("auto", "all")


def read_cohort(
    path: Path | str,
    files: Sequence[str] = ("image",),
    optional_files: Sequence[str] = _USUAL_FILES,
    *,
    labelled: bool = False,
    classes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    required: Sequence[str] = (),
) -> Cohort:
    """Read a table with a row per scan, or raise one error that lists all of its problems.

    Parameters
    ----------
    files, optional_files
        The columns that name files, relative to the table.
    labelled
        For training: every row needs a label, and the labels need an order.
    classes
        That order, from the lowest risk to the highest, where the labels' meanings do not give it.
    covariates
        Columns that must hold numbers, or words, throughout. Values may be missing.
    required
        Other columns that every row must fill.
    """
    named_by_file = "image" in files and not labelled
    needed = [*([] if named_by_file else ["subject"]), *(["label"] if labelled else []), *files, *required]
    wanted = [*map(column_name, covariates), "subject", "label", *optional_files, *IDENTIFYING_COLUMNS]
    table = read_table(path, needed, wanted)
    paths = _read_paths(table, files, optional_files)
    fields = _read_fields(table, [*files, *optional_files], covariates, required)
    order: tuple[str, ...] = ()
    if "label" in table.columns:
        order, fields["label"] = read_classes(table, classes, labelled)
    subjects = table.subjects() or subject_names([found.get("image", table.path) for found in paths])
    scans = tuple(
        Scan(subject, paths[index], {name: cells[index] for name, cells in fields.items()})
        for index, subject in enumerate(subjects)
    )
    _check_rows(table, scans, files, labelled)
    table.problems.raise_any()
    return Cohort(scans, (table.path,), order)


def gather_cohort(
    inputs: Sequence[Path | str] | None,
    table: Path | str | None = None,
    *,
    files: Sequence[str] = ("image",),
    shared_files: Mapping[str, Path | str | None] | None = None,
    shared_fields: Mapping[str, str | None] | None = None,
    classes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
) -> Cohort:
    """The cohort of a command that takes images or a table.

    `shared_files` and `shared_fields` come from options such as --mask and --side, and hold for every
    scan that lacks its own. `files` are the columns that a table must fill.
    """
    paths = [Path(path) for path in inputs or ()]
    if table is None and len(paths) == 1 and paths[0].is_file() and extension(paths[0]) in TABLE_SUFFIXES:
        table, paths = paths[0], []
    if bool(table) == bool(paths):
        raise InputError("Give either one or more images, or a table of them with --cohort.")
    shared = {role: Path(path) for role, path in (shared_files or {}).items() if path}
    if absent := [without_uids(str(path)) for path in (*paths, *shared.values()) if not path.exists()]:
        raise InputError(f"There is no file {', '.join(absent)}.")
    if table:
        roles = [role for role in dict.fromkeys([*_USUAL_FILES, *(shared_files or ())]) if role not in files]
        cohort = read_cohort(table, files, roles, classes=classes, covariates=covariates)
    else:
        paths = list({path.resolve(): path for path in paths}.values())
        scans = (Scan(name, {"image": path}) for name, path in zip(subject_names(paths), paths, strict=True))
        cohort = Cohort(tuple(scans), tuple(paths))
    filled = tuple(_fill_in(scan, shared, shared_fields or {}) for scan in cohort.scans)
    return Cohort(filled, (*cohort.sources, *shared.values()), cohort.classes)


def _fill_in(scan: Scan, files: Mapping[str, Path], fields: Mapping[str, str | None]) -> Scan:
    own = {*scan.files, *(name for name, cell in scan.fields.items() if cell)}
    return replace(
        scan,
        files={**scan.files, **{role: path for role, path in files.items() if role not in own}},
        fields={**scan.fields, **{name: cell for name, cell in fields.items() if cell and name not in own}},
    )


def _read_paths(table: Table, files: Sequence[str], optional_files: Sequence[str]) -> list[dict[str, Path]]:
    finder = FileFinder(table.path.absolute().parent)
    paths: list[dict[str, Path]] = [{} for _ in table.rows]
    for role in (*files, *optional_files):
        for row, cell, found in zip(table.rows, table.texts(role), paths, strict=True):
            if not cell:
                if role in files:
                    table.problems.add(row, f"It names no {role}.")
            elif role == "region" and cell.lower() in _REGION_WORDS:
                continue
            elif path := finder.find(cell):
                found[role] = path
            else:
                table.problems.add(row, f"The {role} {quoted(cell)} is not there. Paths start at the table's folder.")
    return paths


def _read_fields(
    table: Table, files: Sequence[str], covariates: Sequence[str], required: Sequence[str]
) -> dict[str, list[str]]:
    asked = {column_name(name): name for name in covariates}
    others = [name for name in table.columns if name not in ("subject", "label", *files)]
    # A covariate keeps the spelling that it was asked for in.
    fields = {asked.get(name, name): read_field(table, name, name in asked) for name in others}
    for name in covariates:
        if name not in fields:
            table.problems.add(None, f"It has no covariate {name}. It has {', '.join(others[:40]) or 'none'}.")
    for name in required:
        for row, cell in zip(table.rows, table.texts(name), strict=True):
            if not cell:
                table.problems.add(row, f"It has no {name}.")
    if "region" in files and "region" in table.columns:
        words = [cell.lower() if cell.lower() in _REGION_WORDS else "" for cell in table.columns["region"]]
        fields |= {"region": words} if any(words) else {}
    return fields


def _check_rows(table: Table, scans: Sequence[Scan], files: Sequence[str], labelled: bool) -> None:
    seen: dict[tuple, int] = {}
    people: dict[str, tuple[int, Scan]] = {}
    owners: dict[tuple, tuple[int, Scan]] = {}
    for row, scan in zip(table.rows, scans, strict=True):
        if not scan.subject:
            table.problems.add(row, "It has no subject.")
            continue
        sources = tuple((role, path.resolve()) for role, path in scan.files.items())
        whole = all(role in scan.files for role in files)
        identity = (scan.subject, sources, *map(scan.fields.get, (*IDENTIFYING_COLUMNS, *_PARTS)))
        if whole and seen.setdefault(identity, row) != row:
            table.problems.add(row, f"It is a duplicate of row {seen[identity]}, subject {quoted(scan.subject)}.")
        if files and any(map(scan.fields.get, PER_SCAN)):
            _check_reading(table.problems, row, scan)
        if labelled and scan.fields["label"]:
            _check_person(table.problems, row, scan, *people.setdefault(scan.subject, (row, scan)))
        if labelled and whole and files:
            part = (sources, *map(scan.fields.get, ("side", "level", *_PARTS)))
            _check_owner(table.problems, row, scan, *owners.setdefault(part, (row, scan)))


def _check_reading(problems: Problems, row: int, scan: Scan) -> None:
    try:
        ReadSettings().for_scan(scan)
    except InputError as error:
        problems.add(row, str(error))


def _check_person(problems: Problems, row: int, scan: Scan, first_row: int, first: Scan) -> None:
    if scan.fields["label"] != first.fields["label"]:
        here, there = quoted(scan.fields["label"]), quoted(first.fields["label"])
        problems.add(row, f"Subject {quoted(scan.subject)} has the label {here} here, and {there} in row {first_row}.")


def _check_owner(problems: Problems, row: int, scan: Scan, first_row: int, first: Scan) -> None:
    """One scan under two names would be in a training fold and in its test fold at once."""
    if scan.subject != first.subject:
        problems.add(row, f"It has the same image as row {first_row}, but another subject.")
