"""How a frame's pixels lie on those of the file that it came from."""

from typing import NamedTuple

Pair = tuple[float, float]
"""Along x, then y."""


class Placement(NamedTuple):
    """A stored point goes to `point * scale + offset`, after its x and y change places if `transposed`.

    Points are measured in pixels from the picture's top left corner. A negative scale is a flip.
    """

    size: tuple[int, int]
    """The height and width that this leads to. A frame of another size was changed in a way not known."""
    scale: Pair = (1, 1)
    offset: Pair = (0, 0)
    transposed: bool = False

    def then(self, step: "Placement") -> "Placement":
        scale = step.point(self.scale, as_length=True)
        return Placement(step.size, scale, step.point(self.offset), self.transposed != step.transposed)

    def point(self, stored: Pair, *, as_length: bool = False) -> Pair:
        x, y = stored[::-1] if self.transposed else stored
        left, top = (0, 0) if as_length else self.offset
        return x * self.scale[0] + left, y * self.scale[1] + top

    def density(self, stored: Pair) -> Pair:
        """Pixels in a unit of length, such as dpi."""
        across, down = self.point(stored, as_length=True)
        return abs(across), abs(down)

    @property
    def resamples(self) -> bool:
        return (abs(self.scale[0]), abs(self.scale[1])) != (1, 1)
