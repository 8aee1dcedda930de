"""A TIFF page's metadata. What other formats keep in an EXIF block is here among the page's own tags."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tifffile
from PIL import ExifTags, Image, TiffImagePlugin
from tifffile import DATATYPE, PHOTOMETRIC

from preshape.errors import Warn
from preshape.files.picture.exif import ORIENTATION, describe, to_dpi
from preshape.files.picture.model import Metadata, ignore
from preshape.files.picture.pillow import exif_of, parse_exif

_GEOREFERENCED = ("georeferencing", None)
_DESCRIPTION, _SOFTWARE, _XMP = 270, 305, 700
_COPIED = {"IPTC data": (33723, DATATYPE.UNDEFINED), "no-data value": (42113, DATATYPE.ASCII)}
_TEXTS = (269, _DESCRIPTION, 271, 272, 285, _SOFTWARE, 306, 315, 316, 33432)
"""Document and page name, description, make, model, software, date, artist, computer and copyright."""
_DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)


def read_metadata(page: tifffile.TiffPage, data: bytes) -> Metadata:
    tags = page.tags
    across, down = (pair[0] / (pair[1] or 1) for pair in (tags.valueof(code, (0, 1)) for code in (282, 283)))
    extras: list[tuple[str, Any]] = [("", page.photometric)]  # says what the first of several bands are
    if page.is_geotiff:
        extras.append(_GEOREFERENCED)
    for noun, (code, _) in _COPIED.items():
        if (tag := tags.get(code)) is not None and tag.valuebytecount:
            extras.append((noun, data[tag.valueoffset : tag.valueoffset + tag.valuebytecount]))
    # 9 to 15 bits are measurements, and stay as they are. Fewer are grey levels, which all readers scale.
    scaled = page.bitspersample in range(1, 8) and page.photometric != PHOTOMETRIC.PALETTE
    metadata = describe(
        _gather_exif(page, data),
        _xmp_of(page),
        to_dpi(across, down, page.resolutionunit),
        icc=page.iccprofile,
        extras=tuple(extras),
        bits=page.bitspersample if scaled else None,
    )
    return replace(metadata, orientation=orientation_of(page))


def orientation_of(page: tifffile.TiffPage) -> int:
    tag = page.tags.valueof(ORIENTATION)
    return int(tag) if tag in range(1, 9) else describe(None, _xmp_of(page), None).orientation


def _xmp_of(page: tifffile.TiffPage) -> bytes | None:
    xmp = page.tags.valueof(_XMP)
    return xmp.encode() if isinstance(xmp, str) else xmp if isinstance(xmp, bytes) else None


def tags_to_write(metadata: Metadata, big: bool, warn: Warn) -> dict[str, Any]:
    """Arguments for tifffile. It will not write pointers to directories, so stand-ins keep their places."""
    if _GEOREFERENCED in metadata.extras:
        warn("the georeferencing was dropped, because it does not fit the new pixels")
    exif = exif_of(metadata, warn)
    texts = {code: text for code in _TEXTS if isinstance(text := exif.get(code), str | bytes)}
    arguments: dict[str, Any] = {
        "description": texts.pop(_DESCRIPTION, None),
        "software": texts.pop(_SOFTWARE, False),
    }
    tags = [(code, DATATYPE.ASCII, 0, text) for code, text in texts.items()]
    tags += [(*_COPIED[noun], len(body), body) for noun, body in metadata.extras if noun in _COPIED]
    pointer = DATATYPE.LONG8 if big else DATATYPE.LONG
    numbers = [(_stand_in(code), pointer, 1, 0) for code in _DIRECTORIES if exif.get(code)]
    if metadata.orientation != 1:
        numbers.append((ORIENTATION, DATATYPE.SHORT, 1, metadata.orientation))
    if metadata.xmp:
        tags.append((_XMP, DATATYPE.BYTE, len(metadata.xmp), metadata.xmp))
    return {**arguments, "extratags": [(*tag, False) for tag in (*tags, *numbers)]}


def attach_directories(buffer: io.BytesIO, pages: Sequence[Metadata]) -> None:
    """Append each page's EXIF and GPS directories to a written file, and point its stand-ins at them."""
    if not any(metadata.exif for metadata in pages):
        return
    buffer.seek(0)
    with tifffile.TiffFile(buffer) as file:
        pointer_size = file.tiff.offsetsize
        written = [page.aspage().tags for page in file.pages]
    buffer.seek(0)
    header = buffer.read(2 * pointer_size)
    for metadata, tags in zip(pages, written, strict=True):
        exif = exif_of(metadata, ignore)
        for code in _DIRECTORIES:
            if (stand_in := tags.get(_stand_in(code))) is None:
                continue
            directory = TiffImagePlugin.ImageFileDirectory_v2(header, group=code)
            directory.update(exif[code])
            buffer.write(bytes(buffer.seek(0, io.SEEK_END) % 2))
            start = buffer.tell()
            buffer.write(directory.tobytes(start))
            buffer.seek(stand_in.offset)
            buffer.write(code.to_bytes(2, "little"))
            buffer.seek(stand_in.valueoffset)
            buffer.write(start.to_bytes(pointer_size, "little"))


def _stand_in(code: int) -> int:
    """A tag that sorts into the same place."""
    return code - 1


def _gather_exif(page: tifffile.TiffPage, data: bytes) -> bytes | None:
    codes = {code for code in (*_TEXTS, *_DIRECTORIES) if code in page.tags}
    if page.is_shaped or page.is_imagej or page.is_ome:  # their descriptions state the old size
        codes.discard(_DESCRIPTION)
    if page.software == "tifffile.py":
        codes.discard(_SOFTWARE)
    if not codes:
        return None

    def load(into: Image.Exif) -> None:
        into.endian, into.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
        into.load_from_fp(io.BytesIO(data), page.offset)

    exif = parse_exif(load, codes)
    return exif.tobytes() if exif else None
