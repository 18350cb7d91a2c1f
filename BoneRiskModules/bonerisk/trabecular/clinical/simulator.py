"""What a clinical scanner would make of a known structure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import fft, special
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.grid import corners, resample
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.imaging.motions import moved, taking
from bonerisk.memory import require_memory
from bonerisk.threads import in_slabs
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.settings import Protocol

# The spot that a Hann window leaves in a plane is this wide at half height, in units of 1 / cutoff frequency.
_HANN_FWHM = 1.063
# The share of the noise's variance that the blur does not smooth, as from rounding.
_WHITE_SHARE = 0.05
# A grid this fine holds the blur well.
_VOXELS_PER_BLUR = 6
_PLANES = 8
_BYTES_PER_VOXEL = 20
# In mm.
_FARTHEST_SHIFT = 50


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
    motion = _random_motion(random) if protocol.turn else np.eye(4)
    bone = moved(bone, motion)
    field = _field_of_view(bone, protocol)
    values = protocol.marrow + (protocol.bone - protocol.marrow) * _blurred_fraction(bone, field, protocol)
    values += protocol.noise * _noise(field, protocol, random)
    facts = {"slice_thickness_mm": protocol.slice_thickness} if protocol.slice_thickness else {}
    return Simulation(replace(field, voxels=values.astype(np.float32), unit="hu", acquisition=facts), motion, protocol)


def total_fwhm(protocol: Protocol) -> tuple[float, ...]:
    """The width at half height of a simulated scan's blur along x, y and z, with the slice thickness."""
    x, y, z = np.broadcast_to(protocol.blur_fwhm, 3).tolist()
    half = max(protocol.slice_thickness, 1e-6) / 2
    places = np.linspace(0, z + 2 * half, 2001)
    profile = special.ndtr((places + half) * FWHM_PER_SIGMA / z) - special.ndtr((places - half) * FWHM_PER_SIGMA / z)
    return x, y, round(2 * float(places[np.argmax(profile < profile[0] / 2)]), 3)


def _random_motion(random: np.random.Generator) -> np.ndarray:
    turn = Rotation.from_quat(random.normal(size=4)).as_matrix()
    return taking(turn, np.zeros(3), random.uniform(-_FARTHEST_SHIFT, _FARTHEST_SHIFT, 3))


def _field_of_view(bone: Image, protocol: Protocol) -> Image:
    """The scan's grid: along the structure's own axes, or the scanner's if the structure was turned."""
    spacing = np.broadcast_to(protocol.voxel_size, 3)
    direction = np.eye(3) if protocol.turn else bone.direction
    ends = corners(bone) @ direction
    counts = np.floor((np.ptp(ends, axis=0) + 2 * protocol.margin) / spacing + 1e-6).astype(int)
    if counts.min() < 3:
        raise InputError("The structure is less than three of the scan's voxels across. Check --voxel-size.")
    first = ends.mean(axis=0) - (counts - 1) / 2 * spacing
    return Image(np.broadcast_to(False, counts[::-1]), tuple(spacing), tuple(direction @ first), direction)


def _blurred_fraction(bone: Image, field: Image, protocol: Protocol) -> np.ndarray:
    """The bone fraction that each voxel of the field sees.

    The blur is applied on a finer grid, a few planes at a time and then across them, so that grid is never held whole.
    """
    fwhm = np.broadcast_to(protocol.blur_fwhm, 3)[::-1]
    finer = np.ceil(field.step / np.maximum(fwhm / _VOXELS_PER_BLUR, min(bone.spacing)) - 1e-6).astype(int)
    voxels = math.prod(field.shape) * int(finer[0])
    require_memory(_BYTES_PER_VOXEL * voxels, "Simulating this scan", "Crop the structure")
    step, shape = field.step / finer, field.shape * finer
    fine = Image(
        np.broadcast_to(False, shape), tuple(step[::-1]), tuple(field.points(-(finer // 2) / finer)), field.direction
    )
    source = coarsened(bone, step.min())

    # A Fourier transform wraps around, so the blur needs a rim. Without a bath the structure goes on in there.
    rim = np.ceil((2 * fwhm + [protocol.slice_thickness, 0, 0]) / step).astype(int)
    padded = [fft.next_fast_len(int(length), real=True) for length in shape + 2 * rim]
    widths = np.c_[rim, padded - shape - rim]
    is_bathed = protocol.turn or protocol.margin > 0
    mode: Literal["constant", "symmetric"] = "constant" if is_bathed else "symmetric"
    z, y, x = map(slice, rim + finer // 2, rim + shape, finer)
    in_slice = _response_in_slice(padded[1:], step[1:], protocol)

    def blur_planes(start: int, stop: int) -> np.ndarray:
        planes = resample(source, fine.crop((slice(start, stop), *np.s_[:, :])), fill=0 if is_bathed else None).voxels
        return _filtered(np.pad(planes, [(0, 0), *widths[1:]], mode), in_slice, (1, 2))[:, y, x].copy()

    planes = np.pad(np.concatenate(in_slabs(blur_planes, shape[0], _PLANES)), [widths[0], (0, 0), (0, 0)], mode)
    return _filtered(planes, _response_across(padded[0], step[0], protocol), (0,))[z]


def _noise(field: Image, protocol: Protocol, random: np.random.Generator) -> np.ndarray:
    """Noise of SD 1. Its power in the slice is the ramp of back-projection, times the blur's response squared."""
    shape, step = field.shape[1:], field.step[1:]
    in_slice = _response_in_slice(shape, step, protocol) * np.sqrt(np.hypot(*_frequencies(shape, step)))
    streaks = _filtered(random.standard_normal(field.shape, np.float32), in_slice, (1, 2))
    streaks = _filtered(streaks, _response_across(len(streaks), field.step[0], protocol), (0,))
    white = random.standard_normal(field.shape, np.float32)
    return math.sqrt(1 - _WHITE_SHARE) * streaks / (streaks.std() or 1) + math.sqrt(_WHITE_SHARE) * white


def _frequencies(shape: Sequence[int], step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of a slice along y and x, in cycles a mm."""
    return fft.fftfreq(shape[0], step[0])[:, None], fft.rfftfreq(shape[1], step[1])


def _response_in_slice(shape: Sequence[int], step: np.ndarray, protocol: Protocol) -> np.ndarray:
    (y, x), (fwhm_x, fwhm_y, _) = _frequencies(shape, step), np.broadcast_to(protocol.blur_fwhm, 3)
    return np.cos(np.pi / 2 * np.minimum(np.hypot(y * fwhm_y, x * fwhm_x) / _HANN_FWHM, 1)) ** 2


def _response_across(count: int, step: float, protocol: Protocol) -> np.ndarray:
    z, sigma = fft.rfftfreq(count, step)[:, None, None], protocol.blur_fwhm[-1] / FWHM_PER_SIGMA
    return np.exp(-2 * (np.pi * z * sigma) ** 2) * np.sinc(z * protocol.slice_thickness)


def _filtered(values: np.ndarray, response: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    spectrum = fft.rfftn(values, axes=axes)
    spectrum *= response.astype(np.float32)
    return fft.irfftn(spectrum, [values.shape[axis] for axis in axes], axes, overwrite_x=True)
