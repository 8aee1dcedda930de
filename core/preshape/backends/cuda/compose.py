"""A model's input from pictures of mixed sizes.

Each picture is a record in a table, so one launch takes all that share their arithmetic. The first half of a
batch is launched while the second is still being decoded, and host pictures are copied as they arrive.
"""

import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.arrays import GpuArray, Operand, Queue, queued
from preshape.backends.cuda.axes import int64_at
from preshape.backends.cuda.filters import Arithmetic, Filter, Lines, Tables, upload_filters
from preshape.backends.cuda.memory import DEFAULT_STREAM, cached_table, uploaded
from preshape.backends.cuda.sizes import THREADS, WORDS, ceiling
from preshape.backends.cuda.sweep import (
    Ring,
    Source,
    Target,
    Variant,
    build_sweep,
    direct_ring,
    launch_sweep,
)
from preshape.backends.cuda.target import Gpu, cuda, find_gpu
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import bounded, variants
from preshape.errors import LimitError
from preshape.plans.composition import Canvas, Placement

_BAND = 16
_SHARE_FOR_SOURCES = 8
"""Pictures from the host take no more than this part of the GPU's memory, unless one alone does."""
_FIELDS = 9
"""Of a picture's record: its address and three strides, its tables, `y_first`, its row, top and left."""
_FILTER_SIZE = 8 * len(Filter._fields)


class _Batch(NamedTuple):
    address: int
    image_stride: int
    y_stride: int
    x_stride: int
    channel_stride: int
    height: int
    width: int
    channels: int
    table: int
    """As in `Target`; the fill comes after the last channel's results."""


