"""Mel features of 16 frames at once. Each frame is a lane of a vector, so the FFT needs no shuffles.

A "slot" is one such vector in a flat buffer. A complex point takes two, its real and its imaginary part.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.fourier import get, put, transform
from preshape.backends.cpu.kernels.memory import at, load, rows_to_columns, store, store_first
from preshape.backends.cpu.kernels.vector import Typed, Vector, cast_like, intrinsic, splat
from preshape.backends.cpu.sizes import BAND, BLOCK_BYTES

_BLOCK = BLOCK_BYTES // 4


@intrinsic
def _square_root(_: Any, vector: Vector) -> Typed:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, name = args[0].type, f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), args
        )

    return vector(vector), emit


@helper
def _read_frames(source: Input, starts: Buffer, length: int, samples: Buffer) -> None:
    """Slot `i` gets sample `i` of each frame."""
    whole = length - length % _BLOCK
    for i in range(0, whole, _BLOCK):
        rows_to_columns(source, starts, i, samples, i * BAND)
    for i in range(whole, length):
        for lane in range(BAND):
            samples[i * BAND + lane] = at(source, at(starts, lane) + i)


@helper
def _apply_window(
    samples: Buffer, window: Input, remove_dc: bool, preemphasis: float, places: Input, points: Buffer
) -> None:
    zero = mean = splat(0.0, BAND)
    if remove_dc:
        for i in range(len(window)):
            mean = mean + cast_like(get(samples, i), zero)
        mean = mean / len(window)
    if len(places) * BAND < len(points):  # an odd size, whose points are real
        for i in range(len(places)):
            put(points, 2 * i + 1, zero)
    previous = cast_like(get(samples, 0), zero) - mean
    for i in range(len(window)):
        value = cast_like(get(samples, i), zero) - mean
        put(points, at(places, i), (value - previous * preemphasis) * at(window, i))
        previous = value
    for i in range(len(window), len(places)):
        put(points, at(places, i), zero)


@helper
def _take_power(points: Buffer, count: int, roots: Input, power: Buffer) -> None:
    """From the transform of `count` points, as `plans.fourier` describes. Bins `k` and `-k` share sums."""
    for k in range(count // 2 + 1):
        re, im = get(points, 2 * k), get(points, 2 * k + 1)
        if 2 * count == len(roots):
            put(power, k, re * re + im * im)
            continue
        mirror = count - k if k else 0
        mirror_re, mirror_im = get(points, 2 * mirror), get(points, 2 * mirror + 1)
        cos, sin = at(roots, 2 * k) / 2, at(roots, 2 * k + 1) / 2
        a_re, a_im, b_re, b_im = (
            (re + mirror_re) * 0.5,
            (im - mirror_im) * 0.5,
            re - mirror_re,
            im + mirror_im,
        )
        turned_re, turned_im = b_im * cos + b_re * sin, b_im * sin - b_re * cos
        re, im = a_re + turned_re, a_im + turned_im
        put(power, k, re * re + im * im)
        re, im = a_re - turned_re, a_im - turned_im
        put(power, count - k, re * re + im * im)


def mel_groups(
    source: Input, result: Buffer, start: int, stop: int,
    row_size: int, count: int, step: int, frames_first: bool,
    window: Input, remove_dc: bool, preemphasis: float,
    point_count: int, radices: Input, places: Input, roots: Input,
    squared: bool, band_starts: Input, bins: Input, weights: Input,
    starts: Buffer, samples: Buffer, points: Buffer, power: Buffer,
) -> None:  # fmt: skip
    bands, groups = len(band_starts) - 1, (count + BAND - 1) // BAND
    for group in range(start, stop):
        row, first = group // groups, group % groups * BAND
        used = min(count - first, BAND)
        for lane in range(BAND):
            starts[lane] = row * row_size + (first + min(lane, used - 1)) * step
        _read_frames(source, starts, len(window), samples)
        _apply_window(samples, window, remove_dc, preemphasis, places, points)
        transform(points, point_count, radices, roots, power)
        _take_power(points, point_count, roots, power)
        if not squared:
            for k in range(len(places) // 2 + 1):
                put(power, k, _square_root(get(power, k)))
        for band in range(bands):
            total = splat(0.0, BAND)
            for i in range(at(band_starts, band), at(band_starts, band + 1)):
                total = total + get(power, at(bins, i)) * at(weights, i)
            if frames_first:
                store(samples, 0, cast_like(total, samples))
                to = (row * count + first) * bands + band
                for lane in range(used):
                    store(result, to + lane * bands, load(samples, lane, 1))
            else:
                store_first(result, (row * bands + band) * count + first, cast_like(total, result), used)
