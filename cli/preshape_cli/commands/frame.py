"""`preshape frame`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.audio_options import Channel, Mono, Rate
from preshape_cli.options import AcceptDamaged, RunOptions, with_run_options
from preshape_cli.values import read_pad_value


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
        bool, typer.Option("--pad-end", help="Fill out the last frames to the whole length.")
    ] = False,
    drop_end: Annotated[
        bool, typer.Option("--drop-end", help="Make no shorter last clip of the samples that are left over.")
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
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Cut audio or arrays into frames, as tf.signal.frame does, in flat memory.

    The result is a .npy array: (frames, L) for mono audio, else (channels, frames, L).
    A .npz gives a .npz.
    With --format wav or flac it is a folder of numbered clips instead.

    Examples:

    preshape frame samples/speech.wav -o frames.npy --length 25ms --step 10ms --pad-end

    preshape frame samples/speech.wav -o clips --format wav --length 1s
    """
    runner.run(files.frame, options, pad_value=read_pad_value(pad_value))
