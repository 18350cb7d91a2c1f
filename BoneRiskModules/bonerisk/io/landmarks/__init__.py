"""Vertebral landmarks in tables, Slicer's markups files and TPS files."""

from bonerisk.io.landmarks.files import LANDMARK_SUFFIXES, read_landmarks, write_landmarks
from bonerisk.io.landmarks.markups import Markup, read_markups
from bonerisk.io.landmarks.record import LEVELS, POINTS, Landmarks, parse_label, parse_levels, point_label

__all__ = [
    "LANDMARK_SUFFIXES",
    "LEVELS",
    "POINTS",
    "Landmarks",
    "Markup",
    "parse_label",
    "parse_levels",
    "point_label",
    "read_landmarks",
    "read_markups",
    "write_landmarks",
]
