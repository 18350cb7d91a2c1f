"""Linear transforms as ITK files. Like ITK's, a matrix takes LPS points of the fixed image to the moving one."""

from pathlib import Path

import numpy as np

from bonerisk.errors import InputError


def transform_text(matrix: np.ndarray) -> str:
    """The content of a .tfm file for a 4 × 4 matrix."""
    parameters = " ".join(map(repr, [*matrix[:3, :3].ravel().tolist(), *matrix[:3, 3].tolist()]))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    )


def read_transform(path: Path | str) -> np.ndarray:
    """The 4 × 4 matrix of any linear 3D transform that ITK or Slicer wrote."""
    import SimpleITK as sitk

    name = Path(path).name
    try:
        transform = sitk.ReadTransform(str(path))
    except RuntimeError:
        raise InputError(f"{name} is not a transform that ITK can read. Save it as .tfm or .h5.") from None
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{name} is not a linear 3D transform.")
    origin, *axes = (np.array(transform.TransformPoint(point)) for point in np.eye(4)[[3, 0, 1, 2], :3].tolist())
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*(axis - origin for axis in axes), origin])
    if not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < 1e-6:
        raise InputError(f"{name} cannot be inverted: it flattens space, or holds undefined numbers.")
    return matrix
