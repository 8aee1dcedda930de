"""Encoding with libsndfile: uncompressed audio, FLAC, Vorbis and Opus."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from preshape.files.audio.stream import AudioFormat

_LOSSY_COMPRESSION = {
    "VORBIS": 0.2,
    "OPUS": 0.6,
}  # from 0 to 1: Vorbis quality 8; Opus at 106 kbit/s a channel


class _Sink:
    """Keeps a failed write for later: libsndfile ignores some, and no exception can pass through it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        self._attempt(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> None:
        self._attempt(self._file.seek, offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def _attempt(self, action: Any, *arguments: object) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.error = self.error or error


def encode(file: BinaryIO, target: AudioFormat, channels: int, blocks: Iterable[NDArray[Any]]) -> None:
    sink = _Sink(file)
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
                if sink.error:
                    break
    except soundfile.LibsndfileError as error:
        raise sink.error or target.cannot_hold(channels) from error
    if sink.error:
        raise sink.error
