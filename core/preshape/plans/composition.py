"""A model's input from 8-bit pictures in one sweep: filter, place, reorder, scale and lay out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.plans.tables import Resampling


@dataclass(frozen=True, eq=False)
class Placement:
    """One picture's filter, cut down to the part that shows, and that part's corner on the canvas.

    The filter takes and gives uint8. Nearest, and a picture that keeps its size, are filters of one tap.
    """

    resampling: Resampling
    top: int
    left: int


@dataclass(frozen=True, eq=False)
class Canvas:
    """What the pictures of a batch share.

    Channel `c` of the result is `table[c, filtered[..., order[c]]]` where a picture lies, and else `fill[c]`.
    """

    size: tuple[int, int]
    order: tuple[int, ...]
    table: NDArray[Any]
    """(channels, 256), of the result's dtype. Any scaling of bytes is such a table."""
    fill: NDArray[Any]
    """(channels,), of the result's dtype."""
    channels_first: bool

    def shape(self, count: int) -> tuple[int, ...]:
        channels = len(self.order)
        return (count, channels, *self.size) if self.channels_first else (count, *self.size, channels)


class Scaling(NamedTuple):
    """`(x * factor / divisor - mean) / std` in float32, each operation rounded. Each field is (channels,)."""

    factor: NDArray[np.float32]
    divisor: NDArray[np.float32]
    mean: NDArray[np.float32]
    std: NDArray[np.float32]
