"""What a comparison found."""

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from preshape.comparison.values import Tally, Tolerance
from preshape.errors import Message
from preshape.io.array import Readable

KEYS = ("a", "b", "equal", "differing", "max_error", "total", "where", "psnr", "reason")


class MismatchError(Exception):
    """The two sides cannot be compared value by value."""


def require_same(what: str, a: object, b: object) -> None:
    if a != b:
        raise MismatchError(f"{what} {a} against {b}")


@dataclass(repr=False, eq=False)
class Comparison:
    """What `compare` returns. It is true when the values agree; as text, it says how they differ.

    a, b: the paths; None for an array.
    tally: the counts behind `equal`, `differing`, `total`, `max_error`, `where` and `psnr`.
    reason: why no values were compared, such as other shapes. The counts are then None.
    unreadable: the file that `reason` is about, if it could not be read.
    warnings: each is a file and a message.
    full_scale: the greatest value of a picture's depth.
    compared: while the files are open, the arrays or the frames with the largest difference.
    heat_map: a picture of where they differ, if one was asked for.
    """

    a: str | None
    b: str | None
    tally: Tally
    reason: str | None = None
    unreadable: str | None = None
    warnings: list[tuple[str, Message]] = field(default_factory=list)
    full_scale: int | None = None
    compared: "tuple[Readable, Readable] | None" = None
    heat_map: NDArray[Any] | None = None

    @property
    def equal(self) -> bool:
        return self.reason is None and not self.tally.differing

    @property
    def differing(self) -> int | None:
        """The values beyond the tolerance."""
        return None if self.reason else self.tally.differing

    @property
    def total(self) -> int | None:
        return None if self.reason else self.tally.total

    @property
    def max_error(self) -> float | None:
        """The largest difference, within the tolerance or not. None if it has no size, as for NaN or text."""
        return None if self.reason or self.tally.max_error == math.inf else self.tally.max_error

    @property
    def where(self) -> str | None:
        """The place of the largest difference beyond the tolerance."""
        return self.tally.worst[0] if self.tally.worst and not self.reason else None

    @property
    def psnr(self) -> float | None:
        """In decibels, for pictures that are not identical."""
        if self.full_scale and not self.reason and 0 < self.tally.rms_error < math.inf:
            return 20 * math.log10(self.full_scale / self.tally.rms_error)
        return None

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in KEYS}

    def __bool__(self) -> bool:
        return self.equal

    def __repr__(self) -> str:
        return f"Comparison({', '.join(f'{key}={value!r}' for key, value in self.as_dict().items())})"

    def __str__(self) -> str:
        if self.unreadable:
            return f"{self.unreadable}: {self.reason}"
        both = f"{self.a or 'a'} and {self.b or 'b'}"
        psnr = "" if self.psnr is None else f"; PSNR {self.psnr:.2f} dB"
        if not self.equal:
            return f"{both} differ: {self.reason or describe_difference(self.tally)}{psnr}"
        if self.max_error:
            return f"{both} agree within the tolerance; largest difference {self.max_error:g}{psnr}"
        return f"{both} are equal"


def describe_difference(tally: Tally) -> str:
    assert tally.worst
    place, left, right = tally.worst
    beyond = " beyond the tolerance" if tally.tolerance != Tolerance() else ""
    size = f"largest difference {tally.worst_error:g}" if tally.worst_error < math.inf else "first"
    values = f"{tally.total:,} value{'s' * (tally.total != 1)}"
    return f"{tally.differing:,} of {values}{beyond}; {size} at {place} ({left!s} against {right!s})"
