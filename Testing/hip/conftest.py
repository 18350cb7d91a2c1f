import pytest

from bonerisk.hip import find_femurs, synthetic
from hips import case_of


@pytest.fixture(scope="session")
def phantom():
    """A synthetic left hip."""
    return case_of(*synthetic.hip_scan(synthetic.Build()), "left")


@pytest.fixture(scope="session")
def femur(phantom):
    return find_femurs(phantom.scan)[0]


@pytest.fixture(scope="session")
def pelvis():
    """A synthetic pelvis on a phantom, and the labels of its femurs."""
    return synthetic.pelvis_scan(synthetic.Build())
