"""`preshape frame`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
import typer

from preshape.audio.durations import Length
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.frame import FrameTask
from preshape.errors import ArgumentError
from preshape.files.audio import AUDIO_EXTENSIONS
from preshape.files.audio.writing import CLIP_EXTENSIONS
from preshape.frameworks.audio import FRAMING_RULES
from preshape.ops.arguments import element
from preshape.paths import extension_of
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_idle, with_run_options

_FORMATS = runner.Formats(
    reads={*AUDIO_EXTENSIONS, "npy"}, writes={*CLIP_EXTENSIONS, "npy"}, default="npy", folders=CLIP_EXTENSIONS
)
_HIGHEST_RATE = 10_000_000


@with_run_options
def frame(
    options: RunOptions,
    *,
    length: Annotated[
        str, typer.Option(metavar="L", help="Each frame's length: samples (400) or a duration (25ms, 1.5s).")
    ],
    step: Annotated[str, typer.Option(metavar="S", help="From one frame's start to the next, likewise.")],
    pad_end: Annotated[
        bool, typer.Option("--pad-end", help="Fill out the last frames instead of dropping them.")
    ] = False,
    pad_value: Annotated[
        str | None,
        typer.Option(metavar="V", help="What to fill with, in the result's units.", show_default="0"),
    ] = None,
    axis: Annotated[int, typer.Option(metavar="A", help="The axis of a .npy array to frame.")] = -1,
    center: Annotated[
        bool, typer.Option("--center", help="Centre the frames on their steps, padding both ends.")
    ] = False,
    window: Annotated[
        Literal["hann", "hamming", "povey"] | None, typer.Option(help="Multiply each frame by a window.")
    ] = None,
    like: Annotated[
        Literal["tf", "torch", "librosa", "kaldi"], typer.Option(help="Whose rule for --center and --window.")
    ] = "tf",
    mono: Annotated[bool, typer.Option("--mono", help="Average the channels first.")] = False,
    rate: Annotated[
        int | None,
        typer.Option(min=1, max=_HIGHEST_RATE, metavar="HZ", help="Resample first, as librosa does."),
    ] = None,
    dtype: Annotated[
        Literal["float32", "float64", "int16", "int32"] | None,
        typer.Option(
            help="The result's type. Audio is float32 by default, and is scaled to an integer's range."
        ),
    ] = None,
) -> None:
    """Cut audio or .npy arrays into frames, as tf.signal.frame does, in flat memory.

    The result is a .npy array: (frames, L) for mono audio, else (channels, frames, L).
    With --format wav or flac it is a folder of numbered clips instead.

    Examples:

    preshape frame samples/speech.wav -o frames.npy --length 25ms --step 10ms --pad-end

    preshape frame samples/speech.wav -o clips --format wav --length 1s --step 1s
    """
    extension = runner.output_format(options, _FORMATS)
    task = FrameTask(
        device=DeviceChoice(options.device),
        length=Length.parse("length", length),
        step=Length.parse("step", step),
        pad_end=pad_end,
        pad_value=0 if pad_value is None else _parse_number(pad_value),
        axis=axis,
        center=center,
        window=window,
        like=like,
        mono=mono,
        rate=rate,
        dtype=dtype,
        clips=extension if extension in CLIP_EXTENSIONS else None,
    )
    _check_flags(task, pad_value is not None)

    def check(jobs: Sequence[Job]) -> None:
        are_arrays = {extension_of(job.input) == "npy" for job in jobs}
        refuse_idle("--axis", are_arrays == {False} and axis != -1, "on audio, which is framed along time")
        if are_arrays == {True} and (flag := task.audio_flag()):
            raise ArgumentError(f"{flag} needs audio, and a .npy array has no sample rate or channels")

    runner.run(
        options,
        _FORMATS,
        lambda device: dataclasses.replace(task, device=device),
        check=check,
        observe=_watch_mixtures(),
    )


def _check_flags(task: FrameTask, has_pad_value: bool) -> None:
    if not task.step.amount:
        raise ArgumentError("--step must be at least one sample")
    if task.clips and not task.length.amount:
        raise ArgumentError("--length must be at least one sample for clips")
    if task.center and task.pad_end:
        raise ArgumentError("--center pads both ends already, so it cannot be combined with --pad-end")
    refuse_idle(
        "--pad-value", has_pad_value and not (task.pad_end or task.center), "without --pad-end or --center"
    )
    mirrors = task.center and FRAMING_RULES[task.like].edge != "constant"
    refuse_idle("--pad-value", has_pad_value and mirrors, f"with --center --like {task.like}, which mirrors")
    if task.dtype is not None:
        element(task.pad_value, "pad_value", np.dtype(task.dtype))
        if task.window and np.dtype(task.dtype).kind != "f":
            raise ArgumentError(f"--window needs a float result, not --dtype {task.dtype}")


def _parse_number(text: str) -> float:
    """An integer stays one, because float64 cannot hold every int64."""
    try:
        return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise ArgumentError(f"--pad-value takes a number, not {text!r}") from None


def _watch_mixtures() -> Callable[[Outcome], None]:
    first: dict[str, str] = {}

    def observe(outcome: Outcome) -> None:
        match outcome.status, outcome.details:
            case "ok", {"sample_rate": int(rate), "shape": [*channels, _, _]}:
                for what, value, cure in (
                    ("sample rates", f"{rate} Hz", "--rate"),
                    ("channel counts", f"{channels[0]} channels" if channels else "mono", "--mono"),
                ):
                    if first.setdefault(what, value) != value:
                        mixture = f"{what}, {value} beside {first[what]}"
                        outcome.warn(f"this run mixes {mixture}; {cure} makes them one")

    return observe
