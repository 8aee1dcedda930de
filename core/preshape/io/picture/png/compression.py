"""A PNG's rows, filtered and deflated. libdeflate is several times as fast as zlib, in both directions."""

import zlib
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_STRIP_BYTES = 1 << 16
_MOST_BYTES_FOR_LIBPNG = 1 << 14
"""So few take it less time, with the best filter for each row, than trying the filters on a sample takes."""
# The filter is chosen on a band of a few rows from every so many.
_SAMPLE_BAND, _SAMPLE_PERIOD = 3, 64
# Drawings and masks have long matches, which a higher level finds at little cost. Photographs have few.
_DRAWING_RATIO, _DRAWING_LEVEL, _SMALL_DRAWING_LEVEL, _PHOTO_LEVEL = 5, 6, 2, 1


def _paeth(left: Bytes, up: Bytes, corner: Bytes) -> NDArray[Any]:
    across, down = np.subtract(left, corner, dtype=np.int16), np.subtract(up, corner, dtype=np.int16)
    to_left, to_up, to_corner = np.abs(down), np.abs(across), np.abs(across + down)
    takes_left = to_left <= np.minimum(to_up, to_corner)
    return np.asarray(corner + across * takes_left + down * ((to_up <= to_corner) & ~takes_left))


_PREDICTORS: dict[int, Callable[[Bytes, Bytes, Bytes], Any]] = {
    0: lambda left, up, corner: 0,
    2: lambda left, up, corner: up,
    3: lambda left, up, corner: (left & up) + ((left ^ up) >> 1),
    4: _paeth,
}
"""By the format's number for each filter."""


def compress(pixels: NDArray[Any]) -> bytes:
    """The zlib stream of 8- or 16-bit pixels, with the one filter that does best on a sample of the rows."""
    if pixels.nbytes <= _MOST_BYTES_FOR_LIBPNG:
        return _by_libpng(pixels)
    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    pixel = rows.shape[1] // width
    period = max(min(_SAMPLE_PERIOD, height), _SAMPLE_BAND)
    sampled = np.flatnonzero((np.arange(height) - (period - _SAMPLE_BAND) // 2) % period < _SAMPLE_BAND)
    sample = rows[sampled], rows[sampled - 1]
    sizes = {kind: len(_deflated(_filtered(kind, *sample, pixel), _PHOTO_LEVEL)) for kind in _PREDICTORS}
    kind = min(sizes, key=sizes.__getitem__)

    stream = np.empty((height, 1 + rows.shape[1]), np.uint8)
    stream[:, 0] = kind
    stream[:1, 1:] = _filtered(kind, rows[:1], np.zeros_like(rows[:1]), pixel)
    strip = max(_STRIP_BYTES // rows.shape[1], 1)
    for top in range(1, height, strip):
        bottom = min(top + strip, height)
        stream[top:bottom, 1:] = _filtered(kind, rows[top:bottom], rows[top - 1 : bottom - 1], pixel)
    is_drawing = sample[0].size > _DRAWING_RATIO * sizes[kind]
    return _deflated(stream, _DRAWING_LEVEL if is_drawing else _PHOTO_LEVEL)


def as_stored(stream: bytes, most_bytes: int) -> bytes:
    """The same rows in uncompressed blocks. A stream that is not sound is left for libpng to judge."""
    try:
        rows = imagecodecs.deflate_decode(stream, out=np.empty(most_bytes, np.uint8).data)
    except imagecodecs.DeflateError:
        return stream
    return _deflated(rows, 0)


def _by_libpng(pixels: NDArray[Any]) -> bytes:
    native = pixels.ravel().astype(pixels.dtype.newbyteorder("="), copy=False).reshape(pixels.shape)
    data = imagecodecs.png_encode(native, _PHOTO_LEVEL, strategy=imagecodecs.PNG.STRATEGY.RLE)
    pieces, place = [], 8
    while place < len(data):
        end = place + 8 + int.from_bytes(data[place : place + 4])
        if data[place + 4 : place + 8] == b"IDAT":
            pieces.append(data[place + 8 : end])
        place = end + 4
    stream = b"".join(pieces)
    if 2 * len(stream) > pixels.nbytes:
        return stream
    # A drawing or text repeats more than runs of one value, which is all that this strategy looks for.
    return min(stream, _deflated(zlib.decompress(stream), _SMALL_DRAWING_LEVEL), key=len)


def _deflated(data: Any, level: int) -> bytes:
    return bytes(imagecodecs.deflate_encode(data, level=level))


def _filtered(kind: int, rows: Bytes, above: Bytes, pixel: int) -> Bytes:
    left, corner = np.zeros((2, *rows.shape), np.uint8)
    left[:, pixel:], corner[:, pixel:] = rows[:, :-pixel], above[:, :-pixel]
    return np.asarray(np.subtract(rows, _PREDICTORS[kind](left, above, corner), out=left, casting="unsafe"))
