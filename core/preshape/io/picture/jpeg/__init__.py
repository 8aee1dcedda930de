"""JPEG, through simplejpeg and imagecodecs, which release the GIL and give Pillow's pixels."""

from collections.abc import Callable
from typing import Any

import imagecodecs
import simplejpeg
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.damage import damaged_pixels
from preshape.io.picture.color import widen
from preshape.io.picture.jpeg.damage import has_all_scans, has_hole, is_damaged, lacks_end_marker
from preshape.io.picture.jpeg.header import Header, metadata_segments, read_header
from preshape.io.picture.jpeg.segments import ADOBE, COMMENT, END_MARKER, JFIF, SCAN, segment, segments
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Frame, Metadata, Picture, Size

_DAMAGED = damaged_pixels("JPEG")
_BYTES_PER_PIXEL = {"gray": 1, "rgb": 3, "cmyk": 4}


def decode(data: bytes, options: DecodeOptions) -> Picture:
    header = read_header(data, options.warn)
    height, width = header.size
    options.require_room(height * width, _BYTES_PER_PIXEL[header.mode] * (1 if header.bits == 8 else 4))
    reduced = _reduced_size(header, options) if options.least_size and header.scalable else (0, 0)
    pixels = _decode_strictly(data, header, reduced)
    if pixels is None:
        pixels = _decode_irregular(data, header, reduced, options)
    elif has_hole(data, header.end):
        options.warn(_DAMAGED)
    frame = Frame(pixels, header.mode, metadata=header.metadata)
    return Picture((frame,), "JPEG", full_size=None if pixels.shape[:2] == header.size else header.size)


def decode_if_sound(data: bytes, header: Header) -> NDArray[Any] | None:
    """The pixels that `decode` would give, unless it would have to look at the file more closely."""
    return None if has_hole(data, header.end) else _decode_strictly(data, header, (0, 0))


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    (frame,) = picture.frames
    return encoder_like(frame, quality, warn)(frame.pixels)


def encoder_like(frame: Frame, quality: int | None, warn: Warn) -> "Callable[[NDArray[Any]], bytes]":
    """For any pixels of the frame's mode, to be stored with its metadata."""
    mode, added = frame.mode, list(metadata_segments(frame.metadata, warn))
    sampling = None if mode == "gray" else "420" if frame.metadata.subsampled else "444"

    def encode_pixels(pixels: Any) -> bytes:
        if mode == "cmyk":
            from preshape.io.picture.pillow import image_of, save

            data = save(image_of(Frame(pixels, mode)), "JPEG", quality=quality)
        else:  # simplejpeg's encoder takes a less exact transform below quality 96, whatever it is told
            data = bytes(imagecodecs.jpeg8_encode(pixels, quality, subsampling=sampling))
        if not added:
            return data
        jfif = data[2 : 4 + int.from_bytes(data[4:6])] if data[3] == JFIF else b""
        kept = b"" if added[0][0] == JFIF else jfif
        return b"".join([data[:2], kept, *(segment(*each) for each in added), data[2 + len(jfif) :]])

    return encode_pixels


def _reduced_size(header: Header, options: DecodeOptions) -> Size:
    """The least size at which the codec works at full speed and that is large enough, or zeros for full."""
    assert options.least_size
    height, width = header.size
    least_height, least_width = options.least_size(header.size, header.metadata)
    for factor in (8, 4, 2):
        if height >= least_height * factor and width >= least_width * factor:
            return -(-height // factor), -(-width // factor)
    return 0, 0


def _decode_strictly(data: bytes, header: Header, size: Size) -> NDArray[Any] | None:
    """None at any fault, harmless or not, and for what simplejpeg lacks, such as rare sampling factors."""
    if header.bits != 8 or header.mode == "cmyk":
        return None
    try:
        pixels: NDArray[Any] = simplejpeg.decode_jpeg(
            data, "RGB" if header.mode == "rgb" else "GRAY", min_height=size[0], min_width=size[1]
        )
    except ValueError:
        return None
    return pixels if header.mode == "rgb" else pixels[..., 0]


def _decode_irregular(data: bytes, header: Header, size: Size, options: DecodeOptions) -> NDArray[Any]:
    damaged = is_damaged(data)
    if lacks_end_marker(data):
        if damaged is False and has_all_scans(data):
            options.warn("the JPEG lacks its end marker, but its pixels are all there")
            data += END_MARKER
            if (pixels := _decode_strictly(data, header, size)) is not None:
                return pixels
        elif header.bits != 8:  # imagecodecs would accept it
            raise FileError("cannot be read as JPEG: the file is truncated")
    if header.bits != 8:
        pixels = widen(imagecodecs.jpeg8_decode(data), header.bits)
    else:
        from preshape.io.picture.pillow import frame_of, open_image

        pixels = frame_of(open_image(_without_metadata(data), "JPEG", options), Metadata()).pixels
    if damaged:
        options.warn(_DAMAGED)
    return pixels


def _without_metadata(data: bytes) -> bytes:
    """Pillow refuses a picture for some faults in its metadata. JFIF and Adobe's segment name its colours."""
    parts = [data[:2]]
    for marker, start, end in segments(data):
        if marker == SCAN:
            parts.append(data[start - 4 :])
            break
        if not JFIF <= marker <= COMMENT or (marker in (JFIF, ADOBE) and end - start >= 12):
            parts.append(data[start - 4 : end])
    return b"".join(parts)
