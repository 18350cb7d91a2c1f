"""Reading and writing, beside the libraries that users would call."""

import numpy as np
import pandas as pd
import SimpleITK as sitk
import tifffile
from scipy import ndimage

from benchmarks.harness import Benchmark
from bonerisk import grid, io
from bonerisk.image import Image
from scanners import save_ct

SLICES = {"small": 8, "usual": 80, "large": 800}
ROWS = {"small": 280, "usual": 28_000, "large": 280_000}


def benchmarks(size, scratch):
    random = np.random.default_rng(0)
    field = ndimage.zoom(random.normal(size=(8, 32, 32)).astype(np.float32), (SLICES[size] / 8, 16, 16), order=1)
    hu = (500 * field + random.integers(-20, 20, field.shape, np.int16)).clip(-1000, 3000).astype(np.int16)
    scan = Image(hu, (0.25, 0.5, 2))
    volume, shape = grid.to_sitk(scan), f"512 × 512 × {len(hu)} CT"

    def same(ours, theirs):
        assert np.array_equal(ours.voxels, theirs)

    for name in ("ct.nrrd", "ct.nii.gz"):
        sitk.WriteImage(volume, path := scratch / name, True, 1)
        peers = {"SimpleITK": lambda path=path: sitk.GetArrayFromImage(sitk.ReadImage(path))}
        yield Benchmark(f"Read {name[2:]}", shape, lambda path=path: io.read_image(path), peers, same)
    yield Benchmark(
        "Write compressed .nrrd",
        shape,
        lambda: io.write_image(scratch / "ours.nrrd", scan),
        {"SimpleITK, level 1": lambda: sitk.WriteImage(volume, scratch / "theirs.nrrd", True, 1)},
    )
    save_ct(dicom := scratch / "dicom", hu)
    series = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    peers = {"SimpleITK": lambda: sitk.GetArrayFromImage(sitk.ReadImage(series(str(dicom))))}
    yield Benchmark("Read a DICOM series", shape, lambda: io.read_image(dicom), peers, same)
    (stack := scratch / "stack").mkdir()
    for index, pixels in enumerate(hu):
        tifffile.imwrite(stack / f"{index:04}.tif", pixels)
    peers = {"SimpleITK": lambda: sitk.GetArrayFromImage(sitk.ReadImage(sorted(map(str, stack.iterdir()))))}
    yield Benchmark("Read TIFF slices", shape, lambda: io.read_image(stack), peers, same)
    target = grid.to_sitk(grid.respace(scan, 0.5, order=0))
    peers = {"SimpleITK": lambda: sitk.Resample(volume, target, outputPixelType=sitk.sitkFloat32)}
    yield Benchmark("Resample to cubic voxels", shape, lambda: grid.respace(scan, 0.5), peers)
    yield table_benchmark(ROWS[size], scratch / "table.csv", random)
    yield table_benchmark(ROWS[size] // 10, scratch / "table.xlsx", random)


def table_benchmark(rows, path, random):
    names = [f"x{index}" for index in range(12)]
    frame = pd.DataFrame(random.uniform(0, 999, (rows, 12)).round(1), columns=names)
    write, read = (frame.to_csv, pd.read_csv) if path.suffix == ".csv" else (frame.to_excel, pd.read_excel)
    write(path, index_label="subject")

    def ours():
        table = io.read_table(path, ["subject"])
        return np.column_stack([table.numbers(name) for name in names])

    peers = {"pandas": lambda: read(path, dtype={"subject": str})[names].to_numpy()}
    return Benchmark(f"Read a {path.suffix} table", f"{rows:,} rows", ours, peers, np.testing.assert_allclose)
