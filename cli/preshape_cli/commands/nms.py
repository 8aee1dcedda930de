"""`preshape nms`."""

import math
import os
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from preshape.atomic import remove_leftovers
from preshape.batch.collisions import refuse_collisions
from preshape.batch.discovery import is_single_file
from preshape.batch.jobs import Job
from preshape.batch.tasks.nms import NmsTask, Rule
from preshape.errors import ArgumentError
from preshape.files.detections import LINE_EXTENSIONS, BoxFormat
from preshape.paths import extension_of
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_idle, with_run_options

_EXTENSIONS = ("json", *LINE_EXTENSIONS)
_FORMATS = runner.Formats(reads=_EXTENSIONS, writes=_EXTENSIONS, prints=True)
_DEFAULT_IOU = 0.5


@with_run_options
def nms(
    options: RunOptions,
    iou: Annotated[
        float | None,
        typer.Option(
            metavar="T",
            help="Drop a box that overlaps a better one by more than this, from 0 to 1.",
            show_default=str(_DEFAULT_IOU),
        ),
    ] = None,
    max_output: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Keep at most this many boxes per image.")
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
        str | None, typer.Option(metavar="KEY", help="Boxes that differ in this key are in different images.")
    ] = None,
    metric: Annotated[
        Literal["iou", "ios"],
        typer.Option(help="Intersection over the union, or over the smaller box (for tile-edge fragments)."),
    ] = "iou",
    soft_sigma: Annotated[
        float | None,
        typer.Option(metavar="S", help="Lower overlapping boxes' scores instead: TensorFlow's soft NMS."),
    ] = None,
    like: Annotated[Literal["tf", "torch"], typer.Option(help="The framework to match.")] = "tf",
    precision: Annotated[
        Literal["float32", "float64"], typer.Option(help="Of the arithmetic; map coordinates need float64.")
    ] = "float32",
    preview: Annotated[
        str | None, typer.Option(metavar="PNG", help="Draw one image's kept and suppressed boxes.")
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="PICTURE", help="The picture to draw the preview on.")
    ] = None,
) -> None:
    """Drop overlapping boxes from detection files (non-max suppression).

    Reads JSON and JSON Lines: plain, COCO, SAHI, TensorFlow, MMDetection, Ultralytics, YOLOv5, Hugging Face and Roboflow layouts. Works per image and per class, and writes the survivors in the same layout, to standard output without -o.

    Examples:

    preshape nms samples/boxes.json --iou 0.5 --max-output 100

    preshape nms samples/detections.json -o clean.json

    preshape nms samples/boxes.json --preview boxes.png --image samples/astronaut.jpg
    """  # noqa: E501
    rule = Rule(_DEFAULT_IOU if iou is None else iou, score_threshold, metric, like, precision, soft_sigma)
    if soft_sigma is not None:
        refuse_idle("--iou", iou is not None, "with --soft-sigma; --score-threshold drops boxes there")
        _check_soft(rule, options.device)
    if not 0 <= rule.iou_threshold <= 1:
        raise ArgumentError(f"--iou must be in [0, 1], not {iou}")
    if score_threshold is not None and math.isnan(score_threshold):
        raise ArgumentError("--score-threshold must be a number, not nan")
    refuse_idle("--image", image is not None and preview is None, "without --preview")
    if preview is not None:
        _check_preview(preview, image, options.inputs)

    def check(jobs: Sequence[Job]) -> None:
        if preview is not None:
            _refuse_preview_collisions(preview, image, jobs[0])
            if not options.dry_run:
                remove_leftovers([preview])

    # Absolute, for a cluster's workers: they start in another folder.
    pictures = [path and os.path.abspath(path) for path in (preview, image)]
    runner.run(
        options,
        _FORMATS,
        lambda device: NmsTask(
            device, rule, max_output, not class_agnostic, box_format, group_by, indices, *pictures
        ),
        check=check,
    )


def _check_soft(rule: Rule, device: str) -> None:
    for flag, value, only in (
        ("--metric", rule.metric, "iou"),
        ("--like", rule.like, "tf"),
        ("--precision", rule.precision, "float32"),
    ):
        refuse_idle(f"{flag} {value}", value != only, "with --soft-sigma, which is TensorFlow's float32 rule")
    # With no boxes, the library only judges sigma and the device.
    rule.apply([], [], None, None, "cuda" if device == "cuda" else "numpy")


def _check_preview(preview: str, image: str | None, inputs: Sequence[str]) -> None:
    if extension_of(preview) != "png" or os.path.isdir(preview):
        raise ArgumentError(f"--preview must name a .png file, not {preview or 'nothing'}")
    if not is_single_file(inputs):
        raise ArgumentError("--preview draws one image, so it needs one input file")
    if image is not None and not os.path.isfile(image):
        raise ArgumentError(f"--image {image}: no such file")


def _refuse_preview_collisions(preview: str, image: str | None, job: Job) -> None:
    if image is not None:
        refuse_collisions([job, Job(image, None)])
    try:
        refuse_collisions([job, Job(image or job.input, preview)])
    except ArgumentError:
        raise ArgumentError(
            f"--preview {preview} would replace an input, the --image or the output; choose another name"
        ) from None
