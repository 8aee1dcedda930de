"""Mel scales, and banks of triangular filters on them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, option

# Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 mels to reach 6.4 kHz.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27


class FilterRule(NamedTuple):
    scale: Literal["htk", "slaney"]
    linear_in_mel: bool = False
    """Whether the triangles' sides are straight on HTK's scale, or else in hertz."""
    equal_areas: bool = False
    """Whether each triangle has an area of 1, or else a height of 1."""


class Filterbank(NamedTuple):
    """Band `b` is the sum of `weights[i] * spectrum[bins[i]]` for `i` in `starts[b] .. starts[b + 1] - 1`.

    A band that covers no bin has one weight of 0.
    """

    starts: NDArray[np.int64]
    bins: NDArray[np.int64]
    weights: NDArray[np.float64]

    @property
    def bands(self) -> int:
        return len(self.starts) - 1


def plan_filterbank(
    rule: FilterRule, frequencies: NDArray[np.float64], bands: int, fmin: float, fmax: float
) -> Filterbank:
    """`frequencies` are the bins'. The triangles' corners are evenly spaced in mels."""
    places: NDArray[Any]
    if rule.linear_in_mel:
        (low, high), places = _single_htk_mel(np.array([fmin, fmax])), _single_htk_mel(frequencies)
        corners = low + np.arange(bands + 2, dtype=np.float32) * ((high - low) / (bands + 1))
    else:
        mels = np.linspace(_to_mel(fmin, rule.scale), _to_mel(fmax, rule.scale), bands + 2)
        corners, places = _to_hertz(mels, rule.scale), frequencies
    if not (np.diff(corners) > 0).all():
        raise ArgumentError(
            f"{option('fmin')} and {option('fmax')} are too close together for {bands} mel bands"
        )
    first = np.minimum(np.searchsorted(places, corners[:-2], "right"), len(places) - 1)
    counts = np.maximum(np.searchsorted(places, corners[2:], "left") - first, 1)
    starts = np.concatenate([[0], np.cumsum(counts)])
    band = np.repeat(np.arange(bands), counts)
    bins = first[band] + np.arange(starts[-1]) - starts[band]
    low, middle, high = (corners[band + side] for side in range(3))
    rising, falling = (places[bins] - low) / (middle - low), (high - places[bins]) / (high - middle)
    weights = np.maximum(np.minimum(rising, falling), 0)
    if rule.equal_areas:
        weights *= 2 / (high - low)
    return Filterbank(starts.astype(np.int64), bins.astype(np.int64), weights.astype(np.float64))


def _single_htk_mel(hertz: NDArray[np.float64]) -> NDArray[np.float32]:
    """Rounded as Kaldi and TensorFlow round, which shows in a band whose only bin is near a corner."""
    return 1127 * np.log(1 + hertz.astype(np.float32) / 700, dtype=np.float64).astype(np.float32)


def _to_mel(hertz: Any, scale: str) -> Any:
    if scale == "htk":
        return 1127 * np.log1p(hertz / 700)
    above = np.log(np.maximum(hertz, _KNEE_HZ) / _KNEE_HZ) / _LOG_STEP
    return np.minimum(hertz, _KNEE_HZ) * _KNEE_MEL / _KNEE_HZ + above


def _to_hertz(mels: Any, scale: str) -> Any:
    if scale == "htk":
        return 700 * np.expm1(mels / 1127)
    above = np.exp(np.maximum(mels - _KNEE_MEL, 0) * _LOG_STEP)
    return np.minimum(mels, _KNEE_MEL) * _KNEE_HZ / _KNEE_MEL * above
