"""APNG's frames. Pillow and imagecodecs both blend partial alpha wrongly, and Pillow merges equal frames."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.picture.color import expand, round_to
from preshape.io.picture.model import Frame, Picture, Size
from preshape.io.picture.png.metadata import Chunk

_CONTROL = struct.Struct(">5I2H2B")
_LEAVE, _CLEAR, _RESTORE = range(3)


class _Control(NamedTuple):
    sequence: int
    width: int
    height: int
    left: int
    top: int
    ticks: int
    ticks_per_second: int
    disposal: int = _LEAVE
    blends: int = False


def compose_frames(
    chunks: list[Chunk], size: Size, count: int, decode: Callable[[Size, list[bytes]], Frame]
) -> Iterator[Frame]:
    """Each frame as it is shown. Pixels that come before the first frame are a preview, and are skipped."""
    parts: list[tuple[_Control, list[bytes]]] = []
    for kind, body in chunks:
        if kind == b"fcTL":
            parts.append((_Control(*_CONTROL.unpack(body)), []))
        elif parts and kind in (b"IDAT", b"fdAT"):
            parts[-1][1].append(body if kind == b"IDAT" else body[4:])
    fits = all(each.top + each.height <= size[0] and each.left + each.width <= size[1] for each, _ in parts)
    if not (fits and parts and len(parts) == count):
        raise FileError("cannot be read as PNG: its animation is damaged or truncated")

    shows_through = any(control.blends or control.disposal for control, _ in parts)
    canvas = None
    for control, pieces in parts:
        part = decode((control.height, control.width), pieces)
        if shows_through and (part.palette is None or part.palette.shape[1] == 4):
            part = expand(part)
        if canvas is None:
            canvas = np.zeros((*size, *part.pixels.shape[2:]), part.pixels.dtype)
        area = np.s_[control.top : control.top + control.height, control.left : control.left + control.width]
        shown = canvas.copy()
        shown[area] = _over(part, canvas[area]) if control.blends and part.has_alpha else part.pixels
        yield replace(part, pixels=shown, duration=1000 * control.ticks / (control.ticks_per_second or 100))
        if control.disposal != _RESTORE:
            canvas[area] = 0 if control.disposal == _CLEAR else shown[area]


def animation_chunks(picture: Picture, encode: Callable[[Frame], list[Chunk]]) -> Iterator[Chunk]:
    """Whole frames, each replacing the last."""
    yield b"acTL", struct.pack(">II", len(picture.frames), picture.plays)
    sequence = 0
    for frame in picture.frames:
        height, width = frame.size
        seconds = min(Fraction(frame.duration or 0) / 1000, Fraction(0xFFFF))
        delay = seconds.limit_denominator(0xFFFF // max(math.ceil(seconds), 1))
        yield b"fcTL", _CONTROL.pack(*_Control(sequence, width, height, 0, 0, *delay.as_integer_ratio()))
        body = b"".join(body for _, body in encode(frame))
        yield (b"fdAT", (sequence + 1).to_bytes(4) + body) if sequence else (b"IDAT", body)
        sequence += 2 if sequence else 1


def _over(part: Frame, below: NDArray[Any]) -> NDArray[Any]:
    upper = part.pixels[..., -1:] / part.full_scale
    lower = below[..., -1:] / part.full_scale * (1 - upper)
    alpha = upper + lower
    blend = np.divide(part.pixels * upper + below * lower, alpha, out=below.astype(float), where=alpha > 0)
    blend[..., -1:] = alpha * part.full_scale
    return round_to(blend, below.dtype)
