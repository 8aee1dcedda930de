"""`preshape remap`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.label_options import Keypoints, YoloTask, min_visible_option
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
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COCO.json", help="Ties ids to names: the tiles' file, the sources', or each in turn."
        ),
    ] = None,
    min_visible: Annotated[float, min_visible_option()] = 0.1,
    box_format: Annotated[
        BoxFormat | None,
        typer.Option(help="What a box's four numbers are in JSON.", show_default="the layout's"),
    ] = None,
    units: Annotated[
        Literal["pixels", "fractions"] | None,
        typer.Option(help="Of the coordinates in JSON.", show_default="the layout's, or as their size shows"),
    ] = None,
    task: YoloTask = None,
    keypoints: Keypoints = None,
) -> None:
    """Move labels or detections to follow their pictures, or back.

    Reads COCO datasets, YOLO, Pascal VOC and labelme folders and every layout that nms reads, and writes each in its own format. Boxes, polygons, masks and keypoints are moved and clipped; other fields are kept.

    Examples:

    preshape tile samples/astronaut.jpg -o tiles --size 320 --overlap 40%

    preshape remap samples/labels.json -o tiles.json --manifest tiles/manifest.jsonl

    preshape remap tiles.json -o whole.json --manifest tiles/manifest.jsonl --back --images samples/labels.json
    """  # noqa: E501
    runner.run(
        files.remap, options, describe=runner.describe_tiles, prints=True, keypoints=read_keypoints(keypoints)
    )
