"""Damaged and absurd files get a plain refusal, with next to no memory spent."""

import gzip
import struct
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import numpy as np
import openpyxl
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image as Pillow

from bonerisk.errors import BoneRiskError, InputError, LimitError
from bonerisk.grid import to_sitk
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io import read_cohort, read_image, read_labels, read_table, write_image
from radiographs import save_dicom
from scanners import BIRTH_DATE, PATIENT, SERIES_UID, save_aim, save_ct, save_isq

VOXELS = (np.random.default_rng(0).random((6, 7, 8)) > 0.5).astype(np.int8)
IMAGE = Image(VOXELS, (1, 2, 3))
WRITERS = {
    "a.seg.nrrd": lambda path: write_image(path, Segmentation(IMAGE, (Segment(1, "Bone", (1, 1, 0)),))),
    "a.nii": lambda path: sitk.WriteImage(to_sitk(IMAGE), path),
    "a.nii.gz": lambda path: sitk.WriteImage(to_sitk(IMAGE), path),
    "a.mha": lambda path: sitk.WriteImage(to_sitk(IMAGE), path, True),
    "runs.aim": lambda path: save_aim(path, VOXELS, "binary runs", version=3, log=""),
    "grey.aim": lambda path: save_aim(path, VOXELS.astype(np.int16)),
    "a.isq": lambda path: save_isq(path, VOXELS),
    "a.tif": lambda path: tifffile.imwrite(path, VOXELS.view(np.uint8), imagej=True),
    "a.dcm": lambda path: save_dicom(path, VOXELS[0].astype(np.uint16), SeriesInstanceUID="1.2", SOPInstanceUID="1.3"),
}


@contextmanager
def little_memory(most=2**26):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def mutations(content, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        changed = bytearray(content)
        for at in random.integers(0, min(len(content), 700), random.integers(1, 4)):
            patch = random.choice([b"\xff\xff\xff\x7f", b"\xff", b"999999", b"-", b'"', b"\n", b",", random.bytes(2)])
            changed[at : at + len(patch)] = bytes(patch)
        yield changed


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_images_are_read_or_refused(name, tmp_path, capfd):
    WRITERS[name](path := tmp_path / name)
    read_image(path)
    refused = 0
    with little_memory():
        for content in mutations(path.read_bytes(), 60):
            path.write_bytes(content)
            try:
                assert np.isfinite(read_image(path).affine).all()
                read_labels(path)
            except BoneRiskError:
                refused += 1
    assert refused
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.tif"])
def test_files_cut_short_are_refused(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for length in np.linspace(0, len(content) - 3, 12).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=name):
            read_image(path)


def test_a_flipped_bit_in_compressed_voxels_is_noticed(tmp_path):
    write_image(path := tmp_path / "a.nrrd", Image(np.random.default_rng(0).random((9, 9, 9)), (1, 1, 1)))
    content = bytearray(path.read_bytes())
    content[-500] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError):
        read_image(path)


def test_mutated_tables_are_read_or_refused(tmp_path):
    (tmp_path / "a.nrrd").touch()
    clean = b"subject;image;label;age;side;spacing\na;a.nrrd;yes;1,5;L;0,1\nb;.\\a.nrrd;no;NA;R;\n"
    read = 0
    for content in mutations(clean, 300):
        (tmp_path / "t.csv").write_bytes(content)
        with suppress(BoneRiskError):
            read += len(read_cohort(tmp_path / "t.csv", labelled=True, covariates=["age"]).scans)
    assert read


def test_absurd_headers(tmp_path):
    sizes = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 1500 1500 1200\nencoding: "
    (tmp_path / "raw.nrrd").write_bytes(sizes + b"raw\n\n" + bytes(999))
    (tmp_path / "gzip.nrrd").write_bytes(sizes + b"gzip\n\n" + gzip.compress(bytes(999)))
    (tmp_path / "endless.nrrd").write_bytes(b"NRRD0004\n" + b"#" * 2**23)
    for name, at, layout in [("a.nii", 42, "<3h"), ("a.isq", 44, "<3i"), ("runs.aim", 96, "<3q")]:
        WRITERS[name](path := tmp_path / name)
        struct.pack_into(layout, content := bytearray(path.read_bytes()), at, 30000, 30000, 30000)
        path.write_bytes(content)
    data = pydicom.dcmread(WRITERS["a.dcm"](tmp_path / "a.dcm"))
    data.Rows, data.Columns, data.NumberOfFrames = 60000, 60000, 999
    data.save_as(tmp_path / "a.dcm")
    tifffile.imwrite(tmp_path / "a.tif", VOXELS[0], metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(20000)
    Pillow.fromarray(VOXELS[0].view(np.uint8)).save(path := tmp_path / "a.bmp")
    path.write_bytes(path.read_bytes()[:18] + struct.pack("<2i", 50000, 50000) + path.read_bytes()[26:])
    for path in tmp_path.iterdir():
        with little_memory(), pytest.raises(BoneRiskError, match=r"header|limit|Copy"):
            read_image(path)


def test_an_image_too_large_for_memory_gets_an_estimate(tmp_path, monkeypatch):
    write_image(tmp_path / "a.nrrd", Image(np.zeros((300, 512, 512), bool), (1, 1, 1)))
    monkeypatch.setattr("bonerisk.memory.available_bytes", lambda: 2**20)
    with little_memory(), pytest.raises(LimitError, match=r"512 × 512 × 300 voxels needs about 0\.1 GiB"):
        read_image(tmp_path / "a.nrrd")


def test_workbook_bombs(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["subject"])
    book.save(tmp_path / "zip.xlsx")
    with zipfile.ZipFile(tmp_path / "zip.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 2**25)
    with little_memory(2**22), pytest.raises(LimitError, match="unzips"):
        read_table(tmp_path / "zip.xlsx")
    book.active["A2"], book.active["XFD50000"] = "a", "far"
    book.save(tmp_path / "sparse.xlsx")
    with little_memory():
        assert read_table(tmp_path / "sparse.xlsx", ["subject"]).columns["subject"][0] == "a"


def test_tables_past_the_limit(tmp_path):
    (tmp_path / "t.csv").write_text("subject\n" + "a\n" * 1_100_000)
    with pytest.raises(LimitError, match="1,048,576 rows"):
        read_table(tmp_path / "t.csv")


def test_a_study_in_a_foreign_folder_keeps_its_names_and_names_no_patient(bonerisk, read_csv, tmp_path):
    folder = tmp_path / "Müller 骨"
    plates = np.broadcast_to(1000 * (np.arange(24) % 8 < 2), (24, 24, 24))
    for number in (2, 3):
        save_ct(folder / "骨", plates, [(0, 0, z / 50) for z in range(24)], number=number, PixelSpacing=[0.02, 0.02])
    table = "subject;image;series\nZoë;骨;2\n../x;骨;3\nundecided;骨;\n"
    (folder / "cohort.csv").write_text(table, encoding="utf-8-sig")
    bonerisk(
        "trabecular", "measure", "--cohort", folder / "cohort.csv", "--region=all", "--jobs=1", "--out", folder / "out"
    )
    rows = read_csv(folder / "out" / "results.csv")
    assert [(row["subject"], row["bv_tv"]) for row in rows] == [("Zoë", "0.25"), ("../x", "0.25"), ("undecided", "")]
    written = [path.name.encode() + path.read_bytes() for path in (folder / "out").rglob("*") if path.is_file()]
    assert b"several series" in b"".join(written)
    assert not any(secret.encode() in b"".join(written) for secret in (PATIENT, BIRTH_DATE, SERIES_UID))
