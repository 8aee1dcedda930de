"""Which metadata an output keeps. By default, none that says where a photo was taken or with whose camera."""

import functools
import re
from dataclasses import replace
from typing import Any, Literal, get_args

from preshape.errors import Note, Warn, option
from preshape.io.picture.exif import without_xmp_fields
from preshape.io.picture.iptc import IPTC, datasets
from preshape.io.picture.model import MASK, NO_DATA, TEXT, Bands, Frame, Metadata
from preshape.io.picture.tags import GPS_DIRECTORY, Tags, pack_exif, unpack_exif

MetadataPolicy = Literal["safe", "all", "none"]
METADATA_POLICIES: tuple[MetadataPolicy, ...] = get_args(MetadataPolicy)

_PRIVATE_TAGS = {
    GPS_DIRECTORY,
    *(37500, 50740, 50341),  # maker notes, DNG's copy of them, and PrintIM
    *(42032, 42033, 42037, 50735, 65000, 65001),  # owner and serial numbers, in EXIF, DNG and Camera Raw
    *(700, 33723, 34377),  # XMP, IPTC and Photoshop's resources, where they are repeated inside EXIF
}
_PRIVATE_DATASETS = {(2, number) for number in (26, 27, 90, 92, 95, 100, 101, 188)}
"""The places, from country to street, and the owner."""
_PRIVATE_NAMES = (
    rb"\w{0,40}?(?i:gps|latitude|longt?itude|altitude|serial|makernote)\w{0,40}|\w{1,40}(?:Lat|Lon|Lng)"
    rb"|(?:Camera)?OwnerName|City|State|Country(?:Code)?|Location(?:Created|Shown)?"
)
"""In XMP, where each maker of drones has its own, and in the text that ImageMagick makes of EXIF."""
_PRIVATE_TEXT = re.compile(rb"(?:[\w-]+:)+(?:%s)\0" % _PRIVATE_NAMES)
_DROPPED = Note(
    "metadata that can give away a position, a serial number or an owner was dropped; "
    f"{option('metadata', 'all')} keeps it"
)


def apply_policy(frame: Frame, policy: MetadataPolicy, warn: Warn) -> Frame:
    old = frame.metadata
    if policy == "none":
        return replace(frame, metadata=_bare(old))
    if policy == "all" or not (old.exif or old.xmp or old.extras):
        return frame
    exif, xmp = old.exif and _safe_exif(old.exif), old.xmp and _safe_xmp(old.xmp)
    extras = tuple(filter(None, map(_safe_extra, old.extras)))
    is_same = len(extras) == len(old.extras) and all(a is b for a, b in zip(extras, old.extras, strict=True))
    if is_same and (exif, xmp) == (old.exif, old.xmp):
        return frame
    warn(_DROPPED)
    return replace(frame, metadata=replace(old, exif=exif, xmp=xmp, extras=extras))


def _bare(metadata: Metadata) -> Metadata:
    """Only that without which the values would be misread."""
    extras = tuple(
        each for each in metadata.extras if each[0] in (NO_DATA, MASK) or isinstance(each[1], Bands)
    )
    dropped: dict[str, Any] = dict.fromkeys(("icc", "dpi", "exif", "xmp", "world"))
    return replace(metadata, **dropped, color_chunks=(), measured=False, extras=extras)


@functools.lru_cache(4)  # a picture's tiles share it
def _safe_exif(exif: bytes) -> bytes | None:
    """Built anew, so that no byte is left of what goes, nor of what is too damaged to be looked at."""
    tags, damaged = unpack_exif(exif)
    safe = _safe_tags(tags)
    return exif if safe == tags and not damaged else pack_exif(safe, ">" if exif.startswith(b"MM") else "<")


def _safe_tags(tags: Tags) -> Tags:
    kept = ((code, value) for code, value in tags.items() if code not in _PRIVATE_TAGS)
    return {code: _safe_tags(value) if isinstance(value, dict) else value for code, value in kept}


@functools.lru_cache(4)
def _safe_xmp(xmp: bytes) -> bytes | None:
    is_utf8 = b"\0" not in xmp.rstrip(b"\0")  # no format allows another, and it could not be searched
    return without_xmp_fields(xmp, _PRIVATE_NAMES) if is_utf8 else None


def _safe_extra(extra: tuple[str, Any]) -> tuple[str, Any] | None:
    noun, value = extra
    if noun == IPTC:
        safe = b"".join(field for number, field in datasets(value) if number not in _PRIVATE_DATASETS)
        return extra if not value.removeprefix(safe).strip(b"\0") else (noun, safe) if safe else None
    return None if noun == TEXT and _PRIVATE_TEXT.match(value[1]) else extra
