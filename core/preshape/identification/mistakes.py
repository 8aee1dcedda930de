"""The classic bugs that no recipe can make. Each is undone, so that the search finds what lies behind it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.identification.views import Content, as_array
from preshape.io.picture import MOST_COLOR_CHANNELS, Picture, as_nhwc, turn_upright

_LEVELS = 256


class Mistake(NamedTuple):
    key: str
    """The part of the evidence that it belongs to."""
    words: str
    """Added to that part."""
    note: str


class Suspicion(NamedTuple):
    mistake: Mistake
    target: NDArray[Any]
    """With the mistake undone."""
    on_source: Callable[[Content], Content] | None = None
    """Makes the same mistake before the resize, where that gives other values."""


QUANTISED = Mistake(
    "scaling",
    "quantised to int8",
    "the result is quantised to int8; check the scale and zero point against the model's",
)
_WRAPPED = Mistake(
    "scaling", "cast to int8", "the result was cast to int8 and not quantised, so values above 127 wrapped"
)
_RESHAPED = Mistake(
    "layout",
    "by reshape in place of transpose",
    "the channels were moved by reshape, which scrambles the pixels; use transpose",
)
_TRANSPOSED = Mistake(
    "geometry",
    "width and height swapped by a transpose",
    "the result is transposed, with its width and height swapped; HWC to CHW is transpose(2, 0, 1)",
)
_REFOLDED = Mistake(
    "geometry",
    "width and height swapped, and then reshaped",
    "the resize had its width and height swapped, and a reshape then scrambled the rows; "
    "OpenCV and Pillow take (width, height)",
)
_FLIPS = {"left to right": (1, -1), "top to bottom": (-1, 1), "both ways": (-1, -1)}


def possible_mistakes(target: Content) -> Iterator[Suspicion]:
    array = as_array(target)
    if array.dtype == np.int8:
        yield Suspicion(_WRAPPED, array.view(np.uint8))
    is_last = array.ndim == 2 or array.shape[-1] <= MOST_COLOR_CHANNELS or isinstance(target, Picture)
    stored = as_nhwc(array) if is_last else array.reshape(-1, *array.shape[-3:])
    batch = stored if is_last else stored.transpose(0, 2, 3, 1)
    count, height, width, channels = batch.shape

    def as_given(pictures: NDArray[Any]) -> NDArray[Any]:
        laid_out = pictures if is_last else pictures.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(laid_out[0, ..., 0] if array.ndim == 2 else laid_out)[
            0 if array.ndim == 3 else ...
        ]

    def from_memory(rows: int, columns: int, channels_last: bool) -> NDArray[Any]:
        if channels_last:
            return as_given(stored.reshape(count, rows, columns, channels))
        return as_given(stored.reshape(count, channels, rows, columns).transpose(0, 2, 3, 1))

    if channels > 1:
        yield Suspicion(_RESHAPED, from_memory(height, width, not is_last))
    if height != width:
        yield Suspicion(_REFOLDED, from_memory(width, height, is_last))
    yield Suspicion(_TRANSPOSED, as_given(batch.swapaxes(1, 2)))
    for way, (down, across) in _FLIPS.items():
        note = f"the result is flipped {way}" + "; BGR to RGB reverses the last axis only" * (across < 0)
        flip = Mistake("geometry", f"flipped {way}", note)
        yield Suspicion(flip, as_given(batch[:, ::down, ::across]), _flipping(down, across))


def quantisation_step(target: Content) -> float | None:
    """For int8, and for floats that were made from it again: the distance between two of its values."""
    if isinstance(target, Picture) or (target.dtype != np.int8 and target.dtype.kind != "f"):
        return None
    if target.dtype == np.int8:
        return 1
    values = np.unique(target).astype(np.float64)
    if not (2 < len(values) <= _LEVELS and np.isfinite(values).all()):
        return None
    steps = (values - values[0]) / (step := float(np.diff(values).min()))
    return step if steps[-1] < _LEVELS and np.abs(steps - np.rint(steps)).max() < 0.1 else None


def _flipping(down: int, across: int) -> Callable[[Content], Content]:
    def flip(source: Content) -> Content:
        if isinstance(source, Picture):
            frames = turn_upright(source).frames
            return replace(
                source, frames=tuple(replace(each, pixels=each.pixels[::down, ::across]) for each in frames)
            )
        return source[:, ::down, ::across] if source.ndim == 4 else source[::down, ::across]

    return flip
