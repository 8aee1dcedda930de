"""Directories of tags, the structure that TIFF and EXIF share, read with a check on every offset."""

import struct
from typing import NamedTuple, TypeAlias

import numpy as np

ASCII, SHORT, LONG, RATIONAL, DOUBLE, LONG8 = 2, 3, 4, 5, 12, 16
EXIF_DIRECTORY, GPS_DIRECTORY, _INTEROP_DIRECTORY = 34665, 34853, 40965
_INNER = {0: (EXIF_DIRECTORY, GPS_DIRECTORY), EXIF_DIRECTORY: (_INTEROP_DIRECTORY,)}
"""The directories that one may point to, by the tag that points to it."""
_LAYOUTS = {
    **dict.fromkeys((1, 2, 6, 7, 129), (1, 1)),
    **dict.fromkeys((3, 8), (2, 1)),
    **dict.fromkeys((4, 9, 11, 13), (4, 1)),
    **dict.fromkeys((5, 10), (4, 2)),
    **dict.fromkeys((12, 16, 17, 18), (8, 1)),
}
"""By type: the bytes in a number, and the numbers in a value."""
_EXIF_HEADERS = {"<": b"II*\0\x08\0\0\0", ">": b"MM\0*\0\0\0\x08"}


class Field(NamedTuple):
    kind: int
    length: int
    body: bytes
    """Little-endian."""


Tags: TypeAlias = dict[int, "Field | Tags"]


class TagReader:
    """`data` begins with a TIFF header. Tags that cannot be followed are left out, and set `damaged`."""

    def __init__(self, data: bytes) -> None:
        self._data, self._order = data, "<" if data.startswith(b"II") else ">"
        self._big = data[2:4] in (b"+\0", b"\0+")
        self._unread = 2 * len(data)  # many tags may point at the same bytes
        self.damaged = False

    def read(self, start: int, codes: tuple[int, ...] | None = None, group: int = 0) -> Tags:
        counter, entry = (struct.Struct(self._order + each) for each in _structure(self._big))
        tags: Tags = {}
        try:
            first = start + counter.size
            for index in range(counter.unpack_from(self._data, start)[0]):
                code, *rest = entry.unpack_from(self._data, first + index * entry.size)
                if (codes is not None and code not in codes) or (field := self._field(*rest)) is None:
                    continue
                if code not in _INNER.get(group, ()):
                    tags[code] = field
                elif (inner := int.from_bytes(field.body[:8], "little")) and code not in tags:
                    tags[code] = self.read(inner, group=code)
        except (struct.error, OverflowError):
            self.damaged = True
        return tags

    def _field(self, kind: int, length: int, slot: bytes) -> Field | None:
        if not (kind and length):  # as cameras leave a tag unused
            return None
        width, numbers = _LAYOUTS.get(kind, (0, 0))
        body = slot[: (size := length * width * numbers)]
        if len(slot) < size <= self._unread:
            start = int.from_bytes(slot, "little" if self._order == "<" else "big")
            body = self._data[start : start + size]
            self._unread -= size
        if not size or len(body) < size:
            self.damaged = True
            return None
        return Field(kind, length, _reordered(body, kind, self._order))


def pack_directory(tags: Tags, start: int, big: bool = False, order: str = "<") -> bytes:
    """To be written at `start`. Long values and inner directories follow it."""
    counter, entry = (struct.Struct(order + each) for each in _structure(big))
    slot = 8 if big else 4
    end = start + counter.size + len(tags) * entry.size + slot
    entries, values = [], bytearray()
    for code, value in sorted(tags.items()):
        place = (end + len(values)).to_bytes(slot, "little" if order == "<" else "big")
        if isinstance(value, dict):
            entries.append(entry.pack(code, LONG8 if big else LONG, 1, place))
            values += pack_directory(value, end + len(values), big, order)
            continue
        body = _reordered(value.body, value.kind, order)
        entries.append(entry.pack(code, value.kind, value.length, place if len(body) > slot else body))
        if len(body) > slot:
            values += body + bytes(len(body) % 2)
    return b"".join([counter.pack(len(tags)), *entries, bytes(slot), values])


def unpack_exif(exif: bytes | None) -> tuple[Tags, bool]:
    """The tags, and whether any were lost to damage."""
    if not exif:
        return {}, False
    reader = TagReader(exif)
    tags = reader.read(int.from_bytes(exif[4:8], "little" if exif.startswith(b"II") else "big"))
    return tags, reader.damaged


def pack_exif(tags: Tags, order: str = "<") -> bytes | None:
    header = _EXIF_HEADERS[order]
    return header + pack_directory(tags, len(header), order=order) if tags else None


def _reordered(body: bytes, kind: int, order: str) -> bytes:
    """Between little-endian and `order`."""
    width = _LAYOUTS[kind][0]
    return np.frombuffer(body, f"u{width}").byteswap().tobytes() if order == ">" and width > 1 else body


def _structure(big: bool) -> tuple[str, str]:
    return ("Q", "HHQ8s") if big else ("H", "HHI4s")
