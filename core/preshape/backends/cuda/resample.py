"""Both passes of a filter in one launch, with nothing written between them.

A block copies the source of its tile to shared memory in wide, coalesced reads. Each thread then computes
outputs from their taps, in the order that `Pass` states. Strided sources, and shrinks so strong that a tile's
source does not fit, are read directly.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from preshape.backends.cuda.arrays import WIDE, WIDE_SIZE, GpuArray, Operand, ceiling, queued, upload_table
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.target import Gpu
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.tiles import OUTPUTS, choose_tile
from preshape.errors import LimitError
from preshape.plans.tables import Y_AXIS, Pass, Resampling

_MOST_CHANNELS = 2**24
"""Positions within a tile are 32 bits wide."""


class _Source(NamedTuple):
    address: int
    image_stride: int
    y_stride: int
    x_stride: int
    channel_stride: int
    channels: int


class _Filter(NamedTuple):
    size: int
    width: int
    indices: int
    weights: int
    counts: int
    bias: int
    shift: int
    term_shift: int


class _Tiling(NamedTuple):
    height: int
    width: int
    pitch: int
    down: int
    across: int
    tiles: int


class _Arithmetic(NamedTuple):
    """What a kernel is compiled for, of one pass."""

    scheme: str
    total: Any
    scale: Any
    result: Any


def resample(images: Operand, plan: Resampling) -> GpuArray:
    count, _, _, channels = images.shape
    if channels > _MOST_CHANNELS:
        raise LimitError(f"{channels:,} channels are past the GPU's limit of {_MOST_CHANNELS:,}")
    with queued(images) as queue:
        result = queue.empty((count, plan.y.size, plan.x.size, channels), plan.second.result)
        source, size = queue.resident(images), images.dtype.itemsize
        image_stride, y_stride, x_stride, channel_stride = source.strides
        stages = (
            x_stride == channels * size
            and (channel_stride == size or channels == 1)
            and source.memory.start % WIDE_SIZE == source.memory.stop % WIDE_SIZE == 0
        )
        tile = _tile(plan, channels, size, y_stride % WIDE_SIZE if stages else None)
        down, across = ceiling(plan.y.size, tile.height), ceiling(plan.x.size, tile.width)
        tiling = _Tiling(tile.height, tile.width, tile.pitch, down, across, count * down * across)
        y, x, arithmetic, _ = _prepare(queue.gpu, plan)
        queue.launch(
            _kernel(kind_of(images.dtype), *arithmetic, plan.first.axis == Y_AXIS, tile.shared > 0),
            tiling.tiles,
            _Source(source.address, image_stride, y_stride, x_stride, channel_stride, channels),
            result.address,
            y,
            x,
            plan.first.scale,
            plan.second.scale,
            tiling,
            shared=tile.shared,
        )
        return result


_tile = functools.lru_cache(128)(choose_tile)


@functools.lru_cache(128)
def _prepare(gpu: Gpu, plan: Resampling) -> tuple[_Filter, _Filter, tuple[_Arithmetic, ...], GpuArray]:
    """The filters along y and x, the arithmetic of the first and second pass, and the tables."""
    parts = [table.tobytes() for step in (plan.y, plan.x) for table in step.taps]
    parts = [part + bytes(-len(part) % WIDE_SIZE) for part in parts]
    tables = upload_table(gpu, np.frombuffer(b"".join(parts), np.uint8))
    starts = [tables.address + sum(map(len, parts[:n])) for n in range(len(parts))]

    def located(step: Pass, indices: int, weights: int, counts: int) -> _Filter:
        width = step.taps.index.shape[1]
        return _Filter(step.size, width, indices, weights, counts, step.bias, step.shift, step.term_shift)

    arithmetic = tuple(
        _Arithmetic(step.scheme, *map(kind_of, (step.taps.weights.dtype, step.scale.dtype, step.result)))
        for step in (plan.first, plan.second)
    )
    return located(plan.y, *starts[:3]), located(plan.x, *starts[3:]), arithmetic, tables


def _scheme(arithmetic: _Arithmetic) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """How a tap is added to a total, and how a total becomes the pass's result."""
    scheme, real, scale_kind, result = arithmetic
    least, most = (int(np.iinfo(result).min), int(np.iinfo(result).max)) if scheme == "fixed" else (0, 0)

    def add_product(total: Any, value: Any, weight: Any, tap: int, step: _Filter) -> Any:
        return total + op.multiply(op.cast(value, real), weight)

    def interpolate(total: Any, value: Any, weight: Any, tap: int, step: _Filter) -> Any:
        end = op.cast(value, real)
        return end if tap == 0 else total + op.multiply(end - total, weight)

    def add_fixed(total: Any, value: Any, weight: Any, tap: int, step: _Filter) -> Any:
        return op.narrow(total + (op.narrow(op.narrow(value) * weight) >> (step.term_shift & 31)))

    def scaled(total: Any, step: _Filter, scale: Any) -> Any:
        return op.cast(op.multiply(op.cast(total, scale_kind), scale), result)

    def shifted(total: Any, step: _Filter, scale: Any) -> Any:
        return min(max(op.narrow(total >> (step.shift & 31)), op.narrow(least)), op.narrow(most))

    add = {"sum": add_product, "lerp": interpolate, "fixed": add_fixed}[scheme]
    return op.inlined(add), op.inlined(shifted if scheme == "fixed" else scaled)


