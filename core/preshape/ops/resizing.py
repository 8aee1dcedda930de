"""Resizing and bordering an NHWC batch, as `resize` and recipes both do it."""

import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, LimitError, option
from preshape.frameworks.rows import Rule
from preshape.machine import require_memory
from preshape.ops.arguments import element, whole_number, whole_pair
from preshape.plans.geometry import Geometry, Size
from preshape.plans.resizing import Border, ResizePlan, needed_part, plan_tables
from preshape.plans.tables import Axis, Request, Resampling

_LONGEST_SIDE = 2**31 - 1
_TABLE_BYTES_PER_PIXEL_OF_SIDE = 128


def whole_size(value: Any, name: str) -> Size:
    """One number stands for a square."""
    if isinstance(value, int | np.integer):
        return whole_number(value, name, 1), int(value)
    return whole_pair(value, name, 1, "(height, width), or one whole number")


def is_pil_image(value: object) -> bool:
    """Without importing Pillow: whoever holds an image has done that."""
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def require_room(source: Size, geometry: Geometry, shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse a result of `shape`, or tables for it, that cannot fit."""
    tables = sum(stop - start for start, stop in geometry.kept) * _TABLE_BYTES_PER_PIXEL_OF_SIDE
    require_memory(math.prod(shape) * itemsize + tables, f"a result of shape {shape}")
    if (side := max(*source, *geometry.resized, *geometry.output)) > _LONGEST_SIDE:
        raise LimitError(f"a side of {side:,} is past the limit of {_LONGEST_SIDE:,}")


@functools.lru_cache(256)
def plan_resize(
    rule: Rule,
    source: Size,
    geometry: Geometry,
    edge: str,
    channels: int,
    dtype: np.dtype[Any],
    result: np.dtype[Any],
) -> ResizePlan:
    native = _native(result)
    is_direct = rule.method == "nearest" or _is_small_integer(native)
    # Kernels write small integers directly; wide ones and float16 are converted afterwards.
    working = native if is_direct else np.promote_types(native, np.float32)
    y, x = (
        Axis(n, m, *span)
        for n, m, span in zip(source, geometry.resized, needed_part(geometry, edge), strict=True)
    )
    tables = plan_tables(rule.plan, Request(y, x, channels, working, rule.coords))
    return ResizePlan(tables, _native(dtype) if _is_small_integer(dtype) else working, result)


def apply_resize(batch: Array, plan: ResizePlan, backend: Backend) -> Array:
    if isinstance(plan.tables, Resampling):
        batch = backend.resample(backend.convert(batch, plan.kernel_input), plan.tables)
    else:
        batch = backend.gather(batch, plan.tables, None)
    return backend.convert(batch, plan.result)


def fill_values(fill: Any, channels: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A value for each channel, from one for all or one for each."""
    given = list(fill) if isinstance(fill, list | tuple) or getattr(fill, "ndim", 0) == 1 else [fill]
    values = np.array([element(value, "fill", dtype) for value in given], dtype)
    if len(values) != channels and len(set(values.tolist())) != 1:
        advice = f"add {option('color', 'rgb')}" if channels < len(values) == 3 else "one for each channel"
        raise ArgumentError(
            f"{option('fill')} has {len(values)} values and a pixel has {channels}; give one, or {advice}"
        )
    return (
        values if len(values) == channels else values[:1].repeat(channels).astype(dtype)
    )  # resize forgets the byte order


def add_border(batch: Array, border: Border, fill: NDArray[Any] | None, backend: Backend) -> Array:
    """`fill` is broadcast to the result; a mirror has none."""
    if border.mirror:
        return backend.gather(batch, border.mirror, None)
    assert fill is not None
    shape = (batch.shape[0], *border.geometry.output, batch.shape[3])
    return backend.paste(shape, fill, [(batch, (0, *border.geometry.corner, 0))])


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's own object where possible, which it compares and hashes at once."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _is_small_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2
