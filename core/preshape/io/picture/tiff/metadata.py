"""A TIFF page's metadata. What other formats keep in an EXIF block is here among the page's own tags."""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import tifffile
from tifffile import DATATYPE, PHOTOMETRIC, RESUNIT

from preshape.errors import Warn
from preshape.io.picture.exif import ORIENTATION, describe, is_placeholder_dpi, to_dpi
from preshape.io.picture.iptc import IPTC
from preshape.io.picture.model import GDAL_ITEMS, GEOREFERENCING, MASK, NO_DATA, Bands, Frame, Metadata
from preshape.io.picture.tags import (
    ASCII,
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    SHORT,
    Field,
    TagReader,
    pack_directory,
    pack_exif,
    unpack_exif,
)
from preshape.io.picture.tiff.geo import (
    GDAL_METADATA,
    GEO_TAGS,
    RPC,
    RPC_LENGTH,
    CameraModel,
    ExtraTag,
    GdalItems,
    Geography,
    geography_tags,
    read_georeferencing,
)
from preshape.transform import Pair, Transform

_DESCRIPTION, _MAX_SAMPLE, _SOFTWARE, _XMP, _NO_DATA = 270, 281, 305, 700, 42113
_IPTC = 33723
_TEXTS = (269, _DESCRIPTION, 271, 272, 285, _SOFTWARE, 306, 315, 316, 33432)
"""Document and page name, description, make, model, software, date, artist, computer and copyright."""
_DIRECTORIES = (EXIF_DIRECTORY, GPS_DIRECTORY)
_INSTRUMENTS = {
    "is_svs": "Aperio",
    "is_bif": "Ventana",
    "is_fei": "FEI",
    "is_fluoview": "FluoView",
    "is_lsm": "Zeiss LSM",
    "is_metaseries": "MetaSeries",
    "is_micromanager": "Micro-Manager",
    "is_ndpi": "Hamamatsu",
    "is_philips": "Philips",
    "is_qpi": "PerkinElmer",
    "is_scanimage": "ScanImage",
    "is_scn": "Leica",
    "is_sem": "Zeiss SEM",
    "is_sis": "Olympus SIS",
    "is_stk": "MetaMorph",
    "is_tvips": "TVIPS",
}
"""Makers whose own text or tags state the pixels' number and size, by tifffile's test for each."""
_FINEST_PRINT_DPI = 2400


class _Resolution(NamedTuple):
    """A measured resolution as it was stored, so that it goes back in the same unit."""

    density: Pair
    unit: int


def read_metadata(page: tifffile.TiffPage, data: bytes, warn: Warn) -> Metadata:
    tags, bits = page.tags, page.bitspersample
    density = (_fraction(tags.valueof(282)), _fraction(tags.valueof(283)))
    unit = int(page.resolutionunit) if page.resolutionunit in list(RESUNIT) else RESUNIT.NONE.value
    dpi = to_dpi(*density, unit)
    instrument = next((name for test, name in _INSTRUMENTS.items() if getattr(page, test)), None)
    extras = [("", Bands(page.photometric, page.extrasamples)), *read_extras(page, data, warn)]
    if instrument:
        extras.append((f"{instrument} metadata", None))
    if measured := all(density) and _is_measured(page, density, dpi, instrument):
        extras.append(("", _Resolution(density, unit)))
    # Measurements stay as they are, and 9 to 15 bits always are. Grey levels are scaled, as all readers do.
    scaled = bits in range(1, 8) and page.photometric != PHOTOMETRIC.PALETTE and not holds_data(page)
    metadata = describe(
        _gather_exif(page, data, instrument, warn),
        _xmp_of(page),
        dpi,
        icc=page.iccprofile if isinstance(page.iccprofile, bytes) else None,
        extras=tuple(extras),
        bits=bits if scaled else None,
        used_bits=_used_bits(page),
        no_data=read_no_data(page, warn),
        measured=measured,
        placement=Transform((page.imagelength, page.imagewidth), (page.imagelength, page.imagewidth)),
    )
    tag = tags.valueof(ORIENTATION)  # which is the page's own, and comes before XMP's
    is_valid = isinstance(tag, int) and 1 <= tag <= 8
    return replace(metadata, orientation=int(tag), orientation_tag="EXIF") if is_valid else metadata


