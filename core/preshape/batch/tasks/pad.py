"""`preshape pad` on one file: an array, a picture or audio."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import preshape
from preshape.atomic import atomic_file
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.batch.tasks.widths import Pairs, Widths
from preshape.errors import ArgumentError
from preshape.files import audio, picture
from preshape.files.array import read_array, write_array
from preshape.files.json_array import (
    encode_json_array,
    natural_dtype,
    read_json_array,
    require_json_memory,
    to_numeric,
)
from preshape.files.kinds import kind_of
from preshape.machine import require_memory
from preshape.paths import extension_of

Kind = Literal["npy", "json", "picture", "audio"]
KIND_OF_EXTENSION: dict[str, Kind] = {
    "npy": "npy",
    "json": "json",
    **dict.fromkeys(picture.READ_EXTENSIONS, "picture"),
    **dict.fromkeys(audio.AUDIO_EXTENSIONS, "audio"),
}
_NAMES = {"npy": "an array", "json": "a JSON array", "picture": "a picture", "audio": "audio"}
_CONVERSIONS = {
    "npy": ("npy", "json", "picture"),
    "json": ("npy", "json"),
    "picture": ("npy", "json", "picture"),
    "audio": ("npy", "json", "audio"),
}
_NUMPY_SECONDS_PER_BYTE = 1e-9


def refusal(source: Kind, output: str | None) -> str | None:
    """Why such an input cannot become this output, if it cannot."""
    if output is None:
        reason = f"{_NAMES[source]} needs -o to name a file; only JSON goes to standard output"
        return None if source == "json" else reason
    if KIND_OF_EXTENSION.get(extension := extension_of(output), source) not in _CONVERSIONS[source]:
        return f"{_NAMES[source]} cannot be written as .{extension}; .npy holds any result"
    return None


@dataclass(frozen=True)
class PadTask:
    device: DeviceChoice
    widths: Widths
    mode: str
    repeat: bool
    orient: bool
    quality: int | None
    max_pixels: int

    def __call__(self, job: Job, outcome: Outcome) -> None:
        source = _kind_of_file(job.input)
        if reason := refusal(source, job.output):
            raise ArgumentError(reason)
        target = KIND_OF_EXTENSION.get(extension_of(job.output or ""), source)
        pad = {
            "npy": self._pad_npy,
            "json": self._pad_json,
            "picture": self._pad_picture,
            "audio": self._pad_audio,
        }
        pad[source](job, target, outcome)

    def _pad_npy(self, job: Job, target: Kind, outcome: Outcome) -> None:
        array = read_array(job.input)
        padded = self._pad(array, self.widths.for_array(array.shape), outcome)
        if target == "picture":
            self._write_picture(job, picture.array_to_picture(padded), outcome)
        else:
            _write_array(job, target, padded, outcome)

    def _pad_json(self, job: Job, target: Kind, outcome: Outcome) -> None:
        values = read_json_array(job.input)
        pairs = self.widths.for_array(values.shape)
        if target == "npy":
            padded = self._pad(to_numeric(values), pairs, outcome)
        else:  # padding the positions leaves each value as it was written, whatever its size or type
            require_json_memory(_padded_shape(values.shape, pairs))
            padded = values.take(self._pad(np.arange(values.size).reshape(values.shape), pairs, outcome))
        _write_array(job, target, padded, outcome)

    def _pad_audio(self, job: Job, target: Kind, outcome: Outcome) -> None:
        with audio.open_audio(job.input, outcome.warn) as stream:
            source = stream.format
            (claim,) = _padded_shape((stream.length,), self.widths.for_audio(stream.length, source.rate))
            require_memory(claim * stream.channels * stream.dtype.itemsize, "the padded audio")
            samples = stream.read_all()
        padded = self._pad(samples, [*self.widths.for_audio(len(samples), source.rate), (0, 0)], outcome)
        signal = padded[:, 0] if padded.shape[1] == 1 else padded.T  # time last, as `frame` has it
        if target != "audio":
            _write_array(job, target, np.ascontiguousarray(signal), outcome)
            return
        assert job.output is not None
        audio.write_audio(job.output, padded, source, outcome.warn)
        audio.warn_of_dropped_extras(job.input, job.output, outcome.warn)
        outcome.details = {"shape": list(signal.shape), "dtype": signal.dtype.name}

    def _pad_picture(self, job: Job, target: Kind, outcome: Outcome) -> None:
        source = picture.read_picture(
            job.input, orient=self.orient, max_pixels=self.max_pixels, warn=outcome.warn
        )
        plans = [(frame, self.widths.for_picture(frame.size)) for frame in source.frames]
        pixels = sum(math.prod(_padded_shape(frame.size, pairs)) for frame, pairs in plans)
        picture.require_pixels(pixels, self.max_pixels)
        require_memory(pixels * source.frames[0].pixels[0, 0].nbytes, "the padded picture")
        padded = source.with_pixels(
            self._pad(frame.pixels, [*pairs, (0, 0)][: frame.pixels.ndim], outcome) for frame, pairs in plans
        )
        if target == "picture":
            self._write_picture(job, padded, outcome)
        else:
            _write_array(job, target, picture.picture_to_array(padded, outcome.warn), outcome)

    def _write_picture(self, job: Job, padded: picture.Picture, outcome: Outcome) -> None:
        assert job.output is not None
        frames = picture.write_picture(job.output, padded, quality=self.quality, warn=outcome.warn).frames
        pixels = frames[0].pixels
        shape = pixels.shape if len(frames) == 1 else (len(frames), *np.atleast_3d(pixels).shape)
        outcome.details = {"shape": list(shape), "dtype": pixels.dtype.name}

    def _pad(self, array: NDArray[Any], pairs: Pairs, outcome: Outcome) -> NDArray[Any]:
        outcome.device = outcome.device or self.device.pick(array.nbytes * _NUMPY_SECONDS_PER_BYTE)
        padded: NDArray[Any] = preshape.mirror_pad(
            array, pairs, mode=self.mode, repeat=self.repeat, device=outcome.device
        )
        return padded


def _write_array(job: Job, target: Kind, array: NDArray[Any], outcome: Outcome) -> None:
    dtype = natural_dtype(array) if array.dtype == object else array.dtype
    outcome.details = {"shape": list(array.shape), "dtype": dtype.name}
    if job.output is None:
        outcome.text = encode_json_array(array)
    elif target == "npy":
        write_array(job.output, array)
    else:
        with atomic_file(job.output) as file:
            file.write(encode_json_array(array))


def _kind_of_file(path: str) -> Kind:
    kinds: dict[str, Kind] = {"JSON": "json", "array": "npy", "picture": "picture", "audio": "audio"}
    return kinds[kind_of(path, ("JSON", "array", "picture", "audio"))]


def _padded_shape(shape: tuple[int, ...], pairs: Pairs) -> list[int]:
    return [n + sum(pair) for n, pair in zip(shape, pairs, strict=True)]
