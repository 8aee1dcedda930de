"""What `--size` and its companions make of a source's size. Sizes here are (height, width)."""

import functools
from dataclasses import dataclass
from fractions import Fraction

from preshape.plans.geometry import Geometry, Size, plan_geometry, scaled_side


@dataclass(frozen=True)
class Target:
    """Both sides, one side, or a scale."""

    height: int | None = None
    width: int | None = None
    scale: Fraction | None = None
    fit: str = "stretch"
    rounding: str = "nearest"
    crop: Size | None = None
    enlarge: bool = True

    @property
    def box(self) -> Size | None:
        """The size, where both sides were given."""
        return (self.height, self.width) if self.height and self.width else None


@functools.lru_cache(256)
def place(target: Target, source: Size) -> Geometry:
    resized = _resized(target, source)
    canvas = target.box if target.box and target.fit == "pad" else resized
    _, output, (top, left) = plan_geometry(source, canvas, "stretch", target.rounding, target.crop)
    return Geometry(
        resized, output, (top + (canvas[0] - resized[0]) // 2, left + (canvas[1] - resized[1]) // 2)
    )


def _resized(target: Target, source: Size) -> Size:
    if target.box:
        height, width = plan_geometry(source, target.box, target.fit, target.rounding, None).resized
    else:
        given = (
            Fraction(target.height, source[0]) if target.height else Fraction(target.width or 0, source[1])
        )
        height, width = (scaled_side(side, target.scale or given, target.rounding) for side in source)
    return (height, width) if target.enlarge else (min(height, source[0]), min(width, source[1]))
