"""The segments that a JPEG is made of."""

import re
from collections.abc import Iterator

JFIF, TAGS, PROFILE, PHOTOSHOP, ADOBE, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
HUFFMAN_TABLES, SCAN, END = 0xC4, 0xDA, 0xD9
BASELINE, EXTENDED, PROGRESSIVE, LOSSLESS = range(0xC0, 0xC4)
FRAME_HEADERS = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}
START_MARKER, END_MARKER = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""But for those that stand alone within the coded pixels."""


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, and the start and end of its body, up to the end marker. Stray bytes are passed over."""
    place = 2
    while match := _MARKER.search(data, place):
        start = match.end() + 2
        if (marker := data[start - 3]) == END:
            yield END, start - 2, start - 2
            return
        if start > len(data):
            return
        place = max(start - 2 + (data[start - 2] << 8 | data[start - 1]), start)
        yield marker, start, place


def pixels_stated(data: bytes) -> int:
    """By the first frame header; 0 if there is none."""
    start = next((start for marker, start, _ in segments(data) if marker in FRAME_HEADERS), len(data))
    return int.from_bytes(data[start + 1 : start + 3]) * int.from_bytes(data[start + 3 : start + 5])


def segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
