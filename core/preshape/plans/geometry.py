"""Where a picture lands in a result: its new size, then crops and borders. Sizes are (height, width)."""

from collections.abc import Callable
from typing import NamedTuple

from preshape.errors import ArgumentError, option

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
        (top, bottom), (left, right) = self.kept
        (down, across), (height, width) = self.offset, self.output
        return (max(top, -down), min(bottom, height - down)), (max(left, -across), min(right, width - across))

    @property
    def corner(self) -> Size:
        """Where what is shown begins in the output."""
        (top, _), (left, _) = self.shown
        return top + self.offset[0], left + self.offset[1]

    @property
    def has_border(self) -> bool:
        (top, bottom), (left, right) = self.shown
        return (bottom - top, right - left) != self.output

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
                f"{option('crop')} is {_describe(size)}, "
                f"but the resized picture is only {_describe(self.output)}"
            )

        def shift(growth: int) -> int:
            if growth > 0 and rounding != "floor":
                return growth // 2
            return -round(-growth / 2) if rounding == "even" else -(-growth // 2)

        result = self._moved(size, anchor, shift)
        (top, bottom), (left, right) = shown = result.shown
        if top >= bottom or left >= right:
            raise ArgumentError("the crop holds only border, and none of the picture")
        return result if self.has_border else Geometry(self.resized, size, result.offset, shown)

    def _moved(self, size: Size, anchor: str, shift: Callable[[int], int]) -> "Geometry":
        top, left = self.offset
        if anchor == "center":
            top, left = top + shift(size[0] - self.output[0]), left + shift(size[1] - self.output[1])
        return Geometry(self.resized, size, (top, left), self.kept if self.has_border else self.shown)


def scaled_size(source: Size, numerator: int, denominator: int, rounding: str) -> Size:
    """Exactly each side times a ratio, rounded half to even or down, and at least 1."""

    def scaled(side: int) -> int:
        whole, rest = divmod(side * numerator, denominator)
        return max(1, whole + (rounding != "down" and 2 * rest + whole % 2 > denominator))

    return scaled(source[0]), scaled(source[1])


def fitted_size(source: Size, size: tuple[int | None, int | None], fit: str, rounding: str) -> Size:
    """A side that is None follows from the other."""
    height, width = size[0] or 0, size[1] or 0
    if height and width:
        if fit == "stretch":
            return height, width
        by_height = (height * source[1] > width * source[0]) == (fit == "outside")
    else:
        by_height = height > 0
    return scaled_size(source, *((height, source[0]) if by_height else (width, source[1])), rounding)


def round_up(size: Size, multiple: int) -> Size:
    return size[0] + -size[0] % multiple, size[1] + -size[1] % multiple


def _describe(size: Size) -> str:
    return f"{size[1]} wide and {size[0]} high"
