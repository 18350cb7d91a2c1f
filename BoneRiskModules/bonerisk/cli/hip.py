"""The `bonerisk hip` commands."""

from bonerisk.cli.options import group

app = group("Score hip CT by its similarity to fractured and control hips, beside BMD.")
