"""`preshape pad` on one file: arrays, a picture or audio."""

import functools
import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.audio.durations import parse_pad_value
from preshape.batch.device import DeviceChoice
from preshape.batch.formats import Formats
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.existing import record_output, require_arrays, require_shape, require_size
from preshape.batch.tasks.widths import Pairs, Widths
from preshape.errors import ArgumentError, FileError, option
from preshape.io import audio, picture
from preshape.io.array import Blocks, Readable, StoredArray, map_arrays, open_arrays, write_array
from preshape.io.array.stored import in_c_order
from preshape.io.audio.containers import READ_ONLY_EXTENSIONS
from preshape.io.audio.writing import require_writable
from preshape.io.json_array import (
    encode_json_array,
    natural_dtype,
    read_json_array,
    require_json_memory,
    to_numeric,
)
from preshape.io.kinds import KIND_OF_EXTENSION, NOUNS, Kind, is_tiff, kind_of
from preshape.machine import require_memory
from preshape.ops.arguments import element
from preshape.ops.pad import pad, pad_in_blocks, padded_shape
from preshape.paths import extension_of

FORMATS = Formats(
    reads={"npy", "npz", "json", *picture.READ_EXTENSIONS, *audio.AUDIO_EXTENSIONS},
    writes={"npy", "npz", "json", *picture.WRITE_EXTENSIONS, *audio.AUDIO_EXTENSIONS - READ_ONLY_EXTENSIONS},
    prints=True,
    secondary={"npz", *audio.SECONDARY_EXTENSIONS, *picture.SUBSTITUTE_EXTENSIONS},
    substitutes=picture.SUBSTITUTE_EXTENSIONS,
)
_SOURCES: tuple[Kind, ...] = ("JSON", "array", "archive", "picture", "audio")
_SOURCES_OF: dict[Kind, tuple[Kind, ...]] = {"picture": ("array", "archive", "picture"), "audio": ("audio",)}
"""The outputs that not every input can become."""
_NUMPY_SECONDS_PER_BYTE = 1e-9


def kind_of_name(path: str | None) -> Kind | None:
    """What a file is likely to be; no path is JSON for standard output."""
    if path is None:
        return "JSON"
    return KIND_OF_EXTENSION[extension] if (extension := extension_of(path)) in FORMATS.reads else None


def refusal(source: Kind, output: str | None) -> str | None:
    """Why such an input cannot become this output, if it cannot."""
    if output is None:
        reason = (
            f"{NOUNS[source]} needs {option('output')} to name a file, "
            f"or {option('format')} for standard output"
        )
        return None if source == "JSON" else reason
    if source not in _SOURCES_OF.get(kind_of_name(output) or source, _SOURCES):
        return f"{NOUNS[source]} cannot be written as .{extension_of(output)}; .npy holds any result"
    return None


