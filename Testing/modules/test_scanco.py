import numpy as np
import pytest
import slicer

from bonerisk.io import read_image
from BoneRiskLib.volumes import imageOf
from scanners import save_aim, save_isq


def drop(path):
    return slicer.util.loadNodeFromFile(str(path), slicer.app.coreIOManager().fileType(str(path)))


@pytest.mark.parametrize(("save", "name"), [(save_aim, "radius.AIM;1"), (save_isq, "radius.isq")])
def test_a_dropped_scan_keeps_its_place_and_calibration_in_a_saved_scene(save, name, host, tmp_path):
    path = save(tmp_path / name, np.arange(60, dtype=np.int16).reshape(3, 4, 5))
    assert drop(path).GetName() == "radius"
    host.reload_scene(tmp_path / "scene.mrb")
    shown, read = imageOf(slicer.util.getNode("radius")), read_image(path)
    assert np.array_equal(shown.voxels, read.voxels)
    assert np.allclose(shown.affine, read.affine)
    assert (shown.unit, shown.calibration) == ("scanco-native", read.calibration)


def test_a_dropped_segmentation_is_a_label_map(tmp_path):
    voxels = np.zeros((10, 10, 10), np.int8)
    voxels.flat[600:850] = 127
    node = drop(save_aim(tmp_path / "seg.aim", voxels, "binary runs"))
    assert node.IsA("vtkMRMLLabelMapVolumeNode")
    assert np.array_equal(imageOf(node).voxels, voxels)


def test_a_damaged_file_is_explained_and_leaves_no_node(tmp_path):
    path = save_aim(tmp_path / "cut.aim", np.ones((9, 9, 9), np.int16))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RuntimeError, match="Copy the file again"):
        drop(path)
    assert not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
