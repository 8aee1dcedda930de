"""Reading and correcting the few EXIF and XMP fields that depend on the pixels.

EXIF is patched in place, never rebuilt: makers' notes hold offsets that break when anything moves.
"""

import contextlib
import re
import struct
from typing import Any

from preshape.errors import Warn, ignore
from preshape.io.picture.model import Metadata, OrientationTag, Size
from preshape.io.picture.tags import EXIF_DIRECTORY, LONG, RATIONAL, SHORT

EXIF_PREFIX = b"Exif\0\0"
ORIENTATION = 274
_WIDTH, _HEIGHT, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 256, 257, 282, 283, 296
_THUMBNAIL_START, _THUMBNAIL_LENGTH, _PIXEL_WIDTH, _PIXEL_HEIGHT = 513, 514, 40962, 40963
_ENTRY = 12
_INCHES_PER_UNIT = {2: 1.0, 3: 1 / 2.54, 4: 1 / 25.4, 5: 1 / 25_400}
_PLACEHOLDER_DPIS = ((72, 72), (96, 96))
_HEADERS = (b"II*\0", b"MM\0*")
_SRGB_PRIMARIES, _SRGB_TRANSFERS = (1, 2), (2, 13)
"""2 means unspecified."""
_RGB_IN_FULL_RANGE = (0, 1)
_XMP_FIELD = rb"""(\b%s(?:\s*=\s*["']|>)\s*)(\d{1,9})"""


class _Directory:
    """One of EXIF's tables of tags. Damaged data raises `struct.error`."""

    def __init__(self, data: bytearray, start: int | None = None) -> None:
        self._data, self._order = data, "<" if data[:2] == b"II" else ">"
        start = self._unpack("I", 4)[0] if start is None else start
        count = self._unpack("H", start)[0]
        self._link = start + 2 + count * _ENTRY
        self.is_whole = self._link <= len(data) and start >= 8
        places = range(start + 2, min(self._link, len(data) - _ENTRY + 1), _ENTRY)
        self._entries = {self._unpack("H", place)[0]: place for place in places}

    def get(self, tag: int) -> Any:
        """The tag's number, or None."""
        if (place := self._entries.get(tag)) is None:
            return None
        kind = self._unpack("H", place + 2)[0]
        value = self._unpack("H" if kind == SHORT else "I", place + 8)[0]
        if kind != RATIONAL:
            return value
        numerator, denominator = self._unpack("II", value)
        return numerator / denominator if denominator else None

    def update(self, tag: int, value: int) -> None:
        """Change a whole number, if the tag is there."""
        if (place := self._entries.get(tag)) is not None:
            kind, layout = (SHORT, "HIH2x") if value < 2**16 else (LONG, "HII")
            struct.pack_into(self._order + layout, self._data, place + 2, kind, 1, value)

    def swap(self, first: int, second: int) -> None:
        one, other = (slice(self._entries[tag] + 2, self._entries[tag] + _ENTRY) for tag in (first, second))
        self._data[one], self._data[other] = self._data[other], self._data[one]

    def add_orientation(self, orientation: int) -> None:
        """For the first directory: write a longer copy at the end, so that nothing else moves."""
        entries = {tag: self._data[place : place + _ENTRY] for tag, place in self._entries.items()}
        entries[ORIENTATION] = bytearray(
            struct.pack(self._order + "HHIH2x", ORIENTATION, SHORT, 1, orientation)
        )
        self._data += bytes(len(self._data) % 2)
        struct.pack_into(self._order + "I", self._data, 4, len(self._data))
        self._data += struct.pack(self._order + "H", len(entries))
        self._data += b"".join(entries[tag] for tag in sorted(entries)) + bytes(4)

    def unlink_next(self) -> int:
        """Cut off the directories that follow, and return where they began."""
        start: int = self._unpack("I", self._link)[0]
        struct.pack_into("I", self._data, self._link, 0)
        return start

    def _unpack(self, layout: str, place: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self._data, place)


