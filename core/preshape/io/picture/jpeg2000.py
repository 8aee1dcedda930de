"""JPEG 2000, read only. imagecodecs keeps any depth; Pillow decodes subsampled channels."""

import struct
from dataclasses import replace
from typing import NamedTuple

import imagecodecs
import numpy as np

from preshape.errors import FileError
from preshape.io.damage import Damage
from preshape.io.picture.color import widen
from preshape.io.picture.exif import describe
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.logs import capture_log
from preshape.io.picture.model import GEOREFERENCING, MODE_BY_CHANNELS, Frame, Metadata, Picture, Size

_CODESTREAM = b"\xff\x4f\xff\x51"
_SIZES = struct.Struct(">8x8IH")
_GEO_BOX = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_EXIF_BOX = b"JpgTiffExif->JP2"
_CMYK = 12
_DAMAGED = "cannot be read as JPEG 2000: its header is damaged or cut short"


class _Header(NamedTuple):
    size: Size
    channels: int
    bits: int
    subsampled: bool
    boxes: list[tuple[bytes, bytes]]


def decode(data: bytes, options: DecodeOptions) -> Picture:
    (height, width), channels, bits, subsampled, boxes = _read_header(data)
    options.require_room(height * width, 8 * max(channels, 3))
    color = dict(reversed(boxes)).get(b"colr", b"")
    if subsampled:
        from preshape.io.picture.pillow import frame_of, open_image

        pixels = frame_of(open_image(data, "JPEG 2000", options), Metadata()).pixels
    else:
        with capture_log("imagecodecs") as complaints:
            pixels = imagecodecs.jpeg2k_decode(data, planar=False, verbose=2)
        if complaints:
            options.warn(Damage(f"the JPEG 2000 data is damaged: {complaints[0].strip()[:200]!r}"))
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    is_cmyk = channels == 4 and color.startswith(b"\1") and int.from_bytes(color[3:7]) == _CMYK
    shallow = bits < 8 and pixels.dtype == np.uint8 and not subsampled and b"pclr" not in dict(boxes)
    uuids = {body[:16]: body[16:] for kind, body in boxes if kind == b"uuid"}
    has_geo = _GEO_BOX in uuids or any(kind == b"asoc" and b"gml." in body[:64] for kind, body in boxes)
    metadata = describe(
        uuids.get(_EXIF_BOX),
        uuids.get(_XMP_BOX),
        None,
        options.warn,
        icc=color[3:] if color[:1] in (b"\2", b"\3") else None,
        extras=((GEOREFERENCING, None),) if has_geo else (),
        bits=bits if shallow else None,
        used_bits=bits if 8 < bits < 16 and pixels.dtype == np.uint16 and not subsampled else None,
    )
    mode = "cmyk" if is_cmyk else MODE_BY_CHANNELS.get(channels, "bands")
    # No reader turns a JPEG 2000 picture by a tag.
    frame = Frame(widen(pixels, bits) if shallow else pixels, mode, metadata=replace(metadata, orientation=1))
    return Picture((frame,))


def _read_header(data: bytes) -> _Header:
    boxes, start = [], 0
    while not data.startswith(_CODESTREAM, start):
        length, kind = struct.unpack_from(">I4s", data, start) if start + 16 <= len(data) else (0, b"")
        body = start + (16 if length == 1 else 8)
        if kind in (b"jp2h", b"jp2c"):  # what they hold is read next
            start = body
            continue
        start += int.from_bytes(data[start + 8 : body]) if length == 1 else length
        if start < body:
            raise FileError(_DAMAGED)
        boxes.append((kind, data[body:start]))
    right, bottom, left, top, tile_width, tile_height, _, _, channels = _SIZES.unpack_from(data, start)
    first = start + _SIZES.size
    depths, *steps = (data[first + field : first + 3 * channels : 3] for field in range(3))
    size = bottom - top, right - left
    if not depths or min(*size, tile_width, tile_height) <= 0:
        raise FileError(_DAMAGED)
    # The decoder sets aside memory for every tile before it looks for them, and each takes 14 bytes at least.
    if (size[0] // tile_height) * (size[1] // tile_width) * 14 > len(data):
        raise FileError(_DAMAGED)
    return _Header(size, channels, (depths[0] & 0x7F) + 1, set(b"".join(steps)) != {1}, boxes)
