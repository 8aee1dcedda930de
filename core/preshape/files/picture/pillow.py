"""Between Pillow's images and frames, for the codecs that use it."""

import io
import struct
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from preshape.errors import FileError, Warn
from preshape.files.picture.color import padded_palette
from preshape.files.picture.exif import describe
from preshape.files.picture.limits import Request
from preshape.files.picture.model import Frame, Metadata, Mode

# `Request.admit` is the limit, and what matters of Pillow's remarks is told as an error or a warning of ours.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\.")

_PILLOW_MODES = {
    "gray": "L",
    "gray+alpha": "LA",
    "rgb": "RGB",
    "rgba": "RGBA",
    "cmyk": "CMYK",
    "palette": "P",
}
_MODES: dict[str, Any] = {pillow: mode for mode, pillow in _PILLOW_MODES.items()}
_STRIP_PIXELS = 1 << 20
_BYTES_PER_PIXEL = 8


def open_image(data: bytes, name: str, request: Request) -> Image.Image:
    """The image, not yet decoded, once all its frames are known to be within the limits."""
    try:
        image = Image.open(io.BytesIO(data), formats=[name.upper()])
    except UnidentifiedImageError as error:
        raise FileError(f"cannot be read as {name}: its header is damaged or cut short") from error
    count = 1 if name in ("JPEG", "TIFF") else getattr(image, "n_frames", 1)
    request.admit(
        image.width * image.height * count, 2 if image.mode in ("1", "L", "P") else _BYTES_PER_PIXEL
    )
    return image


def metadata_of(image: Image.Image, **others: Any) -> Metadata:
    info = image.info
    dpi = info["dpi"] if all(info.get("dpi", [0])) else None
    return describe(info.get("exif"), info.get("xmp"), dpi, icc=info.get("icc_profile") or None, **others)


def frames_of(image: Image.Image, metadata: Metadata) -> Iterator[Frame]:
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        yield frame_of(image, metadata)


def frame_of(image: Image.Image, metadata: Metadata) -> Frame:
    """The frame that the image is at. 1-bit values become 0 and 255."""
    image.load()
    duration = image.info.get("duration")
    if image.mode not in _MODES:
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    palette = None
    if image.mode == "P":
        image = image.copy()
        image.apply_transparency()
        palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        palette = palette if (palette[:, 3] < 255).any() else palette[:, :3]
    return Frame(_pixels_of(image), _MODES[image.mode], palette, duration=duration, metadata=metadata)


def image_of(frame: Frame) -> Image.Image:
    """For a frame of 8 bits. A palette loses its alpha."""
    mode = _PILLOW_MODES[frame.mode]
    image = Image.frombuffer(mode, frame.size[::-1], np.ascontiguousarray(frame.pixels), "raw", mode, 0, 1)
    if frame.palette is not None:
        image.putpalette(padded_palette(frame)[:, :3].tobytes())
    return image


def save(image: Image.Image, name: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, name.upper(), **{key: value for key, value in options.items() if value is not None})
    return buffer.getvalue()


def parse_exif(load: Callable[[Image.Exif], None], codes: Collection[int] | None = None) -> Image.Exif:
    """The tags, or those of `codes`, in a form that Pillow writes back unchanged. Damaged EXIF gives none."""
    stored, kept = Image.Exif(), Image.Exif()

    def intact(code: int, value: Any) -> Any:
        if code in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop):
            return {inner: intact(inner, each) for inner, each in stored.get_ifd(code).items()}
        # Pillow reads text as Latin-1, and would write question marks for all but ASCII.
        return value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value

    try:
        load(stored)
        kept.update({code: intact(code, stored[code]) for code in stored if codes is None or code in codes})
        kept.tobytes()
    except (
        struct.error,
        SyntaxError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OSError,
        RecursionError,
    ):
        return Image.Exif()
    return kept


def exif_of(metadata: Metadata, warn: Warn) -> Image.Exif:
    exif = parse_exif(lambda into: into.load(metadata.exif or b""))
    if metadata.exif and not exif:
        warn("the EXIF data was dropped, because it is damaged or empty")
    return exif


def convert_pixels(frame: Frame, mode: Mode) -> NDArray[np.uint8]:
    return _pixels_of(image_of(frame).convert(_PILLOW_MODES[mode]))


def _pixels_of(image: Image.Image) -> NDArray[np.uint8]:
    """Strip by strip, because `np.asarray` holds two copies of what it is given."""
    width, height = image.size
    rows = max(_STRIP_PIXELS // width, 1)
    if height <= rows:
        return np.asarray(image)
    channels = len(image.getbands())
    pixels = np.empty((height, width, channels) if channels > 1 else (height, width), np.uint8)
    for top in range(0, height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return pixels
