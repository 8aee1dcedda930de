"""WebP, through Pillow, which codes each frame; the chunks around them are handled here."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from PIL import Image

from preshape.errors import Warn
from preshape.io.picture.exif import EXIF_PREFIX
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Frame, Metadata, Picture
from preshape.io.picture.pillow import frames_of, image_of, metadata_of, open_image, save

_FILE_HEADER, _FRAME_HEADER = 12, 16
_HAS_ANIMATION, _HAS_XMP, _HAS_EXIF, _HAS_ALPHA, _HAS_ICC = 2, 4, 8, 16, 32
_REPLACES = b"\2"
# `exact` keeps the colour under transparent pixels. `method` and `quality` are effort: the defaults take
# three times as long, for 3% fewer bytes of a photograph.
_LOSSLESS = {"lossless": True, "exact": True, "method": 1, "quality": 30}


def decode(data: bytes, options: DecodeOptions) -> Picture:
    if data[12:16] == b"VP8X":  # the decoder sets its canvas aside as it opens
        width, height = (int.from_bytes(data[place : place + 3], "little") + 1 for place in (24, 27))
        options.require_room(height * width, 8)
    image = open_image(data, "WebP", options)
    kinds = {kind for kind, _ in _split(data, _FILE_HEADER)}
    frames = tuple(frames_of(image, _metadata_of(image, options.warn, lossless=b"VP8 " not in kinds)))
    if b"ANMF" not in kinds:
        return Picture((replace(frames[0], duration=None),))
    return Picture(frames, plays=image.info["loop"])


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    first = picture.frames[0]
    icc, exif, xmp = first.metadata.icc, first.metadata.exif, first.metadata.xmp
    if len(picture.frames) == 1:
        return _encode_still(first, quality, icc_profile=icc, exif=exif, xmp=xmp)

    # libwebp's animation encoder would merge equal frames.
    extent = b"".join((side - 1).to_bytes(3, "little") for side in reversed(first.size))
    present = {_HAS_ICC: icc, _HAS_ALPHA: first.has_alpha, _HAS_EXIF: exif, _HAS_XMP: xmp}
    flags = _HAS_ANIMATION + sum(flag for flag, value in present.items() if value)
    chunks = [
        (b"VP8X", struct.pack("<I", flags) + extent),
        (b"ICCP", icc),
        (b"ANIM", struct.pack("<4xH", min(picture.plays, 0xFFFF))),
    ]
    for frame in picture.frames:
        still = _split(_encode_still(frame, quality), _FILE_HEADER)
        coded = b"".join(_chunk(kind, body) for kind, body in still if kind != b"VP8X")
        duration = min(round(frame.duration or 0), 2**24 - 1).to_bytes(3, "little")
        chunks.append((b"ANMF", bytes(6) + extent + duration + _REPLACES + coded))
    chunks += [(b"EXIF", exif), (b"XMP ", xmp)]
    return _chunk(b"RIFF", b"WEBP" + b"".join(_chunk(kind, body) for kind, body in chunks if body))


def _metadata_of(image: Image.Image, warn: Warn, **others: Any) -> Metadata:
    irregular = getattr(image, "is_animated", False) or image.info.get("exif", b"").startswith(EXIF_PREFIX)
    return metadata_of(image, warn, tag="irregular EXIF" if irregular else "EXIF", **others)


def _encode_still(frame: Frame, quality: int | None, **tags: bytes | None) -> bytes:
    return save(image_of(frame), "WebP", **(_LOSSLESS if quality is None else {"quality": quality}), **tags)


def _split(data: bytes, place: int) -> Iterator[tuple[bytes, bytes]]:
    """The chunks from `place` on; those inside an animation's frame follow that frame."""
    while place + 8 <= len(data):
        kind, length = struct.unpack_from("<4sI", data, place)
        yield kind, data[place + 8 : place + 8 + length]
        place += 8 + (_FRAME_HEADER if kind == b"ANMF" else length + length % 2)


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2)
