"""`preshape stitch`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.options import AcceptDamaged, RunOptions, with_run_options_except
from preshape_cli.picture_options import Metadata, Quality
from preshape_cli.values import read_pad_value


@with_run_options_except("inputs", "output", "manifest", "files_from", "scheduler")
def stitch(
    options: RunOptions,
    *,
    results: Annotated[
        str,
        typer.Argument(
            metavar="RESULTS", help="The folder of a model's results; or a stack's .npy.", show_default=False
        ),
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="OUT", help="A folder; or a file, if there is one source."),
    ],
    manifest: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The one that tile, resize, pad or prepare wrote.",
            show_default="RESULTS/manifest.jsonl",
        ),
    ] = None,
    method: Annotated[
        Literal["nearest", "bilinear"] | None,
        typer.Option(
            help="How results are resized.", show_default="nearest for integers, bilinear for floats"
        ),
    ] = None,
    argmax: Annotated[
        bool, typer.Option("--argmax", help="Write each pixel's best class, after resizing and blending.")
    ] = False,
    blend: Annotated[
        Literal["center", "mean", "hann"],
        typer.Option(
            help="Where tiles overlap. center takes the tile with the nearest centre, and suits masks; "
            "mean averages; hann fades from one tile to the next."
        ),
    ] = "center",
    fill: Annotated[
        str | None,
        typer.Option(metavar="V", help="For what a crop left out.", show_default="the no-data value, or 0"),
    ] = None,
    layout: Annotated[
        Literal["hwc", "chw"] | None,
        typer.Option(help="Whether arrays have their channels last or first.", show_default="hwc"),
    ] = None,
    quality: Quality = None,
    metadata: Metadata = "safe",
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Put a model's results, such as masks, logits or depth, back on their sources: a file for each source.

    A result is a picture or an array with the relative path of one of the manifest's outputs, whatever its extension.

    It may have any channels and any size. Tiles are joined, and borders are cut off.

    Example:

    preshape tile samples/astronaut.jpg -o tiles --size 256 --overlap 32 --format png

    preshape stitch tiles -o whole
    """  # noqa: E501
    del options.own["results"]
    runner.run(
        files.stitch, replace(options, inputs=[results], output=output), fill=read_pad_value(fill, "fill")
    )
