"""The border of `--fit pad`. It is added last, so that neither weighting by alpha nor a filter touches it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import preshape
from preshape.errors import ArgumentError
from preshape.machine import require_memory
from preshape.ops.arguments import element
from preshape.plans.geometry import Geometry

Fill = str | tuple[float, ...]
"""A mirror mode, one value for all channels, or one for each."""


def add_border(batch: NDArray[Any], geometry: Geometry, fill: Fill, device: str) -> NDArray[Any]:
    """`batch` is NHWC, of the resized size."""
    count, height, width, channels = batch.shape
    (top, left), (rows, columns) = geometry.offset, geometry.output
    above, before = max(top, 0), max(left, 0)
    if isinstance(fill, str):
        widths = [(above, max(rows - top - height, 0)), (before, max(columns - left - width, 0))]
        padded = preshape.mirror_pad(batch, [(0, 0), *widths, (0, 0)], mode=fill, repeat=True, device=device)
        return np.asarray(padded[:, above - top :, before - left :][:, :rows, :columns])
    values = fill[:1] if len(set(fill)) == 1 else fill
    if len(values) not in (1, channels):
        advice = "add `color=rgb`" if channels < len(values) == 3 else "one for each channel"
        raise ArgumentError(
            f"`fill` has {len(values)} values and a pixel has {channels}; give one, or {advice}"
        )
    shape = count, rows, columns, channels
    require_memory(math.prod(shape) * batch.itemsize, f"a result of shape {shape}")
    result = np.empty(shape, batch.dtype)
    result[:] = np.resize([element(value, "fill", batch.dtype) for value in values], (columns, channels))
    inner = batch[:, above - top : rows - top, before - left : columns - left]
    result[:, above : above + inner.shape[1], before : before + inner.shape[2]] = inner
    return result
