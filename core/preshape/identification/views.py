"""The ways of seeing two inputs, before any resize, under which one might have come from the other."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError
from preshape.io.picture import (
    MOST_COLOR_CHANNELS,
    Picture,
    array_to_picture,
    as_nhwc,
    convert_color,
    expand,
    picture_to_array,
    turn_upright,
)
from preshape.plans.geometry import Size

Content = Picture | NDArray[Any]
Color = Literal["rgb", "gray"] | None


@dataclass(frozen=True, eq=False)
class View:
    source: Content
    """What a recipe would hold after reading: an array is channels last."""
    converted: NDArray[Any]
    """Its first frame as HWC, with the target's channels."""
    target: NDArray[Any]
    """NHWC."""
    stored: Content
    """The target as it was given."""
    layout: str
    source_layout: str | None
    """None where there is no choice: for a picture, and for an array of two axes."""
    orient: bool | None
    """None where the source has no turn to make."""
    color: Color

    @property
    def size(self) -> Size:
        return self.converted.shape[0], self.converted.shape[1]


def as_array(content: Content) -> NDArray[Any]:
    return picture_to_array(content) if isinstance(content, Picture) else content


def as_batch(content: Content, layout: str | None = "hwc") -> NDArray[Any]:
    return as_nhwc(as_array(_channels_last(content, layout)))


def possible_views(source: Content, target: Content) -> Iterator[View]:
    """Pictures are as stored. Only views with the target's count of frames and channels are given."""
    if isinstance(target, Picture) and not (
        isinstance(source, Picture) and source.frames[0].mode == "palette"
    ):
        target = Picture(tuple(expand(each) if each.mode == "palette" else each for each in target.frames))
    for source_layout, layout in itertools.product(_layouts(source), _layouts(target)):
        if (source_layout, layout) == ("chw", "hwc") and as_array(source).shape[-3] > MOST_COLOR_CHANNELS:
            continue
        wanted = as_batch(target, layout)
        for orient, turned in _turns(_channels_last(source, source_layout)):
            if len(turned.frames if isinstance(turned, Picture) else as_batch(turned)) != len(wanted):
                continue
            for color, converted in _colors(turned, wanted.shape[3]):
                order = layout or source_layout or "hwc"
                yield View(turned, converted, wanted, target, order, source_layout, orient, color)


def _layouts(content: Content) -> tuple[str | None, ...]:
    return ("hwc", "chw") if isinstance(content, np.ndarray) and content.ndim > 2 else (None,)


def _channels_last(content: Content, layout: str | None) -> Content:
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
