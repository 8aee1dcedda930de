"""BMP, through Pillow."""

from dataclasses import replace

from preshape.errors import Warn
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Picture
from preshape.io.picture.pillow import frame_of, image_of, metadata_of, open_image, save


def decode(data: bytes, options: DecodeOptions) -> Picture:
    image = open_image(data, "BMP", options)
    return Picture((frame_of(image, metadata_of(image, bits=1 if image.mode == "1" else None)),))


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    (frame,) = picture.frames
    if frame.palette is not None:  # Pillow takes a palette of just black and white for a 1-bit file
        frame = replace(frame, palette=frame.padded_palette(3))
    image = image_of(frame)
    if frame.metadata.bits == 1 and frame.narrow_levels() is not None:
        image = image.convert("1")
    return save(image, "BMP", dpi=frame.metadata.dpi)
