"""Netpbm's PBM, PGM and PPM, read only. They are bare samples, which Pillow would cut to 8 bits in colour."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.damage import Damage
from preshape.io.picture.color import round_to
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Frame, Metadata, Picture

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_HEADER = re.compile(rb"\s*+P(?:([14])%s%s|([2356])%s%s%s)(?:#[^\r\n]*+)?\s" % ((_NUMBER,) * 5))
_COMMENT = re.compile(rb"#[^\r\n]*")
_TRUNCATED = "cannot be read as PNM: the file is truncated"


def decode(data: bytes, options: DecodeOptions) -> Picture:
    return Picture(tuple(_frames(data, options)))


def _read_header(data: bytes, place: int) -> tuple[int, int, int, int, int]:
    """The kind, the height, the width, the value of white, and where the samples begin."""
    match = _HEADER.match(data, place)
    kind, width, height, top, *_ = [*map(int, filter(None, match.groups())), 1] if match else [0] * 4
    if not (match and width and height and 0 < top < 2**16):
        raise FileError("cannot be read as PNM: its header is damaged or cut short")
    return kind, height, width, top, match.end()


def _frames(data: bytes, options: DecodeOptions) -> Iterator[Frame]:
    place = pixels = 0
    while not place or _HEADER.match(data, place):  # one picture may follow another
        kind, height, width, top, place = _read_header(data, place)
        shape = (height, width, 3) if kind in (3, 6) else (height, width)
        pixels += height * width
        options.require_room(pixels, len(shape) * (4 if kind > 3 else 16))
        count = height * (-(-width // 8) if kind == 4 else width * (3 if kind in (3, 6) else 1))
        if kind > 3:
            dtype = np.dtype(">u2" if top > 255 else "u1")
            if place + count * dtype.itemsize > len(data):
                raise FileError(_TRUNCATED)
            values, place = np.frombuffer(data, dtype, count, place), place + count * dtype.itemsize
        else:
            values, place = _parse_text(data[place:], kind, count), len(data)
        if kind == 4:
            values = np.unpackbits(values.reshape(height, -1), axis=1, count=width)
        if values.max() > top:
            raise FileError(f"cannot be read as PNM: it has values above its stated maximum of {top}")
        values = _fill_dtype(1 - values if kind in (1, 4) else values, top).reshape(shape)
        bits = top.bit_length() if kind in (1, 4) or top in (3, 15, 1023, 4095) else None
        yield Frame(values, "rgb" if len(shape) == 3 else "gray", metadata=Metadata(bits=bits))
    if data[place:].strip(b"\0 \t\r\n"):
        left, sample = len(data) - place, values.itemsize * len(values[0, 0].ravel())
        # Whole rows or columns mean a wrong size, and one byte a header that was saved with CR LF.
        if left == 1 or kind == 4 or not (left % (sample * width) and left % (sample * height)):
            options.warn(Damage("more pixels follow than its header states, so they may be out of place"))
        else:
            options.warn(f"holds {left:,} bytes after its pixels, which were not read")


def _parse_text(text: bytes, kind: int, count: int) -> NDArray[Any]:
    text = _COMMENT.sub(b"", text)
    if text.translate(None, b"0123456789 \t\r\n\v\f"):
        raise FileError("cannot be read as PNM: it has a value that is not a number")
    values: NDArray[Any]
    if kind == 1:  # bits need no spaces between them
        values = np.frombuffer(text.translate(None, b" \t\r\n\v\f"), np.uint8) - ord("0")
    else:
        values = np.fromstring(text, np.uint64, sep=" ") if text.strip() else np.empty(0)
    if len(values) != count:
        raise FileError(
            _TRUNCATED if len(values) < count else "cannot be read as PNM: it has too many values"
        )
    return values


def _fill_dtype(values: NDArray[Any], top: int) -> NDArray[Any]:
    """Scaled as Pillow scales them."""
    dtype = np.uint8 if top <= 255 else np.uint16
    if top == np.iinfo(dtype).max:
        return values.astype(dtype, copy=False)
    return round_to(np.arange(top + 1) / top * np.iinfo(dtype).max, dtype).take(values)
