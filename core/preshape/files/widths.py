"""From the widths that `pad` is given to a (before, after) pair for each axis."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from preshape.audio.durations import Length
from preshape.errors import ArgumentError, option
from preshape.ops.arguments import whole_number

Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Widths:
    entries: tuple[tuple[Length, Length], ...]
    multiple: Length | None
    axes: tuple[int, ...] | None

    @classmethod
    def parse(cls, pad: Any, multiple_of: Any, axes: Any) -> "Widths":
        if (pad is None) == (multiple_of is None):
            raise ArgumentError(f"give either {option('paddings')} or {option('multiple_of')}")
        widths = cls(
            () if pad is None else _entries(pad),
            None if multiple_of is None else Length.parse("multiple_of", multiple_of),
            None
            if axes is None
            else tuple(whole_number(each, "axes") for each in np.atleast_1d(axes).tolist()),
        )
        if widths.multiple and not widths.multiple.amount:
            raise ArgumentError(f"{option('multiple_of')} must be at least 1")
        if widths.axes and len(widths.entries) not in (0, 1, len(widths.axes)):
            raise ArgumentError(
                f"{option('paddings')} has {len(widths.entries)} entries, "
                f"but {option('axes')} has {len(widths.axes)}"
            )
        if widths.axes and len(set(widths.axes)) < len(widths.axes):
            raise ArgumentError(f"{option('axes')} names an axis twice")
        return widths

    @property
    def durations(self) -> list[Length]:
        lengths = [self.multiple] if self.multiple else [each for entry in self.entries for each in entry]
        return [each for each in lengths if each.is_duration]

    @property
    def least_rank(self) -> int:
        """The fewest axes that an array needs for these widths."""
        return max(1, len(self.entries), *(max(axis + 1, -axis) for axis in self.axes or ()))

    def for_array(self, shape: Sequence[int]) -> Pairs:
        if len(shape) > 2 and self.axes is None and len(self.entries) < 2:
            raise ArgumentError(f"has shape {tuple(shape)}; say which axes to pad with {option('axes')}")
        return self._pairs(shape, None, f"an array of shape {tuple(shape)} has rank {len(shape)}")

    def for_picture(self, size: tuple[int, int]) -> Pairs:
        meaning = (
            "a picture has two: 0 (top:bottom) and 1 (left:right); "
            f"{option('as_array', True)} reaches a stack's others"
        )
        if self.axes and min(self.axes) < 0:  # could as well count from the channels
            raise ArgumentError(f"{option('axes')} names axis {min(self.axes)}, but {meaning}")
        return self._pairs(size, None, meaning)

    def for_audio(self, samples: int, rate: int) -> Pairs:
        return self._pairs((samples,), rate, "audio has only one, time")

    def _pairs(self, shape: Sequence[int], rate: int | None, meaning: str) -> Pairs:
        rank, count = len(shape), len(self.entries)
        if max(count, 1) > rank:
            raise ArgumentError(f"the widths are for {max(count, 1)} axes, but {meaning}")
        pairs: dict[int, tuple[int, int]] = {}
        for position, axis in enumerate(self.axes or range(count if count > 1 else rank)):
            if not -rank <= axis < rank:
                raise ArgumentError(f"{option('axes')} names axis {axis}, but {meaning}")
            if axis % rank in pairs:
                raise ArgumentError(f"{option('axes')} names axis {axis % rank} twice")
            if self.multiple:
                pairs[axis % rank] = (0, -shape[axis] % self.multiple.nonzero_samples(rate))
            else:
                before, after = self.entries[position % count]
                pairs[axis % rank] = (before.samples(rate), after.samples(rate))
        return [pairs.get(axis, (0, 0)) for axis in range(rank)]


def _entries(paddings: Any) -> tuple[tuple[Length, Length], ...]:
    """One width serves both ends."""
    is_one = isinstance(paddings, str) or not isinstance(paddings, Iterable)
    pairs = [(paddings, paddings)] if is_one else list(paddings)
    if not pairs or any(np.shape(pair) != (2,) for pair in pairs):
        raise ArgumentError(
            f"{option('paddings')} takes a (before, after) for each axis, not {reprlib.repr(paddings)}"
        )
    return tuple(
        (Length.parse("paddings", before), Length.parse("paddings", after)) for before, after in pairs
    )
