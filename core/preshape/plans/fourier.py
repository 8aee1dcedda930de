"""The tables of a real FFT of any size, by Cooley and Tukey's decimation in time.

An even number of samples is transformed as half as many complex points, each a pair of neighbours. An odd
number is transformed as that many points with no imaginary part. Either way, with `Z` the points' transform,
`a = Z[k] + conj(Z[-k])` and `b = Z[k] - conj(Z[-k])`, bin `k` is `(a - 1j * roots[k] * b) / 2` or `Z[k]`.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Fourier(NamedTuple):
    points: int
    radices: NDArray[np.int64]
    """The factors of `points`. Each stage joins that many transforms, which lie side by side, into one."""
    places: NDArray[np.int64]
    """Where each sample goes before the first stage, among the points' real and imaginary parts."""
    roots: NDArray[np.float64]
    """The real and imaginary parts of `exp(-2j * pi * k / size)`, for each `k` below the size."""


@functools.lru_cache(16)
def plan_fourier(size: int) -> Fourier:
    points = size if size % 2 else size // 2
    radices = _factors(points)
    order = np.zeros(1, np.int64)  # the digits of each point's number, reversed
    for radix in radices:
        order = np.add.outer(order, np.arange(radix) * len(order)).ravel()
    places = 2 * order if size % 2 else np.add.outer(2 * order, (0, 1)).ravel()
    roots = np.exp(-2j * np.pi * np.arange(size) / size)
    return Fourier(points, np.array(radices, np.int64), places, roots.view(np.float64))


def _factors(number: int) -> list[int]:
    """Fours and primes. The dearest come first, where a stage multiplies by no roots."""
    found: list[int] = []
    for factor in (4, *range(2, int(number**0.5) + 1)):
        while number % factor == 0:
            found.append(factor)
            number //= factor
    return sorted([*found, number] if number > 1 else found, reverse=True)
