"""The option that the trabecular commands share."""

from typing import Annotated

import typer

RegionOption = Annotated[
    str | None,
    typer.Option(
        metavar="MASK|auto|all",
        help="A mask; all, for the whole box; or auto, the default: the trabecular compartment if a whole bone "
        "is in view, otherwise the whole box.",
    ),
]
