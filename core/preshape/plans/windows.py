"""Window functions. Frameworks disagree on their period."""

import functools

import numpy as np
from numpy.typing import NDArray

from preshape.plans.framing import FramingRule

# The constant term of the raised cosine, and the power it is taken to.
WINDOWS = {"hann": (0.5, 1.0), "hamming": (0.54, 1.0), "povey": (0.5, 0.85)}


@functools.lru_cache(16)
def window_values(name: str, length: int, rule: FramingRule) -> NDArray[np.float64]:
    if length <= 1:
        return np.ones(length)
    constant, power = WINDOWS[name]
    symmetric = name == "povey" or rule.symmetric_windows in ("all", "odd" if length % 2 else "all")
    angles = 2 * np.pi * np.arange(length) / (length - symmetric)
    return (constant - (1 - constant) * np.cos(angles)) ** power
