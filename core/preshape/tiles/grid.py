"""Where the tiles lie. Pairs are (height, width) and (top, left)."""

import itertools
import numbers
import reprlib
from dataclasses import dataclass
from typing import Any, Self

from preshape.errors import ArgumentError, LimitError, option
from preshape.ops.arguments import choice, whole_number, whole_pair
from preshape.plans.geometry import Size
from preshape.plans.mirror import MODES

EDGES = ("shift", *MODES, "constant")
MOST_TILES = 1_000_000


@dataclass(frozen=True)
class Grid:
    """The rule for cutting a picture of any size."""

    size: Size
    step: Size
    edge: str

    @classmethod
    def of(cls, size: Any, overlap: Any, edge: str) -> Self:
        """Check the arguments of `tile`."""
        height, width = whole_pair(_pair(size), "size", 1, "(height, width)")
        overlaps = _pair(overlap)
        if len(overlaps) != 2:
            raise ArgumentError(f"{option('overlap')} must be one number or two, not {reprlib.repr(overlap)}")
        step = _step(height, overlaps[0]), _step(width, overlaps[1])
        return cls((height, width), step, choice(edge, "edge", EDGES))

    def tile_size(self, source: Size) -> Size:
        if self.edge != "shift":
            return self.size
        return min(self.size[0], source[0]), min(self.size[1], source[1])

    def origins(self, source: Size) -> list[tuple[int, int]]:
        """Row by row."""
        axes = list(zip(source, self.tile_size(source), self.step, strict=True))
        tops, lefts = (range(0, max(length - side, 0) + step, step) for length, side, step in axes)
        if (count := len(tops) * len(lefts)) > MOST_TILES:
            raise LimitError(
                f"{count:,} tiles are past the limit of {MOST_TILES:,}; "
                f"raise {option('size')} or lower {option('overlap')}"
            )
        starts = [list(tops), list(lefts)]
        if self.edge == "shift":
            for along, (length, side, _) in zip(starts, axes, strict=True):
                along[-1] = length - side
        return list(itertools.product(starts[0], starts[1]))


def _pair(value: Any) -> tuple[Any, ...]:
    try:
        return (value, value) if isinstance(value, str) else tuple(value)
    except TypeError:
        return value, value


def _step(side: int, overlap: Any) -> int:
    if isinstance(overlap, numbers.Real) and not isinstance(overlap, numbers.Integral):
        if not 0 <= float(overlap) < 1:
            raise ArgumentError(
                f"{option('overlap')} must be whole pixels, or a share of the side from 0 to below 1, "
                f"not {overlap}"
            )
        return side - int(float(overlap) * side)
    if (pixels := whole_number(overlap, "overlap", 0)) >= side:
        raise ArgumentError(f"{option('overlap')} must be less than the tile's side of {side}, not {pixels}")
    return side - pixels
