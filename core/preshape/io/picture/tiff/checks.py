"""Damage that tifffile passes over: lost pages, strips and tags, and faults within JPEG strips."""

import math
import re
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
_PHOTOMETRIC, _ROWS_PER_STRIP, _PLANAR = 262, 278, 284
_SINGLE = {254, 256, 257, 259, _PHOTOMETRIC, 266, 277, 278, 284, 317, 322, 323, 32997, 32998}
_LAYOUT = _SINGLE | {258, 273, 279, 320, 324, 325, 338, 339}
"""The tags without which the pixels would be misread. Those of `_SINGLE` hold one number."""
_ALREADY_HANDLED = re.compile(r"GDAL_NODATA|coercing invalid ASCII|TiffTag\.fromfile|raised TiffFileError")
_ABOUT_PIXELS = re.compile(
    r"missing|incorrect Strip|ignoring predictor|failed to reshape \(|zeroed|incompletely"
)
_OBJECT = re.compile(r"<(?:tifffile\.)?Tiff[^>]*> ?")


def warn_of_complaints(complaints: list[str], warn: Warn) -> None:
    """The worst of what tifffile logged while it read on."""
    new = [_OBJECT.sub("", each)[:200] for each in complaints if not _ALREADY_HANDLED.search(each)]
    if harmful := next(filter(_ABOUT_PIXELS.search, new), None):
        warn(Damage(f"the TIFF is damaged: {harmful!r}"))
    elif new:
        warn(f"the TIFF's metadata is damaged or irregular: {new[0]!r}")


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
        require_strips(page, data)


def require_strips(page: tifffile.TiffPage, data: bytes) -> None:
    spans = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    # A sparse file leaves a strip out by giving it neither a place nor a length.
    if not spans or any(start + length > len(data) or bool(start) != bool(length) for start, length in spans):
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
            or (code == _PLANAR and page.samplesperpixel > 1 and tag.value not in (1, 2))
        ):
            raise FileError(f"cannot be read as TIFF: its tag {name} is damaged")
    if _PHOTOMETRIC not in page.tags:
        warn(Damage("the TIFF does not say what its values mean, so black and white may be swapped"))
    if not (page.imagewidth and page.imagelength and page.imagedepth and page.samplesperpixel):
        raise FileError("cannot be read as TIFF: a page has no pixels, so it is damaged")
    if not len(page.dataoffsets) == len(page.databytecounts) >= math.prod(page.chunked):
        raise FileError("cannot be read as TIFF: some of its strips or tiles are missing")
    if _has_rows_of_another_length(page):
        warn(Damage("the TIFF is damaged: its rows are not of the width and depth that it states"))


def _has_rows_of_another_length(page: tifffile.TiffPage) -> bool:
    """An uncompressed strip's size tells. Programs that only round it up do not give each row the same."""
    is_plain = page.compression == COMPRESSION.NONE and not (page.is_tiled or page.is_subsampled)
    rows, size = min(page.rowsperstrip, page.imagelength), page.databytecounts[0]
    if not (is_plain and size and rows > 1 and isinstance(page.bitspersample, int)):
        return False
    row = -(-page.imagewidth * page.shaped[-1] * page.bitspersample // 8)
    return bool(size % rows == 0 and size // rows != row and size != row * _stated_rows(page))


def _stated_rows(page: tifffile.TiffPage) -> int:
    """In a strip. It may be more than the page has, and the strip be filled up to that."""
    return int(page.tags.valueof(_ROWS_PER_STRIP, 0))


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
