"""`preshape remap`."""

import re
from collections import Counter
from typing import Annotated

import typer

from preshape.batch import STANDARD_INPUT, ArgumentError, option
from preshape.batch.jobs import Outcome
from preshape.batch.request import names_a_file
from preshape.batch.tasks.remap import EXTENSIONS, BoxFormat, RemapTask, read_pictures
from preshape_cli import runner
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.reporter import counted, say

_FORMATS = runner.Formats(reads=EXTENSIONS, writes=EXTENSIONS, prints=True)


@with_run_options_except("manifest", "files_from")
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
    if not 0 <= min_visible <= 1:
        raise ArgumentError(f"{option('min_visible')} must be in [0, 1], not {min_visible}")
    if manifest == STANDARD_INPUT and STANDARD_INPUT in options.inputs:
        raise ArgumentError(f"standard input cannot be both the input and the {option('manifest')}")
    shape = None if keypoints is None else _parse_keypoints(keypoints)
    into_folder = not (options.to_standard_output or names_a_file(options, _FORMATS))
    task = RemapTask(read_pictures(manifest, back), manifest, into_folder, min_visible, box_format, shape)
    totals: Counter[str] = Counter()

    def observe(outcome: Outcome) -> None:
        totals.update({key: count for key, count in outcome.details.items() if isinstance(count, int)})

    try:
        runner.run(options, _FORMATS, lambda _: task, regroup=task.regroup, observe=observe)
    finally:
        if totals and not options.quiet:
            say("note", _describe(totals))


def _parse_keypoints(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\[?\s*([1-9]\d{0,5})\s*[xX,]\s*([23])\s*\]?", text)):
        raise ArgumentError(
            f"{option('keypoints')} must be like 17x3 or 12x2, as Ultralytics' kpt_shape, not {text!r}"
        )
    return int(match[1]), int(match[2])


def _describe(totals: Counter[str]) -> str:
    summary = f"{counted(totals['read'], 'annotation')} became {totals['written']:,}"
    if totals["inputs"] != totals["outputs"]:
        summary += f" in {counted(totals['outputs'], 'file')}"
    summary += f"; {totals['clipped']:,} clipped, {totals['dropped']:,} dropped"
    if totals["dropped"]:
        summary += f" as less visible than {option('min_visible')} ({totals['lost']:,} now in no picture)"
    return summary
