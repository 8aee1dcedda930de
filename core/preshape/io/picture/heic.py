"""HEIC, read only, through pillow-heif. It is an extra, because its wheels hold codecs under the GPL."""

import io
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from preshape.errors import FileError
from preshape.io.picture.color import divide_by_alpha, widen
from preshape.io.picture.exif import code_point_chunks, describe
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import MODE_BY_CHANNELS, Frame, Picture


def decode(data: bytes, options: DecodeOptions) -> Picture:
    file = _open(io.BytesIO(data))
    image = file[file.primary_index]
    info, (width, height) = image.info, image.size
    options.require_room(height * width, 8 if info["bit_depth"] == 8 else 24)
    if len(file) > 1:
        options.warn(f"only the primary one of the HEIC's {len(file):,} pictures was read")
    pixels = np.array(image)
    if pixels.shape[:2] != (height, width):
        raise FileError("cannot be read as HEIC: its pixels are not of the size that its header states")
    bits = info["bit_depth"] if pixels.dtype != np.uint8 else None
    pixels = widen(pixels, bits) if bits else pixels
    if image.premultiplied_alpha:
        divide_by_alpha(pixels, np.iinfo(pixels.dtype).max)
    space = info.get("nclx_profile") or {}
    metadata = describe(
        info.get("exif"),
        info.get("xmp"),
        None,
        options.warn,
        icc=info.get("icc_profile") or None,
        color_chunks=code_point_chunks(
            space.get("color_primaries", 2), space.get("transfer_characteristics", 2)
        ),
        bits=bits,
        subsampled=info.get("chroma") == 420,
    )
    mode = MODE_BY_CHANNELS[np.atleast_3d(pixels).shape[2]]
    # The decoder has turned it as the container says. The EXIF tag only repeats that.
    return Picture((Frame(pixels, mode, metadata=replace(metadata, orientation=1)),))


def _open(file: BinaryIO) -> Any:
    try:
        import pillow_heif
    except ImportError as error:
        raise FileError("is a HEIC picture; to read it, install the extra heic") from error
    return pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
