"""Mel features, shared between threads in groups of frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cpu.kernel import kernel_for
from preshape.backends.cpu.sizes import BAND, CACHE_LINE
from preshape.backends.cpu.spread import spread
from preshape.backends.numpy.mel import finish
from preshape.backends.numpy.mel import mel as mel_by_numpy
from preshape.plans.fourier import plan_fourier
from preshape.plans.mel import MelPlan

# A stage costs in proportion to its radix. Past this one, NumPy's way with large primes is the faster.
_LARGEST_RADIX = 100


def mel(signals: NDArray[Any], plan: MelPlan, count: int, silent: int) -> NDArray[Any]:
    fourier, length = plan_fourier(plan.n_fft), len(plan.window)
    if fourier.radices.max(initial=0) > _LARGEST_RADIX:
        return mel_by_numpy(signals, plan, count, silent)
    energies = np.empty((len(signals), *plan.shape(count)), np.float32)
    source, groups = np.ascontiguousarray(signals).ravel(), len(signals) * -(-count // BAND)
    sizes = (signals.shape[1], count, plan.step, plan.frames_first)
    framing = (plan.window, plan.remove_dc, float(plan.preemphasis))

    def run(start: int, stop: int) -> None:
        scratch = (
            np.empty(BAND, np.int64),
            _slots(length, np.float32),
            _slots(2 * fourier.points, np.float64),
            _slots(max(plan.n_fft // 2 + 1, 2 * _LARGEST_RADIX), np.float64),
        )
        tables = (*fourier, plan.squared, *plan.filters)
        kernel_for("mel.mel_groups")(
            source, energies.ravel(), start, stop, *sizes, *framing, *tables, *scratch
        )

    spread(run, groups, groups * BAND * plan.n_fft * 8)
    return finish(energies, signals, plan, silent)


def _slots(count: int, dtype: type) -> NDArray[Any]:
    """Aligned, because a vector that straddles two cache lines costs twice as much."""
    memory = np.empty(count * BAND * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][: len(memory) - CACHE_LINE].view(dtype)
