"""Mel features, in one pipeline: frame, remove DC, pre-emphasise, window, FFT, power, filter, log."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.plans.filterbank import Filterbank, FilterRule, plan_filterbank
from preshape.plans.framing import Framing, FramingRule, plan_frames
from preshape.plans.windows import window_values


class Log(NamedTuple):
    """`factor * ln(max(x + offset, floor, depth * peak)) + shift` in float32; `peak` is the largest `x`."""

    factor: float = 1
    shift: float = 0
    offset: float = 0
    floor: float = 0
    depth: float = 0

    def least(self, peak: float) -> float:
        return max(self.floor, self.depth * peak)


LOGS = {"db": Log(factor=10 / math.log(10), floor=1e-10, depth=1e-8), "ln": Log(offset=1e-6)}


class MelRule(NamedTuple):
    """A framework's arithmetic and its defaults."""

    framing: FramingRule
    filters: FilterRule
    mels: int
    n_fft: int | None = None
    """With a default size, frames are as long as the FFT, and the window is centred in them.

    Without, they are as long as the window, and zeros follow them up to the next power of two.
    """
    length: Callable[[int], int] | None = None
    """The default window length at a sample rate, where it is not the FFT's size."""
    step: Callable[[int, int], int] | None = None
    """The default step, for a sample rate and a window length."""
    fmin: float = 0
    fmax: float | None = None
    """None is the Nyquist frequency."""
    fmax_counts_back: bool = False
    """Whether an `fmax` of 0 or less is added to the Nyquist frequency."""
    top_bin: Callable[[int], float] | None = None
    """The frequency that the last bin is taken to have at a sample rate, where it is not the true one."""
    center: bool = False
    drops_last_frame: bool = False
    window: str = "hann"
    gain: float = 1
    remove_dc: bool = False
    preemphasis: float = 0
    squared: bool = True
    """Whether the filters take the spectrum's power, or else its magnitude."""
    frames_first: bool = False
    log: Log | None = None


@dataclass(frozen=True, eq=False)
class MelPlan:
    """Kernels compute in float64 up to the bands, which they round to float32.

    In float32 the FFT's own rounding would use up most of the tolerance in bands far below a frame's peak.
    """

    framing: FramingRule
    center: bool
    drops_last_frame: bool
    length: int
    """Of the window, without the zeros that may surround it."""
    window: NDArray[np.float64]
    """As long as a frame, with the gain in it. Zeros follow it up to `n_fft`."""
    step: int
    n_fft: int
    remove_dc: bool
    preemphasis: float
    """The share of each sample that is taken from the next. A frame's first sample precedes itself."""
    squared: bool
    filters: Filterbank
    log: Log | None
    frames_first: bool

    @functools.cached_property
    def empty_bands(self) -> int:
        return int(np.count_nonzero(np.add.reduceat(self.filters.weights, self.filters.starts[:-1]) == 0))

    @property
    def time_axis(self) -> int:
        return -2 if self.frames_first else -1

    def frames(self, samples: int) -> Framing:
        framing = plan_frames(samples, len(self.window), self.step, False, self.center, self.framing)
        return framing._replace(count=max(framing.count - 1, 0)) if self.drops_last_frame else framing

    def shape(self, frames: int) -> tuple[int, int]:
        return (frames, self.filters.bands) if self.frames_first else (self.filters.bands, frames)


@functools.lru_cache(16)
def plan_mel(rule: MelRule, rate: int, length: int, step: int, n_fft: int, fmax: float) -> MelPlan:
    window = window_values(rule.window, length, rule.framing) * rule.gain
    if rule.n_fft:
        window = np.pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2))
    top = rule.top_bin(rate) if rule.top_bin else n_fft // 2 * rate / n_fft
    filters = plan_filterbank(rule.filters, np.linspace(0, top, n_fft // 2 + 1), rule.mels, rule.fmin, fmax)
    return MelPlan(
        framing=rule.framing,
        center=rule.center,
        drops_last_frame=rule.drops_last_frame,
        length=length,
        window=window,
        step=step,
        n_fft=n_fft,
        remove_dc=rule.remove_dc,
        preemphasis=rule.preemphasis,
        squared=rule.squared,
        filters=filters,
        log=rule.log,
        frames_first=rule.frames_first,
    )


def unusable_signal(signal: NDArray[Any]) -> ArgumentError:
    """Why a signal's features are not finite."""
    if np.isnan(signal).any():
        return ArgumentError("the signal holds NaN samples")
    return ArgumentError("the signal holds samples that are infinite, or too large for float32 features")
