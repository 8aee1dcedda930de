"""The two kinds of plan that kernels apply: selections of indices, and passes of weights."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

FILL = -1
"""In a selection, the index that stands for a constant instead of an element."""

Y_AXIS, X_AXIS = 1, 2
"""Of an NHWC batch."""

QUARTER_ROUNDING_UP = np.float32(0.25 + 2**-14)
"""As a scale, it rounds sums of four bytes half up, as `(sum + 2) >> 2` does."""

Real = Any
"""np.float32 or np.float64: the type that a rule computes in."""

_NOTHING = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Selection:
    """The indices to take along one axis: `head`, then `start .. start + length - 1`, then `tail`.

    Padding is mostly its middle run, which needs no table and is copied as a block.
    """

    head: NDArray[np.int64]
    start: int
    length: int
    tail: NDArray[np.int64]

    @classmethod
    def of(cls, indices: NDArray[Any]) -> "Selection":
        return cls(indices.astype(np.int64), 0, 0, _NOTHING)

    @classmethod
    def run(cls, start: int, length: int) -> "Selection":
        return cls(_NOTHING, start, length, _NOTHING)

    @property
    def size(self) -> int:
        return len(self.head) + self.length + len(self.tail)

    def indices(self) -> NDArray[np.int64]:
        return np.concatenate([self.head, np.arange(self.start, self.start + self.length), self.tail])


class Taps(NamedTuple):
    """Output `i` combines the inputs `index[i, :count[i]]` with `weights[i, :count[i]]`, in that order.

    Indices never fall, along a row or down a column. Past `count`, they stay valid and the weights are 0.
    """

    index: NDArray[np.int32]  # type: ignore[assignment]
    weights: NDArray[Any]
    count: NDArray[np.int32]  # type: ignore[assignment]


def window(first: NDArray[Any], count: NDArray[Any]) -> NDArray[np.int64]:
    """Rows of consecutive positions from `first`, as wide as the largest `count`."""
    return first.astype(np.int64)[:, None] + np.arange(int(count.max()))


def make_taps(n: int, positions: NDArray[Any], weights: NDArray[Any], count: ArrayLike) -> Taps:
    """Clamp `positions` to an input of length `n`, and clear what lies past `count`."""
    counts = np.broadcast_to(count, len(positions)).astype(np.int32)
    unused = np.arange(positions.shape[1]) >= counts[:, None]
    index = np.minimum(np.maximum(positions, 0), n - 1).astype(np.int32)
    return Taps(index, np.where(unused, weights.dtype.type(0), weights), counts)


def two_taps(n: int, first: NDArray[Any], second: NDArray[Any], weights: tuple[NDArray[Any], ...]) -> Taps:
    return make_taps(n, np.stack([first, second], 1), np.stack(weights, 1), 2)


def box_taps(stop: int, ratio: int, weight: np.generic, start: int = 0) -> Taps:
    """Equal weights on each run of `ratio` inputs, for outputs `start` to `stop`; at 1, the identity."""
    positions = np.arange(start * ratio, stop * ratio).reshape(-1, ratio)
    return make_taps(stop * ratio, positions, np.full(positions.shape, weight), ratio)


@dataclass(frozen=True, eq=False)
class Pass:
    """A filter along one axis. With inputs `v` cast to the weights' dtype, and no fused multiply-add:

    - "sum": `total = 0`, then `total += v * w` for each tap.
    - "lerp": `total = v0 + (v1 - v0) * w1`.
    - "fixed": `total = bias`, then `total += (v * w) >> term_shift` for each tap, in int32.

    The value is `total >> shift` for "fixed", and otherwise `total`, cast to `scale`'s dtype, times `scale`.
    An integer `result` takes it rounded half to even and clamped.
    """

    axis: int
    scheme: Literal["sum", "lerp", "fixed"]
    taps: Taps
    result: np.dtype[Any]
    scale: np.floating[Any] = dataclasses.field(default=np.float32(1))
    bias: int = 0
    shift: int = 0
    term_shift: int = 0

    @property
    def size(self) -> int:
        return len(self.taps.count)


@dataclass(frozen=True, eq=False)
class Resampling:
    """A pass along each axis, in order. Both have one scheme, and weights of one dtype."""

    first: Pass
    second: Pass

    @property
    def x(self) -> Pass:
        return self.first if self.first.axis == X_AXIS else self.second

    @property
    def y(self) -> Pass:
        return self.first if self.first.axis == Y_AXIS else self.second


def float_resampling(
    scheme: Literal["sum", "lerp"], x: Taps, y: Taps, result: DTypeLike, scale: np.floating[Any] | None = None
) -> Resampling:
    """Along x, then y, with no rounding between the two beyond that of the weights' dtype."""
    real = x.weights.dtype
    return Resampling(
        Pass(X_AXIS, scheme, x, real, real.type(1)),
        Pass(Y_AXIS, scheme, y, np.dtype(result), real.type(1) if scale is None else scale),
    )


class Axis(NamedTuple):
    """`n` inputs become `m` outputs. Only `start` to `stop` get tables, as a crop drops the rest."""

    n: int
    m: int
    start: int
    stop: int

    @property
    def outputs(self) -> NDArray[np.int64]:
        return np.arange(self.start, self.stop)


class Request(NamedTuple):
    """What a resize rule may depend on."""

    y: Axis
    x: Axis
    channels: int
    dtype: np.dtype[Any]
    """Of the result."""
    coords: str


Picks = tuple[NDArray[Any], NDArray[Any]]
"""A nearest rule's answer: the source row of each output row, and the same for columns."""
