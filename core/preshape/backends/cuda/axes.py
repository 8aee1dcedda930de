"""Where each element of a result lies in its source, for any rank, strides and selections."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends.cuda.target import instructions as op
from preshape.plans.tables import FILL, Selection

NOWHERE = -(2**61)
"""The offset of an element that is fill. Added to an address and another offset, it stays negative."""

_FIELDS = 6


class Axis(NamedTuple):
    size: int
    """In the result."""
    stride: int
    """In the source."""
    selection: Selection | None = None


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same walk with the fewest axes, at least one: each costs a division per element."""
    result: list[Axis] = []
    for axis in axes:
        if axis.selection is None and axis.size == 1:
            continue
        if result and axis.selection is None and result[-1][1:] == (axis.size * axis.stride, None):
            axis = Axis(result.pop().size * axis.size, axis.stride)
        result.append(axis)
    return result or [Axis(1, 0)]


def tabulate(axes: Sequence[Axis]) -> NDArray[np.int64]:
    """What `locate` reads: a record per axis, the last axis first, and then the selections' indices."""
    records: list[int] = []
    indices: list[NDArray[np.int64]] = []
    for done, (size, stride, selection) in enumerate(reversed(axes)):
        picks = selection or Selection.run(0, size)
        ahead = _FIELDS * (len(axes) - done) + sum(map(len, indices))
        records += [size, stride, len(picks.head), picks.length, picks.start, ahead]
        indices += [picks.head, picks.tail]
    return np.concatenate([np.array(records, np.int64), *indices])


@op.inlined
def int64_at(table: int, index: int) -> Any:
    return op.load(table + 8 * index, np.int64)


@op.inlined
def skip_axes(table: int, count: int) -> int:
    return table + 8 * _FIELDS * count


@op.inlined
def locate(position: int, table: int, rank: int) -> int:
    """The byte offset of the element at this flat position among `rank` axes, or `NOWHERE`."""
    offset, is_fill, record, last = 0, False, table, skip_axes(table, rank - 1)
    while record <= last:
        at = position
        if record < last:
            size = op.load(record, np.int64)
            position = op.divide(at, size)
            at -= position * size
        head, length = op.load(record + 16, np.int64), op.load(record + 24, np.int64)
        if head <= at < head + length:
            index = at - head + op.load(record + 32, np.int64)
        else:
            entry = op.load(record + 40, np.int64) + (at if at < head else at - length)
            index = op.load(record + 8 * entry, np.int64)
            is_fill |= index == FILL
        offset += index * op.load(record + 8, np.int64)
        record = skip_axes(record, 1)
    return NOWHERE if is_fill else offset
