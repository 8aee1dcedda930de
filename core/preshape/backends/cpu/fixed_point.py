"""A plan's weights as pairs of words, and the room that the kernels need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.launch import Launcher, launcher, rows_read
from preshape.backends.cpu.sizes import CACHE_LINE, LANES, REGISTER, TILE, pairs_in_step, row_pitch
from preshape.plans.tables import Pass, Resampling, Taps

_MOST_CHANNELS = 4
# Transposed pairs should stay in the first-level cache.
_ROOM_BYTES = 12_000


def fixed_point_launcher(plan: Resampling, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Launcher | None:
    """None unless the plan is one that these kernels can apply."""
    x, y = plan.x, plan.y
    height, width, channels = shape
    if not (dtype == np.uint8 and channels <= _MOST_CHANNELS and _gives_bytes(x) and _gives_bytes(y)):
        return None
    left = int(x.taps.index[0, 0])
    read_size, row_size = (int(x.taps.index[-1, -1]) + 1 - left) * channels, width * channels
    if plan.first is y and read_size < REGISTER:
        return None

    x_firsts, x_weights = _aligned_pairs(x.taps, left)
    y_index, y_weights = _even_taps(y.taps)
    x_pairs, y_pairs = x_weights.shape[1] // 2, y_weights.shape[1] // 2
    digits = 1 if all(each.min() >= -(2**15) and each.max() < 2**15 for each in (x_weights, y_weights)) else 2
    across = x_firsts, _digits(x_weights, digits), x_pairs, x.bias, x.shift
    down = _digits(y_weights, digits), (y.taps.count + 1) // 2, y_pairs, y.bias, y.shift

    tile, pair_size = min(TILE, x.size), channels * REGISTER
    widest = int((x_firsts[tile - 1 :] - x_firsts[: x.size - tile + 1]).max()) + x_pairs
    room = max(widest + pairs_in_step(channels), _ROOM_BYTES // pair_size)
    band, pitch = -(-(TILE + room) * pair_size // CACHE_LINE) * CACHE_LINE, row_pitch(x.size * channels)
    tables: tuple[Any, ...]
    if plan.first is x:
        rows, y_rows = rows_read(y_index, height)
        rows = rows.take(np.arange(len(rows) + -len(rows) % LANES), mode="clip")
        ring_rows = (int((y_rows[:, -1] - y_rows[:, 0]).max()) + 2 * LANES - 1) // LANES * LANES
        kernel, size = kernel_for("fixed_point.x_first", channels, digits), band + ring_rows * pitch
        tables = (
            *(rows * row_size + left * channels, room, band, ring_rows, pitch, *across),
            *(y_rows[:, [0, -1]].ravel(), (y_rows % ring_rows * pitch).ravel(), *down),
        )
    else:
        read_pitch = row_pitch(read_size + CACHE_LINE)
        kernel, size = (
            kernel_for("fixed_point.y_first", channels, digits),
            band + LANES * (pitch + read_pitch),
        )
        tables = (
            *(
                band + LANES * pitch + np.arange(LANES) * read_pitch,
                room,
                band,
                read_size,
                row_size,
                pitch,
                *across,
            ),
            *((y_index.astype(np.int64) * row_size + left * channels).ravel(), *down),
        )
    buffers, read = [(size + CACHE_LINE, dtype)], min(height, y_index.size) * read_size
    return launcher(kernel, plan, channels, buffers, (height * row_size, *tables), read)


def _gives_bytes(step: Pass) -> bool:
    return step.scheme == "fixed" and step.result == np.uint8 and not step.term_shift


def _aligned_pairs(taps: Taps, left: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Each output's first pair of pixels, counted from `left`, and each pixel's weight from there on."""
    index, weights, count = taps
    firsts = (index[:, 0].astype(np.int64) - left) >> 1
    places = index - (2 * firsts + left)[:, None]
    outputs = np.arange(len(count))
    span = int(places[outputs, count - 1].max()) // 2 * 2 + 2
    # A pixel at an edge may be taken twice. Unused taps, which weigh nothing, may lie past the span.
    places = np.minimum(places, span - 1) + (outputs * span)[:, None]
    summed = np.bincount(places.ravel(), weights.ravel(), len(count) * span)
    return firsts, summed.astype(np.int32).reshape(-1, span)


def _even_taps(taps: Taps) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    index, weights, _ = taps
    if index.shape[1] % 2 == 0:
        return index, weights
    return np.concatenate([index, index[:, -1:]], 1), np.concatenate([weights, 0 * weights[:, :1]], 1)


def _digits(weights: NDArray[np.int32], digits: int) -> NDArray[np.int32]:
    """For each pair of taps and each digit, lowest first, two signed words."""
    words = np.empty((weights.size // 2, digits), np.int32)
    words[:, 0] = weights.astype(np.int16).ravel().view(np.int32)
    if digits == 2:
        words[:, 1] = (weights + 2**15 >> 16).astype(np.int16).ravel().view(np.int32)
    return words.ravel()
