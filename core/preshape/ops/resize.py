"""`resize`."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from preshape.backends import load_backend
from preshape.errors import ArgumentError, option, warn_caller
from preshape.frameworks.rules import find_rule
from preshape.ops.arguments import choice, numeric_array, switch
from preshape.ops.resizing import (
    add_border,
    apply_resize,
    fill_values,
    is_pil_image,
    other_layout,
    plan_resize,
    require_room,
    whole_size,
)
from preshape.plans.geometry import ANCHORS, CROP_ROUNDINGS, FITS, ROUNDINGS, Geometry, Size, fitted_size
from preshape.plans.mirror import MODES
from preshape.plans.resizing import Border, ResizePlan, plan_border

_FLOAT32 = np.dtype(np.float32)
_IGNORED_MODES = {
    "P": "palette indices are averaged like values",
    "PA": "palette indices are averaged like values",
    "LA": "colour is not weighted by alpha",
    "RGBA": "colour is not weighted by alpha",
}


def resize(
    images: Any,
    size: Any,
    *,
    method: str = "area",
    coords: str | None = None,
    like: str = "tf",
    antialias: bool | None = None,
    dtype: Any = None,
    layout: str = "hwc",
    fit: str = "stretch",
    rounding: str = "nearest",
    fill: Any = 0,
    crop: Any = None,
    crop_rounding: str = "even",
    anchor: str = "center",
    enlarge: bool = True,
    device: str = "cpu",
) -> Any:
    """Resize arrays to `size`, (height, width) or a square's side, with the bits of the framework `like`.

    `images` is HW, HWC or NHWC (CHW or NCHW with `layout="chw"`), with any number of channels, all treated
    alike. The result keeps the dtype, integers rounded half to even and clamped; `dtype="float32"` converts
    first, without rescaling. `coords` and `antialias` default to the framework's own.

    `fit` is "stretch" (exactly `size`), "inside" or "outside" (keep the aspect; the derived side is rounded
    by `rounding`), or "pad": "inside", then a border of `fill`, which is a value, one for each channel,
    "reflect" or "symmetric". `crop` then cuts out a part of that size, its offset rounded by `crop_rounding`.
    `anchor` places both. Without `enlarge`, no side grows.

    Raises `ValueError` for a bad argument, or a combination that the framework does not have. Warns if the
    array looks like the other layout, and of a PIL image whose mode matters: a `Recipe` respects that.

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
        None if antialias is None else switch(antialias, "antialias"),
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
    if job.averages and is_pil_image(images) and (loss := _IGNORED_MODES.get(images.mode)):
        _warn(f"resize ignores a PIL image's mode, {images.mode}, so {loss}; a Recipe respects it")
    if job.other_layout:
        _warn(
            f"images of shape {source.shape} are read as {layout}, but look like "
            f"{option('layout', job.other_layout)}"
        )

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
    other_layout: str | None


@functools.lru_cache(128)
def _prepare(
    shape: tuple[int, ...],
    source_dtype: np.dtype[Any],
    size: Size,
    crop: Size | None,
    antialias: bool | None,
    enlarge: bool,
    edge: str,
    method: str,
    coords: str | None,
    like: str,
    dtype: Any,
    layout: str,
    fit: str,
    rounding: str,
    crop_rounding: str,
    anchor: str,
) -> _Job:
    """All that does not depend on the pixels, remembered because it can take longer than a small resize."""
    choice(layout, "layout", ("hwc", "chw"))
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
        other_layout(shape, layout),
    )


def _warn(message: str) -> None:
    warn_caller(message)