@dataclass(frozen=True)
class PadTask:
    device: DeviceChoice
    widths: Widths
    mode: str
    pad_value: float | None
    """None is 0, or the no-data value of a picture that has one."""
    repeat: bool
    as_array: bool
    orient: bool
    quality: int | None
    max_pixels: int

    @classmethod
    def parse(
        cls,
        *,
        paddings: str | None,
        multiple_of: str | None,
        axes: str | None,
        pad_value: str | None,
        max_pixels: int | None,
        **rest: Any,
    ) -> "PadTask":
        """From the options as typed."""
        value = None if pad_value is None else parse_pad_value(pad_value)
        return cls(
            widths=Widths.parse(paddings, multiple_of, axes),
            pad_value=value,
            max_pixels=max_pixels or picture.DEFAULT_MAX_PIXELS,
            **rest,
        )

    def __call__(self, job: Job, outcome: Outcome) -> None:
        source = kind_of(job.input, _SOURCES)
        if reason := refusal(source, job.output):
            raise ArgumentError(reason)
        target = kind_of_name(job.output) or source
        match source:
            case "audio":
                self._pad_audio(job, target, outcome)
            case "picture" if not (self.as_array and is_tiff(job.input)):
                self._pad_picture(job, target, outcome)
            case _:
                pad_file = {"JSON": self._pad_json, "picture": self._pad_tiff}.get(source, self._pad_arrays)
                pad_file(job, target, outcome)
                record_output(job, outcome)

    def resume(self, job: Job, outcome: Outcome) -> None:
        assert job.output is not None
        match kind_of(job.input, _SOURCES):
            case "audio":
                with audio.open_audio(job.input, outcome.warn) as stream:
                    samples, rate = stream.true_length(), stream.format.rate
                length = padded_shape([samples], self.widths.for_audio(samples, rate))
                require_shape(job.output, (*[stream.channels] * (stream.channels > 1), *length), rate)
                record_output(job, outcome, start=0.0, end=samples / rate, sample_rate=rate)
            case "picture" if not (self.as_array and is_tiff(job.input)):
                size = picture.picture_size(job.input, orient=self.orient)
                require_size(job.output, padded_shape(size, self.widths.for_picture(size)))
                self._record_picture(job, size, outcome)
            case _:
                widths = self.widths
                require_arrays(
                    job, lambda shape: padded_shape(shape, widths.for_array(shape)), widths.least_rank
                )
                record_output(job, outcome)

    def _pad_arrays(self, job: Job, target: Kind, outcome: Outcome) -> None:
        if job.output and target in ("array", "archive"):
            with ExitStack() as scratch:
                change = functools.partial(
                    self._pad_any_size, output=job.output, outcome=outcome, scratch=scratch
                )
                rank = self.widths.least_rank
                outcome.details = map_arrays(job.input, job.output, change, outcome.warn, least_rank=rank)
            return
        with open_arrays(job.input, outcome.warn) as members:
            if len(members) > 1:
                raise FileError(f"holds {len(members)} arrays, and only .npz holds more than one")
            array = np.asarray(members[0].read())
        self._write(job, target, self._pad(array, self.widths.for_array(array.shape), outcome), outcome)

    def _pad_any_size(
        self, array: Readable, output: str, outcome: Outcome, scratch: ExitStack
    ) -> NDArray[Any] | Blocks:
        pairs = self.widths.for_array(array.shape)
        if not isinstance(array, StoredArray):
            return self._pad(array, pairs, outcome)
        array = scratch.enter_context(in_c_order(array, output))
        outcome.device = self.device.pick(0)  # most blocks are only copied
        blocks = pad_in_blocks(
            array, pairs, mode=self.mode, pad_value=self._fill(), repeat=self.repeat, device=outcome.device
        )
        return Blocks(padded_shape(array.shape, pairs), array.dtype, blocks)

    def _pad_tiff(self, job: Job, target: Kind, outcome: Outcome) -> None:
        from preshape.io.array.tiff import read_tiff

        source = read_tiff(job.input, self.max_pixels, outcome.warn)
        padded = self._pad(source.array, self.widths.for_array(source.array.shape), outcome, source.no_data)
        self._write(job, target, padded, outcome, source)

    def _pad_json(self, job: Job, target: Kind, outcome: Outcome) -> None:
        values = read_json_array(job.input)
        pairs = self.widths.for_array(values.shape)
        fill = self._fill()
        if self.mode == "constant" and natural_dtype(values) == np.bool_:
            fill = bool(element(fill, "pad_value", np.dtype(bool)))
        if target != "JSON":
            numbers = to_numeric(values)
            if numbers.dtype.kind in "iu" and isinstance(fill, float) and not fill.is_integer():
                numbers = to_numeric(np.append(values, fill))[:-1].reshape(values.shape)
            padded = self._pad(numbers, pairs, outcome)
        else:  # padding the positions leaves each value as it was written, whatever its size or type
            require_json_memory(padded_shape(values.shape, pairs))
            positions = replace(self, pad_value=-1)._pad(
                np.arange(values.size).reshape(values.shape), pairs, outcome
            )
            padded = np.append(values, np.array(fill, object)).take(positions)
        self._write(job, target, padded, outcome)

    def _pad_audio(self, job: Job, target: Kind, outcome: Outcome) -> None:
        assert job.output is not None
        require_writable(extension_of(job.output))
        with audio.open_audio(job.input, outcome.warn) as stream:
            source = stream.format
            (claim,) = padded_shape([stream.length], self.widths.for_audio(stream.length, source.rate))
            require_memory(claim * stream.channels * stream.dtype.itemsize, "the padded audio")
            samples = stream.read_all()
        padded = self._pad(samples, [*self.widths.for_audio(len(samples), source.rate), (0, 0)], outcome)
        signal = padded[:, 0] if padded.shape[1] == 1 else padded.T  # time last, as `frame` has it
        if target == "audio":
            audio.write_audio(job.output, padded, source, outcome.warn)
            audio.warn_of_dropped_extras(job.input, job.output, outcome.warn)
            outcome.details = {"shape": list(signal.shape), "dtype": signal.dtype.name}
        else:
            self._write(job, target, signal, outcome)
        record_output(job, outcome, start=0.0, end=len(samples) / source.rate, sample_rate=source.rate)

    def _pad_picture(self, job: Job, target: Kind, outcome: Outcome) -> None:
        source = picture.read_picture(
            job.input, orient=self.orient, max_pixels=self.max_pixels, warn=outcome.warn
        )
        plans = [(frame, self.widths.for_picture(frame.size)) for frame in source.frames]
        pixels = sum(math.prod(padded_shape(frame.size, pairs)) for frame, pairs in plans)
        picture.require_pixels(pixels, self.max_pixels)
        require_memory(pixels * source.frames[0].pixels[0, 0].nbytes, "the padded picture")
        padded = replace(source, frames=tuple(self._pad_frame(*plan, outcome) for plan in plans))
        if target == "picture":
            self._write_picture(job, padded, outcome)
        else:
            self._write(job, target, picture.picture_to_array(padded, outcome.warn), outcome)
        self._record_picture(job, source.frames[0].size, outcome)

    def _pad_frame(self, frame: picture.Frame, pairs: Pairs, outcome: Outcome) -> picture.Frame:
        pixels = self._pad(frame.pixels, [*pairs, (0, 0)][: frame.pixels.ndim], outcome, frame.no_data)
        return frame.placed(pixels, offset=(pairs[1][0], pairs[0][0]))

    def _record_picture(self, job: Job, size: tuple[int, int], outcome: Outcome) -> None:
        (top, _), (left, _) = pairs = self.widths.for_picture(size)
        padded = padded_shape(size, pairs)
        record_output(
            job, outcome, source_size=size[::-1], size=padded[::-1], scale=(1.0, 1.0), offset=(left, top)
        )

    def _fill(self, no_data: Any = None) -> Any:
        if self.mode != "constant":
            return 0
        return next(value for value in (self.pad_value, no_data, 0) if value is not None)

    def _pad(self, array: NDArray[Any], pairs: Pairs, outcome: Outcome, no_data: Any = None) -> NDArray[Any]:
        outcome.device = outcome.device or self.device.pick(array.nbytes * _NUMPY_SECONDS_PER_BYTE)
        padded: NDArray[Any] = pad(
            array,
            pairs,
            mode=self.mode,
            pad_value=self._fill(no_data),
            repeat=self.repeat,
            device=outcome.device,
        )
        return padded

    def _write(self, job: Job, target: Kind, array: NDArray[Any], outcome: Outcome, tiff: Any = None) -> None:
        dtype = natural_dtype(array) if array.dtype == object else array.dtype
        outcome.details = {"shape": list(array.shape), "dtype": dtype.name}
        if job.output is None:
            outcome.text = encode_json_array(array)
        elif target == "JSON":
            with atomic_file(job.output) as file:
                file.write(encode_json_array(array))
        elif target != "picture":
            write_array(job.output, array)
        elif self.as_array and extension_of(job.output) in ("tif", "tiff"):
            from preshape.io.array.tiff import TiffArray, write_tiff

            write_tiff(job.output, array, tiff or TiffArray(array), outcome.warn)
        else:
            self._write_picture(job, picture.array_to_picture(array), outcome)

    def _write_picture(self, job: Job, padded: picture.Picture, outcome: Outcome) -> None:
        assert job.output is not None
        frames = picture.write_picture(job.output, padded, quality=self.quality, warn=outcome.warn).frames
        pixels = frames[0].pixels
        shape = pixels.shape if len(frames) == 1 else (len(frames), *np.atleast_3d(pixels).shape)
        outcome.details = {"shape": list(shape), "dtype": pixels.dtype.name}
