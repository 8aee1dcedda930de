"""Both passes of a filter in one launch, with nothing written between them.

A block copies the source of its tile to shared memory in wide, coalesced reads. Each thread then computes
outputs from their taps, in the order that `Pass` states. Strided sources, and shrinks so strong that a tile's
source does not fit, are read directly.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.arrays import WIDE, WIDE_SIZE, GpuArray, Operand, ceiling, queued, upload_table
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.target import Gpu, cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.tiles import choose_tile, patch
from preshape.backends.cuda.variants import variants
from preshape.errors import LimitError
from preshape.plans.tables import Y_AXIS, Pass, Resampling

# Positions within a tile, and within an output's taps, are 32 bits wide.
_MOST_CHANNELS = _MOST_TAPS = 2**24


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
    taps: int
    """`width` records per output, of an index and a weight, each as wide as the weight."""
    counts: int
    bias: int
    shift: int
    term_shift: int


class _Tiling(NamedTuple):
    height: int
    width: int
    strip: int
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
        tile = choose_tile(plan, channels, size, y_stride % WIDE_SIZE if stages else None)
        down, across = ceiling(plan.y.size, tile.height), ceiling(plan.x.size, tile.width)
        tiling = _Tiling(tile.height, tile.width, tile.strip, tile.pitch, down, across, count * down * across)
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


@functools.lru_cache(128)
def _prepare(gpu: Gpu, plan: Resampling) -> tuple[_Filter, _Filter, tuple[_Arithmetic, ...], GpuArray]:
    """The filters along y and x, the arithmetic of the first and second pass, and the tables."""
    if (taps := max(step.taps.index.shape[1] for step in (plan.y, plan.x))) > _MOST_TAPS:
        raise LimitError(f"a filter of {taps:,} taps is past the GPU's limit of {_MOST_TAPS:,}")
    parts = [table.tobytes() for step in (plan.y, plan.x) for table in (_records(step), step.taps.count)]
    parts = [part + bytes(-len(part) % WIDE_SIZE) for part in parts]
    tables = upload_table(gpu, np.frombuffer(b"".join(parts), np.uint8))
    starts = [tables.address + sum(map(len, parts[:n])) for n in range(len(parts))]

    def located(step: Pass, taps: int, counts: int) -> _Filter:
        return _Filter(
            step.size, step.taps.index.shape[1], taps, counts, step.bias, step.shift, step.term_shift
        )

    arithmetic = tuple(
        _Arithmetic(step.scheme, *map(kind_of, (step.taps.weights.dtype, step.scale.dtype, step.result)))
        for step in (plan.first, plan.second)
    )
    return located(plan.y, *starts[:2]), located(plan.x, *starts[2:]), arithmetic, tables


def _records(step: Pass) -> NDArray[Any]:
    index, weights, _ = step.taps
    whole = np.dtype(f"i{weights.itemsize}")
    return np.stack([index.astype(whole), weights.view(whole)], axis=-1)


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
def _advance(base: int, index: int, stride: int) -> int:
    return base + index * stride


@op.inlined
def _ahead(output: int, by: int, room: int) -> Any:
    return op.narrow(output + min(op.narrow(by), room))


@op.inlined
def _piece(
    number: int, pieces: int, start: int, to: int, length: int, stride: int, pitch: int
) -> tuple[int, int]:
    """The address of an aligned piece of the staged rows, and its place in shared memory."""
    row = op.divide(op.narrow(number), op.narrow(pieces))
    begin = start + row * stride
    address = begin + min(op.narrow((number - row * pieces) * WIDE_SIZE), op.narrow(length - 1)) & -WIDE_SIZE
    return address, to + row * pitch + address - begin


@op.inlined
def _stage(
    start: int, to: int, rows: int, length: int, stride: int, pitch: int, thread: int, threads: int
) -> None:
    pieces = (length + 2 * WIDE_SIZE - 2) >> 4
    number, last = op.narrow(thread), op.narrow(rows * pieces - 1)
    while number <= last:  # four reads are in flight before the first write
        a, a_to = _piece(number, pieces, start, to, length, stride, pitch)
        b, b_to = _piece(min(op.narrow(number + threads), last), pieces, start, to, length, stride, pitch)
        c, c_to = _piece(min(op.narrow(number + 2 * threads), last), pieces, start, to, length, stride, pitch)
        d, d_to = _piece(min(op.narrow(number + 3 * threads), last), pieces, start, to, length, stride, pitch)
        values = op.load(a, WIDE), op.load(b, WIDE), op.load(c, WIDE), op.load(d, WIDE)
        op.store_shared(a_to, values[0], WIDE)
        op.store_shared(b_to, values[1], WIDE)
        op.store_shared(c_to, values[2], WIDE)
        op.store_shared(d_to, values[3], WIDE)
        number = op.narrow(number + 4 * threads)


@variants
def _kernel(
    kind: Any, inner: _Arithmetic, outer: _Arithmetic, y_first: bool, staged: bool
) -> Callable[..., None]:
    (add_inner, finish_inner), (add_outer, finish_outer) = _scheme(inner), _scheme(outer)
    real, result_kind = inner.total, outer.result
    real_size, result_size = np.dtype(real).itemsize, np.dtype(result_kind).itemsize
    # Shared memory has 32-bit addresses. One that wraps on the way is right again in the end.
    read, place, advance = (
        (op.load_shared, op.narrow, op.advance) if staged else (op.load, op.unchanged, _advance)
    )
    tall, wide = patch(y_first)

    record, may_be_infinite = 2 * real_size, issubclass(kind, np.floating)

    @op.inlined
    def span(step: _Filter, first: int, last: int) -> tuple[int, int]:
        """The first input of these outputs, and how many they reach."""
        start = op.load(step.taps + record * first * step.width, np.int32)
        return start, op.load(step.taps + record * ((last + 1) * step.width - 1), np.int32) - start + 1

    @op.inlined
    def taps_of(step: _Filter, output: int) -> Any:
        return op.advance(step.taps, output, record * step.width)

    @op.inlined
    def add_line(total: Any, value: Any, step: _Filter, output: int, line: int, tap: int) -> Any:
        added = add_outer(total, value, op.load(tap + real_size, real), line, step)
        # Past the count a zero weight is enough, except that infinity times zero is NaN.
        return total if may_be_infinite and line >= op.load(step.counts + 4 * output, np.int32) else added

    @op.inlined
    def totals(
        base: int, first: _Filter, second: _Filter, at: int, outputs: Any, strides: Any, scale: Any
    ) -> tuple[Any, ...]:
        """The second pass's totals for four `outputs`, at output `at` of the first pass."""
        n0, n1, n2, n3 = outputs
        p0, p1, p2, p3 = taps_of(second, n0), taps_of(second, n1), taps_of(second, n2), taps_of(second, n3)
        t0 = t1 = t2 = t3 = op.cast(op.narrow(second.bias), real)
        zero, count = op.cast(op.narrow(first.bias), real), op.load(first.counts + 4 * at, np.int32)
        line, first_tap = op.narrow(0), taps_of(first, at)
        while line < op.narrow(second.width):
            a0 = advance(base, op.load(p0, np.int32), strides[1])
            a1 = advance(base, op.load(p1, np.int32), strides[1])
            a2 = advance(base, op.load(p2, np.int32), strides[1])
            a3 = advance(base, op.load(p3, np.int32), strides[1])
            s0 = s1 = s2 = s3 = zero
            tap, p = op.narrow(0), first_tap
            while tap < count:
                index, weight = op.load(p, np.int32), op.load(p + real_size, real)
                s0 = add_inner(s0, read(advance(a0, index, strides[0]), kind), weight, tap, first)
                s1 = add_inner(s1, read(advance(a1, index, strides[0]), kind), weight, tap, first)
                s2 = add_inner(s2, read(advance(a2, index, strides[0]), kind), weight, tap, first)
                s3 = add_inner(s3, read(advance(a3, index, strides[0]), kind), weight, tap, first)
                tap, p = op.narrow(tap + 1), p + record
            t0 = add_line(t0, finish_inner(s0, first, scale), second, n0, line, p0)
            t1 = add_line(t1, finish_inner(s1, first, scale), second, n1, line, p1)
            t2 = add_line(t2, finish_inner(s2, first, scale), second, n2, line, p2)
            t3 = add_line(t3, finish_inner(s3, first, scale), second, n3, line, p3)
            line, p0, p1, p2, p3 = op.narrow(line + 1), p0 + record, p1 + record, p2 + record, p3 + record
        return t0, t1, t2, t3

    def resample_kernel(
        source: _Source, result: int, y: _Filter, x: _Filter, inner_scale: Any, scale: Any, tiling: _Tiling
    ) -> None:
        first, second = (y, x) if y_first else (x, y)
        channels, strip = op.narrow(source.channels), op.narrow(tiling.strip)
        y_stride, x_stride = place(tiling.pitch if staged else source.y_stride), place(source.x_stride)
        strides = (y_stride, x_stride) if y_first else (x_stride, y_stride)
        row_size = x.size * channels * result_size
        step = channels * result_size if y_first else row_size
        tile = op.cast(cuda.blockIdx.x, np.int64)
        while tile < tiling.tiles:
            band = op.divide(tile, tiling.across)
            image = op.divide(band, tiling.down)
            top = op.narrow((band - image * tiling.down) * tiling.height)
            left = op.narrow((tile - band * tiling.across) * tiling.width)
            bottom = op.narrow(min(top + tiling.height, y.size) - 1)
            right = op.narrow(min(left + tiling.width, x.size) - 1)
            origin = source.address + image * source.image_stride
            if staged:
                (row, rows), (column, columns) = span(y, top, bottom), span(x, left, right)
                start = origin + row * source.y_stride + column * x_stride
                to = op.shared_start() + (start & WIDE_SIZE - 1)
                _stage(
                    start,
                    to,
                    rows,
                    columns * x_stride,
                    source.y_stride,
                    y_stride,
                    cuda.threadIdx.x,
                    cuda.blockDim.x,
                )
                origin = to - row * y_stride - column * x_stride
                cuda.syncthreads()

            per_row = op.narrow((op.divide(right - left, wide) + 1) * channels)
            items = op.narrow((op.divide(op.narrow(bottom - top), strip) + 1) * per_row)
            item = op.narrow(cuda.threadIdx.x)
            while item < items:
                down = op.divide(item, per_row)
                element = op.narrow(item - down * per_row)
                across = op.divide(element, channels)
                channel, j = op.narrow(element - across * channels), op.narrow(left + across * wide)
                i, base = op.narrow(top + down * strip), place(origin + channel * source.channel_stride)
                target = result + (image * y.size + i) * row_size + (j * channels + channel) * result_size
                remaining = op.narrow(min(strip, bottom + 1 - i))
                while remaining > 0:
                    at, n, room = (i, j, op.narrow(right - j)) if y_first else (j, i, op.narrow(bottom - i))
                    # Past the tile's edge a thread repeats its last output, and does not write it.
                    outputs = n, _ahead(n, 1, room), _ahead(n, 2, room), _ahead(n, 3, room)
                    found = totals(base, first, second, at, outputs, strides, inner_scale)
                    for k in range(4):
                        if k <= room:
                            op.store(target + k * step, finish_outer(found[k], second, scale), result_kind)
                    i, remaining = op.narrow(i + tall), op.narrow(remaining - tall)
                    target += tall * row_size
                item = op.narrow(item + cuda.blockDim.x)
            if staged:
                cuda.syncthreads()
            tile += cuda.gridDim.x

    return resample_kernel
