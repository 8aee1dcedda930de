"""`preshape frame` on one file: audio or arrays in; arrays or a folder of clips out."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.audio.durations import Length, parse_pad_value, parse_rate, parse_step
from preshape.audio.framing import Framer
from preshape.batch.device import DeviceChoice
from preshape.batch.discovery import Batch
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.pipes import is_pipe
from preshape.batch.tasks.existing import record_output, require_arrays, require_shape
from preshape.errors import ArgumentError, FileError, option
from preshape.frameworks.audio import FRAMING_RULES
from preshape.io.array import Blocks, Readable, map_arrays, write_array
from preshape.io.array.stored import in_c_order
from preshape.io.audio import (
    AUDIO_EXTENSIONS,
    SECONDARY_EXTENSIONS,
    AudioStream,
    convert_samples,
    open_audio,
)
from preshape.io.audio.encodings import ENCODING_OF_DTYPE, ENCODINGS
from preshape.io.audio.resampling import one_channel, prepared_for, resampled
from preshape.io.audio.samples import cast_values
from preshape.io.audio.spool import with_exact_length
from preshape.io.audio.writing import CLIP_EXTENSIONS, clip_names, write_clips
from preshape.io.kinds import Kind, is_tiff, kind_of
from preshape.io.picture import DEFAULT_MAX_PIXELS
from preshape.machine import require_disk
from preshape.ops.arguments import element
from preshape.ops.frame import frame_shape
from preshape.paths import extension_of

FORMATS = Formats(
    reads=AUDIO_EXTENSIONS | {"npy", "npz"},
    writes={*CLIP_EXTENSIONS, "npy", "npz"},
    folders=CLIP_EXTENSIONS,
    secondary=SECONDARY_EXTENSIONS | {"npz"},
    default="npy",
)


def keep_archives(batch: Batch, output: str | None) -> None:
    """Where no format is named, a `.npz` gives a `.npz`, unless `output` is the one output file."""
    batch.jobs = [
        job._replace(output=f"{job.output.removesuffix('.npy')}.npz")
        if extension_of(job.input) == "npz" and job.output and job.output != output
        else job
        for job in batch.jobs
    ]


@dataclass(frozen=True)
class FrameTask:
    device: DeviceChoice
    length: Length
    step: Length
    pad_end: bool
    pad_value: float | None
    axis: int
    center: bool
    window: str | None
    like: str
    mono: bool
    channel: int | None
    rate: int | None
    dtype: str | None
    as_array: bool
    clips: str | None
    """The clips' extension, or None to write arrays."""

    @classmethod
    def parse(
        cls,
        *,
        frame_length: str,
        frame_step: str | None,
        pad_value: str | None,
        rate: str | None,
        **rest: Any,
    ) -> "FrameTask":
        """From the options as typed. Those that suit no input are refused."""
        length = Length.parse("frame_length", frame_length)
        task = cls(
            length=length,
            step=length if frame_step is None else parse_step(frame_step, length),
            pad_value=None if pad_value is None else parse_pad_value(pad_value),
            rate=None if rate is None else parse_rate(rate),
            **rest,
        )
        task._check()
        return task

    def _check(self) -> None:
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
            if not (self.pad_end or self.center):
                raise ArgumentError(
                    f"{option('pad_value')} has no effect without {option('pad_end')} or {option('center')}"
                )
            if self.center and FRAMING_RULES[self.like].edge != "constant":
                raise ArgumentError(
                    f"{option('pad_value')} has no effect with {option('center')} "
                    f"{option('like', self.like)}, which mirrors"
                )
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

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        # Framing is a copy, which NumPy makes as fast as a compiled kernel would.
        outcome.device = self.device.pick(0)
        if self.like != "tf" and not (self.center or self.window):
            outcome.note(f"all frameworks frame alike without {option('center')} or {option('window')}")
        if (kind := self._kind_of(job.input)) == "audio":
            if self.axis != -1:
                outcome.note(f"is audio, which is framed along time whatever {option('axis')} says")
            with open_audio(job.input, outcome.warn) as stream:
                self._frame_audio(stream, job.output, outcome)
            return
        with contextlib.ExitStack() as scratch:
            change = functools.partial(self._frame_array, output=job.output, outcome=outcome, scratch=scratch)
            if kind == "picture":
                from preshape.io.array.tiff import read_tiff

                write_array(job.output, change(read_tiff(job.input, DEFAULT_MAX_PIXELS, outcome.warn).array))
            else:
                written = map_arrays(job.input, job.output, change, outcome.warn, least_rank=self._least_rank)
                outcome.details |= written
        record_output(job, outcome)

    def resume(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        if self._kind_of(job.input) != "audio":
            framer = self._framer(None, "numpy")
            require_arrays(job, lambda shape: self._shape(framer, shape, self.axis), self._least_rank)
            record_output(job, outcome)
            return
        with open_audio(job.input, outcome.warn) as source:
            source = replace(source, length=source.true_length())
            stream = resampled(source, self.rate or source.format.rate, np.float32)  # only for its length
        framer = self._framer(stream.format.rate, "numpy")
        channels = 1 if self.mono or self.channel is not None else source.channels
        shape = self._shape(framer, _signal_shape(channels, stream.length), -1)
        if self.clips is None:
            require_shape(job.output, shape)
        elif (names := sorted(os.listdir(job.output))) != list(clip_names(shape[-2], self.clips)):
            raise FileError(f"its output {job.output} holds {len(names):,} files, not {shape[-2]:,} clips")
        else:
            for name in names[:1] + names[-1:]:  # the folder was written whole
                path = os.path.join(job.output, name)
                require_shape(path, _signal_shape(channels, framer.length), stream.format.rate)
        self._record(framer, stream, source.length / source.format.rate, job.output, outcome)

    @property
    def _least_rank(self) -> int:
        return max(self.axis + 1, -self.axis)

    def _kind_of(self, path: str) -> Kind:
        kind: Kind = "picture" if is_tiff(path) else kind_of(path, ("audio", "array", "archive"))
        if kind == "picture" and not self.as_array:
            raise FileError(f"is a TIFF picture; {option('as_array', True)} frames it as an array")
        if kind != "audio" and (given := self.audio_option()):
            raise ArgumentError(f"is an array, with no sample rate or channels, and {given} needs audio")
        return kind

    def _frame_array(
        self, array: Readable, output: str, outcome: Outcome, scratch: contextlib.ExitStack
    ) -> Blocks:
        if array.dtype.kind not in ("biuf" if self.dtype else "biufc"):
            raise ArgumentError(f"must hold {'real ' if self.dtype else ''}numbers, not {array.dtype}")
        dtype = np.dtype(self.dtype or array.dtype)
        if self.window and dtype.kind != "f":
            raise ArgumentError(
                f"{option('window')} needs a float signal, not {dtype.name}; add {option('dtype', 'float32')}"
            )
        framer = self._framer(None, outcome.device)
        shape = self._report(framer, array.shape, self.axis, dtype, None, outcome)
        axis = self.axis % array.ndim
        framer.require_memory(array.shape[axis], math.prod(array.shape[axis + 1 :]) * dtype.itemsize)
        if 0 in shape:
            return Blocks(shape, dtype, ())
        array = scratch.enter_context(in_c_order(array, output))
        convert = functools.partial(cast_values, dtype=dtype, warn=outcome.warn)
        return Blocks(shape, dtype, framer.frame_array(array, axis, convert))

    def _frame_audio(self, source: AudioStream, output: str, outcome: Outcome) -> None:
        source_length = 0

        def counted(blocks: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
            nonlocal source_length
            for block in blocks:
                source_length += len(block)
                yield block

        stream, dtype, encoding = self._prepare(replace(source, blocks=counted(source.blocks)), outcome)
        rate, channels = stream.format.rate, stream.channels
        framer = self._framer(rate, outcome.device)
        if not stream.length_is_exact:  # refuse the absurd by the header's claim, before decoding anything
            rough, claim = replace(framer, like="tf"), max(stream.length, 1)
            rough.require_memory(claim, channels * dtype.itemsize)
            value_size = 1 if self.clips else dtype.itemsize
            require_disk(rough.plan(claim).count * rough.length * channels * value_size, output)
        with with_exact_length(stream, output) as stream:
            shape = self._report(framer, _signal_shape(channels, stream.length), -1, dtype, rate, outcome)
            framer.require_memory(stream.length, channels * dtype.itemsize)
            blocks = itertools.chain([np.empty((0, channels), stream.dtype)], stream.blocks)
            planes = (np.ascontiguousarray(convert_samples(each, dtype, outcome.warn).T) for each in blocks)
            batches = framer.frame_stream(planes, stream.length, axis=1)
            if self.clips is None:
                write_array(output, Blocks(shape, dtype, batches, lanes=channels))
            else:
                clips = (clip for batch in batches for clip in batch.transpose(1, 2, 0))
                like, values = replace(stream.format, encoding=encoding), shape[-1] * channels
                write_clips(output, self.clips, clips, like, outcome.warn, count=shape[-2], values=values)
        self._record(framer, stream, source_length / source.format.rate, output, outcome)

    def _prepare(self, source: AudioStream, outcome: Outcome) -> tuple[AudioStream, np.dtype[Any], str]:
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
        stream = prepared_for(source, dtype, outcome.warn, mono=self.mono, rate=self.rate)
        return stream, dtype, ENCODING_OF_DTYPE[dtype.name]

    def _framer(self, rate: int | None, device: str | None) -> Framer:
        assert device is not None
        length = self.length.nonzero_samples(rate) if self.length.amount else 0
        fill = 0 if self.pad_value is None else self.pad_value
        step = self.step.nonzero_samples(rate)
        return Framer(length, step, self.pad_end, fill, self.center, self.window, self.like, device)

    def _shape(self, framer: Framer, signal_shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
        placement: dict[str, Any] = {"pad_end": self.pad_end, "center": self.center, "like": self.like}
        shape: Any = frame_shape(signal_shape, framer.length, framer.step, axis=axis, **placement)
        return tuple(shape)

    def _report(
        self,
        framer: Framer,
        signal_shape: tuple[int, ...],
        axis: int,
        dtype: np.dtype[Any],
        rate: int | None,
        outcome: Outcome,
    ) -> tuple[int, ...]:
        """Record the result's description, and return its shape."""
        shape = self._shape(framer, signal_shape, axis)
        if not framer.plan(signal_shape[axis]).count:
            advice = (
                f"; {option('pad_end', True)} fills one out" if signal_shape[axis] and not self.center else ""
            )
            outcome.warn(f"is too short for one frame, so the result has none{advice}")
        outcome.details = {
            "shape": list(shape),
            "dtype": dtype.name,
            "sample_rate": rate,
            "frame_length": framer.length,
            "frame_step": framer.step,
        }
        return shape

    def _record(
        self, framer: Framer, stream: AudioStream, seconds: float, output: str, outcome: Outcome
    ) -> None:
        """An entry for each clip, or one for the array, with the part of the source's `seconds` it covers."""
        if outcome.entries is None:
            return
        from preshape.io.manifest import Entry

        rate, count = stream.format.rate, framer.plan(stream.length).count

        def entry(path: str, index: int | None, span: tuple[int, int]) -> Entry:
            start, end = (min(max(sample, 0) / rate, seconds) for sample in span)
            return Entry(output=path, index=index, start=start, end=end, sample_rate=rate)

        if self.clips is None:
            span = (framer.span(stream.length, 0)[0], framer.span(stream.length, count - 1)[1])
            outcome.entries.append(entry(output, None, span if count else (0, 0)))
            return
        for index, name in enumerate(clip_names(count, self.clips)):
            outcome.entries.append(
                entry(os.path.join(output, name), index, framer.span(stream.length, index))
            )


def _signal_shape(channels: int, samples: int) -> tuple[int, ...]:
    return (samples,) if channels == 1 else (channels, samples)
