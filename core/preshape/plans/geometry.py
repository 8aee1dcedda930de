"""Where a resized picture lands in the result: fit, letterbox and centre crop. Sizes are (height, width)."""

import math
from fractions import Fraction
from typing import NamedTuple

from preshape.errors import ArgumentError

Size = tuple[int, int]
FITS = ("stretch", "inside", "outside", "pad")
ROUNDINGS = ("nearest", "down")


class Geometry(NamedTuple):
    resized: Size
    output: Size
    offset: Size
    """Where the resized picture's top left corner lies in the output; negative when it is cropped."""


def scaled_side(side: int, scale: Fraction, rounding: str) -> int:
    """Exactly `side * scale`, rounded half to even or down, and at least 1."""
    return max(1, math.floor(side * scale) if rounding == "down" else round(side * scale))


def plan_geometry(source: Size, size: Size, fit: str, rounding: str, crop: Size | None) -> Geometry:
    resized = size
    if fit != "stretch":
        scale = (max if fit == "outside" else min)(Fraction(m, n) for n, m in zip(source, size, strict=True))
        resized = scaled_side(source[0], scale, rounding), scaled_side(source[1], scale, rounding)
    canvas = size if fit == "pad" else resized
    output = crop or canvas
    if output[0] > canvas[0] or output[1] > canvas[1]:
        raise ArgumentError(
            f"`crop` is {output[1]} wide and {output[0]} high, "
            f"but the resized picture is only {canvas[1]} wide and {canvas[0]} high"
        )
    top, left = ((canvas[i] - resized[i]) // 2 - round((canvas[i] - output[i]) / 2) for i in (0, 1))
    return Geometry(resized, output, (top, left))
