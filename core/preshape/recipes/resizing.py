"""The step of `resize` between reading and writing: on a picture or an array in memory."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import preshape
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Outcome
from preshape.errors import FileError
from preshape.files.picture import (
    DEFAULT_MAX_PIXELS,
    Frame,
    Picture,
    array_to_picture,
    as_nhwc,
    convert_color,
    expand,
    is_opaque,
    looks_like_mask,
    picture_to_array,
    require_pixels,
    to_depth,
)
from preshape.plans.geometry import Geometry, Size
from preshape.plans.rules import find_rule, matching_rules
from preshape.recipes.alpha import resize_weighted, resize_weighted_in_bytes
from preshape.recipes.letterbox import Fill, add_border
from preshape.recipes.size import Target, place

_NUMPY_SECONDS_PER_VALUE = 4e-9
_COST_OF_AN_AVERAGE = 9
"""What making one value costs NumPy, in values read."""


@dataclass(frozen=True)
class ResizeSettings:
    """None is a flag that was not given."""

    target: Target
    method: str | None = None
    coords: str | None = None
    like: str | None = None
    antialias: bool | None = None
    fill: Fill = (0,)
    color: Literal["rgb", "gray"] | None = None
    dtype: Literal["float32"] | None = None
    premultiply: bool | None = None
    orient: bool | None = None
    max_pixels: int | None = None

    @property
    def turns(self) -> bool:
        """Whether pictures are read upright."""
        return self.like in (None, "opencv") if self.orient is None else self.orient

    @property
    def weights_alpha(self) -> bool:
        return self.like in (None, "pillow") if self.premultiply is None else self.premultiply

    @property
    def averages(self) -> bool:
        return not (self.method or "area").startswith("nearest")

    @property
    def pixel_limit(self) -> int:
        return self.max_pixels or DEFAULT_MAX_PIXELS


def resize_picture(
    picture: Picture, settings: ResizeSettings, device: DeviceChoice, outcome: Outcome
) -> Picture:
    """`picture` was read with `orient=settings.turns`. Sets the outcome's device, `scale` and `offset`."""
    sources = [picture.full_size or frame.size for frame in picture.frames]
    geometries = [place(settings.target, source) for source in sources]
    require_pixels(sum(each.output[0] * each.output[1] for each in geometries), settings.pixel_limit)
    _describe(outcome, sources[0], geometries[0])
    first = picture.frames[0]
    shape = len(sources), *first.pixels.shape
    outcome.device = device.pick(_numpy_seconds(settings, shape, first.size, geometries[0].resized))
    frames = (
        _resize_frame(
            _fit_depth(frame, picture.format, settings, outcome), geometry, settings, outcome.device, outcome
        )
        for frame, geometry in zip(picture.frames, geometries, strict=True)
    )
    return Picture(tuple(frames), picture.format, picture.plays)


def resize_array(
    array: NDArray[Any], settings: ResizeSettings, device: DeviceChoice, outcome: Outcome
) -> NDArray[Any]:
    """`array` is HW, HWC or NHWC. Its channels are plain data, unless `color` or `premultiply` is given."""
    if array.ndim not in (2, 3, 4) or array.dtype.kind not in "biufc":
        raise FileError(
            f"holds {array.dtype} of shape {array.shape}; resize takes numbers with 2, 3 or 4 axes"
        )
    batch = as_nhwc(array)
    if 0 in (source := (batch.shape[1], batch.shape[2])):
        raise FileError(f"holds an array of shape {array.shape}, which has no pixels to resize")
    if settings.max_pixels:
        require_pixels(batch[..., :1].size, settings.max_pixels, "the array")
    if settings.color or settings.premultiply:
        as_picture = replace(settings, premultiply=bool(settings.premultiply))
        result = picture_to_array(resize_picture(array_to_picture(array), as_picture, device, outcome))
        return np.atleast_3d(result)[None] if array.ndim == 4 and len(array) == 1 else result

    geometry = place(settings.target, source)
    if settings.max_pixels:
        require_pixels(len(batch) * geometry.output[0] * geometry.output[1], settings.max_pixels)
    _describe(outcome, source, geometry)
    outcome.device = device.pick(_numpy_seconds(settings, array.shape, source, geometry.resized))
    if batch.shape[3] == 1 and len(batch):
        _warn_of_mask(batch[0, ..., 0], geometry, settings, outcome)
    result = _resize_batch(batch, geometry, settings, outcome.device, weighted=False)
    return result if array.ndim == 4 else result[0] if array.ndim == 3 else result[0, ..., 0]


