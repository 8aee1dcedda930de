"""`preshape decode`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.options import RunOptions, with_run_options_except
from preshape_cli.reporter import counted
from preshape_cli.values import read_keypoints


@with_run_options_except("manifest")
def decode(
    options: RunOptions,
    head: Annotated[
        Literal["yolo", "yolo-end2end", "yolov5", "detr", "rt-detr"],
        typer.Option(help="How the model's outputs are read.", show_default=False),
    ],
    manifest: Annotated[
        str, typer.Option(metavar="FILE", help="The manifest of the model's inputs.", show_default=False)
    ],
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COCO.json", help="Gives the sources' ids.", show_default="an id is a file's stem"
        ),
    ] = None,
    keypoints: Annotated[
        str | None, typer.Option(metavar="NxD", help="For a pose model: N points of D numbers, such as 17x3.")
    ] = None,
    score_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="Keep what scores above this.", show_default="0.25; for the DETRs 0.5"
        ),
    ] = None,
    iou_threshold: Annotated[
        float | None,
        typer.Option("--iou", metavar="T", help="The threshold of NMS.", show_default="0.7; for yolov5 0.45"),
    ] = None,
    max_output_size: Annotated[
        int | None,
        typer.Option(
            "--max-output",
            min=0,
            metavar="N",
            help="Keep at most this many for each of the model's inputs.",
            show_default="300; for the DETRs all",
        ),
    ] = None,
) -> None:
    """Turn a detector's raw outputs into COCO results on the source pictures, with masks and keypoints.

    Each INPUT is a .npy or .npz that is named as one of the manifest's outputs, or one for a whole stack. -o names one .json.

    Example:

    preshape prepare samples/astronaut.jpg -o input.npy --model yolo --manifest input.jsonl

    echo '[[20, 20, 450, 640, 0.9, 0]]' | preshape pad - -o raw.npy --pad 0   # in place of your model

    preshape decode raw.npy -o found.json --head yolo-end2end --manifest input.jsonl
    """  # noqa: E501
    runner.run(
        files.decode,
        options,
        describe=lambda result: (
            f"wrote {result.output or 'standard output'}: {counted(result.kept or 0, 'detection')}"
        ),
        verb="decoded",
        keypoints=read_keypoints(keypoints),
    )
