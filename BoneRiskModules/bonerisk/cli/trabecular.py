"""The `bonerisk trabecular` commands."""

from bonerisk.cli.options import group

app = group("Segment trabecular bone in CT and measure its structure.")
