"""The options for reading and writing pictures that resize and pad share, declared once.

Each defaults to None, so that a command can tell whether it was given.
"""

import functools
from typing import Annotated

import typer

from preshape.batch import option
from preshape.batch.picture_defaults import DEFAULT_MAX_PIXELS, DEFAULT_QUALITY, LOSSY_EXTENSIONS
from preshape_cli.options import refuse_unused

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
        show_default=str(DEFAULT_QUALITY),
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
        show_default=str(DEFAULT_MAX_PIXELS),
    ),
]


def refuse_unused_quality(quality: int | None, extension: str | None) -> None:
    """`extension` is that of all outputs, or None where each keeps its input's."""
    unused = quality is not None and extension is not None and extension not in LOSSY_EXTENSIONS
    refuse_unused(option("quality"), unused, f"on .{extension} output, only on JPEG, WebP and AVIF")
