"""`preshape nms`."""

import math
import os
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

import preshape
from preshape.batch import ArgumentError, extension_of, option
from preshape.batch.collisions import refuse_collisions
from preshape.batch.jobs import Job
from preshape.batch.tasks.nms import JSON_EXTENSIONS, BoxFormat, NmsSettings, NmsTask
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_unused, with_run_options_except

_FORMATS = runner.Formats(reads=JSON_EXTENSIONS, writes=JSON_EXTENSIONS, prints=True)
_DEFAULT_IOU = 0.5


@with_run_options_except("manifest", "files_from")
def nms(
    options: RunOptions,
    iou_threshold: Annotated[
        float | None,
        typer.Option(
            "--iou",
            metavar="T",
            help="Drop a box that overlaps a better one by more than this, from 0 to 1.",
            show_default=str(_DEFAULT_IOU),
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
        str | None, typer.Option(metavar="KEY", help="Boxes that differ in this key are in different images.")
    ] = None,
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
    """Drop or merge overlapping boxes in detection files (non-max suppression).

    Reads JSON and JSON Lines as COCO, SAHI, TensorFlow, Ultralytics, detectron2, MegaDetector and most other detectors write them. Works per image and per class, and writes the survivors in the same layout, to standard output without -o.

    Examples:

    preshape nms samples/boxes.json --iou 0.5 --max-output 100

    preshape nms samples/detections.json -o clean.json

    preshape nms samples/detections.json --merge --metric ios

    preshape nms samples/boxes.json --preview boxes.png --image samples/astronaut.jpg
    """  # noqa: E501
    threshold = _DEFAULT_IOU if iou_threshold is None else iou_threshold
    settings = NmsSettings(threshold, score_threshold, max_output_size, metric, like, precision, sigma, merge)
    if sigma is not None:
        refuse_unused(
            option("iou"),
            iou_threshold is not None,
            f"with {option('sigma')}; {option('score_threshold')} drops boxes there",
        )
        refuse_unused(option("merge"), merge, f"with {option('sigma')}, which keeps every box as it is")
        refuse_unused(
            option("metric", metric), metric != "iou", f"with {option('sigma')}, which is TensorFlow's rule"
        )
        _refuse_other_rules(settings, f"with {option('sigma')}, which is TensorFlow's float32 rule")
        # With no boxes, the library only judges sigma and the device.
        preshape.soft_nms([], [], sigma=sigma, device="cuda" if options.device == "cuda" else "numpy")
    if merge:
        _refuse_other_rules(settings, f"with {option('merge')}, which is SAHI's rule")
    if not 0 <= threshold <= 1:
        raise ArgumentError(f"{option('iou')} must be in [0, 1], not {threshold}")
    if score_threshold is not None and math.isnan(score_threshold):
        raise ArgumentError(f"{option('score_threshold')} must be a number, not nan")
    refuse_unused(option("image"), image is not None and preview is None, f"without {option('preview')}")
    if preview is not None:
        _check_preview(preview, image, options)

    def check(jobs: Sequence[Job]) -> None:
        if preview is not None:
            _refuse_preview_collisions(preview, image, jobs[0])

    # Absolute, for a cluster's workers: they start in another folder.
    pictures = [path and os.path.abspath(path) for path in (preview, image)]
    runner.run(
        options,
        _FORMATS,
        lambda device: NmsTask(
            device, settings, not class_agnostic, box_format, group_by, indices, *pictures
        ),
        check=check,
    )


def _refuse_other_rules(settings: NmsSettings, reason: str) -> None:
    refuse_unused(option("like", settings.like), settings.like != "tf", reason)
    refuse_unused(option("precision", settings.precision), settings.precision != "float32", reason)


def _check_preview(preview: str, image: str | None, options: RunOptions) -> None:
    if extension_of(preview) != "png" or os.path.isdir(preview):
        raise ArgumentError(f"{option('preview')} must name a .png file, not {preview or 'nothing'}")
    if not options.single_file:
        raise ArgumentError(f"{option('preview')} draws one image, so it needs one input file")
    if image is not None and not os.path.isfile(image):
        raise ArgumentError(f"{option('image')} {image}: no such file")


def _refuse_preview_collisions(preview: str, image: str | None, job: Job) -> None:
    if image is not None:
        refuse_collisions([job, Job(image, None)])
    try:
        refuse_collisions([job, Job(image or job.input, preview)])
    except ArgumentError:
        raise ArgumentError(
            f"{option('preview')} {preview} would replace an input, the {option('image')} or the output; "
            "choose another name"
        ) from None
