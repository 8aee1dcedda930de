"""`frame`: audio or arrays in; arrays or a folder of clips out."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from preshape.audio.durations import Length, parse_rate, parse_step
from preshape.audio.framing import Framer
from preshape.errors import ArgumentError, FileError, Note, option
from preshape.files.arguments import checked_channel, checked_number, watch_mixtures
from preshape.frameworks.audio import FRAMING_RULES
from preshape.io.array import Blocks, Readable, map_arrays, write_array
from preshape.io.array.stored import in_c_order
from preshape.io.audio.containers import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.encodings import ENCODING_OF_DTYPE, ENCODINGS
from preshape.io.audio.reading import open_audio
from preshape.io.audio.resampling import one_channel, prepared_for
from preshape.io.audio.samples import cast_values, convert_samples
from preshape.io.audio.spool import with_exact_length
from preshape.io.audio.stream import AudioStream
from preshape.io.audio.writing import CLIP_EXTENSIONS, clip_paths, write_clips
from preshape.io.kinds import Kind, is_tiff, kind_of
from preshape.io.picture import DEFAULT_MAX_PIXELS
from preshape.machine import require_disk
from preshape.ops.arguments import choice, dtype_name, element, optional_choice, switch, whole_number
from preshape.ops.frame import frame_shape
from preshape.paths import extension_of
from preshape.plans.windows import WINDOWS
from preshape.run import Formats, Operation, Report, Run, Task, command
from preshape.run.options import Destination, Inputs, RunOptions, refuse_unused
from preshape.run.pipes import is_pipe

FORMATS = Formats(
    reads=AUDIO_EXTENSIONS | {"npy", "npz"},
    writes={*CLIP_EXTENSIONS, "npy", "npz"},
    folders=CLIP_EXTENSIONS,
    secondary=SECONDARY_EXTENSIONS | {"npz"},
    default="npy",
    keeps={"npz"},
)


@command
def frame(
    inputs: Inputs,
    output: Destination,
    frame_length: int | str,
    frame_step: int | str | None = None,
    *,
    pad_end: bool = False,
    drop_end: bool = False,
    pad_value: float | None = None,
    axis: int = -1,
    as_array: bool = False,
    center: bool = False,
    window: str | None = None,
    like: str = "tf",
    mono: bool = False,
    channel: int | None = None,
    rate: int | str | None = None,
    dtype: str | None = None,
    accept_damaged: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Cut audio or arrays into frames, as a `.npy`; or, with `format` "wav" or "flac", into clips.

    inputs, output, options: see `preshape.files`.
    pad_end, pad_value, axis, center, window, like: as for `preshape.frame`.
    frame_length, frame_step: samples, or a duration such as "25ms". The step may be a share, such as "50%",
        and is by default the length.
    drop_end: leave out the samples after the last whole clip, which else make one shorter clip.
    as_array: read TIFFs too, each as the array that tifffile gives.
    mono, channel: average the channels first, or take only this one.
    rate: resample to so many hertz first.
    dtype: "float32", "float64", "int16" or "int32". Audio is float32 by default.
    accept_damaged: read a file of which the decoder has to invent a part.

    Returns a `Report`.
    """
    formats = replace(FORMATS, reads={*FORMATS.reads, "tif", "tiff"}) if as_array else FORMATS
    run, length = Run(inputs, output, formats, options), Length.parse("frame_length", frame_length)
    operation = Framing(
        length,
        length if frame_step is None else parse_step(frame_step, length),
        pad_end=switch(pad_end, "pad_end"),
        drop_end=switch(drop_end, "drop_end"),
        pad_value=checked_number(pad_value, "pad_value"),
        axis=whole_number(axis, "axis"),
        center=switch(center, "center"),
        window=optional_choice(window, "window", WINDOWS),
        like=choice(like, "like", FRAMING_RULES),
        mono=switch(mono, "mono"),
        channel=checked_channel(channel, mono),
        rate=None if rate is None else parse_rate(rate),
        dtype=None if dtype is None else dtype_name(dtype, "dtype", ENCODING_OF_DTYPE),
        as_array=switch(as_array, "as_array"),
        clips=run.extension if run.extension in formats.folders else None,
        accept_damaged=switch(accept_damaged, "accept_damaged"),
    )
    operation.check()

    # What, going by their names, suits none of the inputs.
    are_arrays = {operation.names_an_array(job.input) for job in run.find_jobs()}
    refuse_unused(
        option("axis"), are_arrays == {False} and axis != -1, "on audio, which is framed along time"
    )
    if are_arrays == {True} and (given := operation.audio_option()):
        raise ArgumentError(f"{given} needs audio, and an array has no sample rate or channels")
    return run.execute(operation, observe=watch_mixtures())


