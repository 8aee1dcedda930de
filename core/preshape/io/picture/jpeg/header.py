"""What a JPEG says before its pixels, and the segments that say it."""

import functools
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from preshape.errors import FileError, Warn
from preshape.io.picture.exif import EXIF_PREFIX, describe, to_dpi
from preshape.io.picture.iptc import IPTC, unwrap_iptc, wrap_iptc
from preshape.io.picture.jpeg.segments import (
    COMMENT,
    FRAME_HEADERS,
    JFIF,
    LOSSLESS,
    PHOTOSHOP,
    PROFILE,
    SCAN,
    TAGS,
    segments,
)
from preshape.io.picture.model import Metadata, Mode, Size
from preshape.io.picture.tags import Field, unpack_exif

_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_MPO_PREFIX = b"MPF\0"
_MPO_ENTRIES, _MPO_ENTRY, _MPO_FURTHER_VIEW = 0xB002, 16, 2
_GAIN_MAP = re.compile(rb"(?i)gain_?map|hdrgm|21496")
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_LONGEST_BODY = 65_533
_MODES: dict[int, Mode] = {1: "gray", 3: "rgb", 4: "cmyk"}
_METADATA = frozenset([TAGS, PROFILE, PHOTOSHOP, COMMENT])
_SCAN_MARKER = bytes([0xFF, SCAN])
_LONGEST_REMEMBERED = 4096
_USUAL_HEADER = 1 << 17


class Header(NamedTuple):
    size: Size
    mode: Mode
    bits: int
    scalable: bool
    metadata: Metadata
    end: int
    warnings: tuple[str, ...]
    mpo: tuple[int, bytes, bytes] | None
    """Where the index of further pictures begins, the index, and the frame header to compare theirs with."""


def read_header(data: bytes, warn: Warn) -> Header:
    header = None
    if (scan := data.find(_SCAN_MARKER, 0, _LONGEST_REMEMBERED)) > 0:
        header = _remembered_header(data[: scan + 2 + int.from_bytes(data[scan + 2 : scan + 4])])
    if (header := header or _parse_header(data)) is None:
        raise FileError("cannot be read as JPEG: its header is damaged or cut short")
    for message in header.warnings:
        warn(message)
    if header.mpo and _has_further_views(data, *header.mpo):
        warn("only the first of the MPO's pictures was read")
    return header


def _parse_header(data: bytes) -> Header | None:
    jfif, frame_header, kind = b"", b"", 0
    others = []
    for marker, start, end in segments(data):
        if marker in _METADATA:
            others.append((marker, start, data[start:end]))
        elif marker == JFIF and data.startswith(b"JFIF\0", start):
            jfif = data[start:end][7:12]
        elif marker in FRAME_HEADERS:
            kind, frame_header = marker, data[start:end]
        elif marker == SCAN and len(frame_header) > 8 and end <= len(data):
            break
    else:
        return None
    bits, height, width, channels = struct.unpack_from(">BHHB", frame_header)
    if channels not in _MODES:
        raise FileError(f"is a JPEG of {channels} channels, which cannot be read")
    metadata = _plain_metadata(jfif, bits, channels == 3 and frame_header[7:8] != frame_header[10:11])
    warnings: list[str] = []
    mpo = None
    if others:
        metadata = _with_segments(metadata, others, warnings.append)
    for marker, start, body in others:
        if marker == PROFILE and body.startswith(_MPO_PREFIX):
            mpo = start, body, frame_header
    return Header((height, width), _MODES[channels], bits, kind != LOSSLESS, metadata, end, (*warnings,), mpo)


_remembered_header = functools.lru_cache(maxsize=64)(_parse_header)
"""A data set's files mostly begin with the same bytes, which take half as long as a small decode to parse."""


