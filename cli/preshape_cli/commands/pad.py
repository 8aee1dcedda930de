"""`preshape pad`."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from preshape.batch import ArgumentError, option
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job
from preshape.batch.tasks.pad import FORMATS, PadTask, kind_of_name, refusal
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_unused, with_run_options
from preshape_cli.picture_options import MaxPixels, Orient, Quality, picture_option, refuse_unused_quality


@with_run_options
def pad(
    options: RunOptions,
    *,
    paddings: Annotated[
        str | None,
        typer.Option(
            "--pad",
            metavar="WIDTHS",
            help="before:after for each axis, as in 1:2,3:4 (a picture: top:bottom,left:right). "
            "3 is 3:3, and one entry serves both axes. Audio takes durations too, as in 0.5s:20ms.",
        ),
    ] = None,
    multiple_of: Annotated[
        str | None, typer.Option(metavar="N", help="Pad the ends until each length is a multiple of N.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The axes that the widths are for; the rest get 0.")
    ] = None,
    mode: Annotated[
        Literal["reflect", "symmetric", "constant"], typer.Option(help="What to pad with; see above.")
    ] = "reflect",
    pad_value: Annotated[
        str | None,
        typer.Option(
            metavar="V",
            help="The constant, in the stored units: up to 255 in an 8-bit picture, 32767 in 16-bit audio.",
            show_default="0",
        ),
    ] = None,
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Keep mirroring when a width is more than one mirror image.")
    ] = False,
    as_array: Annotated[
        bool,
        picture_option("--as-array", help="Take a TIFF as the array that tifffile gives, with all its axes."),
    ] = False,
    orient: Orient = None,
    quality: Quality = None,
    max_pixels: MaxPixels = None,
) -> None:
    """Pad arrays, JSON lists, pictures or audio with their mirror image or a constant, as tf.pad does.

    Libraries disagree on the modes' names. Here, padding 1 2 3 by two gives:

    reflect:   3 2 | 1 2 3 | 2 1   (SciPy's "mirror", OpenCV's REFLECT_101)

    symmetric: 2 1 | 1 2 3 | 3 2   (SciPy's "reflect", OpenCV's REFLECT)

    constant:  0 0 | 1 2 3 | 0 0

    Examples:

    preshape pad samples/array.npy -o padded.npy --pad 1:1,2:2 --mode symmetric

    preshape pad samples/speech.wav -o padded.wav --multiple-of 1s --mode constant

    echo '[1, 2, 3]' | preshape pad - --pad 2
    """
    task = PadTask.parse(
        device=DeviceChoice(options.device),
        paddings=paddings,
        multiple_of=multiple_of,
        axes=axes,
        mode=mode,
        pad_value=pad_value,
        repeat=repeat,
        as_array=as_array,
        orient=orient is not False,
        quality=quality,
        max_pixels=max_pixels,
    )
    refuse_unused(
        option("pad_value"),
        pad_value is not None and mode != "constant",
        f"without {option('mode', 'constant')}",
    )
    refuse_unused(option("repeat"), repeat and mode == "constant", f"with {option('mode', 'constant')}")
    refuse_unused_quality(quality, runner.output_format(options, FORMATS))

    def check(jobs: Sequence[Job]) -> None:
        """Refuse what, going by their names, suits none of the inputs."""
        kinds = {kind_of_name(job.input) for job in jobs}
        if not kinds & {"picture", None}:
            refuse_unused(option("orient", orient), orient is not None, "without a picture to read")
            refuse_unused(option("max_pixels"), max_pixels is not None, "without a picture to read")
        if quality is not None:
            targets = {kind_of_name(job.output) for job in jobs}
            refuse_unused(option("quality"), not targets & {"picture", None}, "without a picture to write")
        if (durations := task.widths.durations) and not kinds & {"audio", None}:
            raise ArgumentError(f"{durations[0]} is a duration, and only audio has a sample rate")
        reasons = ((kind := kind_of_name(job.input)) and refusal(kind, job.output) for job in jobs)
        if (reason := next(reasons)) and all(reasons):
            raise ArgumentError(reason)

    runner.run(options, FORMATS, lambda device: dataclasses.replace(task, device=device), check=check)
