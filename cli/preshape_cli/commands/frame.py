"""`preshape frame`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from preshape.batch import ArgumentError, option
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job
from preshape.batch.tasks.frame import FORMATS, FrameTask, keep_archives
from preshape_cli import runner
from preshape_cli.audio_options import Channel, Mono, Rate, refuse_mono_channel, watch_mixtures
from preshape_cli.options import RunOptions, refuse_unused, with_run_options


@with_run_options
def frame(
    options: RunOptions,
    *,
    frame_length: Annotated[
        str,
        typer.Option(
            "--length", metavar="L", help="A frame's length: samples (400) or time (25ms, 1.5s, 1min)."
        ),
    ],
    frame_step: Annotated[
        str | None,
        typer.Option(
            "--step",
            metavar="S",
            help="From one frame's start to the next: samples, time, or a share of the length (50%).",
            show_default="the length",
        ),
    ] = None,
    pad_end: Annotated[
        bool, typer.Option("--pad-end", help="Fill out the last frames instead of dropping them.")
    ] = False,
    pad_value: Annotated[
        str | None,
        typer.Option(metavar="V", help="What to fill with, in the result's units.", show_default="0"),
    ] = None,
    axis: Annotated[int, typer.Option(metavar="A", help="The axis of an array to frame.")] = -1,
    as_array: Annotated[
        bool, typer.Option("--as-array", help="Read TIFFs too, each as the array that tifffile gives.")
    ] = False,
    center: Annotated[
        bool, typer.Option("--center", help="Centre the frames on their steps, padding both ends.")
    ] = False,
    window: Annotated[
        Literal["hann", "hamming", "povey"] | None, typer.Option(help="Multiply each frame by a window.")
    ] = None,
    like: Annotated[
        Literal["tf", "torch", "librosa", "kaldi"], typer.Option(help="Whose rule for --center and --window.")
    ] = "tf",
    mono: Mono = False,
    channel: Channel = None,
    rate: Rate = None,
    dtype: Annotated[
        Literal["float32", "float64", "int16", "int32"] | None,
        typer.Option(
            help="The result's type. Audio is float32 by default, and is scaled to an integer's range."
        ),
    ] = None,
) -> None:
    """Cut audio or arrays into frames, as tf.signal.frame does, in flat memory.

    The result is a .npy array: (frames, L) for mono audio, else (channels, frames, L).
    A .npz gives a .npz.
    With --format wav or flac it is a folder of numbered clips instead.

    Examples:

    preshape frame samples/speech.wav -o frames.npy --length 25ms --step 10ms --pad-end

    preshape frame samples/speech.wav -o clips --format wav --length 1s
    """
    refuse_mono_channel(mono, channel)
    formats = dataclasses.replace(FORMATS, reads={*FORMATS.reads, "tif", "tiff"}) if as_array else FORMATS
    extension = runner.output_format(options, formats)
    task = FrameTask.parse(
        device=DeviceChoice(options.device),
        frame_length=frame_length,
        frame_step=frame_step,
        pad_end=pad_end,
        pad_value=pad_value,
        axis=axis,
        center=center,
        window=window,
        like=like,
        mono=mono,
        channel=channel,
        rate=rate,
        dtype=dtype,
        as_array=as_array,
        clips=extension if extension in formats.folders else None,
    )

    def check(jobs: Sequence[Job]) -> None:
        """Refuse what, going by their names, suits none of the inputs."""
        are_arrays = {task.names_an_array(job.input) for job in jobs}
        refuse_unused(
            option("axis"), are_arrays == {False} and axis != -1, "on audio, which is framed along time"
        )
        if are_arrays == {True} and (given := task.audio_option()):
            raise ArgumentError(f"{given} needs audio, and an array has no sample rate or channels")

    runner.run(
        options,
        formats,
        lambda device: dataclasses.replace(task, device=device),
        check=check,
        regroup=None if options.format else functools.partial(keep_archives, output=options.output),
        observe=watch_mixtures(),
    )
