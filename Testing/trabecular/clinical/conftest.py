import numpy as np
import pytest

from bonerisk.trabecular.wholebone.synthetic import long_bone


@pytest.fixture(scope="session")
def plates():
    """Make a cube of synthetic trabecular bone, 4.2 mm wide."""

    def make(bv_tv=0.2, seed=0):
        bone, _ = long_bone(radius=3.2, wall=0, length=4.2, flare=0, bv_tv=bv_tv, seed=seed)
        return bone.crop(np.s_[:70, 43:113, 43:113])

    return make
