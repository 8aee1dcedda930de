"""`preshape remap`."""

from typing import Annotated

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.values import BoxFormat, read_keypoints


@with_run_options_except("manifest")
def remap(
    options: RunOptions,
    manifest: Annotated[
        str,
        typer.Option(
            metavar="FILE", help="The manifest that resize, pad, tile or prepare wrote.", show_default=False
        ),
    ],
    back: Annotated[bool, typer.Option("--back", help="Move from the outputs to their sources.")] = False,
    min_visible: Annotated[
        float, typer.Option(metavar="SHARE", help="Drop a shape if less than this share of it is in view.")
    ] = 0.1,
    box_format: Annotated[
        BoxFormat | None,
        typer.Option(help="What a box's four numbers are in JSON.", show_default="the layout's"),
    ] = None,
    keypoints: Annotated[
        str | None,
        typer.Option(metavar="NxD", help="YOLO lines are poses of N points, D numbers each: 17x3."),
    ] = None,
) -> None:
    """Move labels or detections to follow their pictures, or back.

    Reads COCO datasets, YOLO label folders and every layout that nms reads, and writes each in its own layout. Boxes, polygons, masks and keypoints are moved and clipped; other fields are kept.

    Examples:

    preshape tile samples/astronaut.jpg -o tiles --size 320 --overlap 40%

    preshape remap samples/labels.json -o tiles.json --manifest tiles/manifest.jsonl

    preshape remap tiles.json -o whole.json --manifest tiles/manifest.jsonl --back
    """  # noqa: E501
    runner.run(
        files.remap,
        options,
        describe=runner.describe_tiles,
        prints=True,
        keypoints=None if keypoints is None else read_keypoints(keypoints),
        manifest=manifest,
        back=back,
        min_visible=min_visible,
        box_format=box_format,
    )
