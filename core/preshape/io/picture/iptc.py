"""IPTC's captions and credits, which JPEG and PNG wrap as a Photoshop resource and TIFF holds bare."""

import re
from collections.abc import Iterator

IPTC = "IPTC data"
"""Its noun among `Metadata.extras`."""
_RESOURCE = b"8BIM\x04\x04\0\0"
_MARKER = 0x1C


def unwrap_iptc(resources: bytes) -> bytes | None:
    """Photoshop's other resources, such as paths and a thumbnail, fit the old pixels."""
    if resources[:1] == bytes([_MARKER]):
        return resources
    if not (match := re.search(_RESOURCE + b"(....)", resources, re.DOTALL)):
        return None
    end = match.end() + int.from_bytes(match[1])
    return resources[match.end() : end] if end <= len(resources) else None


def wrap_iptc(data: bytes) -> bytes:
    return _RESOURCE + len(data).to_bytes(4) + data + bytes(len(data) % 2)


def datasets(data: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    """Each field's record and number, and all of its bytes, as far as they can be followed."""
    place = 0
    while place + 5 <= len(data) and data[place] == _MARKER:
        length = int.from_bytes(data[place + 3 : place + 5])
        if width := length & 0x8000 and length & 0x7FFF:  # a long field gives the width of its length
            length = width + int.from_bytes(data[place + 5 : place + 5 + width])
        yield (data[place + 1], data[place + 2]), data[place : place + 5 + length]
        place += 5 + length