def metadata_segments(metadata: Metadata, warn: Warn) -> Iterator[tuple[int, bytes]]:
    if metadata.dpi and metadata.measured and not all(0.5 < each < 0xFFFF for each in metadata.dpi):
        warn("the physical size was dropped, because JPEG cannot hold it; write .tiff")
    elif metadata.dpi:
        across, down = (min(max(round(each), 1), 0xFFFF) for each in metadata.dpi)
        yield JFIF, b"JFIF\0" + struct.pack(">BBBHH2x", 1, 1, 1, across, down)
    for noun, prefix, body in (("EXIF", EXIF_PREFIX, metadata.exif), ("XMP", _XMP_PREFIX, metadata.xmp)):
        if body and len(prefix + body) > _LONGEST_BODY:
            warn(f"the {noun} data was dropped, because JPEG holds at most 64 kB of it")
        elif body:
            yield TAGS, prefix + body
    if metadata.icc:
        length = _LONGEST_BODY - len(_ICC_PREFIX) - 2
        starts = range(0, len(metadata.icc), length)
        if len(starts) > 255:
            warn("the ICC profile was dropped, because JPEG holds at most 16 MB of it")
            starts = range(0)
        for number, start in enumerate(starts, start=1):
            yield PROFILE, _ICC_PREFIX + bytes([number, len(starts)]) + metadata.icc[start : start + length]
    for noun, body in metadata.extras:
        yield (
            (PHOTOSHOP, (_PHOTOSHOP_PREFIX + wrap_iptc(body))[:_LONGEST_BODY])
            if noun == IPTC
            else (COMMENT, body)
        )


@functools.lru_cache(maxsize=64)
def _plain_metadata(density: bytes, bits: int, subsampled: bool) -> Metadata:
    unit, across, down = struct.unpack(">BHH", density) if len(density) == 5 else (0, 0, 0)
    dpi = to_dpi(across, down, unit + 1) if unit in (1, 2) else None
    return Metadata(dpi=dpi, bits=None if bits == 8 else bits, subsampled=subsampled)


def _with_segments(plain: Metadata, found: list[tuple[int, int, bytes]], warn: Warn) -> Metadata:
    exif, xmp, profile = [], None, []
    extras: list[tuple[str, Any]] = []
    for marker, _, body in found:
        if marker == TAGS and body.startswith(EXIF_PREFIX):
            exif.append(body.removeprefix(EXIF_PREFIX))
        elif marker == TAGS and body.startswith(_XMP_PREFIX):
            xmp = body.removeprefix(_XMP_PREFIX)
        elif marker == PROFILE and body.startswith(_ICC_PREFIX):
            profile.append(body.removeprefix(_ICC_PREFIX))
        elif marker == COMMENT:
            extras.append(("comment", body))
        elif marker == PHOTOSHOP and body.startswith(_PHOTOSHOP_PREFIX) and (captions := unwrap_iptc(body)):
            extras.append((IPTC, captions))
    profile = sorted(set(profile))
    if any(piece[1:2] != bytes([len(profile) % 256]) for piece in profile):  # each states how many there are
        warn("the ICC profile was dropped, because it is damaged")
        profile = []
    icc = b"".join(piece[2:] for piece in profile) or None
    return describe(
        b"".join(exif),
        xmp,
        plain.dpi,
        warn,
        icc=icc,
        extras=tuple(extras),
        bits=plain.bits,
        subsampled=plain.subsampled,
    )


def _has_further_views(data: bytes, start: int, body: bytes, frame_header: bytes) -> bool:
    """Whether an MPO's index lists pictures that are not previews or gain maps."""
    index = body.removeprefix(_MPO_PREFIX)
    entries = unpack_exif(index)[0].get(_MPO_ENTRIES)
    table = entries.body if isinstance(entries, Field) else b""
    for place in range(_MPO_ENTRY, len(table) - _MPO_ENTRY + 1, _MPO_ENTRY)[:8]:
        kind, _, offset = struct.unpack_from("<III" if index.startswith(b"II") else ">III", table, place)
        other = data[start + len(_MPO_PREFIX) + offset :][:_USUAL_HEADER]
        before, alike, _ = other.partition(frame_header[:6])  # the same depth, size and channels
        if kind >> 16 & 0xFF == _MPO_FURTHER_VIEW or (
            not kind & 0xFFFFFF and alike and not _GAIN_MAP.search(before)
        ):
            return True
    return False
