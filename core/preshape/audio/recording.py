"""A recording on its way to features: checked, counted, and brought to the channels and rate wanted."""

import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.audio import AudioStream
from preshape.io.audio.resampling import mixed_to_mono, one_channel, resampled

_EMPTY = "has no samples"


class Recording:
    """Refuses a source without samples, and a NaN or infinite one before resampling can spread it."""

    def __init__(self, source: AudioStream, rate: int | None, mono: bool, channel: int | None = None) -> None:
        if source.length_is_exact and not source.length:
            raise FileError(_EMPTY)
        self._source = source if channel is None else one_channel(source, channel)
        self._read = 0
        stream = dataclasses.replace(self._source, blocks=self._checked())
        stream = mixed_to_mono(stream, np.float32) if mono else stream
        self.stream = resampled(stream, rate, np.float32) if rate else stream

    @property
    def duration(self) -> Fraction:
        """The source's seconds, which resampling rounds up. Without an exact header: those read so far."""
        source = self._source
        return Fraction(source.length if source.length_is_exact else self._read, source.format.rate)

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
