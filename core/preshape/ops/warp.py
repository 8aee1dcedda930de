"""Moving a dense array by a scale and an offset: the work of `Transform.image`."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend, beside, load_backend
from preshape.errors import ArgumentError, option
from preshape.machine import require_array
from preshape.ops.arguments import choice, element, numeric_array, switch
from preshape.plans.geometry import Size
from preshape.plans.layouts import LAYOUTS, layout_of
from preshape.plans.tables import Selection, Taps, float_resampling
from preshape.plans.warping import Sampling

METHODS = ("nearest", "bilinear")

_LABEL = np.dtype(np.int64)
_BLOCK_BYTES = 8 << 20
"""How much of the resized scores is held at once."""
_LEAST_SIDE = 8
"""Shorter axes have the proportions of a picture too often by chance."""

Samplings = tuple[Sampling, Sampling]
"""For the rows, then the columns."""


def warp(
    value: Any,
    covered: Size,
    size: Size,
    plan: Callable[[Size], Samplings],
    *,
    transposed: bool,
    method: str,
    layout: str | None,
    argmax: bool,
    fill: Any,
    device: str,
) -> Any:
    """From an input of size `covered` to `size`. `plan` takes the array's own size, after any transposing."""
    backend = load_backend(device)
    array = numeric_array(value, "array", backend, "biuf")
    choice(method, "method", METHODS)
    shape, argmax = array.shape, switch(argmax, "argmax")
    if not 2 <= len(shape) <= 4 or 0 in shape:
        raise ArgumentError(f"array must have pixels on 2, 3 or 4 axes (HW, HWC or NHWC), not shape {shape}")
    if argmax and len(shape) == 2:
        raise ArgumentError(f"{option('argmax')} needs an axis of classes, and the array has shape {shape}")
    layout = evident_layout(shape, covered) if layout is None else choice(layout, "layout", LAYOUTS)
    channels_first = layout == "chw" or len(shape) == 2
    axis = len(shape) - (2 if channels_first else 3)
    before, own, after = shape[:axis], shape[axis : axis + 2], shape[axis + 2 :]

    if argmax:
        # No device has an argmax kernel: each resizes blocks of the scores, and the host compares them.
        scores = backend.deliver(array, None).reshape(-1, *shape[-3:])
        batch: Array = np.moveaxis(scores, 1, -1) if channels_first else scores
        result_shape, dtype = (*shape[:-3], *size), _LABEL
        if batch.shape[3] == 1:
            raise ArgumentError(
                f"{option('argmax')} needs several classes, and shape {shape} has one as {layout}"
            )
    else:
        batch = array.reshape((math.prod(before), *own, math.prod(after)))
        result_shape, dtype = (*before, *size, *after), array.dtype
    constant = element(fill, "fill", dtype)
    require_array(result_shape, dtype.itemsize)
    if transposed:
        batch = batch.transpose((0, 2, 1, 3))
    rows, columns = plan((batch.shape[1], batch.shape[2]))

    result: Array
    with beside(device, [value]):
        if not (len(rows.centers) and len(columns.centers)):
            result = np.full(result_shape, constant, dtype)
        elif method == "nearest":
            picked = np.asarray(batch).argmax(axis=3, keepdims=True) if argmax else batch
            result = backend.gather(picked, (None, rows.nearest(), columns.nearest(), None), constant)
        else:
            result = _bilinear(batch, (rows, columns), _labels if argmax else _values, backend)
            if result.shape[1:3] != size:
                whole, corner = (batch.shape[0], *size, result.shape[3]), (0, rows.start, columns.start, 0)
                result = backend.paste(whole, np.full((), constant, dtype), [(result, corner)])
    return backend.deliver(result.reshape(result_shape), value)


def evident_layout(shape: tuple[int, ...], covered: Size, *, fits_first: bool = False) -> str:
    """Channels last, unless only with them first does the array have the proportions of what it covers."""

    def fits(height: int, width: int) -> bool:
        return abs(height * covered[1] - width * covered[0]) < max(covered)  # within a pixel

    if len(shape) < 3 or (fits(*shape[-3:-1]) and not fits_first):
        return "hwc"
    if fits_first or (fits(*shape[-2:]) and min(shape[-2:]) >= _LEAST_SIDE):
        raise ArgumentError(
            f"an array of shape {shape} fits {option('layout', 'chw')}; give it, or {option('layout', 'hwc')}"
        )
    return layout_of(shape, None)


def _bilinear(
    batch: Array,
    samplings: Samplings,
    resize: Callable[[Array, Taps, Taps, Backend], Array],
    backend: Backend,
) -> Array:
    """The outputs that lie on the picture. Kernels read forwards, so a mirrored axis is turned afterwards."""
    real = np.promote_types(batch.dtype, np.float32).type
    rows, columns = (each._replace(centers=np.sort(each.centers)).bilinear(real) for each in samplings)
    result = resize(batch, rows, columns, backend)
    flips = [
        Selection.of(np.arange(len(each.centers))[::-1]) if each.centers[0] > each.centers[-1] else None
        for each in samplings
    ]
    return backend.gather(result, (None, *flips, None), None) if any(flips) else result


def _values(batch: Array, rows: Taps, columns: Taps, backend: Backend) -> Array:
    dtype, real = batch.dtype, rows.weights.dtype
    is_direct = dtype.kind in "iu" and dtype.itemsize <= 2
    working = dtype.newbyteorder("=") if is_direct else real
    plan = float_resampling("sum", columns, rows, working)
    resized = backend.resample(backend.convert(batch, working), plan)
    if dtype.kind == "b":  # rounded, where a cast would make anything above 0 true
        resized = backend.convert(resized, np.dtype(np.uint8))
    return backend.convert(resized, dtype)


def _labels(batch: Array, rows: Taps, columns: Taps, backend: Backend) -> NDArray[np.int64]:
    scores, real = np.asarray(batch), rows.weights.dtype
    labels = np.empty((len(scores), len(rows.count), len(columns.count), 1), _LABEL)
    side = max(math.isqrt(_BLOCK_BYTES // (scores.shape[3] * real.itemsize)), 1)
    for (down, from_rows, y), (across, from_columns, x) in itertools.product(
        _blocks(rows, side), _blocks(columns, side)
    ):
        plan = float_resampling("sum", x, y, real)
        for picture, result in zip(scores, labels, strict=True):
            part = np.ascontiguousarray(picture[None, from_rows, from_columns], real)
            result[down, across, 0] = backend.deliver(backend.resample(part, plan), None)[0].argmax(axis=2)
    return labels


def _blocks(taps: Taps, most: int) -> list[tuple[slice, slice, Taps]]:
    """Runs of outputs: where each lies, the inputs that it reads, and its taps among those."""
    blocks = []
    for start in range(0, len(taps.count), most):
        outputs = slice(start, start + most)
        index, weights, count = (table[outputs] for table in taps)
        blocks.append(
            (outputs, slice(index[0, 0], index[-1, -1] + 1), Taps(index - index[0, 0], weights, count))
        )
    return blocks
