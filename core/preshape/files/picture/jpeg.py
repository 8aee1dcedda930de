"""JPEG, through simplejpeg and imagecodecs, which release the GIL and give Pillow's pixels."""

import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.files.picture.color import widen
from preshape.files.picture.exif import EXIF_PREFIX, describe, to_dpi
from preshape.files.picture.limits import DecodeOptions
from preshape.files.picture.model import Frame, Metadata, Mode, Picture, Size

_JFIF, _TAGS, _PROFILE, _PHOTOSHOP, _COMMENT, _SCAN = 0xE0, 0xE1, 0xE2, 0xED, 0xFE, 0xDA
_FRAME_HEADERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS = 0xC3
_NO_LENGTH = frozenset([0x00, 0x01, 0xFF, *range(0xD0, 0xDA)])
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_IPTC = re.compile(rb"8BIM\x04\x04\0\0(....)", re.DOTALL)
_DAMAGE = re.compile(r"Premature end|Corrupt JPEG data: (?!\d+ extraneous)")
_LONGEST_BODY = 65_533
_USUAL_HEADER = 1 << 17
_END = b"\xff\xd9"
_MODES: dict[int, Mode] = {1: "gray", 3: "rgb", 4: "cmyk"}


class _Header(NamedTuple):
    size: Size
    channels: int
    bits: int
    scalable: bool
    metadata: Metadata
    end: int


def read_size(file: BinaryIO) -> tuple[Size, int]:
    start = file.read(_USUAL_HEADER)
    try:
        header = _read_header(start)
    except FileError:
        header = _read_header(start + file.read())
    return header.size, header.metadata.orientation


def decode(data: bytes, options: DecodeOptions) -> Picture:
    header = _read_header(data)
    height, width = header.size
    options.require_room(height * width, header.channels * (1 if header.bits == 8 else 4))
    reduced = _reduced_size(header, options)
    if header.bits != 8:
        pixels = _decode_deep(data, header)
    elif header.channels == 4:  # simplejpeg leaves Adobe's inverted values as they are
        pixels = _decode_with_pillow(data, options)
    else:
        try:
            pixels = simplejpeg.decode_jpeg(
                data, "RGB" if header.channels == 3 else "GRAY", min_height=reduced[0], min_width=reduced[1]
            )
            pixels = pixels if header.channels == 3 else pixels[..., 0]
        except ValueError as error:
            # It refuses rare sampling factors, and stops at harmless faults such as stray bytes.
            pixels = _decode_with_pillow(data, options)
            if _DAMAGE.search(str(error)):
                options.warn("the JPEG data is damaged, so part of the picture may be wrong")
    frame = Frame(pixels, _MODES[header.channels], metadata=header.metadata)
    return Picture((frame,), full_size=None if frame.size == header.size else header.size)


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    (frame,) = picture.frames
    if frame.mode == "cmyk":
        from preshape.files.picture.pillow import image_of, save

        data = save(image_of(frame), "JPEG", quality=quality)
    else:  # simplejpeg's encoder takes a less exact transform below quality 96, whatever it is told
        sampling = None if frame.mode == "gray" else "420" if frame.metadata.subsampled else "444"
        data = bytes(
            imagecodecs.jpeg8_encode(np.ascontiguousarray(frame.pixels), quality, subsampling=sampling)
        )
    segments = [
        struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body
        for marker, body in _metadata_segments(frame.metadata, warn)
    ]
    if not segments:
        return data
    jfif = data[2 : 4 + int.from_bytes(data[4:6])] if data[3] == _JFIF else b""
    return b"".join([data[:2], b"" if frame.metadata.dpi else jfif, *segments, data[2 + len(jfif) :]])


