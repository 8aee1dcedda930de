"""What a decoder hands over."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, option
from preshape.machine import require_memory

BLOCK_VALUES = 1 << 17
"""The size of a block, over all channels: it stays in the processor's cache."""

TAG_NAMES = ("title", "artist", "album", "date", "genre", "tracknumber", "comment", "copyright")


@dataclass(frozen=True)
class AudioFormat:
    container: str
    """libsndfile's name, such as WAV or OGG, or else the one in `containers.py`."""
    encoding: str
    """libsndfile's name, such as PCM_24 or VORBIS, or else the codec's in capitals."""
    rate: int
    tags: Mapping[str, str]

    def cannot_hold(self, channels: int) -> FileError:
        name = self.container if self.encoding.startswith("PCM") else self.encoding.partition("_")[0]
        return FileError(
            f"{name} cannot hold {channels}-channel audio at {self.rate} Hz; use {option('format', 'wav')}"
        )


@dataclass(frozen=True)
class AudioStream:
    format: AudioFormat
    channels: int
    dtype: np.dtype[Any]
    """The smallest of int16, int32, float32 and float64 that holds the samples, at its own full scale."""
    length: int
    """Samples per channel. Unless `length_is_exact`, it is only the header's claim, and 0 without one."""
    length_is_exact: bool
    blocks: Iterator[NDArray[Any]]
    """`(time, channels)` arrays of any length. Damage raises `FileError`, perhaps after the last block."""

    def read_all(self) -> NDArray[Any]:
        count, sample_size = 0, self.channels * self.dtype.itemsize
        if not self.length_is_exact:
            data = bytearray()  # it grows in place, where joining a list would hold every sample twice
            for block in self.blocks:
                count += len(block)
                require_memory(count * sample_size * 9 // 8, "the decoded audio")
                data += np.ascontiguousarray(block, self.dtype).data
            return np.frombuffer(data, self.dtype).reshape(count, self.channels)
        require_memory(self.length * sample_size, "the decoded audio")
        samples = np.empty((self.length, self.channels), self.dtype)
        for block in self.blocks:
            samples[count : count + len(block)] = block
            count += len(block)
        return samples
