"""The ways in which people take a picture to a size: stretches, crops and letterboxes."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from preshape.errors import ArgumentError
from preshape.plans.geometry import ANCHORS, CROP_ROUNDINGS, ROUNDINGS, Geometry, Size, Span
from preshape.recipes.steps import Crop, Pad, Resize

_MOST_PIXELS_CROPPED = 600
_DETECTOR_STRIDE = 32
_BLURRED_BY_A_BORDER = 6


class Framing(NamedTuple):
    """Steps with no filter and no fill yet."""

    resize: Resize
    after: Crop | Pad | None = None
    before: Crop | Pad | None = None

    def place(self, source: Size) -> "FramedSource":
        before = self.before.place(Geometry.of(source)) if self.before else Geometry.of(source)
        resized = self.resize.place(before)
        return FramedSource(before, self.after.place(resized) if self.after else resized)


class FramedSource(NamedTuple):
    """What a framing does to one source: before the resize, and from there on."""

    before: Geometry
    after: Geometry

    @property
    def picture(self) -> tuple[Span, Span]:
        """The output's rows and columns that no border has touched."""

        def along(axis: int) -> Span:
            (start, stop), corner = self.after.shown[axis], self.after.corner[axis]
            length, padded = stop - start, self.before.output[axis]
            # The wider side of the border, taken off both ends so that what is left is centred.
            border = max(padded - self.before.resized[axis] - self.before.offset[axis], 0) * length // padded
            margin = min(border + _BLURRED_BY_A_BORDER, (length - 1) // 2) if border else 0
            return corner + margin, corner + length - margin

        return along(0), along(1)


@functools.lru_cache(8)
def possible_framings(source: Size, output: Size) -> dict[FramedSource, Framing]:
    """Each distinct placement with the plainest steps that give it. The stretch is first."""
    found: dict[FramedSource, Framing] = {}
    for framing in _framings(source, output):
        with contextlib.suppress(ArgumentError):  # the crop does not fit
            if (placement := framing.place(source)).after.output == output:
                found.setdefault(placement, framing)
    return found


def _framings(source: Size, output: Size) -> Iterator[Framing]:
    crops = [Crop(output, rounding=rounding) for rounding in CROP_ROUNDINGS]
    yield Framing(Resize(output))
    for anchor in ANCHORS:
        pad = Pad(output, anchor=anchor)
        for rounding in ROUNDINGS:
            yield Framing(Resize(output, fit="inside", rounding=rounding), pad)
            yield Framing(Resize(output, fit="inside", rounding=rounding, enlarge=False), pad)
        yield from (Framing(Resize(output, fit=fit), pad) for fit in ("ultralytics", "transformers-inside"))
        yield Framing(Resize(output), before=Pad("square", anchor=anchor))
    for crop in (*crops, Crop(output, anchor="top-left")):
        yield from (Framing(Resize(output, fit="outside", rounding=each), crop) for each in ROUNDINGS)
        yield Framing(Resize(source), crop)
    for rounding in reversed(CROP_ROUNDINGS):
        yield Framing(Resize(output), before=Crop("square", rounding=rounding))
    for side in range(min(output), max(output) + min(max(output), _MOST_PIXELS_CROPPED) + 1):
        for resize in (*(Resize(side, fit="outside", rounding=each) for each in ROUNDINGS), Resize(side)):
            yield from (Framing(resize, crop) for crop in crops)


def likeliest(framing: Framing, source: Size) -> Framing:
    """Of the framings that agree on this source, the one that people write. They differ on other sources."""
    placement = framing.place(source)
    for other in _alternatives(framing, placement.after.output, source):
        with contextlib.suppress(ArgumentError):
            if other.place(source) == placement:
                return other
    return framing


def _alternatives(framing: Framing, output: Size, source: Size) -> Iterator[Framing]:
    resize, after, before = framing
    short, long = sorted(output)
    if before:
        return
    if resize.fit == "stretch" and resize.place(Geometry.of(source)).output == source:
        if short != long or after:
            yield Framing(Resize("100%"), after)
    elif isinstance(after, Crop) and resize.fit == "outside":
        yield Framing(replace(resize, rounding="down"), after)  # as torchvision and transformers round
    elif isinstance(after, Pad) and short != long:
        yield Framing(replace(resize, size=long), replace(after, size=None, multiple_of=_DETECTOR_STRIDE))
    elif after is None and short != long and not (_is_round(short) and _is_round(long)):
        side, fit = (long, "inside") if _is_round(long) else (short, "outside")
        yield from (Framing(Resize(side, fit=fit, rounding=each)) for each in reversed(ROUNDINGS))


def _is_round(side: int) -> bool:
    return side % 16 == 0 or side % 50 == 0
