"""`resize`."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from preshape.backends import load_backend
from preshape.errors import ArgumentError, LimitError
from preshape.machine import require_memory
from preshape.ops.arguments import choice, element, numeric_array, switch, whole_pair
from preshape.plans.geometry import FITS, ROUNDINGS, Size, plan_geometry
from preshape.plans.mirror import MODES
from preshape.plans.resizing import ResizePlan, plan_resize
from preshape.plans.rules import find_rule
from preshape.plans.tables import Request, Resampling

_LONGEST_SIDE = 2**31 - 1
_TABLE_BYTES_PER_PIXEL_OF_SIDE = 128
_FLOAT32 = np.dtype(np.float32)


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
    fill: float | str = 0,
    crop: Any = None,
    device: str = "cpu",
) -> Any:
    """Resize pictures to `size`, (height, width), with the bits of the framework named by `like`.

    `images` is HW, HWC or NHWC (CHW or NCHW with `layout="chw"`), with any number of channels, all treated
    alike. The result keeps the dtype, integers rounded half to even and clamped; `dtype="float32"` converts
    first, without rescaling. `coords` and `antialias` default to the framework's own.

    `fit` is "stretch" (exactly `size`), "inside" or "outside" (keep the aspect; the derived side is rounded
    by `rounding`), or "pad": "inside", centred on `fill`, which is a value, "reflect" or "symmetric". `crop`,
    (height, width), then cuts out the centre.

    Raises `ValueError` for a bad argument, or a combination that the framework does not have.

    >>> resize([[0, 90, 180]], (1, 2), device="numpy").tolist()
    [[30, 150]]
    """
    backend = load_backend(device)
    source = numeric_array(images, "images", backend)
    arguments = (
        source.shape,
        source.dtype,
        whole_pair(size, "size", 1, "(height, width)"),
        None if crop is None else whole_pair(crop, "crop", 1, "(height, width)"),
        None if antialias is None else switch(antialias, "antialias"),
        choice(fill, "fill", MODES) if isinstance(fill, str) else "constant",
    )
    try:
        job = _prepare(*arguments, method, coords, like, dtype, layout, fit, rounding)
    except TypeError as error:  # an unhashable option, or a dtype that NumPy does not know
        raise ArgumentError(f"an option of resize has the wrong type: {error}") from error
    constant = element(fill, "fill", job.result) if fit == "pad" and not isinstance(fill, str) else None

    if 0 in job.batch_shape:
        return backend.deliver(backend.adopt(np.empty(job.shape, job.result)), images)
    batch = source.reshape(job.batch_shape)
    if isinstance(job.plan.resize, Resampling):
        batch = backend.resample(backend.convert(batch, job.kernel_input), job.plan.resize)
    else:
        batch = backend.gather(batch, job.plan.resize, None)
    batch = backend.convert(batch, job.result)
    if job.plan.letterbox:
        batch = backend.gather(batch, job.plan.letterbox, constant)
    return backend.deliver(batch.reshape(job.shape), images)


class _Job(NamedTuple):
    plan: ResizePlan
    batch_shape: tuple[int, ...]
    """The input as NHWC."""
    kernel_input: np.dtype[Any]
    result: np.dtype[Any]
    shape: tuple[int, ...]


@functools.lru_cache(128)
def _prepare(
    shape: tuple[int, ...],
    source_dtype: np.dtype[Any],
    size: Size,
    crop: Size | None,
    antialias: bool | None,
    edge: str,
    method: str,
    coords: str | None,
    like: str,
    dtype: Any,
    layout: str,
    fit: str,
    rounding: str,
) -> _Job:
    """All that does not depend on the pixels, remembered because it can take longer than a small resize."""
    choice(layout, "layout", ("hwc", "chw"))
    if not 2 <= len(shape) <= 4:
        raise ArgumentError(f"images must have 2, 3 or 4 axes (HW, HWC or NHWC), not shape {shape}")
    y = len(shape) - (2 if layout == "chw" or len(shape) == 2 else 3)
    leading, source, trailing = shape[:y], (shape[y], shape[y + 1]), shape[y + 2 :]
    if 0 in source:
        raise ArgumentError(f"images of shape {shape} have no pixels to resize")
    if dtype is not None and (np.dtype(dtype) != _FLOAT32 or source_dtype.kind == "c"):
        raise ArgumentError(f'`dtype` must be None or, for real numbers, "float32", not {dtype!r}')
    result = source_dtype if dtype is None else _FLOAT32
    rule = find_rule(like, method, coords, antialias, result)
    geometry = plan_geometry(
        source, size, choice(fit, "fit", FITS), choice(rounding, "rounding", ROUNDINGS), crop
    )

    sides = (*source, *geometry.resized, *geometry.output)
    result_shape = (*leading, *geometry.output, *trailing)
    needed = math.prod(result_shape) * result.itemsize + sum(sides[2:4]) * _TABLE_BYTES_PER_PIXEL_OF_SIDE
    require_memory(needed, f"a result of shape {result_shape}")
    if max(sides) > _LONGEST_SIDE:
        raise LimitError(f"a side of {max(sides):,} is past the limit of {_LONGEST_SIDE:,}")

    native = result.newbyteorder("=")
    working = native if rule.method == "nearest" else _kernel_dtype(native)
    channels = 1 if len(shape) == 2 else shape[-3 if layout == "chw" else -1]
    plan = plan_resize(
        rule, Request(source, geometry.resized, channels, working, rule.coords), geometry, edge
    )
    small_integers = source_dtype.kind in "iu" and source_dtype.itemsize <= 2
    kernel_input = source_dtype.newbyteorder("=") if small_integers else working
    return _Job(plan, (math.prod(leading), *source, math.prod(trailing)), kernel_input, result, result_shape)


def _kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Kernels write small integers directly; wide ones and float16 are converted afterwards."""
    return dtype if dtype.kind in "iu" and dtype.itemsize <= 2 else np.promote_types(dtype, np.float32)