def holds_data(page: tifffile.TiffPage) -> bool:
    """Whether its values are measurements or classes, and not shades to look at."""
    return any(code in page.tags for code in (_NO_DATA, *GEO_TAGS))


def arguments_for(frame: Frame, big: bool, warn: Warn) -> dict[str, Any]:
    """Arguments for tifffile. It will not write pointers to directories, so stand-ins keep their places."""
    metadata = frame.metadata
    exif, damaged = unpack_exif(metadata.exif)
    if damaged:
        warn("part of the EXIF data was dropped, because it is damaged")
    texts = {
        code: field.body.rstrip(b"\0")
        for code in _TEXTS
        if isinstance(field := exif.get(code), Field)
        and field.kind in (ASCII, DATATYPE.BYTE, DATATYPE.UNDEFINED)
    }
    arguments: dict[str, Any] = {
        "description": texts.pop(_DESCRIPTION, None),
        "software": texts.pop(_SOFTWARE, False),
        "iccprofile": metadata.icc,
        "resolution": metadata.dpi,
    }
    tags: list[ExtraTag] = [(code, ASCII, 0, text) for code, text in texts.items()]
    tags += [
        (_stand_in(code), DATATYPE.LONG8 if big else DATATYPE.LONG, 1, 0)
        for code in _DIRECTORIES
        if exif.get(code)
    ]
    if metadata.orientation != 1:
        tags.append((ORIENTATION, SHORT, 1, metadata.orientation))
    if metadata.xmp:
        tags.append((_XMP, DATATYPE.BYTE, len(metadata.xmp), metadata.xmp))
    if metadata.used_bits and frame.pixels.dtype == "uint16" and frame.pixels.max() <= frame.full_scale:
        samples = math.prod(frame.pixels.shape[2:])
        tags.append((_MAX_SAMPLE, SHORT, samples, [frame.full_scale] * samples))
    placement = frame.known_placement
    for noun, value in metadata.extras:
        if noun == MASK and frame.valid is not None:
            continue  # it is a page of its own
        if noun == IPTC:
            tags.append((_IPTC, DATATYPE.UNDEFINED, len(value), value))
        elif noun == NO_DATA and metadata.no_data is not None:
            tags.append((_NO_DATA, ASCII, 0, repr(metadata.no_data)))
        elif isinstance(value, Geography) and placement:
            tags += geography_tags(value, placement, math.prod(frame.pixels.shape[2:]), warn)
        elif isinstance(value, _Resolution) and placement:
            arguments.update(resolution=placement.density(value.density), resolutionunit=value.unit)
        elif value is None or isinstance(value, Geography):
            warn(f"the {noun} was dropped, because it does not fit the new pixels")
    if not all(2**-32 < each < 2**32 for each in arguments["resolution"] or ()):
        warn("the resolution was dropped, because TIFF cannot hold it")
        arguments.update(resolution=None, resolutionunit=None)
    return {**arguments, "extratags": tags}


def attach_directories(buffer: io.BytesIO, pages: Sequence[Metadata]) -> None:
    """Append each page's EXIF and GPS directories to a written file, and point its stand-ins at them."""
    if not any(metadata.exif for metadata in pages):
        return
    buffer.seek(0)
    with tifffile.TiffFile(buffer, is_ome=False) as file:
        big, pointer_size = file.is_bigtiff, file.tiff.offsetsize
        written = [page.aspage().tags for page in file.pages if not page.aspage().is_mask]
    for metadata, tags in zip(pages, written, strict=True):
        for code, directory in unpack_exif(metadata.exif)[0].items():
            if not isinstance(directory, dict) or (stand_in := tags.get(_stand_in(code))) is None:
                continue
            buffer.write(bytes(buffer.seek(0, io.SEEK_END) % 2))
            start = buffer.tell()
            buffer.write(pack_directory(directory, start, big))
            buffer.seek(stand_in.offset)
            buffer.write(code.to_bytes(2, "little"))
            buffer.seek(stand_in.valueoffset)
            buffer.write(start.to_bytes(pointer_size, "little"))


