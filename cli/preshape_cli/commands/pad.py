"""`preshape pad`."""

from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from preshape.batch.jobs import Job
from preshape.batch.tasks.pad import KIND_OF_EXTENSION, Kind, PadTask, refusal
from preshape.batch.tasks.widths import Widths
from preshape.errors import ArgumentError
from preshape.files.picture import DEFAULT_MAX_PIXELS
from preshape.paths import STANDARD_INPUT, extension_of
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_idle, with_run_options
from preshape_cli.picture_options import MaxPixels, Orient, Quality, refuse_idle_quality

_FORMATS = runner.Formats(reads=KIND_OF_EXTENSION, writes=KIND_OF_EXTENSION, prints=True)


@with_run_options
def pad(
    options: RunOptions,
    *,
    widths: Annotated[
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
        Literal["reflect", "symmetric"], typer.Option(help="Whether the edge is left out or repeated.")
    ] = "reflect",
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Keep mirroring when a width is more than one mirror image.")
    ] = False,
    orient: Orient = None,
    quality: Quality = None,
    max_pixels: MaxPixels = None,
) -> None:
    """Pad .npy arrays, JSON lists, pictures or audio with their mirror image, as tf.pad does.

    Libraries disagree on the modes' names. Here, padding 1 2 3 by two gives:

    reflect:   3 2 | 1 2 3 | 2 1   (SciPy's "mirror", OpenCV's REFLECT_101)

    symmetric: 2 1 | 1 2 3 | 3 2   (SciPy's "reflect", OpenCV's REFLECT)

    Examples:

    preshape pad samples/array.npy -o padded.npy --pad 1:1,2:2 --mode symmetric

    echo '[1, 2, 3]' | preshape pad - --pad 2
    """
    chosen = Widths.parse(widths, multiple_of, axes)
    refuse_idle_quality(quality, runner.output_format(options, _FORMATS))

    def check(jobs: Sequence[Job]) -> None:
        """Refuse what, going by their names, suits none of the inputs."""
        kinds = {_kind_of_name(job.input) for job in jobs}
        if not kinds & {"picture", None}:
            refuse_idle(
                "--orient" if orient else "--no-orient", orient is not None, "without a picture to read"
            )
            refuse_idle("--max-pixels", max_pixels is not None, "without a picture to read")
        if quality is not None:
            targets = {_kind_of_name(job.output or STANDARD_INPUT) for job in jobs}
            refuse_idle("--quality", not targets & {"picture", None}, "without a picture to write")
        if chosen.durations and not kinds & {"audio", None}:
            first = chosen.durations[0]
            raise ArgumentError(f"{first} is a duration, and only audio has a sample rate")
        reasons = ((kind := _kind_of_name(job.input)) and refusal(kind, job.output) for job in jobs)
        if (reason := next(reasons)) and all(reasons):
            raise ArgumentError(reason)

    runner.run(
        options,
        _FORMATS,
        lambda device: PadTask(
            device, chosen, mode, repeat, orient is not False, quality, max_pixels or DEFAULT_MAX_PIXELS
        ),
        check=check,
    )


def _kind_of_name(path: str) -> Kind | None:
    return "json" if path == STANDARD_INPUT else KIND_OF_EXTENSION.get(extension_of(path))
