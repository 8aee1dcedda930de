"""Picking a channel, mixing to mono and resampling, with the values of `librosa.load`."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.errors import ArgumentError, LimitError, Warn, option
from preshape.io.audio.encodings import ENCODINGS
from preshape.io.audio.samples import convert_samples, same_signal, to_float
from preshape.io.audio.stream import BLOCK_VALUES, AudioStream

MAX_RATE_RATIO = 1000


def prepared_for(
    source: AudioStream, dtype: np.dtype[Any], warn: Warn, *, mono: bool = False, rate: int | None = None
) -> AudioStream:
    """Mixed and resampled precisely enough for `dtype`, with a warning if `dtype` loses some of the depth."""
    stream = source
    if source.format.encoding in ENCODINGS and source.dtype not in (dtype, np.int16):
        stream = dataclasses.replace(stream, blocks=_noticing_loss(stream.blocks, dtype, warn))
    precision = np.float64 if dtype in (np.float64, np.int32) else np.float32
    if mono:
        stream = mixed_to_mono(stream, precision)
    return resampled(stream, rate, precision) if rate else stream


def _noticing_loss(
    blocks: Iterator[NDArray[Any]], dtype: np.dtype[Any], warn: Warn
) -> Iterator[NDArray[Any]]:
    for block in blocks:
        yield block
        if not same_signal(block, convert_samples(block, dtype, warn)):
            warn(f"its samples were rounded to {dtype.name}; {option('dtype', 'float64')} keeps them exactly")
            break
    yield from blocks


def one_channel(stream: AudioStream, number: int) -> AudioStream:
    """Channels are numbered from 0."""
    if not 0 <= number < stream.channels:
        has = "only channel 0" if stream.channels == 1 else f"channels 0 to {stream.channels - 1}"
        raise ArgumentError(f"has {has}, so {option('channel', number)} names none")
    return dataclasses.replace(stream, channels=1, blocks=(block[:, [number]] for block in stream.blocks))


def mixed_to_mono(stream: AudioStream, dtype: DTypeLike) -> AudioStream:
    """The channels' mean, computed in the float type `dtype`."""
    if stream.channels == 1:
        return stream
    sums = (functools.reduce(np.add, to_float(block, dtype).T) for block in stream.blocks)
    blocks = ((total / stream.channels)[:, None] for total in sums)
    return dataclasses.replace(stream, channels=1, dtype=np.dtype(dtype), blocks=blocks)


def resampled(stream: AudioStream, rate: int, dtype: DTypeLike) -> AudioStream:
    """By soxr at its high quality, computed in the float type `dtype`."""
    if rate == stream.format.rate:
        return stream
    ratio = rate / stream.format.rate
    if max(ratio, 1 / ratio) > MAX_RATE_RATIO:
        raise LimitError(
            f"{option('rate')} must be within {MAX_RATE_RATIO} times the file's {stream.format.rate} Hz"
        )

    def blocks() -> Iterator[NDArray[Any]]:
        import soxr

        resampler = soxr.ResampleStream(stream.format.rate, rate, stream.channels, np.dtype(dtype), "HQ")
        taken, given, size = 0, 0, math.ceil(BLOCK_VALUES / stream.channels / ratio)
        for block in stream.blocks:
            taken += len(block)
            for start in range(0, len(block), size):
                piece = np.ascontiguousarray(to_float(block[start : start + size], dtype))
                result = resampler.resample_chunk(piece)
                given += len(result)
                yield result
        # soxr rounds the length to the nearest; librosa rounds it up, with a zero.
        missing = math.ceil(taken * ratio) - given
        rest = resampler.resample_chunk(np.empty((0, stream.channels), dtype), last=True)[:missing]
        yield np.pad(rest, ((0, missing - len(rest)), (0, 0)))

    return dataclasses.replace(
        stream,
        format=dataclasses.replace(stream.format, rate=rate),
        dtype=np.dtype(dtype),
        length=math.ceil(stream.length * ratio),
        blocks=blocks(),
    )
