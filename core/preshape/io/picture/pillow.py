"""Between Pillow's images and frames, for the codecs that use it."""

import importlib
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from preshape.errors import FileError, Warn, ignore
from preshape.io.picture.exif import describe
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Frame, Metadata, Mode

_PLUGINS = {
    "AVIF": ("AvifImagePlugin", "AvifImageFile"),
    "BMP": ("BmpImagePlugin", "BmpImageFile"),
    "GIF": ("GifImagePlugin", "GifImageFile"),
    "JPEG": ("JpegImagePlugin", "JpegImageFile"),
    "JPEG 2000": ("Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "PNG": ("PngImagePlugin", "PngImageFile"),
    "TIFF": ("TiffImagePlugin", "TiffImageFile"),
    "WebP": ("WebPImagePlugin", "WebPImageFile"),
}
_PILLOW_MODES = {
    "gray": "L",
    "gray+alpha": "LA",
    "rgb": "RGB",
    "rgba": "RGBA",
    "cmyk": "CMYK",
    "palette": "P",
}
_MODES: dict[str, Any] = {pillow: mode for mode, pillow in _PILLOW_MODES.items()}
_MODES |= dict.fromkeys(("I", "F", "I;16", "I;16L", "I;16B", "I;16N"), "gray")
_CONVERSIONS = {"1": "L", "La": "LA", "PA": "RGBA", "RGBa": "RGBA"}
"""For the modes that are none of ours. The rest become RGB."""
_STRIP_PIXELS = 1 << 20
_BYTES_PER_PIXEL = 8
_EXIF_ERRORS = (
    struct.error,
    SyntaxError,
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    OSError,
    RecursionError,
)


def open_header(file: BinaryIO, name: str) -> Image.Image:
    """Not by `Image.open`, whose pixel limit is a setting of the process and not of the call."""
    module, reader = _PLUGINS[name]
    try:
        image: Image.Image = getattr(importlib.import_module(f"PIL.{module}"), reader)(file)
    except SyntaxError as error:
        raise FileError(f"cannot be read as {name}: its header is damaged or cut short") from error
    return image


def open_image(data: bytes, name: str, options: DecodeOptions) -> Image.Image:
    """The image, not yet decoded, once all its frames are known to be within the limits."""
    image = open_header(io.BytesIO(data), name)
    count = 1 if name == "JPEG" else getattr(image, "n_frames", 1)
    options.require_room(
        image.width * image.height * count, 2 if image.mode in ("1", "L", "P") else _BYTES_PER_PIXEL
    )
    return image


def metadata_of(image: Image.Image, warn: Warn = ignore, **others: Any) -> Metadata:
    info = image.info
    dpi = info["dpi"] if all(0 < each < math.inf for each in info.get("dpi", [0])) else None
    xmp = info["xmp"].encode() if isinstance(info.get("xmp"), str) else info.get("xmp")
    return describe(info.get("exif"), xmp, dpi, warn, icc=info.get("icc_profile") or None, **others)


def frames_of(image: Image.Image, metadata: Metadata) -> Iterator[Frame]:
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        yield frame_of(image, metadata)


def frame_of(image: Image.Image, metadata: Metadata) -> Frame:
    """The frame that the image is at. 1-bit values become 0 and 255."""
    image.load()
    duration, clear = image.info.get("duration"), image.info.get("transparency")
    if image.mode not in _MODES:
        image = image.convert(_CONVERSIONS.get(image.mode, "RGB"))
    pixels, mode = _pixels_of(image), _MODES[image.mode]
    palette = _palette_of(image, clear, pixels) if mode == "palette" else None
    key = None
    if mode in ("gray", "rgb") and isinstance(clear, int | tuple):
        key = (clear,) * len(image.getbands()) if isinstance(clear, int) else clear
    return Frame(pixels, mode, palette, key, duration, metadata)


def _palette_of(image: Image.Image, clear: int | bytes | None, indices: NDArray[Any]) -> NDArray[np.uint8]:
    """`clear` is the one transparent index, or an alpha for each. Either may reach past the colours."""
    palette = np.array(image.getpalette("RGBA") or [], np.uint8).reshape(-1, 4)
    alphas = b"\xff" * clear + b"\0" if isinstance(clear, int) else clear or b""
    if len(palette) < max(len(alphas), 1):
        palette = Frame(indices, "palette", palette).padded_palette(len(alphas))
    palette[: len(alphas), 3] = np.minimum(palette[: len(alphas), 3], np.frombuffer(alphas, np.uint8))
    return palette if (palette[:, 3] < 255).any() else palette[:, :3]


def metadata_in_memory(image: Image.Image) -> Metadata:
    """For a caller's image, whose orientation is the one that Pillow's `exif_transpose` would obey."""
    image.load()  # Pillow turns a TIFF as it loads it
    metadata = metadata_of(image, bits=1 if image.mode == "1" else None)
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except _EXIF_ERRORS:
        return metadata
    return replace(metadata, orientation=int(orientation) if orientation in range(1, 9) else 1)


def image_of(frame: Frame) -> Image.Image:
    """For a frame of 8 bits. A palette loses its alpha."""
    mode = _PILLOW_MODES[frame.mode]
    image = Image.frombuffer(mode, frame.size[::-1], np.ascontiguousarray(frame.pixels), "raw", mode, 0, 1)
    if frame.palette is not None:
        image.putpalette(frame.padded_palette()[:, :3].tobytes())
    return image


def save(image: Image.Image, name: str, **options: Any) -> bytes:
    importlib.import_module(f"PIL.{_PLUGINS[name][0]}")  # or Pillow would import all its plugins
    buffer = io.BytesIO()
    image.save(buffer, name.upper(), **{key: value for key, value in options.items() if value is not None})
    return buffer.getvalue()


def convert_pixels(frame: Frame, mode: Mode) -> NDArray[np.uint8]:
    return _pixels_of(image_of(frame).convert(_PILLOW_MODES[mode]))


def _pixels_of(image: Image.Image) -> NDArray[Any]:
    """Strip by strip, because `np.asarray` holds two copies of what it is given."""
    width, height = image.size
    rows = max(_STRIP_PIXELS // max(width, 1), 1)
    if height <= rows:
        whole = np.asarray(image)
        return whole if whole.dtype.isnative else whole.astype(whole.dtype.newbyteorder("="))
    sample = np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((height, width, *sample.shape[2:]), sample.dtype.newbyteorder("="))
    for top in range(0, height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return pixels