def compose(
    pictures: Iterable[tuple[Operand, Placement]], count: int, canvas: Canvas, spills: bool = False
) -> GpuArray:
    composer = None
    for row, (pixels, placement) in zip(range(count), pictures, strict=True):
        if composer is None:
            composer = _Composer(
                pixels.queue.gpu if isinstance(pixels, GpuArray) else find_gpu(), count, canvas, spills
            )
        composer.add(row, pixels if isinstance(pixels, GpuArray) else composer.upload(pixels), placement)
        if row + 1 in (count // 2, count):
            composer.flush()
    return (composer or _Composer(find_gpu(), count, canvas, spills)).result


class _Composer:
    """A batch, and the pictures that wait for its next launch."""

    def __init__(self, gpu: Gpu, count: int, canvas: Canvas, spills: bool) -> None:
        self._queue, self._spills = Queue(gpu, DEFAULT_STREAM), spills
        order = np.array(canvas.order[::-1], np.int64).tobytes()
        with gpu.active():
            self.result = self._queue.empty(canvas.shape(count), canvas.table.dtype)
            self._table = cached_table(gpu, order + canvas.table.tobytes() + canvas.fill.tobytes())
        steps = self.result.strides
        strides = (steps[0], steps[2], steps[3], steps[1]) if canvas.channels_first else steps
        self._batch = _Batch._make(
            [self.result.address, *strides, *canvas.size, len(canvas.order), self._table.start + len(order)]
        )
        self._begin()

    def _begin(self) -> None:
        self._records: dict[tuple[Arithmetic, Arithmetic], list[int]] = defaultdict(list)
        self._pictures: list[GpuArray] = []
        self._tables: list[Tables] = []
        self._uploaded = 0

    def upload(self, pixels: NDArray[Any]) -> GpuArray:
        """Where memory is short, the waiting pictures are launched first, which frees theirs."""
        queue, planes = self._queue, pixels.transpose(2, 0, 1)
        is_planar = planes.flags.c_contiguous  # and stays so, as the kernel takes any strides
        dense = planes if is_planar else np.ascontiguousarray(pixels)
        if self._uploaded + dense.size > queue.gpu.memory // _SHARE_FOR_SOURCES:
            self.flush()
        with queue.gpu.active():
            try:
                copy = queue.empty(dense.shape, dense.dtype)
            except LimitError:
                self.flush()
                copy = queue.empty(dense.shape, dense.dtype)
            queue.gpu.upload_soon(copy.address, dense)
        self._uploaded += dense.size
        return copy.transpose((1, 2, 0)) if is_planar else copy

    def add(self, row: int, pixels: GpuArray, placement: Placement) -> None:
        tables = upload_filters(self._queue.gpu, placement.resampling, np.uint8)
        fields = self._records[tables.arithmetic]
        fields += pixels.strides
        fields += (pixels.address, tables.memory.start, tables.y_first, row, placement.top, placement.left)
        self._pictures.append(pixels)
        self._tables.append(tables)

    def flush(self) -> None:
        batch, entry = self._batch, WORDS[self.result.dtype.itemsize]
        span = max([tables.span for tables in self._tables], default=1)
        with queued(self.result, *self._pictures) as queue:
            for arithmetic, fields in self._records.items():
                records = uploaded(queue.gpu, np.frombuffer(array.array("q", fields), np.int64))
                longest = max(batch.height, batch.width) * batch.channels
                variant, ring, shared = direct_ring(np.uint8, arithmetic, span, longest, entry, self._spills)
                share = ceiling(batch.width * batch.channels, ring.strip) * ceiling(batch.height, _BAND)
                tasks = share * len(fields) // _FIELDS
                launch_sweep(
                    queue, _kernel(variant), tasks, ring, shared, (batch, records.start, share, tasks)
                )
        self._begin()


@op.inlined
def _filter_at(address: int) -> Filter:
    size, width, taps, counts = op.load_four(address, np.int64)
    bias, shift, term_shift, scale_bits = op.load_four(address + 32, np.int64)
    return Filter(size, width, taps, counts, bias, shift, term_shift, scale_bits)


@variants
def _kernel(variant: Variant) -> Callable[..., None]:
    sweep, kind = build_sweep(variant), variant.looked_up
    size = np.dtype(kind).itemsize

    @op.inlined
    def fill_around(batch: _Batch, image: int, box: tuple[int, ...], position: int, step: int) -> None:
        top, left, bottom, right = box
        while position < batch.height * batch.width:
            y = op.divide(position, batch.width)
            x, channel = position - y * batch.width, 0
            while channel < batch.channels and not (top <= y < bottom and left <= x < right):
                value = op.load(batch.table + (256 * batch.channels + channel) * size, kind)
                to = image + y * batch.y_stride + x * batch.x_stride + channel * batch.channel_stride
                op.store(to, value, kind)
                channel += 1
            position += step

    @bounded(THREADS, 4)
    def compose_kernel(ring: Ring, batch: _Batch, records: int, share: int, tasks: int) -> None:
        """Each picture has `share` tasks, which take its tiles in turn."""
        task = block = op.cast(cuda.blockIdx.x, np.int64)
        thread, threads = cuda.threadIdx.x, cuda.blockDim.x
        while task < tasks:
            picture = op.divide(task, share)
            tile, record = task - picture * share, records + 8 * _FIELDS * picture
            tables, y_first = int64_at(record, 4), int64_at(record, 5)
            first, second = _filter_at(tables), _filter_at(tables + _FILTER_SIZE)
            needed, finished, stops, _ = op.load_four(tables + 2 * _FILTER_SIZE, np.int64)
            image = batch.address + int64_at(record, 6) * batch.image_stride
            top, left = int64_at(record, 7), int64_at(record, 8)
            height, width = (first.size, second.size) if y_first else (second.size, first.size)
            if height < batch.height or width < batch.width:
                box = (top, left, top + height, left + width)
                fill_around(batch, image, box, tile * threads + thread, share * threads)

            line_stride, pixel_stride = int64_at(record, y_first), int64_at(record, 1 - y_first)
            source = Source(
                int64_at(record, 3), line_stride, pixel_stride, int64_at(record, 2), batch.channels
            )
            steps = (batch.x_stride, batch.y_stride) if y_first else (batch.y_stride, batch.x_stride)
            corner = image + top * batch.y_stride + left * batch.x_stride
            target = Target(corner, steps[0], steps[1], batch.channel_stride, 0, batch.table)
            strips = op.divide(first.size * batch.channels + ring.strip - 1, ring.strip)
            while tile < strips * op.divide(second.size + _BAND - 1, _BAND):
                band = op.divide(tile, strips)
                sweep(
                    source,
                    target,
                    first,
                    second,
                    Lines(needed, finished, stops),
                    ring,
                    (tile - band * strips) * ring.strip,
                    band * _BAND,
                    min((band + 1) * _BAND, second.size),
                    (block, thread, threads),
                )
                tile += share
            task += cuda.gridDim.x

    return compose_kernel