def _read_header(data: bytes) -> _Header:
    exif, xmp, dpi, frame_header = b"", None, None, None
    profile, extras = [], []
    place = 2
    while (place := data.find(b"\xff", place)) >= 0 and place + 4 <= len(data):
        if (marker := data[place + 1]) in _NO_LENGTH:
            place += 1
            continue
        start, place = place + 4, place + 2 + (data[place + 2] << 8 | data[place + 3])
        if marker == _SCAN and frame_header:
            kind, body = frame_header
            bits, height, width, channels = struct.unpack_from(">BHHB", body)
            if channels not in _MODES:
                raise FileError(f"is a JPEG of {channels} channels, which cannot be read")
            metadata = describe(
                exif,
                xmp,
                dpi,
                icc=b"".join(piece[2:] for piece in sorted(profile)) or None,
                extras=tuple(extras),
                bits=None if bits == 8 else bits,
                subsampled=channels == 3 and body[7] != body[10],
            )
            return _Header((height, width), channels, bits, kind != _LOSSLESS, metadata, place)
        body = data[start:place]
        if marker in _FRAME_HEADERS:
            frame_header = marker, body
        elif marker == _JFIF and body.startswith(b"JFIF\0") and len(body) >= 12:
            unit, across, down = struct.unpack_from(">BHH", body, 7)
            dpi = to_dpi(across, down, unit + 1)
        elif marker == _TAGS and body.startswith(EXIF_PREFIX):
            exif += body.removeprefix(EXIF_PREFIX)
        elif marker == _TAGS and body.startswith(_XMP_PREFIX):
            xmp = body.removeprefix(_XMP_PREFIX)
        elif marker == _PROFILE and body.startswith(_ICC_PREFIX):
            profile.append(body.removeprefix(_ICC_PREFIX))
        elif marker == _COMMENT:
            extras.append(("comment", (marker, body)))
        elif marker == _PHOTOSHOP and body.startswith(_PHOTOSHOP_PREFIX) and (captions := _captions(body)):
            extras.append(("IPTC data", (marker, captions)))
    raise FileError("cannot be read as JPEG: its header is damaged or cut short")


def _reduced_size(header: _Header, options: DecodeOptions) -> Size:
    """The least size at which the codec works at full speed and that is large enough, or zeros for full."""
    if options.least_size is None or not header.scalable:
        return 0, 0
    height, width = header.size
    least_height, least_width = options.least_size(header.size, header.metadata.orientation)
    for factor in (8, 4, 2):
        if height >= least_height * factor and width >= least_width * factor:
            return -(-height // factor), -(-width // factor)
    return 0, 0


def _decode_with_pillow(data: bytes, options: DecodeOptions) -> NDArray[Any]:
    from preshape.files.picture.pillow import frame_of, open_image

    return frame_of(open_image(data, "JPEG", options), Metadata()).pixels


def _decode_deep(data: bytes, header: _Header) -> NDArray[Any]:
    if data.find(_END, header.end) < 0:  # imagecodecs would accept it
        raise FileError("cannot be read as JPEG: the file is truncated")
    return widen(imagecodecs.jpeg8_decode(data), header.bits)


def _captions(resources: bytes) -> bytes | None:
    """Photoshop's IPTC block. Its other resources, such as paths and a thumbnail, fit the old pixels."""
    if not (match := _IPTC.search(resources)):
        return None
    end = match.end() + int.from_bytes(match[1])
    return _PHOTOSHOP_PREFIX + resources[match.start() : end] if end <= len(resources) else None


def _metadata_segments(metadata: Metadata, warn: Warn) -> Iterator[tuple[int, bytes]]:
    if metadata.dpi:
        across, down = (min(max(round(each), 1), 0xFFFF) for each in metadata.dpi)
        yield _JFIF, b"JFIF\0" + struct.pack(">BBBHH2x", 1, 1, 1, across, down)
    for noun, prefix, body in (("EXIF", EXIF_PREFIX, metadata.exif), ("XMP", _XMP_PREFIX, metadata.xmp)):
        if body and len(prefix + body) > _LONGEST_BODY:
            warn(f"the {noun} data was dropped, because JPEG holds at most 64 kB of it")
        elif body:
            yield _TAGS, prefix + body
    if metadata.icc:
        length = _LONGEST_BODY - len(_ICC_PREFIX) - 2
        starts = range(0, len(metadata.icc), length)
        for number, start in enumerate(starts, start=1):
            yield _PROFILE, _ICC_PREFIX + bytes([number, len(starts)]) + metadata.icc[start : start + length]
    yield from (segment for _, segment in metadata.extras)
