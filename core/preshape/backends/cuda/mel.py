"""Mel features. A block takes one frame at a time through its own part of a scratch array.

The scratch is global memory, which the caches hold, so that an FFT of any size takes the same path.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from preshape.backends.cuda.arrays import GpuArray, Operand, gather, queued
from preshape.backends.cuda.axes import int64_at
from preshape.backends.cuda.memory import Allocation, uploaded
from preshape.backends.cuda.sizes import THREADS, ceiling
from preshape.backends.cuda.target import Gpu, cuda
from preshape.backends.cuda.target import instructions as op
from preshape.backends.cuda.variants import variants
from preshape.plans.fourier import plan_fourier
from preshape.plans.mel import MelPlan, unusable_signal

_THREADS = 64
_MOST_BLOCKS, _MOST_SCRATCH = 4096, 32 << 20
_SUMS = 16
"""How many partial sums a frame's mean is made of."""
_LARGEST = float(np.finfo(np.float32).max)


def mel(signals: Operand, plan: MelPlan, count: int, silent: int) -> GpuArray:
    if isinstance(signals, GpuArray) and not signals.is_dense:
        signals = gather(signals, [None, None], None)
    rows, samples = signals.shape
    fourier, bands, frames = plan_fourier(plan.n_fft), plan.filters.bands, count + silent
    half = 8 * max(2 * fourier.points, _SUMS, _THREADS)
    blocks = max(min(rows * count, _MOST_BLOCKS, _MOST_SCRATCH // (2 * half)), 1)
    with queued(signals) as queue:
        source, result = queue.resident(signals), queue.zeros((rows, *plan.shape(frames)), np.float32)
        scratch, peaks = queue.empty((blocks, 2, half), np.uint8), queue.zeros((1,), np.float32)
        tables = _tables(queue.gpu, plan)  # held until the launch, since the cache may not keep them
        window, radices, places, roots, *filters = (each.start for each in tables)
        strides = (4 * bands, 4) if plan.frames_first else (4, 4 * frames)
        queue.launch(
            _bands_kernel(),
            blocks,
            (source.address, samples, rows * count, count, plan.step),
            (window, len(plan.window), int(plan.remove_dc), np.float64(plan.preemphasis)),
            (plan.n_fft, fourier.points, radices, len(fourier.radices), places, roots),
            (*filters, bands, int(plan.squared)),
            (result.address, 4 * bands * frames, *strides, peaks.address),
            (scratch.address, half),
            threads=_THREADS,
        )
        if not math.isfinite(peak := float(peaks.copy_to_host()[0])):
            raise unusable_signal(source.copy_to_host())
        if log := plan.log:
            numbers = map(np.float32, (log.offset, log.least(peak), log.factor, log.shift))
            queue.launch(_log_kernel(), ceiling(result.size, THREADS), result.address, result.size, *numbers)
        return result


@functools.lru_cache(16)
def _tables(gpu: Gpu, plan: MelPlan) -> list[Allocation]:
    _, *fourier = plan_fourier(plan.n_fft)
    return [uploaded(gpu, np.asarray(table)) for table in (plan.window, *fourier, *plan.filters)]


@op.inlined
def _real(table: int, index: int) -> Any:
    return op.load(table + 8 * index, np.float64)


@op.inlined
def _sample(frame: int, index: int) -> Any:
    return op.cast(op.load(frame + 4 * index, np.float32), np.float64)


@op.inlined
def _remainder(number: int, divisor: int) -> Any:
    return number - op.divide(op.narrow(number), op.narrow(divisor)) * divisor


@op.inlined
def _partial_sum(frame: int, length: int, index: int) -> Any:
    total = 0.0
    while index < length:
        total += _sample(frame, index)
        index += _SUMS
    return total


@op.inlined
def _join(points: int, point: int, span: int, radix: int, roots: int, size: int) -> Any:
    """One output of a stage that joins `radix` transforms of `span` points."""
    whole = span * radix
    k = _remainder(point, whole)
    source = point - k + _remainder(k, span)
    turn = k * op.divide(op.narrow(size), op.narrow(whole))
    re, im, root, left = _real(points, 2 * source), _real(points, 2 * source + 1), 0, radix - 1
    while left > 0:
        source, root, left = source + span, root + turn, left - 1
        if root >= size:
            root -= size
        x, y = _real(points, 2 * source), _real(points, 2 * source + 1)
        cos, sin = _real(roots, 2 * root), _real(roots, 2 * root + 1)
        re, im = re + (x * cos - y * sin), im + (x * sin + y * cos)
    return re, im


@op.inlined
def _power(points: int, count: int, k: int, roots: int, size: int) -> Any:
    """Of bin `k`, as `plans.fourier` describes."""
    here, mirror = k if k < count else 0, count - k if k > 0 else 0
    re, im = _real(points, 2 * here), _real(points, 2 * here + 1)
    if count < size:
        x, y = _real(points, 2 * mirror), _real(points, 2 * mirror + 1)
        cos, sin = _real(roots, 2 * k), _real(roots, 2 * k + 1)
        b_re, b_im = re - x, im + y
        re, im = (re + x + b_im * cos + b_re * sin) * 0.5, (im - y + b_im * sin - b_re * cos) * 0.5
    return re * re + im * im


@variants
def _bands_kernel() -> Callable[..., None]:
    def bands_kernel(
        signals: Any, shaping: Any, fourier: Any, filters: Any, output: Any, scratch: Any
    ) -> None:
        source, samples, units, count, step = signals
        window, length, remove_dc, preemphasis = shaping
        size, point_count, radices, stages, places, roots = fourier
        starts, bins, weights, bands, squared = filters
        result, row_stride, frame_stride, band_stride, peak = output
        thread, threads, unit = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x
        points = scratch[0] + unit * 2 * scratch[1]
        spare, largest = points + scratch[1], 0.0
        while unit < units:
            row = op.divide(unit, count)
            number = unit - row * count
            frame, mean = source + 4 * (row * samples + number * step), 0.0
            if remove_dc:
                i = thread
                while i < _SUMS:
                    op.store(spare + 8 * i, _partial_sum(frame, length, i), np.float64)
                    i += threads
                cuda.syncthreads()
                for i in range(_SUMS):
                    mean += _real(spare, i)
                mean = op.ratio(mean, op.cast(length, np.float64))
            i = thread
            while i < size:
                value = 0.0
                if i < length:
                    previous = _sample(frame, i - 1 if i > 0 else 0) - mean
                    value = (_sample(frame, i) - mean - previous * preemphasis) * _real(window, i)
                place = points + 8 * int64_at(places, i)
                op.store(place, value, np.float64)
                if point_count == size:
                    op.store(place + 8, 0.0, np.float64)
                i += threads
            cuda.syncthreads()

            stage, span = 0, 1
            while stage < stages:
                radix, i = int64_at(radices, stage), thread
                while i < point_count:
                    re, im = _join(points, i, span, radix, roots, size)
                    op.store(spare + 16 * i, re, np.float64)
                    op.store(spare + 16 * i + 8, im, np.float64)
                    i += threads
                cuda.syncthreads()
                points, spare, stage, span = spare, points, stage + 1, span * radix

            i = thread
            while 2 * i <= size:
                power = _power(points, point_count, i, roots, size)
                op.store(spare + 8 * i, power if squared else math.sqrt(power), np.float64)
                i += threads
            cuda.syncthreads()
            band = thread
            while band < bands:
                total, i, stop = 0.0, int64_at(starts, band), int64_at(starts, band + 1)
                while i < stop:
                    total += _real(spare, int64_at(bins, i)) * _real(weights, i)
                    i += 1
                to = result + row * row_stride + number * frame_stride + band * band_stride
                op.store(to, op.cast(total, np.float32), np.float32)
                if not total <= largest:
                    largest = total if total <= _LARGEST else math.inf
                band += threads
            cuda.syncthreads()
            unit += cuda.gridDim.x
        # Floats that are not negative are in the order of their bits.
        op.store(points + 4 * thread, op.cast(largest, np.float32), np.float32)
        op.raise_to(peak, op.load(points + 4 * thread, np.int32))

    return bands_kernel


@variants
def _log_kernel() -> Callable[..., None]:
    def log_kernel(values: int, count: int, offset: Any, least: Any, factor: Any, shift: Any) -> None:
        position = cuda.grid(1)
        while position < count:
            value = max(op.load(values + 4 * position, np.float32) + offset, least)
            logarithm = op.cast(math.log(value), np.float32)
            op.store(values + 4 * position, op.multiply(logarithm, factor) + shift, np.float32)
            position += cuda.gridsize(1)

    return log_kernel
