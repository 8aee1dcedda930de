"""A batch of model inputs. Pictures are filtered as bytes, and one last pass writes each value just once."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.gather import gather
from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.resample import resample
from preshape.backends.cpu.spread import spread
from preshape.plans.composition import Canvas, Placement
from preshape.plans.tables import Pass, Resampling, Selection

_BYTES = np.arange(256, dtype=np.uint8)


class _KernelCanvas(NamedTuple):
    """A canvas as the kernel takes it. Values are only moved, so they are unsigned integers of their size."""

    order: NDArray[np.int64]
    table: NDArray[Any]
    border: NDArray[Any]
    """A whole row of the fill, for each plane."""
    planes: int
    keeps_bytes: bool


def compose(pictures: Iterable[tuple[NDArray[Any], Placement]], count: int, canvas: Canvas) -> NDArray[Any]:
    layout, result = _layout(canvas), None
    for number, (pixels, placement) in zip(range(count), pictures, strict=True):
        filtered = _filter(placement.resampling)(pixels[None])
        copies = layout.keeps_bytes and filtered.shape[3] == len(canvas.order)
        if result is None:
            if copies and filtered.shape == canvas.shape(count) and filtered.base is None:
                result = filtered
                continue
            result = np.empty(canvas.shape(count), canvas.table.dtype)
        _lay_out(filtered[0], placement, copies, canvas, layout, result[number])
    return np.empty(canvas.shape(0), canvas.table.dtype) if result is None else result


@functools.lru_cache(128)
def _layout(canvas: Canvas) -> _KernelCanvas:
    bits, channels = np.dtype(f"u{canvas.table.itemsize}"), len(canvas.order)
    fill, width = canvas.fill.astype(canvas.table.dtype).view(bits), canvas.size[1]
    border, planes = (fill.repeat(width), channels) if canvas.channels_first else (np.tile(fill, width), 1)
    in_order = not canvas.channels_first and canvas.order == tuple(range(channels))
    keeps_bytes = in_order and canvas.table.dtype == np.uint8 and bool((canvas.table == _BYTES).all())
    return _KernelCanvas(
        np.array(canvas.order, np.int64), canvas.table.ravel().view(bits), border, planes, keeps_bytes
    )


@functools.lru_cache(128)
def _filter(plan: Resampling) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Filters of one tap need no arithmetic: a crop is a view, and nearest is a selection."""
    if not (_only_picks(plan.x) and _only_picks(plan.y)):
        return lambda images: resample(images, plan)
    picks = plan.y.taps.index[:, 0], plan.x.taps.index[:, 0]
    if all((np.diff(each) == 1).all() for each in picks):
        rows, columns = (slice(int(each[0]), int(each[-1]) + 1) for each in picks)
        return lambda images: images[:, rows, columns]
    selections = (None, *map(Selection.of, picks), None)
    return lambda images: gather(images, selections, None)


def _only_picks(step: Pass) -> bool:
    weights, one = step.taps.weights, 1 << step.shift
    plain = step.scheme == "fixed" and weights.shape[1] == 1 and not step.term_shift and 0 <= step.bias < one
    return plain and bool((weights == one).all())


def _lay_out(
    pixels: NDArray[Any],
    placement: Placement,
    copies: bool,
    canvas: Canvas,
    layout: _KernelCanvas,
    result: NDArray[Any],
) -> None:
    height, width, channels = pixels.shape
    order, table, border, planes, _ = layout
    top, left = placement.top, placement.left
    if top + height > canvas.size[0] or left + width > canvas.size[1] or max(canvas.order) >= channels:
        raise ValueError(f"a picture of shape {pixels.shape} at {top, left} does not fit its canvas")
    kernel, source, target = (
        kernel_for("compose.lay_out_rows", dtype=table.dtype),
        pixels.ravel(),
        result.ravel().view(table.dtype),
    )

    def run(start: int, stop: int) -> None:
        kernel(
            source,
            target,
            start,
            stop,
            top,
            left,
            height,
            width,
            channels,
            copies,
            order,
            table,
            border,
            planes,
        )

    spread(run, canvas.size[0], result.nbytes)
