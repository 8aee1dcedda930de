"""Holds a header's account of its samples against the file's size.

libsndfile and FFmpeg believe whichever is smaller, without a word.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO, Literal

from preshape.errors import FileError, Warn
from preshape.io.audio.containers import Container
from preshape.io.audio.matroska import check_matroska
from preshape.io.sources import read_at, size_of

UNDERSTATED_LENGTH = "its header gives too short a length; the rest of the file was read as samples too"

_ByteOrder = Literal["little", "big"]
_TRAILER = re.compile(rb"\0?(TAG|ID3|id3 |APETAGEX|LIST)")
_LONGEST_PADDING = 1 << 16
_MOST_CHUNKS = 10_000
_WAV_CODECS_FOR_FFMPEG = (b"\x50\0", b"\x55\0", b"\xff\0", b"\0\x20")  # MP2, MP3, AAC, AC-3
_W64_NAME_END = bytes.fromhex("f3acd3118cd100c04f8edb8a")
_NO_SAMPLES = "is cut short or damaged: its header is not followed by any samples"


def check_extent(file: BinaryIO, container: Container, warn: Warn) -> int | None:
    """Refuse a file that is cut short.

    Where a WAV header does not tell the true length, returns the offset from which the rest is samples.
    """
    size = size_of(file)
    match container.name:
        case "WAV":
            return _check_wav(file, container.start, size, warn)
        case "AIFF":
            for name, start, length in chunks_of(file, container.start):
                if name == b"SSND":
                    _require(start, length, size)
                    break
        case "AU":
            start, length = (int.from_bytes(read_at(file, container.start + at, 4)) for at in (4, 8))
            _require(container.start + start, length, size)
        case "NIST":
            _check_sphere(read_at(file, container.start, 1024), size - container.start)
        case "MP4":
            _check_boxes(file, container.start, size)
        case "W64":
            return _check_w64(file, container.start, size, warn)
        case "CAF":
            _check_caf(file, container.start, size, warn)
        case "ASF":
            _check_asf(file, container.start, size)
        case "Matroska":
            check_matroska(file, container.start, warn)
    return None


def wav_needs_ffmpeg(file: BinaryIO, origin: int) -> bool:
    codecs = (read_at(file, start, 2) for name, start, _ in chunks_of(file, origin) if name == b"fmt ")
    return next(codecs, None) in _WAV_CODECS_FOR_FFMPEG


def _check_wav(file: BinaryIO, origin: int, size: int, warn: Warn) -> int | None:
    order = _byte_order(file, origin)
    for name, start, declared in chunks_of(file, origin):
        if name == b"data":
            if _is_placeholder(declared) and start + declared > size:
                return start
            _require(start, declared, size)
            if not _samples_follow(file, start + declared, size, order, padded=declared > 0):
                return None
            wrapped = (size - start - declared) % (1 << 32) == 0
            if declared and not wrapped and not _is_placeholder(declared):
                warn(UNDERSTATED_LENGTH)
            return start
    raise FileError(_NO_SAMPLES)


def _is_placeholder(length: int) -> bool:
    """A program that writes to a pipe cannot know the length, and puts a number near the field's top."""
    return any(top - (1 << 16) <= length <= top for top in (1 << 31, 1 << 32, 1 << 63, 1 << 64))


def _samples_follow(file: BinaryIO, end: int, size: int, order: _ByteOrder, *, padded: bool) -> bool:
    """Whether the bytes past the declared end are anything but a chunk, a tag or (if `padded`) padding."""
    rest = read_at(file, end, _LONGEST_PADDING)
    if not rest or _TRAILER.match(rest):
        return False
    if padded and (len(rest) < 8 or (len(rest) < _LONGEST_PADDING and not rest.strip(b"\0"))):
        return False
    if re.match(rb"\0?RIFF....WAVE", rest, re.DOTALL):
        raise FileError(
            "is several WAV files joined byte for byte; split it, or join the audio with an editor"
        )
    # Writers disagree on the byte that should follow a chunk of odd length.
    return not any(
        re.match(rb"[ -~]{4}....", rest[skip:], re.DOTALL)
        and end + skip + 8 + int.from_bytes(rest[skip + 4 : skip + 8], order) <= size + 1
        for skip in (0, 1)
    )


