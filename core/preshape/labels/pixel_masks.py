"""Move a mask that is a picture or an array, by nearest neighbour between pixel centres."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.content import Content
from preshape.io.picture import Picture, turn_upright
from preshape.labels.remapping.pictures import Target
from preshape.ops.arguments import element
from preshape.plans.geometry import Size
from preshape.plans.mirror import mirror_indices

LOSSLESS_EXTENSIONS = ("png", "tif", "tiff", "bmp", "pgm", "ppm", "pbm", "npy")


def aligned(mask: Content, size: Size, is_turned: bool) -> Content:
    """A stored mask as it lies on a picture of this size. Its own EXIF turn counts if the picture's did."""
    if isinstance(mask, Picture) and (is_turned or mask.frames[0].size != size):
        mask = turn_upright(mask)
    for pixels in _arrays(mask):
        if pixels.shape[:2] != size:
            found = "x".join(map(str, pixels.shape[1::-1]))
            raise FileError(f"is {found}, and its picture is {size[1]}x{size[0]}")
    return mask


def move_mask(mask: Content, target: Target, fill: float) -> Content:
    """It gets the target's mirrored border, or else `fill`."""
    if not isinstance(mask, Picture):
        return _moved(mask, target, fill)
    way, frames = target.transform, []
    for frame in mask.frames:
        valid = None if frame.valid is None else _moved(frame.valid, target, False)
        frames.append(frame.placed(_moved(frame.pixels, target, fill), way.scale, way.offset, valid))
    return replace(mask, frames=tuple(frames))


def shows_something(mask: Content, target: Target, fill: float) -> bool:
    """Whether the target has a pixel of it that is neither 0 nor `fill`."""
    has_alpha = isinstance(mask, Picture) and mask.frames[0].has_alpha
    moved = (_moved(each[..., :-1] if has_alpha else each, target, fill) for each in _arrays(mask))
    return any(((pixels != 0) & (pixels != fill)).any() for pixels in moved)


def _arrays(mask: Content) -> list[NDArray[Any]]:
    return [frame.pixels for frame in mask.frames] if isinstance(mask, Picture) else [mask]


def _moved(pixels: NDArray[Any], target: Target, fill: float) -> NDArray[Any]:
    way = target.transform
    rows, columns = (
        _sources(*axis, target.border)
        for axis in zip(way.source_size, way.output_size, way.scale[::-1], way.offset[::-1], strict=True)
    )
    low, high = columns.clip(0).min(), columns.max() + 1
    moved: NDArray[Any] = (
        pixels[:, low : max(high, 1)].take(rows, 0, mode="clip").take(columns - low, 1, mode="clip")
    )
    if min(rows.min(), columns.min()) < 0:
        moved[rows < 0] = moved[:, columns < 0] = element(fill, "mask_fill", pixels.dtype)
    return moved


def _sources(length: int, new_length: int, scale: float, offset: float, border: str | None) -> NDArray[Any]:
    """Along one axis, the pixel under each new one's centre, or -1. Whole numbers keep ties exact."""
    resized, places = max(round(length * scale), 1), np.arange(new_length) - round(offset)
    places = mirror_indices(places, resized, border) if border else places
    return np.where((places >= 0) & (places < resized), (2 * places + 1) * length // (2 * resized), -1)