def _fit_depth(frame: Frame, source: str | None, settings: ResizeSettings, outcome: Outcome) -> Frame:
    """With `color`, a rule for bytes gets 16 bits as Pillow's and OpenCV's readers cut them down."""
    if not settings.color or settings.dtype or frame.pixels.dtype.name != "uint16" or frame.mode == "palette":
        return frame
    rule = matching_rules(
        settings.like or "tf", settings.method or "area", settings.coords, settings.antialias
    )[0]
    if rule.takes(frame.pixels.dtype) or not rule.takes(np.dtype(np.uint8)):
        return frame
    outcome.warn(
        f"16-bit values were reduced to the 8 bits that {rule.like} {rule.method} takes; `like=tf` keeps them"
    )
    if (rule.like, frame.mode) == ("pillow", "gray"):
        outcome.warn("Pillow itself clips 16-bit grey at 255, so its values differ from these")
    if (rule.like, source, frame.mode) == ("opencv", "TIFF", "rgb"):  # libtiff rounds
        return to_depth(frame, 8)
    frame = expand(frame)
    return replace(frame, pixels=(frame.pixels >> 8).astype(np.uint8))


def _resize_frame(
    frame: Frame, geometry: Geometry, settings: ResizeSettings, device: str, outcome: Outcome
) -> Frame:
    if frame.mode == "gray":
        _warn_of_mask(frame.pixels, geometry, settings, outcome)
    if settings.color:
        if frame.mode == "cmyk" and settings.like == "opencv":
            outcome.warn("CMYK was converted as Pillow does it; OpenCV's own reader differs by a few levels")
        frame = convert_color(frame, settings.color, outcome.warn)
    elif frame.mode == "palette" and settings.method is None:
        outcome.note("a palette picture keeps its indices, by nearest; `color=rgb` averages its colours")
        settings = replace(settings, method="nearest", antialias=None)
    elif settings.averages and (frame.mode == "palette" or settings.like != "pillow"):
        if frame.mode == "palette":
            outcome.note("palette indices became colours, to be averaged; `method=nearest` keeps a mask's")
        frame = expand(frame)  # Pillow alone averages a transparent value like any other

    changes = geometry.resized != frame.size
    weighted = (
        frame.has_alpha and changes and settings.averages and settings.weights_alpha and not is_opaque(frame)
    )
    pixels = frame.pixels
    batch = pixels[None] if pixels.ndim == 3 else pixels[None, ..., None]
    result = _resize_batch(batch, geometry, settings, device, weighted=weighted)
    unrounded = pixels.dtype if settings.dtype and pixels.dtype.kind in "iu" else None
    return replace(frame, pixels=result[0] if pixels.ndim == 3 else result[0, ..., 0], unrounded=unrounded)


def _resize_batch(
    batch: NDArray[Any], geometry: Geometry, settings: ResizeSettings, device: str, *, weighted: bool
) -> NDArray[Any]:
    bordered = settings.target.fit == "pad" and (geometry.resized != geometry.output or any(geometry.offset))
    like, method = settings.like or "tf", settings.method or "area"

    def resizer(pixels: NDArray[Any], dtype: str | None) -> NDArray[Any]:
        resized: NDArray[Any] = preshape.resize(
            pixels,
            geometry.resized,
            method=method,
            coords=settings.coords,
            like=like,
            antialias=settings.antialias,
            dtype=dtype,
            crop=None if bordered else geometry.output,
            device=device,
        )
        return resized

    if not weighted:
        result = resizer(batch, settings.dtype)
    elif like != "tf" and batch.dtype == np.uint8 and settings.dtype is None:
        result = resize_weighted_in_bytes(batch, resizer)
    else:
        dtype = np.dtype(settings.dtype or batch.dtype)
        find_rule(like, method, settings.coords, settings.antialias, dtype)  # floats must not hide a refusal
        result = resize_weighted(batch, resizer, dtype)
    return add_border(result, geometry, settings.fill, device) if bordered else result


def _describe(outcome: Outcome, source: Size, geometry: Geometry) -> None:
    outcome.details["scale"] = [geometry.resized[1] / source[1], geometry.resized[0] / source[0]]
    outcome.details["offset"] = [geometry.offset[1], geometry.offset[0]]


def _numpy_seconds(settings: ResizeSettings, shape: tuple[int, ...], source: Size, result: Size) -> float:
    taken = math.prod(shape)
    made = taken * math.prod(result) / math.prod(source)
    return _NUMPY_SECONDS_PER_VALUE * (taken + _COST_OF_AN_AVERAGE * made if settings.averages else made)


def _warn_of_mask(
    pixels: NDArray[Any], geometry: Geometry, settings: ResizeSettings, outcome: Outcome
) -> None:
    if settings.method is None and geometry.resized != pixels.shape and looks_like_mask(pixels):
        outcome.warn(
            "has few distinct values, like a mask, and averaging invents others; "
            "`method=nearest` keeps them, and `method=area` accepts this"
        )
