"""The ways of seeing two files, before any resize, under which one might have come from the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.files.picture import (
    MOST_COLOR_CHANNELS,
    Picture,
    array_to_picture,
    as_nhwc,
    convert_color,
    expand,
    picture_to_array,
    turn_upright,
)

Content = Picture | NDArray[Any]
Color = Literal["rgb", "gray"] | None

# What follows a resize in most models' preprocessing, as the mean and deviation on a scale of 0 to 1.
_NORMALISATIONS = {
    "x / 255": ((0,), (1,)),
    "x / 127.5 - 1": ((0.5,), (0.5,)),
    "(x / 255 - mean) / std with ImageNet's values": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_LARGEST_NORMALISED = 4
_UNDOING_ERROR = 1e-3


@dataclass(frozen=True, eq=False)
class View:
    source: Content
    """What `resize` would hold after reading: an array is channels last."""
    converted: NDArray[Any]
    """Its first frame as HWC, with the target's channels."""
    target: NDArray[Any]
    """NHWC, with any normalisation undone."""
    layout: Literal["hwc", "chw"]
    orient: bool | None
    """None where the source has no turn to make."""
    color: Color
    normalisation: str | None


def as_batch(content: Content) -> NDArray[Any]:
    array = picture_to_array(content) if isinstance(content, Picture) else content
    return as_nhwc(array)


def possible_views(source: Content, target: Content) -> Iterator[View]:
    """Pictures are as stored. Only views with the target's count of frames and channels are given."""
    if isinstance(target, Picture) and not (
        isinstance(source, Picture) and source.frames[0].mode == "palette"
    ):
        target = Picture(tuple(expand(each) if each.mode == "palette" else each for each in target.frames))
    has_layout = any(isinstance(each, np.ndarray) and each.ndim > 2 for each in (source, target))
    layouts: tuple[Literal["hwc", "chw"], ...] = ("hwc", "chw") if has_layout else ("hwc",)
    for layout in layouts:
        wanted = as_batch(_channels_last(target, layout))
        for orient, turned in _turns(_channels_last(source, layout)):
            if len(turned.frames if isinstance(turned, Picture) else as_batch(turned)) != len(wanted):
                continue
            for color, converted in _colors(turned, wanted.shape[3]):
                for name, values in _denormalised(wanted, converted.dtype):
                    yield View(turned, converted, values, layout, orient, color, name)


def _channels_last(content: Content, layout: str) -> Content:
    if layout == "chw" and isinstance(content, np.ndarray) and content.ndim > 2:
        return np.moveaxis(content, -3, -1)
    return content


def _turns(source: Content) -> list[tuple[bool | None, Content]]:
    if not isinstance(source, Picture) or (upright := turn_upright(source)) is source:
        return [(None, source)]
    return [(True, upright), (False, source)]


def _colors(source: Content, channels: int) -> Iterator[tuple[Color, NDArray[Any]]]:
    if not isinstance(source, Picture):
        first = as_batch(source)[0]
        if first.shape[2] == channels:
            yield None, first
        if first.shape[2] == channels or first.shape[2] > MOST_COLOR_CHANNELS or first.dtype.kind == "c":
            return
    frame = (source if isinstance(source, Picture) else array_to_picture(source)).frames[0]
    color: Color = "rgb" if channels == 3 else "gray" if channels == 1 else None
    for plain in (frame,) if color else (frame, expand(frame)):
        if np.atleast_3d(plain.pixels).shape[2] == channels:
            yield None, np.atleast_3d(plain.pixels)
            break
    if color and (frame.mode != color or frame.key is not None):
        try:
            yield color, np.atleast_3d(convert_color(frame, color).pixels)
        except FileError:  # bands that are no colour
            return


def _denormalised(target: NDArray[Any], source: np.dtype[Any]) -> Iterator[tuple[str | None, NDArray[Any]]]:
    yield None, target
    if source != np.uint8 or target.dtype.kind != "f" or not np.abs(target).max() <= _LARGEST_NORMALISED:
        return
    for name, (mean, deviation) in _NORMALISATIONS.items():
        if len(mean) in (1, target.shape[3]):
            values = (target * np.array(deviation) + mean) * 255
            whole = np.rint(values)
            yield name, whole if np.abs(values - whole).max() < _UNDOING_ERROR else values
