"""Checks the elements of a Matroska or WebM file. FFmpeg skips past a damaged one, and ignores checksums."""

import zlib
from typing import BinaryIO

from preshape.errors import FileError, Warn
from preshape.io.sources import read_at, size_of

_HEADER, _SEGMENT, _TRACKS, _CLUSTER = 0x1A45DFA3, 0x18538067, 0x1654AE6B, 0x1F43B675
_FILLERS = {0xEC, 0xBF}
_SEGMENT_PARTS = {0x114D9B74, 0x1549A966, _TRACKS, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367, _CLUSTER}
_CLUSTER_PARTS = {0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF}
_READ_AT_ONCE = 1 << 20


def check_matroska(file: BinaryIO, offset: int, warn: Warn) -> None:
    size = size_of(file)
    _, start, length = _read_element(file, offset)
    name, offset, length = _read_element(file, start + (length or 0))
    if name != _SEGMENT:
        raise _damaged(start)
    # A live recording, as from a browser, gives no lengths for the segment or its clusters.
    is_live, end = length is None, size if length is None else offset + length
    if end > size:
        raise FileError(f"is cut short: it has {size:,} of the {end:,} bytes that its header declares")
    while offset < end:
        name, start, length = _read_element(file, offset)
        if is_live and start + (length or 0) > size:
            warn("ends in the middle of a block, so it may be cut short; all that is there was read")
            return
        if name == _HEADER:
            break
        if name not in _SEGMENT_PARTS | _CLUSTER_PARTS | _FILLERS or start + (length or 0) > end:
            raise _damaged(offset)
        if name in _SEGMENT_PARTS and length and not _checksum_holds(file, start, start + length):
            if name in (_TRACKS, _CLUSTER):
                raise FileError(f"is damaged: the part at byte {offset:,} fails its checksum")
            warn("its index or tags fail their checksum; the sound itself was read")
        offset = start if name == _CLUSTER else start + (length or 0)
    if read_at(file, offset, 4) == _HEADER.to_bytes(4):
        raise FileError("is several recordings joined byte for byte; split it, or join them with an editor")


def _read_element(file: BinaryIO, offset: int) -> tuple[int, int, int | None]:
    """Its name, and the offset and length of its contents. Each number's first byte tells its own width."""
    head = read_at(file, offset, 12).ljust(18, b"\x80")
    name_width = 9 - head[0].bit_length()
    width = 9 - head[name_width].bit_length()
    if name_width > 4 or width > 8:
        raise _damaged(offset)
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[name_width : name_width + width]) & unknown
    return (
        int.from_bytes(head[:name_width]),
        offset + name_width + width,
        None if length == unknown else length,
    )


def _checksum_holds(file: BinaryIO, start: int, stop: int) -> bool:
    """True where there is none."""
    if not (head := read_at(file, start, 6)).startswith(b"\xbf\x84"):
        return True
    checksum = 0
    for offset in range(start + 6, stop, _READ_AT_ONCE):
        checksum = zlib.crc32(file.read(min(_READ_AT_ONCE, stop - offset)), checksum)
    return checksum == int.from_bytes(head[2:], "little")


def _damaged(offset: int) -> FileError:
    return FileError(f"is damaged: its structure breaks off at byte {offset:,}")
