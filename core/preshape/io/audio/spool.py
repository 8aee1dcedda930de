"""Learns a compressed stream's true length by decoding it once, into a temporary file."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.audio.stream import BLOCK_VALUES, AudioStream
from preshape.io.scratch import scratch_file


@contextlib.contextmanager
def with_exact_length(stream: AudioStream, output: str) -> Iterator[AudioStream]:
    if stream.length_is_exact:
        yield stream
        return
    with scratch_file(output) as spool:
        length = 0
        for block in stream.blocks:
            spool.write(block.tobytes())
            length += len(block)
        spool.seek(0)

        def blocks() -> Iterator[NDArray[Any]]:
            size = max(1, BLOCK_VALUES // stream.channels) * stream.channels * stream.dtype.itemsize
            while data := spool.read(size):
                yield np.frombuffer(data, stream.dtype).reshape(-1, stream.channels)

        yield dataclasses.replace(stream, length=length, length_is_exact=True, blocks=blocks())
