"""A batch of pictures of one size, filtered in one launch. `sweep.py` has the work on each tile."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.backends.cuda.arrays import GpuArray, Operand, dense_strides, queued
from preshape.backends.cuda.cast import kind_of
from preshape.backends.cuda.filters import Filter, Lines, Tables, upload_filters
from preshape.backends.cuda.sizes import THREADS, WIDE_SIZE, ceiling
from preshape.backends.cuda.sweep import (
    MOST_SHARED,
    SEGMENT,
    Ring,
    Source,
    Target,
    Variant,
    build_sweep,
    direct_ring,
    launch_sweep,
    ring_for,
    strips_for,
)
from preshape.backends.cuda.target import Gpu, cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import Kernel, bounded, variants
from preshape.errors import LimitError
from preshape.plans.tables import Pass, Resampling

# Positions within a tile are 32 bits wide.
_MOST_CHANNELS = 2**24
_WIDEST_GAP = 64
"""In bytes. Memory is fetched in pieces of this size, so a direct read skips no narrower gap."""
_CHUNKS = {1: 16, 2: 8, 4: 4, 8: 4}
"""The lines staged at once, by the bytes of an element."""
_BAND_LINES, _FULL_GRID = 128, 1024


class _Tiling(NamedTuple):
    source_stride: int
    target_stride: int
    """Between pictures."""
    band: int
    bands: int
    strips: int
    tiles: int


class _Launch(NamedTuple):
    kernel: Kernel
    shape: tuple[int, ...]
    ring: Ring
    shared: int
    tiles: int
    arguments: tuple[Any, ...]
    tables: Tables


def resample(images: Operand, plan: Resampling, spills: bool = False) -> GpuArray:
    with queued(images) as queue:
        source = queue.resident(images)
        # Staging reads whole aligned pieces, which must not reach past the array.
        is_aligned = not (source.memory.start | source.memory.stop) % WIDE_SIZE
        job = _prepare(queue.gpu, plan, source.shape, source.strides, source.dtype, is_aligned, spills)
        result = queue.empty(job.shape, plan.second.result)
        arguments = (source.address, result.address, *job.arguments)
        launch_sweep(queue, job.kernel, job.tiles, job.ring, job.shared, arguments)
        return result


@functools.lru_cache(128)
def _prepare(
    gpu: Gpu,
    plan: Resampling,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    is_aligned: bool,
    spills: bool,
) -> _Launch:
    count, _, _, channels = shape
    if channels > _MOST_CHANNELS:
        raise LimitError(f"{channels:,} channels are past the GPU's limit of {_MOST_CHANNELS:,}")
    kind, result_shape = kind_of(dtype), (count, plan.y.size, plan.x.size, channels)
    tables, size = upload_filters(gpu, plan, kind), plan.second.result.itemsize
    line, pixel = plan.second.axis, plan.first.axis
    steps, elements = dense_strides(result_shape, size), plan.first.size * channels
    source = Source(0, strides[line], strides[pixel], strides[3], channels)
    takes_quads = not tables.y_first and steps[line] % min(4 * size, WIDE_SIZE) == 0
    target = Target(0, steps[line], steps[pixel], size, int(takes_quads), 0)

    can_stage = is_aligned and _is_worth_staging(source, plan.first, dtype.itemsize)
    chunk = _CHUNKS[dtype.itemsize]
    for strip in strips_for(elements) if can_stage else []:
        ring = ring_for(tables.arithmetic[0], tables.span, chunk, strip)
        shared = ring.size + chunk * _staged_bytes(plan.first, strip, channels, source.pixel_stride)
        if shared <= MOST_SHARED:
            variant = Variant(kind, *tables.arithmetic, chunk, True, False)
            break
    else:
        variant, ring, shared = direct_ring(kind, tables.arithmetic, tables.span, elements, None, spills)

    strips = ceiling(elements, ring.strip)
    band = _band(tables, variant.chunk, count * strips)
    bands = ceiling(plan.second.size, band)
    tiling = _Tiling(strides[0], steps[0], band, bands, strips, count * bands * strips)
    arguments = (source, target, tables.first, tables.second, tables.lines, tiling)
    return _Launch(_kernel(variant), result_shape, ring, shared, tiling.tiles, arguments, tables)


def _is_worth_staging(source: Source, first: Pass, itemsize: int) -> bool:
    """Lines must be dense and alike in their alignment, and their taps must leave no wide gaps."""
    index, pixel_size = first.taps.index, source.channels * itemsize
    skipped = (int(index[-1, -1] - index[0, 0]) - index.size) * pixel_size
    return (
        source.line_stride % WIDE_SIZE == 0
        and source.pixel_stride == pixel_size
        and (source.channel_stride == itemsize or source.channels == 1)
        and skipped < _WIDEST_GAP * first.size
    )


def _staged_bytes(first: Pass, strip: int, channels: int, pixel_stride: int) -> int:
    """The most of a line that a strip reads, in whole segments of any alignment."""
    pixels = min(ceiling(strip - 1, channels) + 1, first.size)
    index = first.taps.index
    widest = int((index[pixels - 1 :, -1] - index[: len(index) - pixels + 1, 0]).max()) + 1
    return ceiling(widest * pixel_stride + SEGMENT - 1, SEGMENT) * SEGMENT


def _band(tables: Tables, chunk: int, columns: int) -> int:
    """Long enough that few lines are filtered twice, and short enough that the tiles fill the GPU."""
    outputs = tables.second.size
    shrink = max(tables.line_count / outputs, 1)
    longest = max(_BAND_LINES, 8 * tables.span) / shrink
    band = max(min(longest, outputs * columns / _FULL_GRID), chunk / shrink, 1)
    return ceiling(outputs, ceiling(outputs, int(band)))


@variants
def _kernel(variant: Variant) -> Callable[..., None]:
    sweep = build_sweep(variant)

    # Left alone, the assembler saves registers by reading a chunk's lines one after another.
    @bounded(THREADS, 8 if variant.staged else 6)
    def resample_kernel(
        ring: Ring,
        images: int,
        result: int,
        source: Source,
        target: Target,
        first: Filter,
        second: Filter,
        lines: Lines,
        tiling: _Tiling,
    ) -> None:
        tile = block = op.cast(cuda.blockIdx.x, np.int64)
        while tile < tiling.tiles:
            row = op.divide(tile, tiling.strips)
            image = op.divide(row, tiling.bands)
            top, left = (row - image * tiling.bands) * tiling.band, (tile - row * tiling.strips) * ring.strip
            start, to = images + image * tiling.source_stride, result + image * tiling.target_stride
            sweep(
                Source(start, source[1], source[2], source[3], source[4]),
                Target(to, target[1], target[2], target[3], target[4], target[5]),
                first,
                second,
                lines,
                ring,
                left,
                top,
                min(top + tiling.band, second.size),
                (block, cuda.threadIdx.x, cuda.blockDim.x),
            )
            tile += cuda.gridDim.x

    return resample_kernel
