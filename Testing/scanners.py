"""Synthetic files as scanners write them. Each names a patient, so that tests can look for leaks."""

import struct
from itertools import groupby

import numpy as np
import pydicom
from pydicom import uid

PATIENT, BIRTH_DATE, SERIES_UID = "Secret^Person", "19430217", "1.2.826.0.1.3680043.8.498.7711"
AIM_LOG = f"""\
Patient Name                  {PATIENT}
Energy [V]                                      68000
Mu_Scaling                                       8192
Density: slope                         1.60000000e+03
Density: intercept                    -3.90000000e+02
HU: mu water                                  0.24150
Parameter name                Linear Attenuation
"""


def save_ct(folder, hu, positions=None, plane=(1, 0, 0, 0, 1, 0), number=2, **tags):
    """A file per slice, in shuffled order and named after its identifier. Returns the files by slice."""
    folder.mkdir(parents=True, exist_ok=True)
    positions = [(10, 20, 30 + 2 * z) for z in range(len(hu))] if positions is None else positions
    files = []
    for pixels, position, rank in zip(hu, positions, np.random.default_rng(0).permutation(len(hu)), strict=True):
        data = ct_dataset(pixels, number)
        data.SOPInstanceUID, data.InstanceNumber = f"{data.SeriesInstanceUID}.{rank + 1}", int(rank + 1)
        data.ImagePositionPatient = [round(float(value), 5) for value in position]
        data.ImageOrientationPatient = [round(float(value), 7) for value in plane]
        data.update({"PixelSpacing": [0.5, 0.25], "RescaleSlope": 1, "RescaleIntercept": -1024, **tags})
        files.append(folder / f"{data.SOPInstanceUID}.dcm")
        data.save_as(files[-1], enforce_file_format=True)
    return files


def ct_dataset(hu, number=2):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality = uid.CTImageStorage, "CT"
    data.PatientName, data.PatientBirthDate, data.SeriesDescription = PATIENT, BIRTH_DATE, f"Hip of {PATIENT}"
    data.SeriesInstanceUID, data.SeriesNumber = f"{SERIES_UID}.{number}", number
    data.set_pixel_data((hu + 1024).astype(np.uint16), "MONOCHROME2", 12)
    return data


def save_aim(path, voxels, packing=None, version=2, log=AIM_LOG, position=(10, 20, 30), size=0.05, margin=0):
    """`packing` is None, "binary runs", "byte runs" or "bit cubes"."""
    wide = version == 3
    padded = np.pad(voxels, margin)
    code, data = _aim_data(voxels if "runs" in str(packing) else padded, packing, "<q" if wide else "<i")
    numbers = [*position, *padded.shape[::-1], *[margin] * 3, *[0] * 12]
    if wide:
        structure = struct.pack("<4i24q16x", 24, 0, 0, code, *numbers, *[round(size * 1e6)] * 3)
        start = b"AIMDATA_V030   \0" + struct.pack("<5q", 40, len(structure), len(log), len(data), 0)
    else:
        structure = struct.pack("<27i", 16, 0, 0, 0, 0, code, *numbers) + _vax([size] * 3, "f4") + bytes(20)
        start = struct.pack("<5i", 20, len(structure), len(log), len(data), 0)
    path.write_bytes(start + structure + log.encode() + data)
    return path


def save_isq(path, voxels):
    header = bytearray(5 * 512)
    header[:16], header[128:141] = b"CTDATA-HEADER_V1", PATIENT.encode()
    struct.pack_into("<i", header, 16, 3)
    struct.pack_into("<6i", header, 44, *voxels.shape[::-1], *(50 * length for length in voxels.shape[::-1]))
    struct.pack_into("<i", header, 88, 8192)
    struct.pack_into("<i", header, 508, 4)
    struct.pack_into("<16si", header, 520, b"MultiHeader     ", 1)
    struct.pack_into("<16si", header, 1032, b"Calibration     ", 2)
    header[2200:2232] = _vax([1600, -390, 0, 0.2415], "f8")
    path.write_bytes(header + voxels.astype("<i2").tobytes())
    return path


def _vax(numbers, kind):
    return (np.array(numbers, float).ravel() * 4).astype(">" + kind).view(">u2").astype("<u2").tobytes()


def _aim_data(voxels, packing, size_format):
    if packing is None:
        code = {"int8": 0x010001, "int16": 0x020002, "float32": 0x040004}[voxels.dtype.name]
        return code, _vax(voxels, "f4") if voxels.dtype.kind == "f" else voxels.tobytes()
    if packing == "bit cubes":
        even = np.pad(voxels > 0, [(0, length % 2) for length in voxels.shape])
        cubes = sum(even[z::2, y::2, x::2] << (4 * z + 2 * y + x) for z, y, x in np.ndindex(2, 2, 2))
        return 0x060001, cubes.astype(np.uint8).tobytes() + bytes([voxels.max()])
    runs = [(value, len(list(run))) for value, run in groupby(voxels.ravel().tolist())]
    if packing == "byte runs":
        pairs = [(value, min(255, length - done)) for value, length in runs for done in range(0, length, 255)]
        code, data = 0x080002, bytes(byte for pair in pairs for byte in pair)
    else:
        lengths = [[255] * ((length - 1) // 254) + [(length - 1) % 254 + 1] for _, length in runs]
        code, data = 0x150001, bytes([runs[0][0], runs[1][0], *(byte for run in lengths for byte in run)])
    return code, struct.pack(size_format, len(data) + struct.calcsize(size_format)) + data
