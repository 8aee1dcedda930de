"""Encoding with libsndfile: uncompressed audio, FLAC, Vorbis and Opus."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from preshape.io.audio.sink import Sink
from preshape.io.audio.stream import AudioFormat

_LOSSY_COMPRESSION = {"VORBIS": 0.2, "OPUS": 0.6}
"""From 0 to 1: Vorbis quality 8; Opus at 106 kbit/s a channel."""


def encode(sink: Sink, target: AudioFormat, channels: int, blocks: Iterable[NDArray[Any]]) -> None:
    try:
        with soundfile.SoundFile(
            sink,
            "w",
            target.rate,
            channels,
            target.encoding,
            format=target.container,
            compression_level=_LOSSY_COMPRESSION.get(target.encoding),
        ) as sound:
            for name, value in target.tags.items():
                setattr(sound, name, value)
            for block in blocks:
                sound.write(np.ascontiguousarray(block))
    except soundfile.LibsndfileError as error:
        raise target.cannot_hold(channels) from error
