"""Picks the decoder for a file. Each is imported only when needed."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.audio.containers import Container, find_container
from preshape.io.audio.extents import check_extent, wav_needs_ffmpeg
from preshape.io.audio.ogg import find_links
from preshape.io.audio.stream import AudioFormat, AudioStream
from preshape.io.damage import refusing_damage
from preshape.io.sources import Source, open_source, read_at


@contextlib.contextmanager
def open_audio(source: Source, warn: Warn, accept_damaged: bool = False) -> Iterator[AudioStream]:
    """The file's samples as a stream of blocks, which is good until the `with` block ends."""
    with open_source(source) as file:
        if (container := find_container(file)) is None:
            if not read_at(file, 0, 1):
                raise FileError("is empty")
            raise FileError("is not WAV, FLAC, Ogg, MP3, MP4 or any other audio that can be read")
        with _decoder(file, container, refusing_damage(warn, accept_damaged)) as stream:
            yield stream


def read_audio(source: Source, warn: Warn, accept_damaged: bool = False) -> tuple[NDArray[Any], AudioFormat]:
    """All of a file as one `(time, channels)` array, in the dtype that `AudioStream` describes."""
    with open_audio(source, warn, accept_damaged) as stream:
        return stream.read_all(), stream.format


def _decoder(
    file: BinaryIO, container: Container, warn: Warn
) -> contextlib.AbstractContextManager[AudioStream]:
    samples_from = check_extent(file, container, warn)
    links = find_links(file, container.start, warn) if container.name == "OGG" else []
    if _needs_ffmpeg(file, container):
        from preshape.io.audio import ffmpeg_decoder

        return ffmpeg_decoder.decode(file, container, warn)
    from preshape.io.audio import sndfile_decoder

    if container.name == "FLAC":
        return sndfile_decoder.decode_flac(file, container.start, warn)
    if container.name == "OGG":
        return sndfile_decoder.decode_ogg(file, links)
    return sndfile_decoder.decode_uncompressed(file, container.start, samples_from)


def _needs_ffmpeg(file: BinaryIO, container: Container) -> bool:
    """libsndfile reads MP3 too, but stops at a guessed length, and its decoder writes to standard error."""
    match container.name:
        case "WAV":
            return wav_needs_ffmpeg(file, container.start)
        case "OGG":
            return not re.match(rb"\x01vorbis|OpusHead", read_at(file, container.start + 28, 8))
    return container.name not in ("AIFF", "AU", "NIST", "FLAC", "W64")