def describe(
    exif: bytes | None,
    xmp: bytes | None,
    dpi: tuple[float, float] | None,
    warn: Warn = ignore,
    tag: OrientationTag = "EXIF",
    **others: Any,
) -> Metadata:
    """Metadata with the orientation that the tags give, and their dpi where the format gave none.

    `tag` is where `exif` was found.
    """
    orientation = None
    while exif and exif.startswith(EXIF_PREFIX):  # some programs repeat it
        exif = exif[len(EXIF_PREFIX) :]
    if exif and (exif[:4] not in _HEADERS or len(exif) < 10):
        warn("the EXIF data was dropped, because it is damaged")
        exif = None
    elif exif:
        try:
            main = _Directory(bytearray(exif))
            orientation = main.get(ORIENTATION)
            dpi = dpi or to_dpi(main.get(_X_RESOLUTION), main.get(_Y_RESOLUTION), main.get(_RESOLUTION_UNIT))
            intact = main.is_whole and (orientation or 0) <= 8
        except struct.error:
            intact = False
        if not intact:
            warn("the EXIF data is damaged, so the orientation or other tags may be lost")
    in_xmp = orientation is None and xmp and re.search(_XMP_FIELD % b"tiff:Orientation", xmp)
    if in_xmp:
        orientation, tag = int(in_xmp[2]), "XMP"
    orientation = int(orientation) if orientation in range(1, 9) and orientation else 1
    return Metadata(orientation, tag, exif=exif or None, xmp=xmp or None, dpi=dpi, **others)


def code_point_chunks(primaries: int, transfer: int) -> tuple[tuple[bytes, bytes], ...]:
    """A colour space that is named by numbers, as `Metadata.color_chunks` holds it; nothing for sRGB."""
    if primaries in _SRGB_PRIMARIES and transfer in _SRGB_TRANSFERS:
        return ()
    return ((b"cICP", bytes([primaries, transfer, *_RGB_IN_FULL_RANGE])),)


def is_placeholder_dpi(dpi: tuple[float, float]) -> bool:
    """What programs write when nobody chose a resolution."""
    return (round(dpi[0]), round(dpi[1])) in _PLACEHOLDER_DPIS


def to_dpi(across: float | None, down: float | None, unit: int | None) -> tuple[float, float] | None:
    """From a resolution in the terms of TIFF and EXIF, where the unit defaults to the inch."""
    inches = _INCHES_PER_UNIT.get(unit or 2)
    return (across / inches, down / inches) if across and down and inches else None


def refresh_exif(metadata: Metadata, size: Size) -> bytes | None:
    """The EXIF data with today's orientation and size, and without the thumbnail of the old pixels."""
    if not metadata.exif and metadata.orientation == 1:
        return None
    data = bytearray(metadata.exif or b"II*\0\x08\0\0\0" + bytes(6))
    height, width = size
    with contextlib.suppress(struct.error):  # what cannot be followed is passed on as it came
        main = _Directory(data)
        main.update(ORIENTATION, metadata.orientation)
        main.update(_WIDTH, width)
        main.update(_HEIGHT, height)
        across, down = main.get(_X_RESOLUTION), main.get(_Y_RESOLUTION)
        if across and down and metadata.dpi and (across - down) * (metadata.dpi[0] - metadata.dpi[1]) < 0:
            main.swap(_X_RESOLUTION, _Y_RESOLUTION)
        if (start := main.get(EXIF_DIRECTORY)) and isinstance(start, int):
            details = _Directory(data, start)
            details.update(_PIXEL_WIDTH, width)
            details.update(_PIXEL_HEIGHT, height)
        if start := main.unlink_next():
            _erase_thumbnail(data, _Directory(data, start))
        if metadata.orientation != 1 and main.get(ORIENTATION) is None:
            main.add_orientation(metadata.orientation)
    return bytes(data)


def refresh_xmp(xmp: bytes, orientation: int, size: Size) -> bytes:
    for name, value in (
        (b"tiff:Orientation", orientation),
        (b"(?:tiff:ImageLength|exif:PixelYDimension)", size[0]),
        (b"(?:tiff:ImageWidth|exif:PixelXDimension)", size[1]),
    ):
        xmp = re.sub(_XMP_FIELD % name, rb"\g<1>%d" % value, xmp)
    return without_xmp_fields(xmp, b"Thumbnails") if b"Thumbnails" in xmp else xmp


def without_xmp_fields(xmp: bytes, names: bytes) -> bytes:
    """`names` is a pattern for names without their prefix. A field is an attribute or an element."""
    name = rb"(?!xmlns:)[\w.-]{1,40}:(?:%s)" % names
    attribute = rb"""\s%s\s*=\s*(?:"[^"]*"?|'[^']*'?)""" % name
    element = rb"<(%s)(?=[\s/>])[^>]*?(?:/>|\Z|>.*?(?:</\1\s*>|\Z))" % name
    return re.sub(b"%s|%s" % (attribute, element), b"", xmp, flags=re.DOTALL)


def _erase_thumbnail(data: bytearray, directory: _Directory) -> None:
    start, length = directory.get(_THUMBNAIL_START), directory.get(_THUMBNAIL_LENGTH)
    if isinstance(start, int) and isinstance(length, int) and data.startswith(b"\xff\xd8", start):
        is_last = not data[start + length :].strip(b"\0\xff")
        data[start:] = b"" if is_last else bytes(length) + data[start + length :]
