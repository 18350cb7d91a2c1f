"""The work on one scan of a study: reading its image and regions, and measuring them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import ReadSettings, read_image
from bonerisk.io.records import Row
from bonerisk.io.tables.labels import meaning
from bonerisk.progress import Progress
from bonerisk.study.outcome import Outcome
from bonerisk.texture.measuring import measure
from bonerisk.texture.patch import Patch
from bonerisk.texture.planes import Region
from bonerisk.texture.regions import read_regions
from bonerisk.texture.sections import map_sections, region_picture
from bonerisk.texture.settings import RegionSettings, TextureSettings

_THUMBNAIL = 190

Found = TypeVar("Found")
Where = TypeVar("Where", bound=RegionSettings)


def measure_scan(scan: Scan, progress: Progress, settings: TextureSettings, reading: ReadSettings) -> Outcome:
    """A row per region, and its maps under the name of its level."""
    reading, settings = reading.for_scan(scan), settings_of(scan, settings)
    image = read_image(scan.files["image"], reading)
    work = partial(measure, image, settings=settings)
    textures, errors = by_region(work, scan, image, settings.levels, reading.segment, progress)
    rows = {level: texture.row for level, texture in textures.items()}
    maps = {
        f"{level}_{name}.nrrd".lstrip("_"): values
        for level, texture in textures.items()
        for name, values in texture.maps.items()
    }
    return replace(
        outcome_of(rows, [texture.patch for texture in textures.values()], errors),
        files=maps if settings.maps else {},
        sections=partial(map_sections, textures),
    )


def by_region(
    work: Callable[[Region], Found],
    scan: Scan,
    image: Image,
    levels: str | None,
    segment: str | None,
    progress: Progress,
) -> tuple[dict[str, Found], dict[str, str]]:
    """What `work` makes of each region, and why it could make nothing of the others. One at least is good."""
    regions, found, errors = read_regions(scan, image, levels, segment), {}, {}
    for number, (level, region) in enumerate(regions.items()):
        progress((number + 0.1) / len(regions), f"Measuring {level or 'the texture'}")
        try:
            found[level] = work(region())
        except InputError as error:
            errors[level] = str(error)
    if not found:
        raise InputError(" ".join(dict.fromkeys(errors.values())))
    return found, errors


def outcome_of(cells: Mapping[str, Row], patches: Sequence[Patch], errors: Mapping[str, str]) -> Outcome:
    """The rows, notes and thumbnail of a scan's good regions and of those that failed, both keyed by level."""
    rows: list[Row] = [{"level": level, **row} if level else row for level, row in cells.items()]
    rows += [{"level": level, "error": error} for level, error in errors.items()]
    notes = [note for patch in patches for note in patch.notes]
    notes += [f"{level} was left out. {error}" for level, error in errors.items()]
    return Outcome(rows, notes=list(dict.fromkeys(notes)), thumbnail=region_picture(patches, _THUMBNAIL))


def settings_of(scan: Scan, settings: Where) -> Where:
    """The settings, with what the scan's own row of the cohort says."""
    own: dict[str, Any] = {name: scan.fields[name] for name in ("slice", "mirror") if scan.fields.get(name)}
    if "mirror" in own:
        own["mirror"] = {"yes": True, "no": False}.get(meaning(own["mirror"]), own["mirror"])
    return replace(settings, **own)
