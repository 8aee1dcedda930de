"""`preshape nms`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.label_options import Keypoints, YoloTask
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.values import BoxFormat, read_keypoints


@with_run_options_except("manifest")
def nms(
    options: RunOptions,
    iou_threshold: Annotated[
        float | None,
        typer.Option(
            "--iou",
            metavar="T",
            help="Drop a box that overlaps a better one by more than this, from 0 to 1.",
            show_default="0.5",
        ),
    ] = None,
    merge: Annotated[
        bool,
        typer.Option("--merge", help="Grow each kept box over the boxes that it replaces, as SAHI does."),
    ] = False,
    max_output_size: Annotated[
        int | None,
        typer.Option("--max-output", min=0, metavar="N", help="Keep at most this many boxes per image."),
    ] = None,
    score_threshold: Annotated[
        float | None, typer.Option(metavar="S", help="Keep only boxes that score above this.")
    ] = None,
    indices: Annotated[
        bool, typer.Option("--indices", help="Write the survivors' positions in their lists instead.")
    ] = False,
    class_agnostic: Annotated[
        bool, typer.Option("--class-agnostic", help="Let boxes of different classes suppress each other.")
    ] = False,
    box_format: Annotated[
        BoxFormat | None, typer.Option(help="What a box's four numbers are.", show_default="the layout's")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="Boxes that differ in this key are in different images; none: no unknown key is one.",
        ),
    ] = None,
    class_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The key that holds the class.", show_default="by its name"),
    ] = None,
    task: YoloTask = None,
    keypoints: Keypoints = None,
    metric: Annotated[
        Literal["iou", "ios"],
        typer.Option(help="Intersection over the union, or over the smaller box (for tile-edge fragments)."),
    ] = "iou",
    sigma: Annotated[
        float | None,
        typer.Option(
            "--soft-sigma",
            metavar="S",
            help="Lower overlapping boxes' scores instead: TensorFlow's soft NMS.",
        ),
    ] = None,
    like: Annotated[
        Literal["tf", "torch"] | None, typer.Option(help="The framework to match.", show_default="tf")
    ] = None,
    precision: Annotated[
        Literal["float32", "float64"] | None,
        typer.Option(help="Of the arithmetic.", show_default="float32, unless too coarse"),
    ] = None,
    preview: Annotated[
        str | None, typer.Option(metavar="PNG", help="Draw one image's kept and suppressed boxes.")
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="PICTURE", help="The picture to draw the preview on.")
    ] = None,
) -> None:
    """Drop or merge overlapping boxes in detection files (non-max suppression).

    Reads YOLO text, and JSON and JSON Lines as COCO, SAHI, TensorFlow, Ultralytics, detectron2, MegaDetector and most other detectors write them. Works per image and per class, and writes the survivors in the same layout, to standard output without -o.

    Examples:

    preshape nms samples/boxes.json --iou 0.5 --max-output 100

    preshape nms samples/detections.json -o clean.json

    preshape nms samples/detections.json --merge --metric ios

    preshape nms samples/boxes.json --preview boxes.png --image samples/astronaut.jpg
    """  # noqa: E501
    runner.run(files.nms, options, describe=_describe, prints=True, keypoints=read_keypoints(keypoints))


def _describe(result: "files.Result") -> str:
    kept = f"kept {result.kept:,} of {result.total:,} boxes"
    return f"wrote {result.output}: {kept}" if result.output else kept
