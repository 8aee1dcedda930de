"""`preshape stitch`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.picture_options import Quality


@with_run_options_except("inputs", "output", "manifest", "files_from", "device", "scheduler")
def stitch(
    options: RunOptions,
    *,
    tiles: Annotated[
        str,
        typer.Argument(metavar="TILES", help="The folder with a result for each tile.", show_default=False),
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="OUT", help="A folder; or a file, if there is one source."),
    ],
    manifest: Annotated[str, typer.Option(metavar="FILE", help="The manifest that tile wrote.")],
    blend: Annotated[
        Literal["center", "mean", "hann"],
        typer.Option(
            help="Where tiles overlap. center takes the tile with the nearest centre, and suits masks; "
            "mean averages; hann fades from one tile to the next."
        ),
    ] = "center",
    layout: Annotated[
        Literal["hwc", "chw"], typer.Option(help="Whether .npy results have their channels last or first.")
    ] = "hwc",
    quality: Quality = None,
) -> None:
    """Join the results for tiles, such as masks, probabilities or upscaled pictures, into a file per source.

    A result is a picture or a .npy with its tile's relative path, whatever its extension.

    It may have any channels, and be larger or smaller by a whole factor. Padded edges are cut off.

    Example:

    preshape tile samples/astronaut.jpg -o tiles --size 256 --overlap 32 --format png

    preshape stitch tiles -o whole --manifest tiles/manifest.jsonl
    """
    runner.run(
        files.stitch,
        replace(options, inputs=[tiles], output=output),
        manifest=manifest,
        blend=blend,
        layout=layout,
        quality=quality,
    )
