"""The `bonerisk texture` commands."""

from bonerisk.cli.options import group

app = group("Classify osteoporosis from radiograph texture.")
