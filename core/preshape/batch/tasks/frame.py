"""`preshape frame` on one file: audio or an array in; an array or a folder of clips out."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import preshape
from preshape.audio.durations import Length
from preshape.audio.framing import Framer
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.errors import ArgumentError
from preshape.files.array import read_array, write_array_blocks
from preshape.files.audio import AudioStream, convert_samples, open_audio
from preshape.files.audio.encodings import ENCODING_OF_DTYPE, ENCODINGS
from preshape.files.audio.resampling import mixed_to_mono, resampled
from preshape.files.audio.samples import same_signal
from preshape.files.audio.spool import with_exact_length
from preshape.files.audio.writing import write_clips
from preshape.files.kinds import kind_of
from preshape.machine import require_disk


@dataclass(frozen=True)
class FrameTask:
    device: DeviceChoice
    length: Length
    step: Length
    pad_end: bool
    pad_value: float
    axis: int
    center: bool
    window: str | None
    like: str
    mono: bool
    rate: int | None
    dtype: str | None
    clips: str | None
    """The clips' extension, or None to write one array."""

    def __call__(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        # Framing is a copy, which NumPy makes as fast as a compiled kernel would.
        outcome.device = self.device.pick(0)
        if self.like != "tf" and not (self.center or self.window):
            outcome.notes.append("all frameworks frame alike without --center or --window")
        if kind_of(job.input, ("audio", "array")) == "array":
            self._frame_array(read_array(job.input), job.output, outcome)
        else:
            with open_audio(job.input, outcome.warn) as stream:
                self._frame_audio(stream, job.output, outcome)

    def audio_flag(self) -> str | None:
        """One of the given flags that only audio can obey, if there is any."""
        given = {str(each): each.is_duration for each in (self.length, self.step)}
        given |= {"--mono": self.mono, "--rate": bool(self.rate), f"--format {self.clips}": bool(self.clips)}
        return next((flag for flag, is_given in given.items() if is_given), None)

    def _frame_array(self, array: NDArray[Any], output: str, outcome: Outcome) -> None:
        if flag := self.audio_flag():
            raise ArgumentError(f"is an array, with no sample rate or channels, and {flag} needs audio")
        if array.dtype.kind not in ("biuf" if self.dtype else "biufc"):
            raise ArgumentError(f"must hold {'real ' if self.dtype else ''}numbers, not {array.dtype}")
        dtype = np.dtype(self.dtype or array.dtype)
        if self.window and dtype.kind != "f":
            raise ArgumentError(f"--window needs a float signal, not {dtype.name}; add --dtype float32")
        framer = self._framer(None, outcome)
        shape = self._report(framer, array.shape, self.axis, dtype, None, outcome)
        axis = self.axis % array.ndim
        framer.require_memory(array.shape[axis], math.prod(array.shape[axis + 1 :]) * dtype.itemsize)
        convert = functools.partial(_cast, dtype=dtype, outcome=outcome)
        write_array_blocks(
            output, shape, dtype, () if 0 in shape else framer.frame_array(array, axis, convert)
        )

    def _frame_audio(self, source: AudioStream, output: str, outcome: Outcome) -> None:
        stream, dtype, encoding = self._prepare(source, outcome)
        rate, channels = stream.format.rate, stream.channels
        framer = self._framer(rate, outcome)
        if not stream.length_is_exact:  # refuse the absurd by the header's claim, before decoding anything
            rough, claim = dataclasses.replace(framer, like="tf"), max(stream.length, 1)
            rough.require_memory(claim, channels * dtype.itemsize)
            value_size = 1 if self.clips else dtype.itemsize
            require_disk(rough.plan(claim).count * rough.length * channels * value_size, output)
        with with_exact_length(stream, output) as stream:
            signal_shape = (stream.length,) if channels == 1 else (channels, stream.length)
            shape = self._report(framer, signal_shape, -1, dtype, rate, outcome)
            framer.require_memory(stream.length, channels * dtype.itemsize)
            blocks = itertools.chain([np.empty((0, channels), stream.dtype)], stream.blocks)
            planes = (np.ascontiguousarray(convert_samples(each, dtype, outcome.warn).T) for each in blocks)
            batches = framer.frame_stream(planes, stream.length, axis=1)
            if self.clips is None:
                write_array_blocks(output, shape, dtype, batches, lanes=channels)
                return
            clips = (clip for batch in batches for clip in batch.transpose(1, 2, 0))
            like = dataclasses.replace(stream.format, encoding=encoding)
            write_clips(
                output, self.clips, clips, like, outcome.warn, count=shape[-2], values=shape[-1] * channels
            )

    def _prepare(self, source: AudioStream, outcome: Outcome) -> tuple[AudioStream, np.dtype[Any], str]:
        """The stream to frame, the frames' dtype, and the encoding for clips."""
        encoding = source.format.encoding
        changes = (self.mono and source.channels > 1) or self.rate not in (None, source.format.rate)
        if (
            self.clips
            and encoding in ENCODINGS
            and not (self.dtype or changes or self.window or self.pad_value)
        ):
            return source, source.dtype, encoding
        dtype = np.dtype(self.dtype or "float32")
        stream = source
        if encoding in ENCODINGS and source.dtype not in (dtype, np.int16):
            stream = dataclasses.replace(stream, blocks=_noticing_loss(stream.blocks, dtype, outcome))
        precision = np.float64 if dtype in (np.float64, np.int32) else np.float32
        if self.mono:
            stream = mixed_to_mono(stream, precision)
        if self.rate:
            stream = resampled(stream, self.rate, precision)
        return stream, dtype, ENCODING_OF_DTYPE[dtype.name]

    def _framer(self, rate: int | None, outcome: Outcome) -> Framer:
        assert outcome.device is not None
        return Framer(
            self.length.nonzero_samples(rate) if self.length.amount else 0,
            self.step.nonzero_samples(rate),
            self.pad_end,
            self.pad_value,
            self.center,
            self.window,
            self.like,
            outcome.device,
        )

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
        shape: Any = preshape.frame_shape(
            signal_shape,
            framer.length,
            framer.step,
            pad_end=self.pad_end,
            axis=axis,
            center=self.center,
            like=self.like,
        )
        if not framer.plan(signal_shape[axis]).count:
            advice = "; --pad-end fills one out" if signal_shape[axis] and not self.center else ""
            outcome.warn(f"is too short for one frame, so the result has none{advice}")
        outcome.details = {
            "shape": list(shape),
            "dtype": dtype.name,
            "sample_rate": rate,
            "frame_length": framer.length,
            "frame_step": framer.step,
        }
        return tuple(shape)


def _noticing_loss(
    blocks: Iterator[NDArray[Any]], dtype: np.dtype[Any], outcome: Outcome
) -> Iterator[NDArray[Any]]:
    for block in blocks:
        yield block
        if not same_signal(block, convert_samples(block, dtype, outcome.warn)):
            outcome.warn(f"its samples were rounded to {dtype.name}; --dtype float64 keeps them exactly")
            break
    yield from blocks


def _cast(values: NDArray[Any], dtype: np.dtype[Any], outcome: Outcome) -> NDArray[Any]:
    """An array has no full scale, so its values are kept as nearly as `dtype` allows."""
    if values.dtype == dtype:
        return values
    nearest = values
    if dtype.kind == "i":
        if np.isnan(values).any():
            raise ArgumentError(f"holds NaN, which {dtype.name} cannot store; choose a float --dtype")
        nearest = np.rint(values.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        result = nearest.astype(dtype)
        if not np.array_equal(result.astype(values.dtype), values, equal_nan=True):
            outcome.warn(f"values were rounded or clipped to fit {dtype.name}; an array is never rescaled")
    return result
