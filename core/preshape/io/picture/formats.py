"""The table of formats. Each has a module of its name, which is a `Codec`, imported when used."""

import functools
import importlib
import re
from dataclasses import dataclass
from typing import Protocol, cast

from preshape.errors import Warn
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Mode, Picture
from preshape.loading import loading
from preshape.paths import extension_of

DEFAULT_QUALITY = 95
SIGNATURE_LENGTH = 64


class Codec(Protocol):
    def decode(self, data: bytes, options: DecodeOptions) -> Picture:
        """The frames as stored, not yet turned."""

    def encode(self, picture: Picture, quality: int | None, warn: Warn) -> bytes:
        """`picture` has only what the format holds. No `quality` means lossless. Not for one only read."""


@dataclass(frozen=True)
class Format:
    name: str
    extensions: tuple[str, ...]
    signature: bytes
    """A pattern that the file begins with."""
    modes: tuple[Mode, ...] = ()
    max_side: int = 0
    depth: int | None = 8
    """The bits of its widest unsigned integer; None where it holds any dtype."""
    holds: tuple[str, ...] = ()
    """Of `frames`, `timing`, `palette alpha`, `key`, `icc`, `exif`, `xmp`, `dpi` and PNG's colour chunks."""
    lossy: bool = False
    substitute: str | None = None
    """For a format that is only read, the extension that is written in its place."""


_COMMON: tuple[Mode, ...] = ("gray", "gray+alpha", "rgb", "rgba")
_TAGS = ("icc", "exif", "xmp")
_ANIMATION = ("frames", "timing")
FORMATS = (
    Format(
        "JPEG",
        ("jpg", "jpeg", "jpe", "jfif"),
        rb"\xff\xd8\xff",
        ("gray", "rgb", "cmyk"),
        65_500,
        holds=(*_TAGS, "dpi"),
        lossy=True,
    ),
    Format(
        "PNG",
        ("png", "apng"),
        rb"\x89PNG\r\n\x1a\n",
        (*_COMMON, "palette"),
        2**31 - 1,
        depth=16,
        holds=(*_TAGS, *_ANIMATION, "dpi", "palette alpha", "key", "gAMA", "cHRM", "cICP"),
    ),
    Format(
        "TIFF",
        ("tif", "tiff"),
        rb"II[*+]\0|MM\0[*+]",
        (*_COMMON, "palette", "cmyk", "bands"),
        2**32 - 1,
        depth=None,
        holds=(*_TAGS, "dpi", "frames"),
    ),
    Format(
        "WebP", ("webp",), rb"RIFF....WEBP", ("rgb", "rgba"), 16_383, holds=_TAGS + _ANIMATION, lossy=True
    ),
    Format(
        "GIF", ("gif",), rb"GIF8[79]a", (*_COMMON, "palette"), 65_535, holds=(*_ANIMATION, "palette alpha")
    ),
    Format(
        "BMP",
        ("bmp",),
        rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
        ("gray", "rgb", "palette"),
        2**31 - 1,
        holds=("dpi",),
    ),
    Format(
        "AVIF",
        ("avif",),
        rb"....ftyp(?:....)*?avi[fs]",
        ("gray", "rgb", "rgba"),
        32_768,
        depth=16,
        holds=(*_TAGS, *_ANIMATION, "cICP"),
        lossy=True,
    ),
    Format("HEIC", ("heic", "heif", "hif"), rb"....ftyp(?:....)*?(?:hei[cxms]|hev[cxms])", substitute="jpg"),
    Format("PNM", ("ppm", "pgm", "pbm", "pnm"), rb"P[1-6](?:\s+\d|\s*#)", substitute="png"),
    Format(
        "JPEG 2000",
        ("jp2", "j2k", "j2c", "jpc", "jpf", "jpx"),
        rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
        substitute="png",
    ),
)
_BY_NAME = {each.name: each for each in FORMATS}
_BY_EXTENSION = {extension: each for each in FORMATS if not each.substitute for extension in each.extensions}
_SIGNATURES = re.compile(b"|".join(b"(%s)" % each.signature for each in FORMATS), re.DOTALL)
SUBSTITUTE_EXTENSIONS = {
    "mpo": "jpg",  # a JPEG with others after it
    **{extension: each.substitute for each in FORMATS if each.substitute for extension in each.extensions},
}
"""From each extension that is only read to the one that is written in its place."""
WRITE_EXTENSIONS = frozenset(_BY_EXTENSION)
READ_EXTENSIONS = WRITE_EXTENSIONS | frozenset(SUBSTITUTE_EXTENSIONS)
LOSSY_EXTENSIONS = frozenset(extension for extension, each in _BY_EXTENSION.items() if each.lossy)


def format_of_content(data: bytes) -> Format | None:
    match = _SIGNATURES.match(data, 0, SIGNATURE_LENGTH)
    return FORMATS[match.lastindex - 1] if match and match.lastindex else None


def format_of_output(path: str, picture: Picture) -> Format | None:
    """By the extension; where that names no format, the one that the picture came in, or its substitute."""
    extension = extension_of(path)
    if named := _BY_EXTENSION.get(extension):
        return named
    if (source := _BY_NAME.get(picture.format or "")) is None or extension in SUBSTITUTE_EXTENSIONS:
        return None
    return _BY_EXTENSION[source.substitute] if source.substitute else source


@functools.cache
def load_codec(name: str) -> Codec:
    with loading:
        return cast(Codec, importlib.import_module(f"preshape.io.picture.{name.lower().replace(' ', '')}"))
