"""The last pass for crops and patches: bytes are looked up in a table, and written as rows of a batch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int


class Patching(NamedTuple):
    """Squares of `side` go row by row, in groups of `merge` by `merge`, with each channel `repeat` times."""

    side: int
    merge: int
    repeat: int


@dataclass(frozen=True, eq=False)
class Cutting:
    """Channel `c` of the result is `table[c, pixels[..., c]]`. A row is a patch, or else a whole window."""

    table: NDArray[Any]
    """(channels, 256), of the result's dtype."""
    channels_first: bool
    patching: Patching | None
