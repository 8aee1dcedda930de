"""AVIF. Pillow has the metadata and the timing but only 8 bits; imagecodecs has 10 and 12."""

import re
from dataclasses import replace

import numpy as np
from PIL import Image

from preshape.errors import FileError, Warn
from preshape.io.picture.color import fill_16_bits, round_to, to_depth, widen
from preshape.io.picture.exif import EXIF_PREFIX, ORIENTATION, code_point_chunks
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import MODE_BY_CHANNELS, Frame, Metadata, Picture
from preshape.io.picture.pillow import (
    frames_of,
    image_of,
    metadata_of,
    open_image,
    save,
)
from preshape.io.picture.tags import pack_exif, unpack_exif

_CONFIGURATION = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20
_COLOR_SPACE = re.compile(rb"(?<=colrnclx)\0(.)\0(.)", re.DOTALL)
_EXIF_ITEM = re.compile(rb"(infe.{8,10}?)Exif", re.DOTALL)
_TIMES = re.compile(rb"((?:mv|tk|md)hd\x01...).{16}", re.DOTALL)
_SPEED = 6


class _PackedExif(Image.Exif):
    """Pillow takes the orientation out for the container. The rest it would rebuild, and spoil text in it."""

    def __init__(self, metadata: Metadata, warn: Warn) -> None:
        super().__init__()
        tags, damaged = unpack_exif(metadata.exif)
        if damaged:
            warn("part of the EXIF data was dropped, because it is damaged")
        tags.pop(ORIENTATION, None)
        self._packed = pack_exif(tags)
        self.update({ORIENTATION: metadata.orientation, **dict.fromkeys(tags, 0)})

    def tobytes(self, offset: int = 8) -> bytes:
        return EXIF_PREFIX + self._packed if self._packed else b""


def decode(data: bytes, options: DecodeOptions) -> Picture:
    try:
        image = open_image(data, "AVIF", options)
    except (FileError, RuntimeError, ValueError):
        data, hidden = _EXIF_ITEM.subn(rb"\1skip", data, count=1)
        if not hidden:
            raise
        image = open_image(data, "AVIF", options)
        options.warn("the EXIF data was dropped, because it is damaged")
    boxes = data[: max(data.find(b"mdat", data.find(b"av1C")), 0) or None]  # up to the coded pixels
    flags = match[1][0] if (match := _CONFIGURATION.search(boxes)) else 0
    bits = None if not flags & _HIGH_DEPTH else 12 if flags & _TWELVE_BITS else 10
    space = _COLOR_SPACE.search(boxes)
    color_chunks = code_point_chunks(space[1][0], space[2][0]) if space else ()
    frames = list(frames_of(image, metadata_of(image, options.warn, bits=bits, color_chunks=color_chunks)))
    if bits:
        import imagecodecs

        deep = widen(imagecodecs.avif_decode(data), bits).reshape(len(frames), *frames[0].size, -1)
        mode = MODE_BY_CHANNELS[deep.shape[3]]
        planes = deep[..., 0] if mode == "gray" else deep
        frames = [
            replace(frame, pixels=pixels, mode=mode) for frame, pixels in zip(frames, planes, strict=True)
        ]
    return Picture(tuple(frames) if len(frames) > 1 else (replace(frames[0], duration=None),))


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    first = picture.frames[0]
    metadata = first.metadata
    if len(picture.frames) > 1 and picture.plays:
        warn("the animation now repeats for ever, because a count cannot be written to AVIF")
    # A lost profile, turn or timing shows more than lost depth.
    needs_pillow = len(picture.frames) > 1 or metadata.icc or metadata.orientation != 1
    if first.pixels.dtype == np.uint16 and not needs_pillow:
        data = _encode_deep(fill_16_bits(first), quality, warn)
    else:
        image, *others = (image_of(to_depth(frame, 8, warn)) for frame in picture.frames)
        data = save(
            image,
            "AVIF",
            quality=quality,
            speed=_SPEED,
            subsampling="4:0:0" if first.mode == "gray" else "4:2:0" if metadata.subsampled else "4:4:4",
            save_all=True,
            append_images=others,
            duration=[round(frame.duration or 0) for frame in picture.frames],
            icc_profile=metadata.icc,
            exif=_PackedExif(metadata, warn),
            xmp=metadata.xmp,
        )
    if len(picture.frames) > 1:
        data = _without_times(data)
    if code_points := dict(metadata.color_chunks).get(b"cICP"):  # neither library can set them for all depths
        boxes, marker, coded = data.partition(b"mdat")
        data = (
            _COLOR_SPACE.sub(lambda _: bytes([0, code_points[0], 0, code_points[1]]), boxes) + marker + coded
        )
    return data


def _without_times(data: bytes) -> bytes:
    """libavif stamps an animation with the time of writing, and equal pixels must give equal bytes."""
    boxes, marker, coded = data.partition(b"mdat")
    return _TIMES.sub(lambda match: match[1] + bytes(16), boxes) + marker + coded


def _encode_deep(frame: Frame, quality: int | None, warn: Warn) -> bytes:
    import imagecodecs

    bits = 10 if frame.metadata.bits == 10 else 12
    if frame.metadata.bits != bits:
        warn("16-bit values were scaled to 12 bits; write .png or .tiff to keep them")
    if frame.metadata.exif or frame.metadata.xmp:
        warn("the EXIF and XMP data were dropped, because they cannot be written to an AVIF of over 8 bits")
    values = round_to(frame.pixels * np.float32((2**bits - 1) / 0xFFFF), np.uint16)
    return bytes(
        imagecodecs.avif_encode(np.ascontiguousarray(values), quality, speed=_SPEED, bitspersample=bits)
    )
