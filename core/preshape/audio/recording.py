"""A recording on its way to features: checked, counted, and brought to the channels and rate wanted."""

import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, option
from preshape.io.audio.resampling import mixed_to_mono, one_channel, resampled
from preshape.io.audio.samples import to_float
from preshape.io.audio.stream import AudioStream

_EMPTY = "has no samples"
_CANCELLED = 0.02
"""The energy of the channels' sum, as a share of what it would be if they were unrelated."""


class Recording:
    """Refuses a source without samples, and a NaN or infinite one before resampling can spread it."""

    def __init__(self, source: AudioStream, rate: int | None, mono: bool, channel: int | None = None) -> None:
        if source.length_is_exact and not source.length:
            raise FileError(_EMPTY)
        self._source = source if channel is None else one_channel(source, channel)
        self._read = 0
        stream = dataclasses.replace(self._source, blocks=self._checked())
        self._energy = {"channels": 0.0, "mix": 0.0}
        if mono and stream.channels > 1:
            stream = self._measured(mixed_to_mono(self._measured(stream, "channels"), np.float32), "mix")
        self.stream = resampled(stream, rate, np.float32) if rate else stream

    @property
    def duration(self) -> Fraction:
        """The source's seconds, which resampling rounds up. Without an exact header: those read so far."""
        source = self._source
        return Fraction(source.length if source.length_is_exact else self._read, source.format.rate)

    def refuse_silent_mix(self) -> None:
        """Judges what has been read so far."""
        if self._energy["mix"] * self._source.channels**2 < _CANCELLED * self._energy["channels"]:
            raise FileError(
                "its channels are in opposite phase, so their mix is nearly silent; "
                f"{option('channel', 0)} takes the first alone"
            )

    def _measured(self, stream: AudioStream, name: str) -> AudioStream:
        def blocks() -> Iterator[NDArray[Any]]:
            for block in stream.blocks:
                samples = to_float(block, np.float32)
                self._energy[name] += float(np.einsum("ij,ij->", samples, samples))
                yield samples

        return dataclasses.replace(stream, dtype=np.dtype(np.float32), blocks=blocks())

    def _checked(self) -> Iterator[NDArray[Any]]:
        for block in self._source.blocks:
            if block.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
                first = int(np.argmin(finite))
                kind = "a NaN" if np.isnan(block.flat[first]) else "an infinite"
                seconds = (self._read + first // block.shape[1]) / self._source.format.rate
                raise FileError(f"has {kind} sample at {seconds:.3f} s")
            self._read += len(block)
            yield block
        if not self._read:
            raise FileError(_EMPTY)
