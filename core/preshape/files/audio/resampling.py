"""Picking a channel, mixing to mono and resampling, with the values of `librosa.load`."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.errors import ArgumentError, LimitError
from preshape.files.audio.samples import to_float
from preshape.files.audio.stream import BLOCK_VALUES, AudioStream

MAX_RATE_RATIO = 1000


def one_channel(stream: AudioStream, number: int) -> AudioStream:
    """Channels are numbered from 0."""
    if not 0 <= number < stream.channels:
        has = "only channel 0" if stream.channels == 1 else f"channels 0 to {stream.channels - 1}"
        raise ArgumentError(f"has {has}, so `channel={number}` names none")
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
        raise LimitError(f"`rate` must be within {MAX_RATE_RATIO} times the file's {stream.format.rate} Hz")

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
