"""`preshape prepare`."""

import functools
import warnings
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from preshape import PreshapeWarning, Recipe
from preshape.batch import option
from preshape.batch.jobs import Job
from preshape.batch.tasks import recipe_jobs
from preshape.batch.tasks.prepare import FORMATS, PrepareTask, stored_as
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_unused, with_run_options
from preshape_cli.picture_options import MaxPixels
from preshape_cli.reporter import say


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
            "--stack", help="Write one .npy with a row for each input. --manifest says which is which."
        ),
    ] = False,
    chunk: Annotated[
        bool,
        typer.Option(
            "--chunk", help="Keep all of a long recording, as (chunks, ...), instead of cutting it."
        ),
    ] = False,
    dtype: Annotated[
        Literal["float32", "float16"] | None,
        typer.Option(help="How to store the values.", show_default="the model's"),
    ] = None,
    save_recipe: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Also save the steps as JSON, to edit or to give to --model."),
    ] = None,
    max_pixels: MaxPixels = None,
) -> None:
    """Make a model's exact input from files, without its framework.

    Writes a .npy for each input. With --format npz, each output holds every key that the model takes. A model or a setting that preshape cannot match exactly is refused.

    Examples:

    preshape prepare samples/astronaut.jpg -o input.npy --model imagenet

    preshape prepare samples/astronaut.jpg -o inputs.npy --stack --model yolo:320 --manifest rows.jsonl

    preshape prepare samples/speech.wav -o features.npy --model whisper --chunk
    """  # noqa: E501
    with warnings.catch_warnings(record=True, category=PreshapeWarning, action="always") as caught:
        recipe = Recipe.from_model(model, backend=backend)
    for warning in caught:
        say("warning", str(warning.message))
    refuse_unused(option("max_pixels"), recipe.is_audio and max_pixels is not None, "on an audio model")
    refuse_unused(option("chunk"), chunk and not recipe.is_audio, "on a model for pictures")
    if recipe.is_audio:
        from preshape.batch.tasks import prepare_audio

        formats, (recipe, make_task) = prepare_audio.FORMATS, prepare_audio.audio_job(recipe, dtype, chunk)
    else:
        recipe = stored_as(recipe, dtype, max_pixels)
        formats, make_task = FORMATS, functools.partial(PrepareTask, recipe)

    def check(jobs: Sequence[Job]) -> None:
        recipe_jobs.save_recipe(
            recipe, save_recipe, jobs, [options.manifest, options.files_from, model], options.dry_run
        )

    runner.run(options, formats, make_task, check=check, stack=stack)
