"""What a clinical scanner would make of a known structure."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import fft, special
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.grid import resample
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.imaging.motions import moved
from bonerisk.memory import require_memory
from bonerisk.threads import thread_count
from bonerisk.trabecular.clinical.deconvolution import FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.settings import Protocol

# The spot that a Hann window leaves in a plane is this wide at half height, in units of 1 / cutoff frequency.
_HANN_FWHM = 1.063
_WHITE_SHARE = 0.05
_BYTES_PER_VOXEL = 32


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated scan in HU. `motion` is the 4 × 4 matrix from points of the structure to points of the scan."""

    scan: Image
    motion: np.ndarray
    protocol: Protocol


def simulate(bone: Image, protocol: Protocol | None = None) -> Simulation:
    """Scan a structure whose voxels are 1 for bone and 0 for marrow, or a fraction between.

    In the slice, the blur is that of filtered back-projection with a Hann window; across it, a Gaussian
    widened by the slice thickness. Neither is the Gaussian that `restore` inverts. The noise is streaked
    as back-projection leaves it.
    """
    protocol = protocol or Protocol()
    bone.require_spacing()
    random = np.random.default_rng(protocol.seed)
    motion = random_motion(random) if protocol.turn else np.eye(4)
    step = np.broadcast_to(protocol.voxel_size, 3)[::-1]
    fwhm = np.broadcast_to(protocol.blur_fwhm, 3)[::-1]
    # The blur is applied on a grid that holds it well, with an odd number of its voxels to one of the scan's.
    finer = 2 * np.ceil((step / np.maximum(fwhm / 6, min(bone.spacing)) - 1) / 2).clip(0).astype(int) + 1
    field = _field_of_view(moved(bone, motion), step, protocol.margin, protocol.turn)
    rim = np.ceil((2 * fwhm + [protocol.slice_thickness, 0, 0]) / step).astype(int)
    fine_shape = np.array([fft.next_fast_len(int(length), real=True) for length in (field.shape + 2 * rim) * finer])
    require_memory(_BYTES_PER_VOXEL * np.prod(fine_shape, dtype=float), "Simulating this scan", "Crop the structure")

    source = moved(coarsened(bone, (step / finer).min()), motion)
    inner = Image(
        np.broadcast_to(False, field.shape * finer),
        tuple((step / finer)[::-1]),
        tuple(field.points(-(finer // 2) / finer)),
        field.direction,
    )
    is_bathed = protocol.turn or protocol.margin > 0
    fraction = resample(source, inner, fill=0 if is_bathed else None).voxels
    # Without a bath the structure goes on past the box, as in a crop of a larger bone.
    fraction = np.pad(
        fraction, np.c_[rim * finer, fine_shape - (field.shape + rim) * finer], "constant" if is_bathed else "symmetric"
    )
    blurred = _filtered(fraction, _response(fraction.shape, step / finer, fwhm, protocol.slice_thickness))
    centres = tuple(slice(r * f + f // 2, (r + n) * f, f) for r, f, n in zip(rim, finer, field.shape, strict=True))
    values = protocol.marrow + (protocol.bone - protocol.marrow) * blurred[centres]
    values += protocol.noise * _noise(field.shape, step, fwhm, protocol.slice_thickness, random)
    facts = {"slice_thickness_mm": protocol.slice_thickness} if protocol.slice_thickness else {}
    return Simulation(replace(field, voxels=values.astype(np.float32), unit="hu", acquisition=facts), motion, protocol)


def total_fwhm(protocol: Protocol) -> tuple[float, ...]:
    """The width at half height of a simulated scan's blur along x, y and z, with the slice thickness."""
    x, y, z = np.broadcast_to(protocol.blur_fwhm, 3).tolist()
    half = max(protocol.slice_thickness, 1e-6) / 2
    places = np.linspace(0, z + 2 * half, 2001)
    profile = special.ndtr((places + half) * FWHM_PER_SIGMA / z) - special.ndtr((places - half) * FWHM_PER_SIGMA / z)
    return x, y, round(2 * float(places[np.argmax(profile < profile[0] / 2)]), 3)


def random_motion(random: np.random.Generator) -> np.ndarray:
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_quat(random.normal(size=4)).as_matrix()
    motion[:3, 3] = random.uniform(-50, 50, 3)
    return motion


def _field_of_view(bone: Image, step: np.ndarray, margin: float, turned: bool) -> Image:
    """The scan's grid: along the structure's own axes, or the scanner's if the structure was turned."""
    direction = np.eye(3) if turned else bone.direction
    corners = bone.points(list(product(*[(-0.5, length - 0.5) for length in bone.shape]))) @ direction
    shape = np.floor((np.ptp(corners, axis=0) + 2 * margin) / step[::-1] + 1e-6).astype(int)
    if shape.min() < 3:
        raise InputError("The structure is less than three of the scan's voxels across. Check --voxel-size.")
    first = corners.mean(axis=0) - (shape - 1) / 2 * step[::-1]
    return Image(np.broadcast_to(False, shape[::-1]), tuple(step[::-1]), tuple(direction @ first), direction)


def _frequencies(shape: tuple[int, ...], step: np.ndarray) -> list[np.ndarray]:
    axes = [fft.fftfreq(shape[0], step[0]), fft.fftfreq(shape[1], step[1]), fft.rfftfreq(shape[2], step[2])]
    return list(np.ix_(*(axis.astype(np.float32) for axis in axes)))


def _response(shape: tuple[int, ...], step: np.ndarray, fwhm: np.ndarray, thickness: float) -> np.ndarray:
    z, y, x = _frequencies(shape, step)
    in_slice = np.cos(np.pi / 2 * np.minimum(np.hypot(y * fwhm[1], x * fwhm[2]) / _HANN_FWHM, 1)) ** 2
    across = np.exp(-2 * (np.pi * z * fwhm[0] / FWHM_PER_SIGMA) ** 2) * np.sinc(z * thickness)
    return in_slice.astype(np.float32) * across.astype(np.float32)


def _filtered(values: np.ndarray, response: np.ndarray) -> np.ndarray:
    with fft.set_workers(thread_count()):
        return fft.irfftn(fft.rfftn(values) * response, values.shape)


def _noise(
    shape: tuple[int, ...], step: np.ndarray, fwhm: np.ndarray, thickness: float, random: np.random.Generator
) -> np.ndarray:
    """Noise of SD 1. Its power in the slice is the ramp of back-projection, times the blur's response squared."""
    _, y, x = _frequencies(shape, step)
    response = _response(shape, step, fwhm, thickness) * np.sqrt(np.hypot(y, x))
    streaks = _filtered(random.standard_normal(shape, np.float32), response)
    white = random.standard_normal(shape, np.float32)
    return np.sqrt(1 - _WHITE_SHARE) * streaks / (streaks.std() or 1) + np.sqrt(_WHITE_SHARE) * white
