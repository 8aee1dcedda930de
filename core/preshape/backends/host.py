"""What the `numpy` and `cpu` backends share: the steps for which NumPy is already the fastest way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from preshape.errors import ArgumentError, option
from preshape.plans.composition import Scaling
from preshape.plans.suppression import Maxima, unusable_box, unusable_score
from preshape.plans.tables import FILL, Selection


def adopt(array: Any) -> NDArray[Any]:
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"the array is on a GPU: pass {option('device', 'cuda')}, or copy it to the host")
    return array


def deliver(result: NDArray[Any], original: object) -> NDArray[Any]:
    return result


def resident(array: NDArray[Any]) -> NDArray[Any]:
    return array


def convert(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype.kind not in "iu" or array.dtype.kind != "f":
            return array.astype(dtype, order="C")
        limits = np.iinfo(dtype)
        rounded = np.maximum(np.rint(array), limits.min)
        result: NDArray[Any] = rounded.astype(dtype, order="C")
    # Not a clip before the cast: the largest 64-bit integers are no floats.
    result[rounded >= limits.max] = limits.max
    return result


def write_fill(result: NDArray[Any], selections: Sequence[Selection | None], fill: np.generic) -> None:
    for axis, selection in enumerate(selections):
        if selection is not None:
            along = np.moveaxis(result, axis, 0)
            along[: len(selection.head)][selection.head == FILL] = fill
            along[selection.size - len(selection.tail) :][selection.tail == FILL] = fill


def paste(
    shape: tuple[int, ...], fill: NDArray[Any], parts: Sequence[tuple[NDArray[Any], tuple[int, ...]]]
) -> NDArray[Any]:
    result = np.empty(shape, fill.dtype)
    if sum(part.size for part, _ in parts) < result.size:
        # Whole rows at a time: NumPy is slow to repeat a few channels.
        result[...] = np.ascontiguousarray(np.broadcast_to(fill, (*fill.shape[:-2], *shape[-2:])))
    for part, corner in parts:
        result[tuple(slice(start, start + n) for start, n in zip(corner, part.shape, strict=True))] = part
    return result


def scale(images: NDArray[Any], plan: Scaling) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.asarray((images * plan.factor / plan.divisor - plan.mean) / plan.std)


def frames(
    signal: NDArray[Any],
    axis: int,
    start: int,
    step: int,
    shape: tuple[int, int],
    window: NDArray[Any] | None,
) -> NDArray[Any]:
    stride = signal.strides[axis]
    view: NDArray[Any] = as_strided(
        signal[(slice(None),) * axis + (slice(start, None),)],
        (*signal.shape[:axis], *shape, *signal.shape[axis + 1 :]),
        (*signal.strides[:axis], stride * min(step, signal.shape[axis]), *signal.strides[axis:]),
        writeable=False,
    )
    if window is None:
        return view
    with np.errstate(invalid="ignore"):
        weights = window.reshape(-1, *[1] * (signal.ndim - axis - 1))
        return np.asarray(np.multiply(view, weights, out=np.empty(view.shape, view.dtype)))


def column_maxima(table: NDArray[np.float32], threshold: float, bounds: tuple[float, float]) -> Maxima | None:
    best = table.max(axis=0)
    if not (bounds[0] <= table.min(initial=bounds[0]) and best.max(initial=bounds[1]) <= bounds[1]):
        return None
    columns = np.flatnonzero(best > threshold)
    return Maxima(columns, best[columns], table.T[columns].argmax(axis=1))


def refuse_unusable(boxes: NDArray[Any], scores: NDArray[Any]) -> None:
    if not (finite := np.isfinite(boxes)).all():
        raise unusable_box(int(np.argmin(finite)) // 4)
    if (missing := np.isnan(scores)).any():
        raise unusable_score(int(np.argmax(missing)))