def _byte_order(file: BinaryIO, origin: int) -> _ByteOrder:
    return "big" if read_at(file, origin, 4) in (b"RIFX", b"FORM") else "little"


def chunks_of(file: BinaryIO, origin: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and length of the contents of each chunk of a WAV or AIFF."""
    offset, size, order = origin + 12, size_of(file), _byte_order(file, origin)
    long_length = None
    for _ in range(_MOST_CHUNKS):
        if offset + 8 > size:
            return
        header = read_at(file, offset, 9)
        if header[0] == 0:  # the padding after an odd length
            offset, header = offset + 1, header[1:]
        length = int.from_bytes(header[4:8], order)
        if header[:4] == b"ds64":  # RF64 keeps the samples' length here
            long_length = int.from_bytes(read_at(file, offset + 16, 8), order)
        elif header[:4] == b"data" and long_length is not None:
            length = long_length
        yield header[:4], offset + 8, length
        offset += 8 + length


def _check_sphere(header: bytes, size: int) -> None:
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -i (\d+)", header)}
    if b"embedded-" not in header:  # compressed, which libsndfile refuses by itself
        values = fields.get(b"sample_count", 0) * fields.get(b"channel_count", 1)
        _require(len(header), values * fields.get(b"sample_n_bytes", 1), size)


def _check_boxes(file: BinaryIO, offset: int, size: int) -> None:
    while re.match(rb"....[a-z]{4}", header := read_at(file, offset, 16), re.DOTALL):
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # runs to the end of the file
            return
        if offset + length > size:
            raise _cut_short(size, offset + length)
        offset += length


def _check_w64(file: BinaryIO, origin: int, size: int, warn: Warn) -> int | None:
    """A chunk has a name of 16 bytes and a length that counts its header, and ends on a multiple of 8."""
    offset = origin + 40
    for _ in range(_MOST_CHUNKS):
        if offset + 24 > size:
            break
        header = read_at(file, offset, 24)
        length = int.from_bytes(header[16:], "little")
        end = offset + max(length, 24) + -length % 8
        if header[:16] == b"data" + _W64_NAME_END:
            if length <= 24 < size - offset or (_is_placeholder(length) and offset + length > size):
                return offset + 24
            _require(offset, length, size)
            next_length = int.from_bytes(read_at(file, end + 16, 8), "little")
            if end + 8 > size or 24 <= next_length <= size - end:
                return None
            warn(UNDERSTATED_LENGTH)
            return offset + 24
        offset = end
    raise FileError(_NO_SAMPLES)


def _check_caf(file: BinaryIO, origin: int, size: int, warn: Warn) -> None:
    offset = origin + 8
    for _ in range(_MOST_CHUNKS):
        if offset + 12 > size:
            return
        header = read_at(file, offset, 12)
        if not re.match(rb"[ -~]{4}", header):
            warn(
                f"ends with {size - offset:,} bytes that its header does not account for, which were not read"
            )
            return
        _require(offset + 12, length := int.from_bytes(header[4:]), size)
        offset += 12 + length


def _check_asf(file: BinaryIO, origin: int, size: int) -> None:
    """The header and then the packets, each behind a name of 16 bytes and a length."""
    for _ in range(2):
        _require(origin, length := int.from_bytes(read_at(file, origin + 16, 8), "little"), size)
        origin += length


def _require(start: int, length: int, size: int) -> None:
    if start + length > size and not _is_placeholder(length):
        raise _cut_short(size, start + length)


def _cut_short(size: int, declared: int) -> FileError:
    return FileError(f"is cut short: it has {size:,} of the {declared:,} bytes that its header declares")
