"""The real femurs of the shared data, and harder copies of any scan."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk.grid import bounding_box, resample, respace
from bonerisk.image import Image
from bonerisk.imaging.motions import carry, moved
from bonerisk.io import read_image

REAL = ("002 left", "002 right", "003 left", "003 right", "qct right")
COPIES = ("plain", "turned", "thick slices", "noisy", "porous")
ANKLE_RODS = {
    "densities": (0, 100, 200, 400, 600, 800),
    "centres": [(433, 125), (438, 177), (440, 228), (439, 280), (436, 331), (430, 383)],
    "values": (-106.3, 6.7, 168.7, 415.3, 639.2, 906.5),
}


@dataclass(frozen=True)
class Case:
    """A scan, and the true mask of one femur in it. `motion` took the original's points here."""

    scan: Image
    truth: Image
    side: str
    motion: np.ndarray

    @property
    def points(self):
        """A sample of the femur's points in the original."""
        return self.truth.points(np.argwhere(self.truth.voxels)[::40])

    def dice(self, mask):
        """Of a mask of this scan with the truth, over the top 90 mm of the original's femur."""
        solid = moved(mask.with_voxels(mask.voxels.astype(np.float32)), np.linalg.inv(self.motion))
        ours = resample(solid, self.truth).voxels > 0.5
        heights = self.truth.points(np.moveaxis(np.indices(ours.shape), 0, -1))[..., 2]
        top = heights > heights[self.truth.voxels].max() - 90
        return 2 * (ours & self.truth.voxels & top).sum() / ((ours & top).sum() + (self.truth.voxels & top).sum())

    def error(self, matrix):
        """The mean distance in mm by which a matrix from the original's points misses the motion."""
        return np.linalg.norm(carry(matrix, self.points) - carry(self.motion, self.points), axis=1).mean()


def case_of(scan, truth, side):
    box = bounding_box(truth, 15 / scan.step)
    return Case(scan, scan.with_voxels(truth).crop(box), side, np.eye(4))


@cache
def real(shared, name):
    number, side = name.split()
    folder = shared / "data/hip"
    if number == "qct":
        scan, labels = (read_image(folder / f"qct_femur_{part}.nrrd") for part in ("density", "labels"))
    else:
        scan, labels = (read_image(folder / f"pelvis{number}_{part}.nrrd") for part in ("ct", "femurs"))
    return case_of(scan, labels.voxels == (1 if side == "left" else 2), side)


def carried(case, turn=(0, 0, 0), shift=(0, 0, 0), scales=(1, 1, 1), spacing=(1.3, 1.3, 2.0)):
    """The scan moved about its femur, on a new grid."""
    centre, motion = case.points.mean(axis=0), np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(turn, degrees=True).as_matrix() * scales
    motion[:3, 3] = centre + shift - motion[:3, :3] @ centre
    grid = Image(np.zeros((190 / np.array(spacing)).astype(int)[::-1], bool), spacing, tuple(centre + shift - 95))
    fill = -1000 if case.scan.voxels.min() < -500 else 0
    return replace(case, scan=resample(moved(case.scan, motion), grid, fill=fill), motion=motion)


def with_noise(case, deviation, contrast=1.0):
    noise = np.random.default_rng(0).standard_normal(case.scan.shape, np.float32)
    return replace(case, scan=replace(case.scan, voxels=contrast * case.scan.voxels + deviation * noise))


def copy_of(case, kind):
    if kind == "turned":
        return carried(case, (12, -22, 16), (400, 0, 0))
    if kind == "thick slices":
        sigma = np.maximum((5, 1.5, 1.5) / case.scan.step - 1, 0) / 2
        voxels = ndimage.gaussian_filter(case.scan.voxels, sigma, output=np.float32, mode="nearest")
        return replace(case, scan=respace(replace(case.scan, voxels=voxels), (1.5, 1.5, 5)))
    if kind == "noisy":
        return with_noise(case, 60)
    if kind == "porous":
        # Half of the mineral is gone, and the marrow is fattier.
        marrow = ndimage.binary_erosion(resample(case.truth, case.scan, order=0).voxels)
        voxels = np.minimum(case.scan.voxels, 30 + case.scan.voxels / np.float32(2)) - 15 * marrow
        return with_noise(replace(case, scan=replace(case.scan, voxels=voxels.astype(np.float32))), 15)
    return case


def surface_femurs(shared, count=24):
    """Yield real surfaces as right femurs with a dense shell in muscle, each with its proximal vertices."""
    surfaces = np.load(shared / "data/hip/femurs24.npz")
    # They lie along x, with the head at its far end.
    vertices, faces = surfaces["vertices"][:count, :, [1, 2, 0]], surfaces["faces"]
    proximal = vertices[0, :, 2] > vertices[0, :, 2].max() - 90
    weights = np.array([(i, j, 6 - i - j) for i in range(7) for j in range(7 - i)]) / 6
    for points in vertices:
        corners = points[faces]
        dense = np.einsum("wk,fkd->fwd", weights, corners[corners[..., 2].min(axis=1) > points[:, 2].max() - 170])
        origin = np.floor(dense.min(axis=(0, 1))) - 12
        cells = np.rint(dense.reshape(-1, 3) - origin).astype(int)[:, ::-1]
        shell = np.zeros(cells.max(axis=0) + 13, bool)
        shell[tuple(cells.T)] = True
        bone = np.array([ndimage.binary_fill_holes(plane) for plane in shell[24:]])
        voxels = np.select([ndimage.binary_erosion(bone, iterations=2), bone], [150, 700], 40).astype(np.int16)
        scan = Image(voxels, (1, 1, 1), tuple(origin + np.array([0, 0, 24])), unit="hu")
        yield case_of(scan, bone, "right"), points[proximal]
