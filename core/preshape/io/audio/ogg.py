"""Checks an Ogg file's pages. Decoders skip a damaged page, and libsndfile stops at the first link's end."""

import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

from preshape.errors import FileError, Warn
from preshape.io.sources import read_at

_HEADER = struct.Struct("<4sxBqIIIB")
_SERIAL, _CHECKSUM = slice(14, 18), slice(22, 26)
_FIRST_PAGE, _LAST_PAGE = 2, 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def find_links(file: BinaryIO, start: int, warn: Warn) -> list[tuple[int, int]]:
    """The byte range of each recording in the file: Ogg allows several, one after another."""
    starts: list[int] = []
    next_page: dict[int, int | None] = {}  # of each stream that has begun and not ended
    offset = file.seek(start)
    while header := file.read(_HEADER.size):
        if starts and not next_page and not header.startswith(b"OggS"):
            break  # a tag after the audio
        flags, position, serial, number, size = _read_page(file, header, offset)
        if flags & _FIRST_PAGE:
            if not starts or None not in next_page.values():
                _warn_if_unfinished(next_page, warn)
                next_page.clear()
                starts.append(offset)
        elif not starts or next_page.get(serial) not in (None, number):
            raise FileError(f"is damaged: audio is missing before byte {offset:,}")
        # A recording of a broadcast has the headers (position 0), and then joins at any page.
        next_page[serial] = number + 1 if position > 0 or next_page.get(serial) else None
        if flags & _LAST_PAGE:
            del next_page[serial]
        offset += size
    _warn_if_unfinished(next_page, warn)
    return list(pairwise([*starts, offset]))


def set_serial_number(file: BinaryIO) -> None:
    """Number a file's one stream by its contents: recordings that are chained need different numbers."""
    serial = 0
    for _, page in _pages(file):
        serial = zlib.crc32(page[_HEADER.size :], serial)
    for offset, page in _pages(file):
        page[_SERIAL], page[_CHECKSUM] = serial.to_bytes(4, "little"), bytes(4)
        page[_CHECKSUM] = _checksum(bytes(page)).to_bytes(4, "little")
        file.seek(offset)
        file.write(page[: _HEADER.size])


def _pages(file: BinaryIO) -> Iterator[tuple[int, bytearray]]:
    """Of a file that is known to be sound."""
    offset = 0
    while header := read_at(file, offset, _HEADER.size):
        sizes = file.read(header[-1])
        yield offset, (page := bytearray(header + sizes + file.read(sum(sizes))))
        offset += len(page)


def _read_page(file: BinaryIO, header: bytes, offset: int) -> tuple[int, int, int, int, int]:
    cut_short = FileError("is cut short: it ends in the middle of a page of audio")
    if len(header) < _HEADER.size:
        raise cut_short
    magic, flags, position, serial, number, checksum, segments = _HEADER.unpack(header)
    sizes = file.read(segments)
    body = file.read(sum(sizes))
    if magic == b"OggS" and (len(sizes), len(body)) != (segments, sum(sizes)):
        raise cut_short
    page = header[:22] + bytes(4) + header[26:] + sizes + body
    if magic != b"OggS" or checksum != _checksum(page):
        raise FileError(f"is damaged: the page of audio at byte {offset:,} fails its checksum")
    return flags, position, serial, number, len(page)


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with every bit order reversed, and without the inversions at the start and end."""
    mirrored = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS))


def _warn_if_unfinished(streams: dict[int, int | None], warn: Warn) -> None:
    if streams:
        warn("has no end mark, so it may be cut short; all that is there was read")
