"""Two recordings, a block at a time."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.comparison.result import MismatchError, require_same
from preshape.comparison.sides import Side
from preshape.comparison.values import Tally
from preshape.io.audio.extras import video_checksum
from preshape.io.audio.reading import open_audio
from preshape.io.audio.samples import convert_samples
from preshape.io.audio.stream import AudioStream


def compare_sound(a: Side, b: Side, tally: Tally) -> None:
    with contextlib.ExitStack() as files:
        streams = []
        for side in (a, b):
            with side.reading():
                streams.append(files.enter_context(open_audio(side.path, side.warn, side.accept_damaged)))
        require_same("sample rate", *(stream.format.rate for stream in streams))
        require_same("channels:", *(stream.channels for stream in streams))
        _tally_samples(_blocks(a, streams[0]), _blocks(b, streams[1]), streams[0].format.rate, tally)
    if not tally.differing:
        _compare_video(a, b)


def _blocks(side: Side, stream: AudioStream) -> Iterator[NDArray[Any]]:
    """With full scale 1.0, so that the same signal is equal in any sample format."""
    with side.reading():
        for block in stream.blocks:
            if len(block):
                yield convert_samples(block, np.float64, side.warn)


def _tally_samples(a: Iterator[NDArray[Any]], b: Iterator[NDArray[Any]], rate: int, tally: Tally) -> None:
    nothing, done = np.empty(0), 0
    left, right = next(a, nothing), next(b, nothing)
    while count := min(len(left), len(right)):
        tally.add_arrays(left[:count], right[:count], functools.partial(_locate_sample, done, rate))
        done += count
        left = left[count:] if len(left) > count else next(a, nothing)
        right = right[count:] if len(right) > count else next(b, nothing)
    require_same("samples:", done + len(left) + sum(map(len, a)), done + len(right) + sum(map(len, b)))


def _locate_sample(start: int, rate: int, index: tuple[int, ...]) -> str:
    return f"sample {start + index[0]} ({(start + index[0]) / rate:.3f} s), channel {index[1]}"


def _compare_video(a: Side, b: Side) -> None:
    """Two videos are not equal by their sound alone. Beside plain audio, the sound is what is meant."""
    checksums = set()
    for side in (a, b):
        with side.reading():
            checksums.add(video_checksum(side.path))
    if len(checksums - {None}) == 2:
        raise MismatchError("their sound agrees, but the bytes of their video are not the same")
