"""`frame`, `frame_shape` and `overlap_add`."""

import functools
import math
import reprlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, LimitError, option
from preshape.frameworks.audio import FRAMING_RULES
from preshape.machine import require_array, require_memory
from preshape.ops.arguments import (
    choice,
    element,
    is_on_gpu,
    numeric_array,
    optional_count,
    switch,
    whole_number,
)
from preshape.plans.framing import FramingRule, plan_frames
from preshape.plans.mirror import TABLE_BYTES_PER_POSITION, extended
from preshape.plans.windows import WINDOWS, window_values

# Backends know a selection by its identity, and so prepare or upload a repeated one only once.
_extended = functools.lru_cache(8)(extended)


def frame(
    signal: Any,
    frame_length: int,
    frame_step: int,
    *,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    center: bool = False,
    window: str | None = None,
    like: str = "tf",
    device: str = "cpu",
) -> Any:
    """Cut a signal into frames, as `tf.signal.frame` does.

    signal: an array of any rank, with N samples along `axis`.
    frame_length, frame_step: in samples. They give `1 + (N - frame_length) // frame_step` frames.
    pad_end: make `ceil(N / frame_step)` frames instead.
    pad_value: what frames are filled out with.
    axis: the one to cut along.
    center: centre the frames on their steps, padding both ends.
    window: "hann", "hamming" or "povey", by which a float signal's frames are multiplied.
    like: whose window and centring: "tf" and "librosa" centre on `pad_value`, "torch" on a reflection, and
        "kaldi" as with `snip_edges=false`.
    device: "cpu", "numpy" or "cuda".

    Returns an array of the same dtype, with (frames, frame_length) in place of `axis`. On the CPU, frames
    without a window are a read-only view: of `signal` itself where nothing is padded. Raises `ValueError` for
    a bad argument.

    >>> frame([1, 2, 3, 4, 5], 3, 2, pad_end=True, device="numpy").tolist()
    [[1, 2, 3], [3, 4, 5], [5, 0, 0]]
    """
    backend = load_backend(device)
    source = numeric_array(signal, "signal", backend)
    length, step = whole_number(frame_length, "frame_length", 0), whole_number(frame_step, "frame_step", 1)
    rule = _framing_rule(pad_end, center, like)
    shape, dtype = source.shape, source.dtype
    axis = _axis_of(axis, len(shape))
    fill = element(pad_value, "pad_value", dtype)
    if window is not None and choice(window, "window", WINDOWS) and dtype.kind != "f":
        raise ArgumentError(f"{option('window')} needs a float signal, not {dtype.name}")

    count, before, after, edge = plan_frames(shape[axis], length, step, pad_end, center, rule)
    result_shape = (*shape[:axis], count, length, *shape[axis + 1 :])
    if math.prod(max(n, 1) for n in result_shape) * dtype.itemsize > sys.maxsize:
        raise LimitError(f"no array can have shape {result_shape}")
    if 0 in result_shape:
        empty = np.empty(result_shape, dtype)
        empty.flags.writeable = window is not None
        return backend.deliver(backend.adopt(empty), signal)
    if (window is not None or device == "cuda") and not is_on_gpu(signal):
        require_array(result_shape, dtype.itemsize)

    start, padding = max(-before, 0), max(before, 0) + after
    if padding:
        across = math.prod(shape[:axis] + shape[axis + 1 :]) * dtype.itemsize
        needed = (shape[axis] + padding) * across + padding * TABLE_BYTES_PER_POSITION
        require_memory(needed, f"padding to frames of {length:,}")
        selection = _extended(shape[axis], -max(before, 0), shape[axis] + after, edge)
        selections = [selection if each == axis else None for each in range(len(shape))]
        source = backend.gather(source, selections, fill if edge == "constant" else None)
    weights = None if window is None else window_values(window, length, rule).astype(dtype)
    return backend.deliver(backend.frames(source, axis, start, step, (count, length), weights), signal)


def frame_shape(
    shape: Any,
    frame_length: int | None,
    frame_step: int | None,
    *,
    pad_end: bool = False,
    axis: int = -1,
    center: bool = False,
    like: str = "tf",
) -> tuple[int | None, ...] | None:
    """Plan a call of `frame` without any data. None stands for an unknown size, length, step or rank.

    shape: the signal's.
    frame_length, frame_step, pad_end, axis, center, like: as for `frame`.

    Returns the shape of the frames.

    >>> frame_shape((None, 16000), 400, 160)
    (None, 98, 400)
    """
    length = optional_count(frame_length, "frame_length", 0)
    step = optional_count(frame_step, "frame_step", 1)
    rule = _framing_rule(pad_end, center, like)
    if shape is None:
        return None
    try:
        sizes = [optional_count(size, "shape", 0) for size in shape]
    except TypeError:
        raise ArgumentError(f"{option('shape')} must be a list of sizes, not {reprlib.repr(shape)}") from None
    axis = _axis_of(axis, len(sizes))
    count, samples = None, sizes[axis]
    if samples is not None and length is not None and step is not None:
        count = plan_frames(samples, length, step, pad_end, center, rule).count
    return (*sizes[:axis], count, length, *sizes[axis + 1 :])


def overlap_add(frames: Any, frame_step: int, *, length: int | None = None) -> NDArray[Any]:
    """Sum frames back into a signal. This is the gradient of plain `frame` on the last axis.

    frames: (..., frames, frame_length).
    frame_step: in samples.
    length: the signal is cut or zero-extended to this.

    Returns (..., samples), of the same dtype. Raises `ValueError` for a bad argument.

    >>> overlap_add([[1, 2, 3], [3, 4, 5]], 2).tolist()
    [1, 2, 6, 4, 5]
    """
    source = np.asarray(numeric_array(frames, "frames", load_backend("numpy"), "iufc"))
    step = whole_number(frame_step, "frame_step", 1)
    if source.ndim < 2:
        raise ArgumentError(f"frames must have shape (..., frames, frame_length), not {source.shape}")
    *leading, count, frame_length = source.shape
    natural = (count - 1) * step + frame_length if count else 0
    length = natural if length is None else whole_number(length, "length", 0)
    count = min(count, -(-length // step))
    span = max(length, (count - 1) * step + frame_length)
    require_memory(math.prod(leading) * span * source.itemsize, f"a signal of {span:,} samples")

    total = np.zeros((*leading, span), source.dtype)
    # Both loops add to each sample in the order of the frames; the shorter one is taken.
    if count <= -(-frame_length // step):
        for k in range(count):
            total[..., k * step : k * step + frame_length] += source[..., k, :]
    else:
        slots = np.lib.stride_tricks.sliding_window_view(total, frame_length, -1, writeable=True)[
            ..., ::step, :
        ]
        for start in reversed(range(0, frame_length, step)):
            slots[..., :count, start : start + step] += source[..., :count, start : start + step]
    return np.ascontiguousarray(total[..., :length])


def _framing_rule(pad_end: bool, center: bool, like: str) -> FramingRule:
    rule = FRAMING_RULES[choice(like, "like", FRAMING_RULES)]
    if switch(pad_end, "pad_end") & switch(center, "center"):
        raise ArgumentError(
            f"{option('center')} pads both ends already, so it cannot be combined with {option('pad_end')}"
        )
    return rule


def _axis_of(axis: int, rank: int) -> int:
    if rank == 0:
        raise ArgumentError("the signal must have at least one axis, and this is a single number")
    if not -rank <= (axis := whole_number(axis, "axis")) < rank:
        raise ArgumentError(
            f"{option('axis')} must be from {-rank} to {rank - 1} for a signal of rank {rank}, not {axis}"
        )
    return axis % rank
