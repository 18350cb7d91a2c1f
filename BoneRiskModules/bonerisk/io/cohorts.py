"""Cohorts, from a table or from the files that the user named."""

from collections.abc import Sequence
from pathlib import Path

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.io.tables import read_table


def read_cohort(
    path: Path | str,
    files: Sequence[str] = ("image",),
    optional_files: Sequence[str] = ("mask", "region"),
    *,
    labelled: bool = False,
    classes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    required: Sequence[str] = (),
) -> Cohort:
    table = read_table(path, [*files, *covariates, *required, *["label"] * labelled])
    scans = []
    for cells in zip(*table.columns.values(), strict=True):
        fields = dict(zip(table.columns, cells, strict=True))
        paths = {role: table.path.parent / name for role in (*files, *optional_files) if (name := fields.pop(role, ""))}
        scans.append(Scan(fields.pop("subject"), paths, fields))
    return Cohort(tuple(scans), (table.path,), tuple(classes or ("0", "1")) if "label" in table.columns else ())


def gather_cohort(
    inputs: Sequence[Path] | None,
    table: Path | None = None,
    *,
    shared_files: dict[str, Path | None] | None = None,
    shared_fields: dict[str, str | None] | None = None,
    classes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
) -> Cohort:
    if table:
        return read_cohort(table, classes=classes, covariates=covariates)
    if not inputs:
        raise InputError("Give one or more images, or a table with --cohort.")
    files = {role: Path(path) for role, path in (shared_files or {}).items() if path}
    fields = {name: value for name, value in (shared_fields or {}).items() if value}
    scans = [Scan(Path(path).name.split(".")[0], {"image": Path(path), **files}, fields) for path in inputs]
    return Cohort(tuple(scans), (*map(Path, inputs), *files.values()))
