"""Reading and writing, beside the libraries that users would call."""

import numpy as np
import pandas as pd
import py_aimio
import SimpleITK as sitk
import tifffile
from scipy import ndimage

from benchmarks.harness import Benchmark
from bonerisk import grid, io
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io.landmarks import LEVELS, POINTS, read_landmarks, write_landmarks
from radiographs import save_dicom
from scanners import save_aim, save_ct, save_isq

SLICES = {"small": 8, "usual": 80, "large": 800}
RADIOGRAPH_WIDTH = {"small": 400, "usual": 2000, "large": 6300}
PEOPLE = {"small": 20, "usual": 2000, "large": 20_000}
COORDINATES = [f"{point}_{axis}" for point in POINTS for axis in "xy"]
SPINE = LEVELS[3:]


def benchmarks(size, scratch):
    random = np.random.default_rng(0)
    coarse = random.normal(size=(8, 32, 32)).astype(np.float32)
    block = (500 * ndimage.zoom(coarse, (1, 16, 16), order=1)).astype(np.int16).clip(-900, 2900)
    hu = block.repeat(SLICES[size] // 8, axis=0)
    hu += random.integers(-20, 20, hu.shape, np.int16)
    scan, shape = Image(hu, (0.25, 0.5, 2)), f"512 × 512 × {len(hu)} CT"
    yield from volumes(scan, shape, scratch)
    yield from scanner_files(hu, shape, scratch)
    yield mask(scan, shape, scratch / "mask.seg.nrrd")
    yield radiograph(RADIOGRAPH_WIDTH[size], scratch / "radiograph.dcm", random)
    yield from landmarks(PEOPLE[size], scratch, random)
    yield cohort(PEOPLE[size], scratch, random)


def itk_voxels(source):
    return sitk.GetArrayFromImage(sitk.ReadImage(source))


def reading(name, shape, path, peers):
    def same(ours, theirs):
        assert np.array_equal(ours, theirs)

    return Benchmark(f"Read {name}", shape, lambda: io.read_image(path).voxels, peers, same)


def volumes(scan, shape, scratch):
    volume = grid.to_sitk(scan)
    for suffix in (".nrrd", ".nii.gz", ".mha"):
        sitk.WriteImage(volume, path := scratch / f"ct{suffix}", True, 1)
        yield reading(f"compressed {suffix}", shape, path, {"SimpleITK": lambda path=path: itk_voxels(path)})
    yield Benchmark(
        "Write compressed .nrrd",
        shape,
        lambda: io.write_image(scratch / "ours.nrrd", scan),
        {"SimpleITK, level 1": lambda: sitk.WriteImage(volume, scratch / "theirs.nrrd", True, 1)},
    )
    target = grid.to_sitk(grid.respace(scan, 0.5, order=0))
    peers = {"SimpleITK": lambda: sitk.Resample(volume, target, outputPixelType=sitk.sitkFloat32)}
    yield Benchmark("Resample to cubic voxels", shape, lambda: grid.respace(scan, 0.5), peers)


def scanner_files(hu, shape, scratch):
    save_ct(dicom := scratch / "dicom", hu)
    series = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    yield reading("a DICOM series", shape, dicom, {"SimpleITK": lambda: itk_voxels(series(str(dicom)))})
    (stack := scratch / "stack").mkdir()
    for index, pixels in enumerate(hu):
        tifffile.imwrite(stack / f"{index:04}.tif", pixels)
    yield reading("TIFF slices", shape, stack, {"SimpleITK": lambda: itk_voxels(sorted(map(str, stack.iterdir())))})
    aim = save_aim(scratch / "ct.aim", hu)
    yield reading("Scanco AIM", shape, aim, {"aimio-py": lambda: py_aimio.read_aim(str(aim))[0]})
    yield reading("Scanco ISQ", shape, save_isq(scratch / "ct.isq", hu), {})


def mask(scan, shape, path):
    """One segment of two, cropped as Slicer crops it."""
    labels = scan.with_voxels((scan.voxels > 200).view(np.uint8) + (scan.voxels > 600)).crop(
        np.s_[1:-1, 50:400, 50:400]
    )
    io.write_image(path, Segmentation(labels, (Segment(1, "Marrow", (1, 0, 0)), Segment(2, "Bone", (1, 1, 1)))))
    volume = grid.to_sitk(scan)

    def theirs():
        return sitk.GetArrayFromImage(
            sitk.Resample(sitk.ReadImage(path) == 2, volume, interpolator=sitk.sitkNearestNeighbor)
        )

    def same(ours, theirs):
        assert np.array_equal(ours, theirs)

    return Benchmark(
        "Read a segment onto its scan", shape, lambda: io.read_mask(path, scan, "Bone"), {"SimpleITK": theirs}, same
    )


def radiograph(width, path, random):
    save_dicom(path, random.integers(0, 4096, (width, width), np.uint16), True)
    return reading("a DICOM radiograph", f"{width}², MONOCHROME1", path, {"SimpleITK": lambda: itk_voxels(path)})


def landmarks(people, scratch, random):
    """pandas gives one array and checks nothing. We give a spine for each person, having checked every row."""
    rows = pd.MultiIndex.from_product([[f"s{index}" for index in range(people)], SPINE], names=["subject", "level"])
    frame = pd.DataFrame(random.uniform(0, 999, (len(rows), 12)).round(1), rows, COORDINATES)
    workbook = frame[: len(frame) // 10].reset_index()
    frame.to_csv(scratch / "landmarks.csv")
    workbook.to_excel(scratch / "landmarks.xlsx", index=False)

    def same(spines, theirs):
        assert np.allclose(np.concatenate([spine.points for spine in spines]).ravel(), np.ravel(theirs))

    for suffix, read, count in [(".csv", pd.read_csv, len(frame)), (".xlsx", pd.read_excel, len(workbook))]:
        path = scratch / f"landmarks{suffix}"
        peers = {"pandas": lambda read=read, path=path: read(path, dtype={"subject": str})[COORDINATES].to_numpy()}
        yield Benchmark(
            f"Read landmarks from {suffix}", f"{count:,} rows", lambda path=path: read_landmarks(path), peers, same
        )
    spines = read_landmarks(scratch / "landmarks.xlsx")
    files = [scratch / f"{spine.subject}.mrk.json" for spine in spines]
    for file, spine in zip(files, spines, strict=True):
        write_landmarks(file, [spine])
    yield Benchmark("Read markups", f"{len(files):,} files", lambda: list(map(read_landmarks, files)))
    write_landmarks(tps := scratch / "landmarks.tps", spines)
    yield Benchmark("Read landmarks from .tps", f"{len(spines):,} spines", lambda: read_landmarks(tps))


def cohort(people, scratch, random):
    (scratch / "scans").mkdir()
    images = [f"scans/{index}.nrrd" for index in range(people)]
    for image in images:
        (scratch / image).touch()
    columns = {"image": images, "label": np.arange(people) % 2, "age": random.uniform(50, 90, people).round(1)}
    pd.DataFrame(columns).to_csv(path := scratch / "cohort.csv", index_label="subject")
    return Benchmark(
        "Read and check a cohort", f"{people:,} rows", lambda: io.read_cohort(path, labelled=True, covariates=["age"])
    )