@op.inlined
def _span(step: _Filter, first: int, last: int) -> tuple[int, int]:
    """The first input of these outputs, and how many they reach."""
    start = op.load(step.indices + 4 * first * step.width, np.int32)
    return start, op.load(step.indices + 4 * (last + 1) * step.width - 4, np.int32) - start + 1


@op.inlined
def _piece(number: int, pieces: int, start: int, length: int, stride: int, pitch: int) -> tuple[int, int]:
    """The address of an aligned piece of the staged rows, and its place in shared memory."""
    row = op.divide(op.narrow(number), op.narrow(pieces))
    begin = start + row * stride
    address = begin + min(op.narrow((number - row * pieces) * WIDE_SIZE), op.narrow(length - 1)) & -WIDE_SIZE
    return address, (start & WIDE_SIZE - 1) + row * pitch + address - begin


@op.inlined
def _stage(start: int, rows: int, length: int, stride: int, pitch: int, thread: int, threads: int) -> None:
    pieces = (length + 2 * WIDE_SIZE - 2) >> 4
    number, last = op.narrow(thread), op.narrow(rows * pieces - 1)
    while number <= last:  # four reads are in flight before the first write
        a, a_to = _piece(number, pieces, start, length, stride, pitch)
        b, b_to = _piece(min(op.narrow(number + threads), last), pieces, start, length, stride, pitch)
        c, c_to = _piece(min(op.narrow(number + 2 * threads), last), pieces, start, length, stride, pitch)
        d, d_to = _piece(min(op.narrow(number + 3 * threads), last), pieces, start, length, stride, pitch)
        values = op.load(a, WIDE), op.load(b, WIDE), op.load(c, WIDE), op.load(d, WIDE)
        op.store_shared(a_to, values[0], WIDE)
        op.store_shared(b_to, values[1], WIDE)
        op.store_shared(c_to, values[2], WIDE)
        op.store_shared(d_to, values[3], WIDE)
        number = op.narrow(number + 4 * threads)


