"""Mel features with NumPy's FFT, a few frames at a time so that the work stays in the cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.host import frames
from preshape.plans.mel import Log, MelPlan, unusable_signal

_BLOCK_VALUES = 1 << 15


def mel(signals: NDArray[Any], plan: MelPlan, count: int, silent: int) -> NDArray[Any]:
    energies = np.empty((len(signals), *plan.shape(count)), np.float32)
    by_frame = energies if plan.frames_first else energies.swapaxes(1, 2)
    block = max(_BLOCK_VALUES // plan.n_fft, 1)
    framed = frames(signals, 1, 0, plan.step, (count, len(plan.window)), None)
    with np.errstate(all="ignore"):
        for source, target in zip(framed, by_frame, strict=True):
            for first in range(0, count, block):
                target[first : first + block] = _bands(source[first : first + block].astype(np.float64), plan)
    return finish(energies, signals, plan, silent)


def _bands(block: NDArray[np.float64], plan: MelPlan) -> NDArray[Any]:
    if plan.remove_dc:
        block -= block.mean(axis=1, keepdims=True)
    if plan.preemphasis:
        block -= plan.preemphasis * np.concatenate([block[:, :1], block[:, :-1]], axis=1)
    block *= plan.window
    spectrum = np.fft.rfft(block, plan.n_fft)
    power = spectrum.real**2 + spectrum.imag**2
    starts, bins, weights = plan.filters
    # Not a matrix product, whose order of sums would depend on how many frames the block has.
    terms = (power if plan.squared else np.sqrt(power)).take(bins, axis=1) * weights
    return np.asarray(np.add.reduceat(terms, starts[:-1], axis=1))


def finish(energies: NDArray[Any], signals: NDArray[Any], plan: MelPlan, silent: int) -> NDArray[Any]:
    """Check the bands of `signals`, take their log in place, and append the silent frames."""
    if not np.isfinite(peak := float(energies.max(initial=0))):
        raise unusable_signal(signals)
    if plan.log:
        take_log(energies, plan.log, peak)
    if not silent:
        return energies
    silence = np.zeros(1, np.float32)
    if plan.log:
        take_log(silence, plan.log, peak)
    count = energies.shape[plan.time_axis]
    result = np.empty((len(energies), *plan.shape(count + silent)), np.float32)
    by_time = result.swapaxes(0, plan.time_axis)
    by_time[:count], by_time[count:] = energies.swapaxes(0, plan.time_axis), silence[0]
    return result


def take_log(energies: NDArray[np.float32], log: Log, peak: float) -> None:
    """In place. `peak` is that of the whole result, of which `energies` may be a part."""
    if log.offset:
        energies += log.offset
    np.log(np.clip(energies, log.least(peak), np.inf, out=energies), out=energies)
    if log.factor != 1:
        energies *= log.factor
    if log.shift:
        energies += log.shift
