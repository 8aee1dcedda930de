"""`preshape tile`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Literal

import typer

from preshape.batch import ArgumentError, extension_of, option
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job
from preshape.batch.tasks.threads import threads_per_source
from preshape.batch.tasks.tile import FORMATS, EarlierTiles, Grid, TileTask
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_unused, with_run_options_except
from preshape_cli.picture_options import MaxPixels, Orient, Quality, refuse_unused_quality
from preshape_cli.sizes import read_box


@with_run_options_except("output", "manifest")
def tile(
    options: RunOptions,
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
        float | None,
        typer.Option(metavar="V", help="For --edge constant.", show_default="the no-data value, or 0"),
    ] = None,
    layout: Annotated[
        Literal["hwc", "chw"], typer.Option(help="Whether a .npy input has its channels last or first.")
    ] = "hwc",
    manifest: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Where to record how the tiles lie.", show_default="OUT/manifest.jsonl"
        ),
    ] = None,
    orient: Orient = None,
    quality: Quality = None,
    max_pixels: MaxPixels = None,
) -> None:
    """Cut large pictures or .npy arrays into tiles, named STEM_X_Y.EXT after their top left corner.

    Tiles keep their source's depth, bands and palette, and a GeoTIFF's tiles keep their place on the map.

    OUT/manifest.jsonl records where each tile lies, for remap to move labels and stitch to join results.

    Examples:

    preshape tile samples/astronaut.jpg -o tiles --size 256 --overlap 20%

    preshape tile samples/astronaut.jpg -o padded --size 300x200 --edge reflect --format png
    """
    options = replace(options, output=output, manifest=manifest)
    grid = Grid.of(read_box(size, "size"), _read_overlap(overlap), edge)
    refuse_unused(
        option("pad_value"),
        pad_value is not None and edge != "constant",
        f"without {option('edge', 'constant')}",
    )

    sources: list[Job] = []
    earlier = EarlierTiles()

    def check(jobs: Sequence[Job]) -> None:
        if all(extension_of(job.input) == "npy" for job in jobs):
            refuse_unused(option("orient", orient), orient is not None, "without a picture to read")
            refuse_unused(option("max_pixels"), max_pixels is not None, "without a picture to read")
        if len(endings := {extension_of(job.output or "") for job in jobs}) == 1:
            refuse_unused_quality(quality, endings.pop() or None)
        sources.extend(jobs)
        earlier.find(jobs)

    def make_task(device: DeviceChoice) -> TileTask:
        return TileTask(
            grid=grid,
            pad_value=pad_value,
            layout=layout,
            device="numpy"
            if device.name == "auto"
            else device.name,  # a few copies never repay loading numba
            threads=threads_per_source(options.jobs, len(sources)),
            orient=orient is not False,
            quality=quality,
            max_pixels=max_pixels,
        )

    runner.run(options, FORMATS, make_task, check=check, observe=earlier.warn_of_leftovers)


def _read_overlap(text: str) -> tuple[float, float]:
    """Pixels are integers, and parts of the side are floats, as `preshape.tile` takes them."""
    words = re.split(r"[x\u00d7]", text.lower(), maxsplit=1)
    amounts: list[float] = []
    for word in map(str.strip, words):
        if re.fullmatch(r"\d{1,10}", word):
            amounts.append(int(word))
        elif re.fullmatch(r"\d{1,2}(\.\d{1,20})?%|0?\.\d{1,20}", word):
            amounts.append(float(Fraction(word.removesuffix("%")) / (100 if word.endswith("%") else 1)))
        else:
            raise ArgumentError(
                f"{option('overlap')} must be pixels, as in 128, or a part below 100%, not {text!r}"
            )
    return amounts[-1], amounts[0]
