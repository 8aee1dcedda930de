"""A picture recipe's steps, checked for their order and sorted by what they do."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from preshape.errors import ArgumentError
from preshape.frameworks.rules import READERS
from preshape.plans.geometry import Geometry, Size
from preshape.recipes.step import Step
from preshape.recipes.steps import PATCH_KEYS, Collate, Crop, Layout, Normalize, Pad, Patches, Read, Resize
from preshape.transform import Transform

Middle = Resize | Crop | Pad | Normalize
# These come in any order and number, and each of the others once, in this order.
_RANKS = {Read: 0, Resize: 1, Crop: 1, Pad: 1, Normalize: 1, Layout: 2, Patches: 3, Collate: 4}
PICTURE_STEPS = tuple(_RANKS)


class Pipeline:
    """Equal pipelines share their plans, so a copy that reaches a worker again finds them made."""

    def __init__(self, steps: Sequence[Step]) -> None:
        _check_order(steps)
        self.steps, self._hash = tuple(steps), hash(tuple(steps))
        self.read = next((step for step in steps if isinstance(step, Read)), Read())
        self.reader = READERS[self.read.like]
        self.middle = tuple(step for step in steps if isinstance(step, Middle))
        self.resizes = tuple(step for step in steps if isinstance(step, Resize))
        self.layout = next((step for step in steps if isinstance(step, Layout)), None)
        self.patches = next((step for step in steps if isinstance(step, Patches)), None)
        self.collate = next((step for step in steps if isinstance(step, Collate)), Collate())
        self.normalizes = any(isinstance(step, Normalize) for step in steps)
        self.averages = any(step.averages for step in self.resizes)
        if not self.patches and (key := next((key for key in self.collate.keys if key in PATCH_KEYS), None)):
            raise ArgumentError(f"the key {key} needs a Patches step")

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.steps == other.steps

    def __reduce__(self) -> tuple[object, ...]:
        return Pipeline, (self.steps,)

    @functools.cached_property
    def halves(self) -> "tuple[Pipeline, Pipeline]":
        """The steps whose result is still a picture, and those that then make an array of it."""
        kinds = (isinstance(step, Normalize | Layout | Patches) for step in self.steps)
        split = next((position for position, makes_array in enumerate(kinds) if makes_array), len(self.steps))
        return Pipeline(self.steps[:split]), Pipeline(self.steps[split:])

    @functools.cached_property
    def by_nearest(self) -> "Pipeline":
        nearest: dict[str, Any] = {"method": "nearest", "coords": None, "antialias": None}
        return Pipeline(
            [replace(step, **nearest) if isinstance(step, Resize) else step for step in self.steps]
        )

    @functools.lru_cache(512)  # noqa: B019 (bounded, and pipelines are small)
    def transform(self, source: Size) -> Transform:
        size, scale, offset = source, [1.0, 1.0], [0.0, 0.0]
        for step in self.middle:
            if not isinstance(step, Normalize):
                geometry = step.place(Geometry.of(size))
                for axis in (0, 1):
                    ratio = geometry.resized[axis] / size[axis]
                    scale[axis], offset[axis] = (
                        scale[axis] * ratio,
                        offset[axis] * ratio + geometry.offset[axis],
                    )
                size = geometry.output
        top, left = (int(each) if each.is_integer() else each for each in offset)
        return Transform(source, size, (scale[1], scale[0]), (left, top))

    def least_size(self, source: Size) -> Size:
        """The smallest that a picture may be decoded at: what a first step of `Resize` makes of it."""
        first = self.middle[0] if self.middle else None
        return first.place(Geometry.of(source)).resized if isinstance(first, Resize) else source


def _check_order(steps: Sequence[Step]) -> None:
    for number, (before, step) in enumerate(zip([None, *steps], steps, strict=False), start=1):
        name = type(step).__name__
        if type(step) not in _RANKS:
            kinds = ", ".join(kind.__name__ for kind in _RANKS)
            raise ArgumentError(f"step {number} is of type {name}; a picture's steps are {kinds}")
        if before is None or isinstance(before, Middle) and isinstance(step, Middle):  # noqa: RUF021
            continue
        if _RANKS[type(step)] <= _RANKS[type(before)]:
            raise ArgumentError(f"step {number}, {name}, cannot come after {type(before).__name__}")
