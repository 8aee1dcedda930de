"""The options for reading and writing pictures that resize and pad share, declared once.

Each defaults to None, so that a command can tell whether it was given.
"""

import functools
from typing import Annotated, Literal

import typer

picture_option = functools.partial(typer.Option, rich_help_panel="Read and write pictures")

orient_option = functools.partial(
    picture_option, "--orient/--no-orient", help="Turn pictures upright by their EXIF tag."
)

Orient = Annotated[bool | None, orient_option(show_default="on")]
Quality = Annotated[
    int | None,
    picture_option(
        min=1,
        max=100,
        metavar="Q",
        help="For JPEG, WebP and AVIF output. WebP is lossless at 100.",
        show_default="95",
    ),
]
SaveRecipe = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Also save the job as JSON, for Recipe.load.",
        rich_help_panel="Make a model's input",
    ),
]
MaxPixels = Annotated[
    int | None,
    picture_option(
        min=1,
        metavar="N",
        help="Refuse a picture of more pixels, in or out, all frames together.",
        show_default="500000000",
    ),
]
Metadata = Annotated[
    Literal["safe", "all", "none"],
    picture_option(help="What outputs keep. safe drops positions, serial numbers, owners and maker notes."),
]
