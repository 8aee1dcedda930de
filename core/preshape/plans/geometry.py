"""Where a picture lands in a result: its new size, then crops and borders. Sizes are (height, width)."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from preshape.errors import ArgumentError

Size = tuple[int, int]
Span = tuple[int, int]
"""A start and a stop."""

FITS = ("stretch", "inside", "outside")
ROUNDINGS = ("nearest", "down")
CROP_ROUNDINGS = ("even", "down")
ANCHORS = ("center", "top-left")


class Geometry(NamedTuple):
    resized: Size
    output: Size
    offset: Size
    """Where the resized picture's top left corner lies in the output; negative when it is cropped."""
    kept: tuple[Span, Span]
    """The rows and columns of the resized picture that were left when the border was added."""

    @classmethod
    def of(cls, size: Size) -> "Geometry":
        return cls(size, size, (0, 0), ((0, size[0]), (0, size[1])))

    @property
    def shown(self) -> tuple[Span, Span]:
        """The rows and columns of the resized picture that lie in the output."""
        rows, columns = (
            (max(start, -offset), min(stop, side - offset))
            for (start, stop), offset, side in zip(self.kept, self.offset, self.output, strict=True)
        )
        return rows, columns

    @property
    def corner(self) -> Size:
        """Where what is shown begins in the output."""
        (top, _), (left, _) = self.shown
        return top + self.offset[0], left + self.offset[1]

    @property
    def has_border(self) -> bool:
        return tuple(stop - start for start, stop in self.shown) != self.output

    def padded(self, size: Size, anchor: str = "center") -> "Geometry":
        """An odd pixel of the border goes to the bottom or the right."""
        if size[0] < self.output[0] or size[1] < self.output[1]:
            raise ArgumentError(
                f"the picture is {_describe(self.output)}, and cannot be padded to {_describe(size)}"
            )
        return self._moved(size, anchor, lambda growth: growth // 2)

    def cropped(
        self, size: Size, rounding: str = "even", anchor: str = "center", pad: bool = False
    ) -> "Geometry":
        """With `pad`, a side that is too short gets a border. Rounding "floor" puts its odd pixel first."""
        if not pad and (size[0] > self.output[0] or size[1] > self.output[1]):
            raise ArgumentError(
                f"`crop` is {_describe(size)}, but the resized picture is only {_describe(self.output)}"
            )

        def shift(growth: int) -> int:
            if growth > 0 and rounding != "floor":
                return growth // 2
            return -round(-growth / 2) if rounding == "even" else -(-growth // 2)

        result = self._moved(size, anchor, shift)
        if any(start >= stop for start, stop in result.shown):
            raise ArgumentError("the crop holds only border, and none of the picture")
        return result if self.has_border else result._replace(kept=result.shown)

    def _moved(self, size: Size, anchor: str, shift: Callable[[int], int]) -> "Geometry":
        top, left = (
            offset + (shift(new - old) if anchor == "center" else 0)
            for offset, new, old in zip(self.offset, size, self.output, strict=True)
        )
        return Geometry(self.resized, size, (top, left), self.kept if self.has_border else self.shown)


def scaled_size(source: Size, scale: Fraction, rounding: str) -> Size:
    """Exactly each side times `scale`, rounded half to even or down, and at least 1."""
    height, width = (max(1, (math.floor if rounding == "down" else round)(side * scale)) for side in source)
    return height, width


def fitted_size(source: Size, size: tuple[int | None, int | None], fit: str, rounding: str) -> Size:
    """A side that is None follows from the other."""
    height, width = size
    if fit == "stretch" and height and width:
        return height, width
    scales = [Fraction(m, n) for n, m in zip(source, size, strict=True) if m]
    return scaled_size(source, max(scales) if fit == "outside" else min(scales), rounding)


def round_up(size: Size, multiple: int) -> Size:
    return size[0] + -size[0] % multiple, size[1] + -size[1] % multiple


def _describe(size: Size) -> str:
    return f"{size[1]} wide and {size[0]} high"
