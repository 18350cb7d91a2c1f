"""The peers: Li's measures in plain numpy, registration by SimpleITK and elastix, and the best fit to two masks."""

import numpy as np
import SimpleITK as sitk
from scipy import optimize
from scipy.spatial.transform import Rotation

from bonerisk.grid import bounding_box, to_sitk
from bonerisk.imaging.morphology import widened
from bonerisk.imaging.motions import carry, moved, taking
from bonerisk.imaging.sampling import sample

TOP_MM = 90


def entropy(counts):
    shares = counts[counts > 0] / counts.sum()
    return -(shares * np.log(shares)).sum()


def measures(first, second, limits=(-200, 1400)):
    """SAD, SCV and MI of two rows of values, on the voxels that neither lacks."""
    known = ~np.isnan(first + second)
    a, b = first[known], second[known]
    mean = (a + b) / 2
    scv = np.sqrt((a - mean) ** 2 + (b - mean) ** 2) / np.maximum(mean, 50)
    rows, columns = (np.clip((v - limits[0]) * 64 / (limits[1] - limits[0]), 0, 63).astype(int) for v in (a, b))
    joint = np.bincount(rows * 64 + columns, minlength=64 * 64).reshape(64, 64)
    return abs(a - b).mean(), scv.mean(), entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint)


def simpleitk_registration(moving, fixed, fixed_mask, start=None):
    """Nine parameters by Mattes' MI at three levels, on float crops. Returns the matrix from fixed to moving."""
    moving, fixed = to_sitk(moving), to_sitk(fixed)
    centre = fixed_mask.points(np.argwhere(fixed_mask.voxels)).mean(axis=0)
    transform = sitk.ScaleVersor3DTransform()
    transform.SetCenter(centre.tolist())
    method = sitk.ImageRegistrationMethod()
    if start is not None:
        initial = sitk.AffineTransform(start[:3, :3].ravel().tolist(), start[:3, 3].tolist())
        method.SetMovingInitialTransform(initial)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(sitk.BinaryDilate(to_sitk(fixed_mask), (2, 2, 2)))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.2, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 100)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([4, 2, 1])
    method.SetInitialTransform(transform)
    method.Execute(fixed, moving)
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0, 0, 0))
    return matrix if start is None else start @ matrix


def elastix_registration(moving, fixed, fixed_mask, start):
    """elastix's affine preset on the same crops, from the same start. Returns the matrix from fixed to moving."""
    import itk

    def to_itk(image, dtype):
        copy = itk.image_from_array(np.ascontiguousarray(image.voxels, dtype))
        copy.SetSpacing(image.spacing)
        copy.SetOrigin(image.origin)
        copy.SetDirection(itk.matrix_from_array(image.direction.copy()))
        return copy

    preset = itk.ParameterObject.GetDefaultParameterMap("affine")
    preset["WriteResultImage"], preset["AutomaticTransformInitialization"] = ["false"], ["false"]
    # The femur fills little of its crop, and its outline is what aligns it.
    preset["ImageSampler"], preset["ErodeMask"] = ["RandomSparseMask"], ["false"]
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(preset)
    pair = (to_itk(image, np.float32) for image in (fixed, moved(moving, np.linalg.inv(start))))
    method = itk.ElastixRegistrationMethod.New(*pair, parameter_object=parameters, log_to_console=False)
    method.SetFixedMask(to_itk(fixed_mask.with_voxels(widened(fixed_mask.voxels, 2)), np.uint8))
    method.Update()
    found = method.GetTransformParameterObject().GetParameterMap(0)
    values, centre = (np.array(found[key], float) for key in ("TransformParameters", "CenterOfRotationPoint"))
    return start @ taking(values[:9].reshape(3, 3), centre, centre + values[9:])


class Overlap:
    """The Dice of two masks over the top 90 mm of the fixed one, for any matrix from its points to the other's.

    With `each_own` the moving mask is cut to its own top 90 mm instead.
    """

    def __init__(self, moving, fixed, each_own=False, count=12_000):
        random = np.random.default_rng(0)
        moving = moving.crop(bounding_box(moving.voxels, 3))
        self.solid, self.each_own = moving.with_voxels(moving.voxels.astype(np.float32)), each_own
        self.points, self.volumes = [], []
        for mask in (fixed, moving):
            inside = np.argwhere(mask.voxels)
            picked = random.permutation(inside)[:count]
            self.points.append(mask.points(picked + random.uniform(-0.5, 0.5, picked.shape)))
            self.volumes.append(len(inside) * mask.voxel_volume)
        self.floors = [points[:, 2].max() - TOP_MM for points in self.points]

    def __call__(self, matrix):
        (fixed, moving), there = self.points, carry(matrix, self.points[0])
        ours = fixed[:, 2] > self.floors[0]
        shared = np.clip(2 * np.nan_to_num(sample(self.solid, there)) - 0.5, 0, 1) * ours
        if self.each_own:
            shared, theirs = shared * _above(there, self.floors[1]), moving[:, 2] > self.floors[1]
        else:
            theirs = _above(carry(np.linalg.inv(matrix), moving), self.floors[0])
        other = theirs.mean() * self.volumes[1] / self.volumes[0] / abs(np.linalg.det(matrix))
        return 2 * shared.mean() / (ours.mean() + other)

    def best(self, start):
        """The highest Dice that three rotations, shifts and scales reach from a matrix of that kind."""
        centre = self.points[0].mean(axis=0)

        def loss(values):
            matrix = np.eye(4)
            turn = Rotation.from_rotvec(values[:3] / 35).as_matrix()
            matrix[:3, :3] = turn @ start[:3, :3] * np.exp(values[6:] / 35)
            matrix[:3, 3] = carry(start, centre) + values[3:6] - matrix[:3, :3] @ centre
            return -100 * self(matrix)

        return -optimize.minimize(loss, np.zeros(9), method="BFGS", options={"eps": 0.02, "maxiter": 20}).fun / 100


def _above(points, floor):
    """A cut that is soft over 2 mm, so that the optimiser has a slope to follow."""
    return np.clip((points[:, 2] - floor) / 2 + 0.5, 0, 1)