@functools.cache
def _kernel(
    kind: Any, inner: _Arithmetic, outer: _Arithmetic, y_first: bool, staged: bool
) -> Callable[..., None]:
    (add_inner, finish_inner), (add_outer, finish_outer) = _scheme(inner), _scheme(outer)
    real, result_kind = inner.total, outer.result
    real_size, result_size = np.dtype(real).itemsize, np.dtype(result_kind).itemsize
    read = op.load_shared if staged else op.load
    tall, wide = (1, OUTPUTS) if y_first else (OUTPUTS, 1)

    @op.inlined
    def index_of(step: _Filter, output: int, tap: int) -> Any:
        return op.load(step.indices + 4 * (output * step.width + tap), np.int32)

    @op.inlined
    def weight_of(step: _Filter, output: int, tap: int) -> Any:
        return op.load(step.weights + real_size * (output * step.width + tap), real)

    @op.inlined
    def add_line(total: Any, value: Any, step: _Filter, output: int, tap: int) -> Any:
        added = add_outer(total, value, weight_of(step, output, tap), tap, step)
        # A zero weight is not enough, as infinity times zero is NaN.
        return added if tap < op.load(step.counts + 4 * output, np.int32) else total

    def resample_kernel(
        source: _Source,
        result: int,
        y: _Filter,
        x: _Filter,
        first_scale: Any,
        second_scale: Any,
        tiling: _Tiling,
    ) -> None:
        first, second = (y, x) if y_first else (x, y)
        channels, y_stride = op.narrow(source.channels), tiling.pitch if staged else source.y_stride
        first_stride, second_stride = (y_stride, source.x_stride) if y_first else (source.x_stride, y_stride)
        tile = op.cast(cuda.blockIdx.x, np.int64)
        while tile < tiling.tiles:
            band = op.divide(tile, tiling.across)
            image = op.divide(band, tiling.down)
            top, left = (
                (band - image * tiling.down) * tiling.height,
                (tile - band * tiling.across) * tiling.width,
            )
            bottom, right = min(top + tiling.height, y.size) - 1, min(left + tiling.width, x.size) - 1
            origin = source.address + image * source.image_stride
            if staged:
                (row, rows), (column, columns) = _span(y, top, bottom), _span(x, left, right)
                start, length = (
                    origin + row * source.y_stride + column * source.x_stride,
                    columns * source.x_stride,
                )
                _stage(start, rows, length, source.y_stride, tiling.pitch, cuda.threadIdx.x, cuda.blockDim.x)
                origin = (start & WIDE_SIZE - 1) - row * tiling.pitch - column * source.x_stride
                cuda.syncthreads()

            per_row = op.narrow((op.divide(right - left, wide) + 1) * channels)
            items, item = (
                op.narrow((op.divide(bottom - top, tall) + 1) * per_row),
                op.narrow(cuda.threadIdx.x),
            )
            while item < items:
                down = op.divide(item, per_row)
                element = op.narrow(item - down * per_row)
                across = op.divide(element, channels)
                channel = element - across * channels
                i, j = op.narrow(top + down * tall), op.narrow(left + across * wide)
                # Past the tile's edge a thread repeats its last output, which needs no branch.
                at, n0, last = (i, j, op.narrow(right)) if y_first else (j, i, op.narrow(bottom))
                n1 = op.narrow(n0 + (n0 < last))
                n2 = op.narrow(n1 + (n1 < last))
                n3 = op.narrow(n2 + (n2 < last))
                base, count = (
                    origin + channel * source.channel_stride,
                    op.load(first.counts + 4 * at, np.int32),
                )
                t0 = t1 = t2 = t3 = op.cast(second.bias, real)
                for line in range(op.narrow(second.width)):
                    a0 = base + index_of(second, n0, line) * second_stride
                    a1 = base + index_of(second, n1, line) * second_stride
                    a2 = base + index_of(second, n2, line) * second_stride
                    a3 = base + index_of(second, n3, line) * second_stride
                    s0 = s1 = s2 = s3 = op.cast(first.bias, real)
                    for tap in range(count):
                        offset, weight = index_of(first, at, tap) * first_stride, weight_of(first, at, tap)
                        s0 = add_inner(s0, read(a0 + offset, kind), weight, tap, first)
                        s1 = add_inner(s1, read(a1 + offset, kind), weight, tap, first)
                        s2 = add_inner(s2, read(a2 + offset, kind), weight, tap, first)
                        s3 = add_inner(s3, read(a3 + offset, kind), weight, tap, first)
                    t0 = add_line(t0, finish_inner(s0, first, first_scale), second, n0, line)
                    t1 = add_line(t1, finish_inner(s1, first, first_scale), second, n1, line)
                    t2 = add_line(t2, finish_inner(s2, first, first_scale), second, n2, line)
                    t3 = add_line(t3, finish_inner(s3, first, first_scale), second, n3, line)
                target = result + (((image * y.size + i) * x.size + j) * channels + channel) * result_size
                step = (1 if y_first else x.size) * channels * result_size
                op.store(target, finish_outer(t0, second, second_scale), result_kind)
                op.store(target + (n1 - n0) * step, finish_outer(t1, second, second_scale), result_kind)
                op.store(target + (n2 - n0) * step, finish_outer(t2, second, second_scale), result_kind)
                op.store(target + (n3 - n0) * step, finish_outer(t3, second, second_scale), result_kind)
                item = op.narrow(item + cuda.blockDim.x)
            if staged:
                cuda.syncthreads()
            tile += cuda.gridDim.x

    return resample_kernel
