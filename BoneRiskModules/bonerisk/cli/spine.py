"""The `bonerisk spine` commands."""

from bonerisk.cli.options import group

app = group("Grade vertebrae and predict fracture from six-point landmarks.")
