"""`preshape prepare`."""

import json
from typing import Annotated, Any, Literal

import typer

from preshape import PreshapeError, files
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
            "imagenet, clip, yolo[:SIZE], yolo:WxH, yolo-rect[:SIZE], whisper or whisper:128.",
        ),
    ],
    backend: Annotated[
        Literal["torchvision", "pil"] | None,
        typer.Option(
            help="Which of transformers' back ends to match. They differ slightly.",
            show_default="torchvision",
        ),
    ] = None,
    set: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=JSON",
            help="Override a setting, as the same keyword to the framework's call does. May be repeated.",
        ),
    ] = None,
    modality: Annotated[
        Literal["picture", "audio"] | None,
        typer.Option(help="For a model that takes both.", show_default="the inputs'"),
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

    Writes a .npy for each input. With --format npz, each output holds every key that the model takes, and that is the default where the main array is useless alone. A model or a setting that preshape cannot match exactly is refused.

    Examples:

    preshape prepare samples/astronaut.jpg -o input.npy --model imagenet

    preshape prepare samples/astronaut.jpg -o inputs.npy --stack --model yolo:320 --manifest rows.jsonl

    preshape prepare samples/astronaut.jpg -o large.npy --model clip --set size=336 --set crop_size=336

    preshape prepare samples/speech.wav -o features.npy --model whisper --chunk
    """  # noqa: E501
    runner.run(files.prepare, options, set=dict(map(_parse_setting, set or ())))


def _parse_setting(text: str) -> tuple[str, Any]:
    """A shell takes the quotes off a word, so a bare one is text. Python's three constants count too."""
    key, equals, value = (each.strip() for each in text.partition("="))
    if not (key and equals and value):
        raise PreshapeError(f"--set takes KEY=JSON, such as max_pixels=1003520, not {text!r}")
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (ValueError, RecursionError):
        if value.isidentifier():
            return key, value
        raise PreshapeError(
            f"--set {key}: {value!r} is not JSON; "
            """quote it for the shell, as in 'size={"longest_edge": 1024}'"""
        ) from None
