"""A picture recipe's steps, checked for their order and sorted by what they do."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from preshape.errors import ArgumentError
from preshape.frameworks.rules import READERS
from preshape.frameworks.transformers_grids import Cropping
from preshape.plans.cutting import Patching
from preshape.plans.geometry import Geometry, Size
from preshape.recipes.step import Step
from preshape.recipes.steps import (
    GRID_KEYS,
    PATCH_KEYS,
    SINGLE_CROP_KEYS,
    Collate,
    Crop,
    Layout,
    MultiCrop,
    Normalize,
    Pad,
    Patches,
    Read,
    Resize,
)
from preshape.transform import Transform

Middle = Resize | Crop | Pad | MultiCrop | Normalize
# These come in any order and number, and each of the others once, in this order.
_RANKS = {Read: 0, Resize: 1, Crop: 1, Pad: 1, MultiCrop: 1, Normalize: 1, Layout: 2, Patches: 3, Collate: 4}
PICTURE_STEPS = tuple(_RANKS)


class Pipeline:
    """Equal pipelines share their plans, so a copy that reaches a worker again finds them made."""

    def __init__(self, steps: Sequence[Step]) -> None:
        _check_order(steps)
        self.steps, self._hash = tuple(steps), hash(tuple(steps))
        self.read = next((step for step in steps if isinstance(step, Read)), Read())
        self.reader = READERS[self.read.like]
        self.middle = tuple(step for step in steps if isinstance(step, Middle))
        self.multi_crop = next((step for step in steps if isinstance(step, MultiCrop)), None)
        self.resizes = tuple(
            step if isinstance(step, Resize) else step.resize(1)
            for step in steps
            if isinstance(step, Resize | MultiCrop)
        )
        self.layout = next((step for step in steps if isinstance(step, Layout)), None)
        self.patches = next((step for step in steps if isinstance(step, Patches)), None)
        self.collate = next((step for step in steps if isinstance(step, Collate)), Collate())
        self.normalizes = any(isinstance(step, Normalize) for step in steps)
        self.averages = any(step.averages for step in self.resizes)
        self.like = self.read.like or next((step.like for step in self.resizes if step.like != "tf"), None)
        """The framework that is named, whose bits then come before our own care for gaps and bands."""
        fills = (step.fill for step in steps if isinstance(step, Pad))
        self.mirror = next((fill for fill in fills if isinstance(fill, str)), None)
        """The mode of the first border that is mirrored."""
        self.channels_first = bool(self.layout and self.layout.order == "chw")
        patches = self.patches
        self.patching = Patching(patches.size, patches.merge, patches.repeat) if patches else None
        self.cuts = bool(self.patches or self.multi_crop)
        crops = self.multi_crop
        self.least_crops = crops.counts[1] if crops and crops.counts and crops.pad else 1
        self._check_keys()

    def _check_keys(self) -> None:
        for key in self.collate.keys:
            if key in PATCH_KEYS and not self.patches:
                raise ArgumentError(f"the key {key} needs a Patches step")
            if key in GRID_KEYS and not self.multi_crop:
                raise ArgumentError(f"the key {key} needs a MultiCrop step")
            if key == "aspect_ratio_ids" and self.multi_crop and self.multi_crop.grid != "mllama":
                raise ArgumentError(f"the key {key} needs the grid of mllama")
            if key in SINGLE_CROP_KEYS and self.multi_crop:
                raise ArgumentError(f"the key {key} is for one crop, and cannot follow MultiCrop")

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.steps == other.steps

    def __reduce__(self) -> tuple[object, ...]:
        return Pipeline, (self.steps,)

    @functools.cached_property
    def halves(self) -> "tuple[Pipeline, Pipeline]":
        """The steps whose result is still a picture, and those that then make an array of it."""
        kinds = (isinstance(step, MultiCrop | Normalize | Layout | Patches) for step in self.steps)
        split = next((position for position, makes_array in enumerate(kinds) if makes_array), len(self.steps))
        return Pipeline(self.steps[:split]), Pipeline(self.steps[split:])

    @functools.cached_property
    def around_multi_crop(self) -> "tuple[Pipeline, MultiCrop, Pipeline]":
        """The steps for the whole picture, the one that cuts it, and those for each crop."""
        assert self.multi_crop
        split = self.steps.index(self.multi_crop)
        rest = (step for step in self.steps[split + 1 :] if not isinstance(step, Collate))
        return (
            Pipeline(self.steps[:split]),
            self.multi_crop,
            Pipeline([replace(self.read, color=None), *rest]),
        )

    @functools.cached_property
    def by_nearest(self) -> "Pipeline":
        def changed(step: Step) -> Step:
            if isinstance(step, Resize):
                return replace(step, method="nearest", coords=None, antialias=None)
            return replace(step, method="nearest", antialias=None) if isinstance(step, MultiCrop) else step

        return Pipeline([changed(step) for step in self.steps])

    def cropping(self, source: Size) -> Cropping:
        before, step, _ = self.around_multi_crop
        return step.cropping(before.transform(source).output_size)

    @functools.lru_cache(512)  # noqa: B019 (bounded, and pipelines are small)
    def output_sizes(self, source: Size) -> tuple[Size, ...]:
        """Of each crop, before it is cut into patches."""
        if not self.multi_crop:
            return (self.transform(source).output_size,)
        _, step, after = self.around_multi_crop
        windows = (window for sheet in self.cropping(source).sheets for window in step.windows(sheet))
        return tuple(after.transform((window.height, window.width)).output_size for window in windows)

    @functools.lru_cache(512)  # noqa: B019 (bounded, and pipelines are small)
    def output_pixels(self, source: Size) -> int:
        return sum(map(math.prod, self.output_sizes(source)))

    @functools.lru_cache(512)  # noqa: B019 (bounded, and pipelines are small)
    def transform(self, source: Size) -> Transform:
        if self.multi_crop:
            return self._with_one_crop(source).transform(source)
        moved, is_cropped = Transform(source, source), False
        for step in self.middle:
            if isinstance(step, Resize | Crop | Pad):
                geometry = step.place(Geometry.of(size := moved.output_size))
                if is_cropped and geometry.has_border:  # which lies where the rest of the picture would
                    moved = moved.narrowed()
                is_cropped |= isinstance(step, Crop)
                scale = geometry.resized[1] / size[1], geometry.resized[0] / size[0]
                moved = moved.then(Transform(size, geometry.output, scale, geometry.offset[::-1]))
        left, top = (int(each) if each % 1 == 0 else each for each in moved.offset)
        return replace(moved, offset=(left, top))

    def _with_one_crop(self, source: Size) -> "Pipeline":
        if (count := len(self.output_sizes(source))) > 1:
            raise ArgumentError(
                f"a picture of {source[1]}x{source[0]} becomes {count} crops, so it has no single transform"
            )
        before, step, after = self.around_multi_crop
        steps = step.steps_for(self.cropping(source).sheets[0], before.transform(source).output_size)
        return Pipeline([*before.middle, *steps, *after.middle])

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
        earlier = (each for each in steps[: number - 1] if isinstance(each, MultiCrop | Normalize))
        if isinstance(step, MultiCrop) and (other := next(earlier, None)):
            raise ArgumentError(f"step {number}, {name}, cannot come after {type(other).__name__}")
        if before is None or isinstance(before, Middle) and isinstance(step, Middle):  # noqa: RUF021
            continue
        if _RANKS[type(step)] <= _RANKS[type(before)]:
            raise ArgumentError(f"step {number}, {name}, cannot come after {type(before).__name__}")
