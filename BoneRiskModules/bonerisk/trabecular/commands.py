"""What `bonerisk trabecular measure` does, on paths."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import BoneRiskError
from bonerisk.image import Image, Segmentation
from bonerisk.io import ReadSettings, gather_cohort, read_header, read_image, read_labels, read_mask
from bonerisk.io.images import read_layers
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Section, Text
from bonerisk.study.outcome import Content, Outcome
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings
from bonerisk.trabecular import sections
from bonerisk.trabecular.columns import COLUMNS
from bonerisk.trabecular.methods.choice import (
    Choice,
    choose_by_header,
    choose_for_grey,
    is_mask,
    may_be_blurred,
    resolution,
)
from bonerisk.trabecular.pipeline import Specimen, calibrated, measure_structure, segment_scan
from bonerisk.trabecular.regions import Region, are_compartments, find_region
from bonerisk.trabecular.settings import TrabecularSettings
from bonerisk.trabecular.wholebone.compartments import TRABECULAR

_MOST_SURVEYED = 24


def measure_files(
    images: Sequence[Path] | None,
    table: Path | None = None,
    region: str | Path | None = None,
    settings: TrabecularSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Measure images, or the cohort in a table. `region` is a mask's path, "auto" or "all"."""
    settings, reading = settings or TrabecularSettings(), reading or ReadSettings()
    cohort = gather_scans(images, table, region)
    with Run("trabecular measure", cohort.sources, [settings, reading], study, progress) as run:
        choice = _choose_for_cohort(cohort.scans, settings, reading)
        work = partial(measure_scan, settings=settings, reading=reading, for_grey=choice)
        finished = run.each(work, cohort.scans, key=[settings.as_dict(), reading.as_dict(), choice and choice.method])
        reasons = " ".join(dict.fromkeys(item.details["method_reason"] for item in finished if item.details))
        said = [Section("Method", [Text(reasons)])] if reasons and len(finished) > 1 else []
        return run.finish_scans("Trabecular structure", finished, COLUMNS, summary={"headline": reasons}, sections=said)


def gather_scans(
    images: Sequence[Path] | None,
    table: Path | None,
    region: str | Path | None,
    shared_files: Mapping[str, Path | None] | None = None,
    **options: Any,
) -> Cohort:
    """`gather_cohort` with a region, which is a mask's path or a word, for the scans that have none of their own."""
    word = str(region).lower() if str(region).lower() in ("auto", "all") else None
    shared = {"region": None if word else region, **(shared_files or {})}
    return gather_cohort(images, table, shared_files=shared, shared_fields={"region": word}, **options)


def _choose_for_cohort(scans: Sequence[Scan], settings: TrabecularSettings, reading: ReadSettings) -> Choice | None:
    """One method for all grey scans, since figures from different methods cannot be compared.

    It suits the coarsest scan of an evenly spread sample. A bad scan is passed over here, and reported in its turn.
    """
    if settings.method != "auto" or len(scans) == 1:
        return None

    headers = _sample_headers(scans, settings, reading)
    # Masks have no say. Only their voxels tell them, so those are read where the headers disagree.
    if len({choose_by_header(header).method for header, _ in headers}) > 1:
        headers = [(header, scan) for header, scan in headers if _read_grey(scan, settings, reading)]
    all_calibrated = all(header.calibration for header, _ in headers)
    for header, scan in sorted(headers, key=lambda pair: -resolution(pair[0])):
        if not may_be_blurred(header, settings):
            return choose_by_header(header if all_calibrated else header.with_voxels(header.voxels))
        with suppress(BoneRiskError, OSError):
            if image := _read_grey(scan, settings, reading):
                return choose_for_grey(image, find_region(image, region_of(scan, image, reading))[0], settings)
    return None


def _sample_headers(
    scans: Sequence[Scan], settings: TrabecularSettings, reading: ReadSettings
) -> list[tuple[Image, Scan]]:
    headers = []
    for scan in sorted(scans, key=lambda scan: scan.title)[:: math.ceil(len(scans) / _MOST_SURVEYED)]:
        with suppress(BoneRiskError, OSError):
            header = calibrated(read_header(scan.files["image"], reading.for_scan(scan)), settings)
            header.require_spacing()
            # Some formats have no header apart from their voxels, which must not pile up.
            headers.append((replace(header, voxels=header.voxels[:1, :1, :1].copy()), scan))
    return headers


def _read_grey(scan: Scan, settings: TrabecularSettings, reading: ReadSettings) -> Image | None:
    """None for a mask or a bad scan."""
    with suppress(BoneRiskError, OSError):
        image = calibrated(read_image(scan.files["image"], reading.for_scan(scan)), settings)
        image.require_finite()
        return None if is_mask(image) else image
    return None


def measure_scan(
    scan: Scan, progress: Progress, settings: TrabecularSettings, reading: ReadSettings, for_grey: Choice | None
) -> Outcome:
    """Measure one scan of a run. `for_grey` is what auto has picked for its cohort."""
    image = read_image(scan.files["image"], reading.for_scan(scan))
    specimen = segment_scan(image, region_of(scan, image, reading), settings, portion(progress, 0.05, 0.3), for_grey)
    # The maps need the room.
    del image
    specimen = measure_structure(specimen, portion(progress, 0.3, 1))
    return Outcome(
        [specimen.row],
        _files(specimen),
        specimen.notes,
        specimen.details,
        thumbnail=sections.thumbnail(specimen),
        sections=partial(sections.scan_sections, specimen),
    )


def region_of(scan: Scan, image: Image, reading: ReadSettings) -> Region:
    """A scan's region. A file with a whole bone's two compartments gives both, so that the cortex is measured too."""
    word, segment = scan.fields.get("region"), reading.for_scan(scan).segment
    path = scan.files.get("region") or (None if word else scan.files.get("mask"))
    if path is None:
        return "all" if word == "all" else "auto"
    names_another = bool(segment) and str(segment).casefold() != TRABECULAR.name.casefold()
    if path.name.lower().endswith(".seg.nrrd") and not names_another:
        layers = read_layers(path, as_labels=True, header_only=True)
        if are_compartments(named for _, named in layers.segments):
            return read_labels(path, image)
    return read_mask(path, image, segment)


def _files(specimen: Specimen) -> dict[str, Content]:
    files: dict[str, Content] = {"bone.seg.nrrd": specimen.segmentation}
    for name, image in specimen.images.items():
        if isinstance(image, Segmentation):
            files[f"{name}.seg.nrrd"] = image
        elif specimen.settings.maps:
            files[f"{name}.nrrd"] = image
    return files | {f"{name}.csv": rows for name, rows in specimen.tables.items()}
