"""`resize`."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from preshape.backends import load_backend
from preshape.errors import ArgumentError, option, warn_caller
from preshape.frameworks.rules import find_rule
from preshape.ops.arguments import choice, numeric_array, optional_switch, switch
from preshape.ops.resizing import (
    add_border,
    apply_resize,
    fill_values,
    is_pil_image,
    plan_resize,
    require_room,
    whole_size,
)
from preshape.plans.geometry import ANCHORS, CROP_ROUNDINGS, FITS, ROUNDINGS, Geometry, Size, fitted_size
from preshape.plans.layouts import LAYOUTS, layout_of
from preshape.plans.mirror import MODES
from preshape.plans.resizing import Border, ResizePlan, plan_border

_FLOAT32 = np.dtype(np.float32)


def resize(
    images: Any,
    size: Any,
    *,
    method: str | None = None,
    coords: str | None = None,
    like: str = "tf",
    antialias: bool | None = None,
    dtype: Any = None,
    layout: str | None = None,
    fit: str = "stretch",
    rounding: str = "nearest",
    fill: Any = 0,
    crop: Any = None,
    crop_rounding: str = "even",
    anchor: str = "center",
    enlarge: bool = True,
    device: str = "cpu",
) -> Any:
    """Resize arrays, with the same bits as the framework you name.

    images: HW, HWC or NHWC, with any number of channels, all treated alike.
    size: (height, width), or a square's side.
    method: "area", "nearest", "bilinear", "bicubic", "lanczos" or "lanczos5". The default is "area", but
        "nearest" for bool. Give "nearest" for a mask, as values are not inspected,
        and for a PIL palette image.
    coords: "half-pixel", "align-corners" or "asymmetric". The default is the framework's.
    like: "tf", "torch", "opencv", "pillow" or "onnx".
    antialias: widen the filter when shrinking. The default is the framework's.
    dtype: "float32" converts first, without rescaling.
    layout: "hwc", or "chw" for CHW or NCHW. A shape such as (3, 480, 640) needs one.
    fit: "stretch" gives exactly `size`; "inside" and "outside" keep the aspect; "pad" is a letterbox.
    rounding: "nearest" or "down", for the side that follows from the aspect.
    fill: the border: a value, one for each channel, "reflect" or "symmetric".
    crop: the size of a part to cut out last.
    crop_rounding: "even" or "down", for a centred crop's offset.
    anchor: "center" or "top-left", for the border and the crop.
    enlarge: with False, no side grows.
    device: "cpu", "numpy" or "cuda".

    Returns an array of the same layout and dtype, integers rounded half to even and clamped. Raises
    `ValueError` for a bad argument, or a combination that the framework does not have.

    >>> resize([[0, 90, 180]], (1, 2), device="numpy").tolist()
    [[30, 150]]
    """
    backend = load_backend(device)
    source = numeric_array(images, "images", backend)
    arguments = (
        source.shape,
        source.dtype,
        whole_size(size, "size"),
        None if crop is None else whole_size(crop, "crop"),
        optional_switch(antialias, "antialias"),
        enlarge is True or switch(enlarge, "enlarge"),
        choice(fill, "fill", MODES) if isinstance(fill, str) else "constant",
    )
    try:
        job = _prepare(*arguments, method, coords, like, dtype, layout, fit, rounding, crop_rounding, anchor)
    except TypeError as error:  # an unhashable option, or a dtype that NumPy does not know
        raise ArgumentError(f"an option of resize has the wrong type: {error}") from error
    constant = None
    if fit == "pad" and not isinstance(fill, str):
        constant = fill_values(fill, job.channels, job.plan.result)
        if layout == "chw":  # each channel is a picture of the batch
            constant = np.resize(constant, (job.batch_shape[0], 1, 1, 1)).astype(constant.dtype)
    if job.averages and is_pil_image(images):
        _check_mode(images)

    if 0 in job.batch_shape:
        return backend.deliver(backend.adopt(np.empty(job.shape, job.plan.result)), images)
    batch = apply_resize(source.reshape(job.batch_shape), job.plan, backend)
    if job.border:
        batch = add_border(batch, job.border, constant, backend)
    return backend.deliver(batch.reshape(job.shape), images)


class _Job(NamedTuple):
    plan: ResizePlan
    border: Border | None
    batch_shape: tuple[int, ...]
    """The input as NHWC."""
    channels: int
    shape: tuple[int, ...]
    averages: bool


@functools.lru_cache(128)
def _prepare(
    shape: tuple[int, ...],
    source_dtype: np.dtype[Any],
    size: Size,
    crop: Size | None,
    antialias: bool | None,
    enlarge: bool,
    edge: str,
    method: str | None,
    coords: str | None,
    like: str,
    dtype: Any,
    layout: str | None,
    fit: str,
    rounding: str,
    crop_rounding: str,
    anchor: str,
) -> _Job:
    """All that does not depend on the pixels, remembered because it can take longer than a small resize."""
    layout = choice(layout_of(shape, layout), "layout", LAYOUTS)
    choice(crop_rounding, "crop_rounding", CROP_ROUNDINGS)
    choice(anchor, "anchor", ANCHORS)
    if not 2 <= len(shape) <= 4:
        raise ArgumentError(f"images must have 2, 3 or 4 axes (HW, HWC or NHWC), not shape {shape}")
    y = len(shape) - (2 if layout == "chw" or len(shape) == 2 else 3)
    leading, source, trailing = shape[:y], (shape[y], shape[y + 1]), shape[y + 2 :]
    if 0 in source:
        raise ArgumentError(f"images of shape {shape} have no pixels to resize")
    if dtype is not None and (np.dtype(dtype) != _FLOAT32 or source_dtype.kind == "c"):
        raise ArgumentError(f"{option('dtype')} must be None or, for real numbers, 'float32', not {dtype!r}")
    result = source_dtype if dtype is None else _FLOAT32
    if method is None:
        method = "nearest" if result.kind == "b" else "area"
    rule = find_rule(like, method, coords, antialias, result)

    height, width = fitted_size(
        source, size, choice(fit, "fit", (*FITS, "pad")), choice(rounding, "rounding", ROUNDINGS)
    )
    geometry = Geometry.of((height, width) if enlarge else (min(height, source[0]), min(width, source[1])))
    if fit == "pad":
        geometry = geometry.padded(size, anchor)
    if crop:
        geometry = geometry.cropped(crop, crop_rounding, anchor)

    result_shape = (*leading, *geometry.output, *trailing)
    require_room(source, geometry, result_shape, result.itemsize)
    channels = 1 if len(shape) == 2 else shape[-3 if layout == "chw" else -1]
    return _Job(
        plan_resize(rule, source, geometry, edge, channels, source_dtype, result),
        plan_border(geometry, edge),
        (math.prod(leading), *source, math.prod(trailing)),
        channels,
        result_shape,
        rule.method != "nearest",
    )


def _check_mode(image: Any) -> None:
    """A PIL image's channels are not all alike."""
    if image.mode in ("P", "PA"):
        raise ArgumentError(
            f"a palette image's indices cannot be averaged; give {option('method', 'nearest')} for a mask, "
            "or convert it to RGB"
        )
    if image.mode in ("LA", "RGBA") and image.getextrema()[-1][0] < 255:
        warn_caller("resize treats alpha like any other channel; a Recipe weights the colours by it")
