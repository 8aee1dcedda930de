"""Cuts an array that is too large for memory into blocks."""

import itertools
import math
from collections.abc import Iterator, Sequence

Block = tuple[slice, ...]
"""A slice for each axis, with its start and stop given."""


def consecutive_blocks(shape: Sequence[int], values: int) -> Iterator[Block]:
    """Blocks of at most so many `values`, which follow each other in C order."""
    return _blocks(shape, _fill_from_last(shape, [1] * len(shape), values))


def square_blocks(shape: Sequence[int], values: int) -> Iterator[Block]:
    """Blocks of at most so many `values`, made of long runs in both C and Fortran order."""
    leading = _fill_from_last(shape[::-1], [1] * len(shape), math.isqrt(values))[::-1]
    return _blocks(shape, _fill_from_last(shape, leading, values))


def _fill_from_last(shape: Sequence[int], sides: list[int], values: int) -> list[int]:
    for axis in reversed(range(len(shape))):
        others = math.prod(sides) // sides[axis]
        sides[axis] = max(1, min(shape[axis], values // others))
    return sides


def _blocks(shape: Sequence[int], sides: Sequence[int]) -> Iterator[Block]:
    if 0 in shape:
        return
    counts = [-(-n // side) for n, side in zip(shape, sides, strict=True)]
    for index in itertools.product(*map(range, counts)):
        yield tuple(
            slice(k * side, min((k + 1) * side, n)) for k, side, n in zip(index, sides, shape, strict=True)
        )
