"""Slicer's own reader and writer of .seg.nrrd, against ours."""

import numpy as np
import slicer

from bonerisk.image import Image, Segment, Segmentation
from bonerisk.io import read_labels, read_mask, write_image
from BoneRiskLib.volumes import addVolume

SCAN = Image(np.zeros((8, 9, 10), np.int16), (0.5, 0.6, 2), (-3, 4, 50))
NECK, HEAD = np.zeros((2, *SCAN.shape), np.uint8)
NECK[1:4, 2:5, 3:6] = HEAD[3:6, 2:7, 5:8] = 1


def test_slicer_opens_our_names_colours_and_voxels(tmp_path):
    segments = (Segment(1, "Fémur", (1, 0.5, 0)), Segment(2, "Head", (0, 0, 1)))
    write_image(tmp_path / "a.seg.nrrd", Segmentation(SCAN.with_voxels(np.maximum(NECK, 2 * HEAD)), segments))
    node = slicer.util.loadSegmentation(str(tmp_path / "a.seg.nrrd"))
    first = node.GetSegmentation().GetNthSegment(0)
    assert (first.GetName(), first.GetColor()) == ("Fémur", (1, 0.5, 0))
    assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "Segment_2", addVolume(SCAN, "CT")), HEAD)


def test_we_read_the_overlapping_segments_that_slicer_saves(tmp_path):
    volume, node = addVolume(SCAN, "CT"), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, voxels in (("Neck", NECK), ("Head", HEAD)):
        write_image(tmp_path / "one.seg.nrrd", Segmentation(SCAN.with_voxels(voxels), (Segment(1, name, (1, 1, 0)),)))
        single = slicer.util.loadSegmentation(str(tmp_path / "one.seg.nrrd")).GetSegmentation()
        node.GetSegmentation().CopySegmentFromSegmentation(single, "Segment_1")
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetCropToMinimumExtent(True)
    assert slicer.util.saveNode(node, str(path := tmp_path / "both.seg.nrrd"))
    assert read_labels(path).labels.shape == (5, 5, 5)
    assert np.array_equal(read_mask(path, SCAN, "Neck"), NECK)
    assert np.array_equal(read_mask(path, SCAN, "Head"), HEAD)