def _stand_in(code: int) -> int:
    """A tag that sorts into the same place."""
    return code - 1


def _fraction(value: Any) -> float:
    match value:
        case (int(numerator), int(denominator)):
            return max(numerator / (denominator or 1), 0)
    return 0


def _is_measured(page: tifffile.TiffPage, density: Pair, dpi: Pair | None, instrument: str | None) -> bool:
    """Whether the resolution is the size of what was pictured, and not a size to print it at."""
    first = page.parent.pages.first
    if dpi and is_placeholder_dpi(dpi):
        return False
    if dpi is None:  # no unit: ImageJ names it in the description, and 1 is what is written for none
        return density != (1, 1) or (first.is_imagej and "\nunit=" in first.description)
    metric = page.resolutionunit != RESUNIT.INCH
    return bool(metric or instrument or first.is_ome or first.is_imagej or max(dpi) > _FINEST_PRINT_DPI)


def _used_bits(page: tifffile.TiffPage) -> int | None:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return None
    if page.dtype != "uint16":
        return 1 if page.bitspersample == 1 and holds_data(page) else None
    top = page.tags.valueof(_MAX_SAMPLE)
    top = top[0] if isinstance(top, tuple) and top else top
    stated = (
        bits
        for bits in range(9, 16)
        if bits == page.bitspersample or (isinstance(top, int) and top == 2**bits - 1)
    )
    return next(stated, None)


def read_no_data(page: tifffile.TiffPage, warn: Warn) -> float | None:
    if (text := page.tags.valueof(_NO_DATA)) is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        return int(text)  # which a float would round, in 64 bits
    try:
        return float(text.replace(",", "."))
    except (AttributeError, TypeError, ValueError):
        warn("the no-data value is not a number, so every value is taken for data")
        return None


def read_extras(page: tifffile.TiffPage, data: bytes, warn: Warn) -> Iterator[tuple[str, Any]]:
    """A value of None cannot be written back from here."""
    if any(code in page.tags for code in GEO_TAGS):
        try:
            yield GEOREFERENCING, read_georeferencing(page, data)
        except (TypeError, ValueError):
            warn("the georeferencing was dropped, because it is damaged")
    if (numbers := page.tags.valueof(RPC)) is not None:
        is_whole = isinstance(numbers, tuple) and len(numbers) == RPC_LENGTH
        yield "RPC camera model", CameraModel(numbers) if is_whole else None
    if _NO_DATA in page.tags:
        yield NO_DATA, None
    for noun, code in (IPTC, _IPTC), (GDAL_ITEMS, GDAL_METADATA):
        if (tag := page.tags.get(code)) is not None and tag.valuebytecount:
            body = data[tag.valueoffset : tag.valueoffset + tag.valuebytecount]
            yield noun, body if noun == IPTC else GdalItems(body, page.samplesperpixel)


def _xmp_of(page: tifffile.TiffPage) -> bytes | None:
    xmp = page.tags.valueof(_XMP)
    return xmp.encode() if isinstance(xmp, str) else xmp if isinstance(xmp, bytes) else None


def _gather_exif(page: tifffile.TiffPage, data: bytes, instrument: str | None, warn: Warn) -> bytes | None:
    codes = {code for code in (*_TEXTS, *_DIRECTORIES) if code in page.tags}
    if instrument or page.is_shaped or page.is_imagej or page.is_ome:  # their descriptions state the old size
        codes.discard(_DESCRIPTION)
    if instrument or page.software == "tifffile.py":  # by which readers would look for the maker's metadata
        codes.discard(_SOFTWARE)
    if not codes:
        return None
    reader = TagReader(data)
    tags = reader.read(page.offset, tuple(codes))
    if reader.damaged:
        warn("part of the EXIF data was dropped, because it is damaged")
    return pack_exif(tags)