@dataclass(frozen=True)
class Framing(Operation):
    command = "frame"
    length: Length
    step: Length
    pad_end: bool = False
    drop_end: bool = False
    pad_value: float | None = None
    axis: int = -1
    center: bool = False
    window: str | None = None
    like: str = "tf"
    mono: bool = False
    channel: int | None = None
    rate: int | None = None
    dtype: str | None = None
    as_array: bool = False
    clips: str | None = None
    """The clips' extension, or None to write arrays."""
    accept_damaged: bool = field(default=False, compare=False)

    def check(self) -> None:
        """Refuse what suits no input."""
        refuse_unused(
            option("drop_end"), self.drop_end and not self.clips, "on an array, which has only whole frames"
        )
        refuse_unused(option("drop_end"), self.drop_end and self.pad_end, f"with {option('pad_end')}")
        if not self.step.amount * self.step.share:
            raise ArgumentError(f"{option('frame_step')} must be at least one sample")
        if not self.step.is_duration:
            self.step.nonzero_samples(None)
        if self.clips and not self.length.amount:
            raise ArgumentError(f"{option('frame_length')} must be at least one sample for clips")
        if self.center and self.pad_end:
            raise ArgumentError(
                f"{option('center')} pads both ends already, "
                f"so it cannot be combined with {option('pad_end')}"
            )
        if self.pad_value is not None:
            value, center, like = option("pad_value"), option("center"), option("like", self.like)
            mirrors = self.center and FRAMING_RULES[self.like].edge != "constant"
            refuse_unused(
                value, not (self.pad_end or self.center), f"without {option('pad_end')} or {center}"
            )
            refuse_unused(value, mirrors, f"with {center} {like}, which mirrors")
        if self.dtype is not None:
            element(self.pad_value or 0, "pad_value", np.dtype(self.dtype))
            if self.window and np.dtype(self.dtype).kind != "f":
                raise ArgumentError(
                    f"{option('window')} needs a float result, not {option('dtype', self.dtype)}"
                )

    def names_an_array(self, path: str) -> bool | None:
        """None for a pipe, whose name does not tell."""
        if extension_of(path) in ("npy", "npz", *("tif", "tiff") * self.as_array):
            return True
        return None if extension_of(path) not in AUDIO_EXTENSIONS and is_pipe(path) else False

    def audio_option(self) -> str | None:
        """One of the given options that only audio can obey, if there is any."""
        given = {str(each): each.is_duration for each in (self.length, self.step)}
        given |= {
            option("mono"): self.mono,
            option("channel"): self.channel is not None,
            option("rate"): bool(self.rate),
        }
        given[option("format", self.clips)] = bool(self.clips)
        return next((option for option, is_given in given.items() if is_given), None)

    def __call__(self, task: Task) -> None:
        task.select_device()  # framing is a copy, which NumPy makes as fast as a compiled kernel would
        if self.like != "tf" and not (self.center or self.window):
            task.warn(Note(f"all frameworks frame alike without {option('center')} or {option('window')}"))
        if (kind := self._kind_of(task.input)) == "audio":
            if self.axis != -1:
                task.warn(Note(f"is audio, which is framed along time whatever {option('axis')} says"))
            with open_audio(task.input, task.warn, self.accept_damaged) as stream:
                self._frame_audio(stream, task)
            return
        with contextlib.ExitStack() as scratch:
            change = functools.partial(self._frame_array, task=task, scratch=scratch)
            if kind == "picture":
                from preshape.io.array.tiff import read_tiff

                tiff = read_tiff(task.input, DEFAULT_MAX_PIXELS, task.warn, self.accept_damaged)
                write_array(task.output, change(tiff.array))
            else:
                least_rank = max(self.axis + 1, -self.axis)
                task.wrote(
                    *map_arrays(
                        task.input,
                        task.output,
                        lambda array, _: change(array),
                        task.warn,
                        least_rank=least_rank,
                    )
                )
        task.describe()

    def _kind_of(self, path: str) -> Kind:
        kind: Kind = "picture" if is_tiff(path) else kind_of(path, ("audio", "array", "archive"))
        if kind == "picture" and not self.as_array:
            raise FileError(f"is a TIFF picture; {option('as_array', True)} frames it as an array")
        if kind != "audio" and (given := self.audio_option()):
            raise ArgumentError(f"is an array, with no sample rate or channels, and {given} needs audio")
        return kind

    def _frame_array(self, array: Readable, task: Task, scratch: contextlib.ExitStack) -> Blocks:
        if array.dtype.kind not in ("biuf" if self.dtype else "biufc"):
            raise ArgumentError(f"must hold {'real ' if self.dtype else ''}numbers, not {array.dtype}")
        dtype = np.dtype(self.dtype or array.dtype)
        if self.window and dtype.kind != "f":
            raise ArgumentError(
                f"{option('window')} needs a float signal, not {dtype.name}; add {option('dtype', 'float32')}"
            )
        framer = self._framer(None, task.result.device)
        shape = self._report(framer, array.shape, self.axis, dtype, task)
        axis = self.axis % array.ndim
        framer.require_memory(array.shape[axis], math.prod(array.shape[axis + 1 :]) * dtype.itemsize)
        if 0 in shape:
            return Blocks(shape, dtype, ())
        array = scratch.enter_context(in_c_order(array, task.output))
        convert = functools.partial(cast_values, dtype=dtype, warn=task.warn)
        return Blocks(shape, dtype, framer.frame_array(array, axis, convert))

    def _frame_audio(self, source: AudioStream, task: Task) -> None:
        output, source_length = task.output, 0

        def counted(blocks: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
            nonlocal source_length
            for block in blocks:
                source_length += len(block)
                yield block

        stream, dtype, encoding = self._prepare(replace(source, blocks=counted(source.blocks)), task)
        rate, channels = stream.format.rate, stream.channels
        framer = self._framer(rate, task.result.device)
        if not stream.length_is_exact:  # refuse the absurd by the header's claim, before decoding anything
            rough, claim = replace(framer, like="tf"), max(stream.length, 1)
            rough.require_memory(claim, channels * dtype.itemsize)
            value_size = 1 if self.clips else dtype.itemsize
            require_disk(rough.plan(claim).count * rough.length * channels * value_size, output)
        with with_exact_length(stream, output) as stream:
            shape = self._report(framer, _signal_shape(channels, stream.length), -1, dtype, task)
            task.result.sample_rate = rate
            framer.require_memory(stream.length, channels * dtype.itemsize)
            blocks = itertools.chain([np.empty((0, channels), stream.dtype)], stream.blocks)
            planes = (np.ascontiguousarray(convert_samples(each, dtype, task.warn).T) for each in blocks)
            batches = framer.frame_stream(planes, stream.length, axis=1)
            if self.clips is None:
                write_array(output, Blocks(shape, dtype, batches, lanes=channels))
            else:
                frames = enumerate(clip for batch in batches for clip in batch.transpose(1, 2, 0))
                clips = (clip[: framer.length_of(stream.length, index)] for index, clip in frames)
                like, values = replace(stream.format, encoding=encoding), shape[-1] * channels
                write_clips(output, self.clips, clips, like, task.warn, count=shape[-2], values=values)
        self._describe(framer, stream, source_length / source.format.rate, task)

    def _prepare(self, source: AudioStream, task: Task) -> tuple[AudioStream, np.dtype[Any], str]:
        """The stream to frame, the frames' dtype, and the encoding for clips."""
        source = source if self.channel is None else one_channel(source, self.channel)
        encoding = source.format.encoding
        changes = (self.mono and source.channels > 1) or self.rate not in (None, source.format.rate)
        if (
            self.clips
            and encoding in ENCODINGS
            and not (self.dtype or changes or self.window or self.pad_value)
        ):
            return source, source.dtype, encoding
        dtype = np.dtype(self.dtype or "float32")
        stream = prepared_for(source, dtype, task.warn, mono=self.mono, rate=self.rate)
        return stream, dtype, ENCODING_OF_DTYPE[dtype.name]

    def _framer(self, rate: int | None, device: str | None) -> Framer:
        assert device is not None
        length = self.length.nonzero_samples(rate) if self.length.amount else 0
        fill = 0 if self.pad_value is None else self.pad_value
        step, keeps_end = self.step.nonzero_samples(rate), bool(self.clips) and not self.drop_end
        return Framer(
            length, step, self.pad_end, fill, self.center, self.window, self.like, device, keeps_end
        )

    def _report(
        self, framer: Framer, signal_shape: tuple[int, ...], axis: int, dtype: np.dtype[Any], task: Task
    ) -> tuple[int, ...]:
        """Describe the result, and give its shape."""
        if not -len(signal_shape) <= axis < len(signal_shape):
            frame_shape(signal_shape, framer.length, framer.step, axis=axis)  # which says what is wrong
        samples, axis = signal_shape[axis], axis % len(signal_shape)
        if not (count := framer.plan(samples).count):
            advice = f"; {option('pad_end', True)} fills one out" if samples and not self.center else ""
            task.warn(f"is too short for one frame, so the result has none{advice}")
        shape = (*signal_shape[:axis], count, framer.length, *signal_shape[axis + 1 :])
        task.wrote(shape, dtype)
        task.result.sample_rate = None  # an array's line has the key too
        task.result.frame_length, task.result.frame_step = framer.length, framer.step
        return shape

    def _describe(self, framer: Framer, stream: AudioStream, seconds: float, task: Task) -> None:
        """A line for each clip, or one for the array, with its part of the source's `seconds`."""
        rate, count = stream.format.rate, framer.plan(stream.length).count

        def times(span: tuple[int, int]) -> dict[str, Any]:
            start, end = (min(max(sample, 0) / rate, seconds) for sample in span)
            return {"start": start, "end": end, "sample_rate": rate}

        if self.clips is None:
            span = (framer.span(stream.length, 0)[0], framer.span(stream.length, count - 1)[1])
            task.describe(**times(span if count else (0, 0)))
            return
        for index, path in enumerate(clip_paths(task.output, count, self.clips)):
            task.describe("clip", output=path, index=index, **times(framer.span(stream.length, index)))


def _signal_shape(channels: int, samples: int) -> tuple[int, ...]:
    return (samples,) if channels == 1 else (channels, samples)
