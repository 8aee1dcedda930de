"""`preshape prepare`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.audio_options import Channel
from preshape_cli.options import AcceptDamaged, RunOptions, with_run_options
from preshape_cli.picture_options import MaxPixels


@with_run_options
def prepare(
    options: RunOptions,
    model: Annotated[
        str,
        typer.Option(
            metavar="MODEL",
            help="A Hub id, a model's folder, a config file, a saved recipe, or a preset: "
            "imagenet, clip, yolo, yolo:SIZE, whisper or whisper:128.",
        ),
    ],
    backend: Annotated[
        Literal["torchvision", "pil"] | None,
        typer.Option(
            help="Which of transformers' back ends to match. They differ slightly.",
            show_default="torchvision",
        ),
    ] = None,
    stack: Annotated[
        bool,
        typer.Option(
            "--stack",
            help="Write one .npy or .npz with a row for each input. --manifest says which is which.",
        ),
    ] = False,
    chunk: Annotated[
        bool,
        typer.Option("--chunk", help="Keep all of a long recording, as (chunks, ...)."),
    ] = False,
    truncate: Annotated[
        bool, typer.Option("--truncate", help="Cut a recording at the length that the model takes.")
    ] = False,
    channel: Channel = None,
    dtype: Annotated[
        Literal["float32", "float16"] | None,
        typer.Option(help="How to store the values.", show_default="the model's"),
    ] = None,
    save_recipe: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Also save the steps as JSON, to edit or to give to --model."),
    ] = None,
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Make a model's exact input from files, without its framework.

    Writes a .npy for each input. With --format npz, each output holds every key that the model takes. A model or a setting that preshape cannot match exactly is refused.

    Examples:

    preshape prepare samples/astronaut.jpg -o input.npy --model imagenet

    preshape prepare samples/astronaut.jpg -o inputs.npy --stack --model yolo:320 --manifest rows.jsonl

    preshape prepare samples/speech.wav -o features.npy --model whisper --chunk
    """  # noqa: E501
    runner.run(
        files.prepare,
        options,
        model=model,
        backend=backend,
        stack=stack,
        chunk=chunk,
        truncate=truncate,
        channel=channel,
        dtype=dtype,
        save_recipe=save_recipe,
        max_pixels=max_pixels,
        accept_damaged=accept_damaged,
    )
