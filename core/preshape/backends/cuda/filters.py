"""A resampling's tables on the GPU.

The first pass filters along *lines* of the source, and the second across them. Lines are rows, or columns
where the plan filters along y first.
"""

import itertools
import struct
import weakref
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.memory import DEFAULT_STREAM, Allocation
from preshape.backends.cuda.sizes import WIDE_SIZE, ceiling
from preshape.backends.cuda.target import Gpu
from preshape.errors import LimitError
from preshape.plans.tables import Y_AXIS, Pass, Resampling

# Positions within an output's taps are 32 bits wide.
_MOST_TAPS = 2**24
_LIFTS = (120, 29)
"""What each pass adds to its weights' exponents where bits are read: denormals count in 2**-149."""


class Filter(NamedTuple):
    """One pass, as a kernel reads it."""

    size: int
    width: int
    taps: int
    """Records of an index and a weight, each as wide as the weight.

    The first pass has them tap by tap, so that neighbouring threads read neighbours. The second has them
    output by output, and its indices are positions in `Lines.needed`.
    """
    counts: int
    bias: int
    shift: int
    term_shift: int
    scale_bits: int


class Lines(NamedTuple):
    needed: int
    """The source lines that the second pass reads."""
    finished: int
    """For each number of those lines, the outputs that need no more."""
    stops: int
    """For each output, the number of those lines that it and the outputs before it need."""


class Arithmetic(NamedTuple):
    """What a kernel is compiled for, of one pass."""

    scheme: Literal["sum", "lerp", "fixed"]
    total: Any
    scale: Any
    result: Any
    scales: bool
    shifts_terms: bool
    reads_bits: bool
    """An unsigned integer's bits are a denormal float, so it needs no conversion. The weights make up for
    its tiny exponent by powers of two, which change no rounding."""


class Tables(NamedTuple):
    memory: Allocation
    """It begins with the next three fields, as int64."""
    first: Filter
    second: Filter
    lines: Lines
    arithmetic: tuple[Arithmetic, Arithmetic]
    y_first: bool
    line_count: int
    span: int
    """The most lines that the second pass needs at once."""


HEADER = struct.Struct(f"{2 * len(Filter._fields) + len(Lines._fields)}q8x")
_uploaded: weakref.WeakKeyDictionary[Resampling, dict[tuple[Gpu, Any], Tables]] = weakref.WeakKeyDictionary()


def upload_filters(gpu: Gpu, plan: Resampling, kind: Any) -> Tables:
    """The tables for a source of this kind. They stay on the GPU as long as the plan lives."""
    try:
        return _uploaded[plan][gpu, kind]
    except KeyError:
        with gpu.active():
            tables = _uploaded.setdefault(plan, {})[gpu, kind] = _upload(gpu, plan, kind)
        return tables


def _upload(gpu: Gpu, plan: Resampling, kind: Any) -> Tables:
    first, second = plan.first, plan.second
    if (taps := max(first.taps.index.shape[1], second.taps.index.shape[1])) > _MOST_TAPS:
        raise LimitError(f"a filter of {taps:,} taps is past the GPU's limit of {_MOST_TAPS:,}")
    sums_float32 = first.scheme == "sum" and first.result == first.taps.weights.dtype == np.float32
    reads_bits = bool(sums_float32 and first.scale == 1 and kind in (np.uint8, np.uint16))
    weights = [step.taps.weights for step in (first, second)]
    if reads_bits:
        weights = [each * np.float32(2**lift) for each, lift in zip(weights, _LIFTS, strict=True)]
    needed, positions = _needed_lines(second.taps.index)
    stops = np.maximum.accumulate(
        positions[np.arange(second.size), second.taps.count - 1] + 1, dtype=np.int32
    )
    parts = [
        _records(first.taps.index.T, weights[0].T),
        first.taps.count,
        _records(positions, weights[1]),
        second.taps.count,
        needed,
        np.bincount(stops, minlength=len(needed) + 1).cumsum(dtype=np.int32),
        stops,
    ]
    sizes = [HEADER.size, *(ceiling(part.nbytes, WIDE_SIZE) * WIDE_SIZE for part in parts)]
    memory = Allocation(gpu, sum(sizes), DEFAULT_STREAM)
    starts = list(itertools.accumulate(sizes, initial=memory.start))[1:]
    filters = _filter(first, *starts[:2]), _filter(second, *starts[2:4])
    lines = Lines(*starts[4:7])
    padded = (part.tobytes().ljust(size, b"\0") for part, size in zip(parts, sizes[1:], strict=True))
    content = b"".join([HEADER.pack(*filters[0], *filters[1], *lines), *padded])
    # Threads' own streams wait for the default stream.
    gpu.upload_soon(memory.start, np.frombuffer(content, np.uint8))
    arithmetic = _arithmetic(first, bool(first.scale != 1), reads_bits), _arithmetic(second, True, False)
    span = int((stops - positions[:, 0]).max())
    return Tables(memory, *filters, lines, arithmetic, first.axis == Y_AXIS, len(needed), span)


def _needed_lines(index: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """The lines, and each tap's position among them. A shrink that does not antialias skips many."""
    if index[-1, -1] - index[0, 0] >= index.size:
        needed = np.unique(index)
        return needed, needed.searchsorted(index)
    return np.arange(index[0, 0], index[-1, -1] + 1, dtype=np.int32), index - index[0, 0]


def _records(index: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    records = np.empty((*index.shape, 2), f"i{weights.itemsize}")
    records[..., 0], records[..., 1] = index, weights.view(records.dtype)
    return records


def _filter(step: Pass, taps: int, counts: int) -> Filter:
    width, scale_bits = step.taps.index.shape[1], int(step.scale.view(f"i{step.scale.itemsize}"))
    return Filter(step.size, width, taps, counts, step.bias, step.shift, step.term_shift, scale_bits)


def _arithmetic(step: Pass, scales: bool, reads_bits: bool) -> Arithmetic:
    total, scale, result = map(kind_of, (step.taps.weights.dtype, step.scale.dtype, step.result))
    return Arithmetic(step.scheme, total, scale, result, scales, step.term_shift > 0, reads_bits)
