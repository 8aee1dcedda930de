"""`preshape tile`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.label_options import DatasetOptions, label_option
from preshape_cli.options import AcceptDamaged, with_run_options_except
from preshape_cli.picture_options import MaxPixels, Metadata, Orient, Quality
from preshape_cli.values import read_box, read_overlap, read_pad_value


@with_run_options_except("output", "manifest")
def tile(
    options: DatasetOptions,
    *,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="The folder for the tiles; it mirrors the input tree."
        ),
    ],
    size: Annotated[str, typer.Option(metavar="WxH", help="The tiles' width and height; 640 is 640x640.")],
    overlap: Annotated[
        str,
        typer.Option(
            metavar="N|N%", help="What neighbours share: pixels, or a part of the side. WxH gives both."
        ),
    ] = "0",
    edge: Annotated[
        Literal["shift", "reflect", "symmetric", "constant"],
        typer.Option(help="shift moves the last tile back inside, as SAHI does. The others pad it."),
    ] = "shift",
    pad_value: Annotated[
        str | None,
        typer.Option(metavar="V", help="For --edge constant.", show_default="the no-data value, or 0"),
    ] = None,
    layout: Annotated[
        Literal["hwc", "chw"] | None,
        typer.Option(
            help="Whether a .npy input has its channels last or first.",
            show_default="hwc, unless the shape is in doubt",
        ),
    ] = None,
    manifest: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Where to record how the tiles lie.", show_default="OUT/manifest.jsonl"
        ),
    ] = None,
    drop_empty: Annotated[
        bool, label_option("--drop-empty", help="Leave out tiles with no label, and nothing in their mask.")
    ] = False,
    orient: Orient = None,
    quality: Quality = None,
    metadata: Metadata = "safe",
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Cut large pictures or .npy arrays into tiles, named STEM_X_Y.EXT after their top left corner.

    Tiles keep their source's depth, bands and palette, and a GeoTIFF's tiles keep their place on the map.

    OUT/manifest.jsonl records where each tile lies, for remap to move labels and stitch to join results.

    With --labels, --masks or a data.yaml as the input, OUT is a dataset that is ready to train.

    Examples:

    preshape tile samples/astronaut.jpg -o tiles --size 256 --overlap 20%

    preshape tile samples/astronaut.jpg -o padded --size 300x200 --edge reflect --format png

    preshape tile samples/astronaut.jpg -o tiled --size 320 --labels samples/labels.json --preview sheet.png
    """
    runner.run(
        files.tile,
        replace(options, output=output),
        describe=runner.describe_tiles,
        makes_tiles=True,
        size=read_box(size, "size"),
        overlap=read_overlap(overlap),
        pad_value=read_pad_value(pad_value),
    )
