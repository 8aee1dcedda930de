"""Telling a mask, whose values are labels, from a grey picture. It is a guess, good only for a warning."""

from typing import Any

from numpy.typing import NDArray

_FEW_VALUES = 32
_SAMPLES_PER_SIDE = 64


def looks_like_mask(pixels: NDArray[Any]) -> bool:
    """`pixels` is HW."""
    if pixels.dtype.kind not in "iu":
        return False
    down, across = (max(side // _SAMPLES_PER_SIDE, 1) for side in pixels.shape)
    sample = pixels[::down, ::across]
    distinct = len(set(sample.ravel().tolist()))
    return distinct <= min(_FEW_VALUES, sample.size // 2) and bool(pixels.min() != pixels.max())
