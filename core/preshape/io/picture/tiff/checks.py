"""Damage that tifffile passes over: lost pages, strips and tags, and faults within JPEG strips."""

import math
import struct
from collections.abc import Iterable, Iterator

import tifffile
from tifffile import COMPRESSION, DATATYPE

from preshape.errors import FileError, Warn
from preshape.io.damage import Damage, damaged_pixels

_WHOLE_NUMBERS = {
    DATATYPE.BYTE,
    DATATYPE.SHORT,
    DATATYPE.LONG,
    DATATYPE.LONG8,
    DATATYPE.SSHORT,
    DATATYPE.SLONG,
}
_PHOTOMETRIC = 262
_SINGLE = {254, 256, 257, 259, _PHOTOMETRIC, 266, 277, 278, 284, 317, 322, 323, 32997, 32998}
_LAYOUT = _SINGLE | {258, 273, 279, 320, 324, 325, 338, 339}
"""The tags without which the pixels would be misread. Those of `_SINGLE` hold one number."""


def each_page(pages: Iterable[tifffile.TiffPage | tifffile.TiffFrame]) -> Iterator[tifffile.TiffPage]:
    """tifffile would follow a circle of pages for ever."""
    seen = set()
    for page in pages:
        if page.offset in seen:
            raise FileError("cannot be read as TIFF: its pages run in a circle, so it is damaged")
        seen.add(page.offset)
        yield page.aspage()


def require_whole(file: tifffile.TiffFile, pages: list[tifffile.TiffPage], data: bytes) -> None:
    link = file.pages.next_page_offset if pages else None
    if not link or any(data[link : link + file.tiff.offsetsize]):
        raise FileError("cannot be read as TIFF: it is damaged or truncated")
    for page in pages:
        spans = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        # A sparse file leaves a strip out by giving it neither a place nor a length.
        if not spans or any(
            start + length > len(data) or bool(start) != bool(length) for start, length in spans
        ):
            raise FileError("cannot be read as TIFF: it is damaged or truncated")


def check_tags(page: tifffile.TiffPage, data: bytes, warn: Warn) -> None:
    layout = page.parent.tiff
    count = struct.unpack_from(layout.tagnoformat, data, page.offset)[0]
    parsed = {tag.offset: tag for tag in page.tags.values()}
    first = page.offset + layout.tagnosize
    for place in range(first, first + count * layout.tagsize, layout.tagsize):
        code = struct.unpack_from(layout.byteorder + "H", data, place)[0]
        tag = parsed.get(place)
        name = tifffile.TIFF.TAGS.get(code, str(code))
        if code not in _LAYOUT:
            if tag is None:
                warn(f"the TIFF tag {name} was dropped, because it is damaged")
        elif (
            tag is None
            or tag.dtype not in _WHOLE_NUMBERS
            or not tag.count
            or (code in _SINGLE and tag.count > 1)
        ):
            raise FileError(f"cannot be read as TIFF: its tag {name} is damaged")
    if _PHOTOMETRIC not in page.tags:
        warn(Damage("the TIFF does not say what its values mean, so black and white may be swapped"))
    if not (page.imagewidth and page.imagelength and page.imagedepth and page.samplesperpixel):
        raise FileError("cannot be read as TIFF: a page has no pixels, so it is damaged")
    if not len(page.dataoffsets) == len(page.databytecounts) >= math.prod(page.chunked):
        raise FileError("cannot be read as TIFF: some of its strips or tiles are missing")


def check_jpeg_strips(page: tifffile.TiffPage, data: bytes, warn: Warn) -> None:
    if page.compression != COMPRESSION.JPEG or page.jpegheader:
        return
    from preshape.io.picture.jpeg.damage import is_damaged
    from preshape.io.picture.jpeg.segments import pixels_stated

    # Some programs pad a strip to a whole number of blocks, or to the full height of the others.
    room = 4 * (max(page.imagewidth, page.tilewidth) + 16) * (max(page.imagelength, page.tilelength) + 16)
    damaged = False
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        strip = data[start : start + length]
        if pixels_stated(strip) > room:
            raise FileError("cannot be read as TIFF: a strip is larger than its page, so it is damaged")
        if strip and not damaged:
            damaged = bool(is_damaged(page.jpegtables[:-2] + strip[2:] if page.jpegtables else strip))
    if damaged:
        warn(damaged_pixels("TIFF"))
