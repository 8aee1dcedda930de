"""The arrays that a batch holds beside its pixels. Each is a function of the sources' sizes alone."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.transformers_grids import Cropping, possible_grids
from preshape.machine import require_array
from preshape.plans.geometry import Geometry, Size
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.steps import Normalize, Pad, Patches

_Integers = NDArray[np.int64]


def extra_keys(pipeline: Pipeline, sources: Sequence[Size]) -> dict[str, NDArray[Any]]:
    batch = _BatchGeometry(pipeline, sources)
    return {key: np.ascontiguousarray(_MAKERS[key](batch)) for key in pipeline.collate.keys}


class _BatchGeometry:
    def __init__(self, pipeline: Pipeline, sources: Sequence[Size]) -> None:
        self.pipeline, self.sources = pipeline, sources
        self.patches = pipeline.patches or Patches(1)
        crops = [pipeline.output_sizes(size) for size in sources]
        self.counts = np.array([len(each) for each in crops], np.int64)
        self.outputs = np.array([size for each in crops for size in each], np.int64)
        self.patch_grids = self.outputs // self.patches.size

    @functools.cached_property
    def croppings(self) -> list[Cropping]:
        return [self.pipeline.cropping(size) for size in self.sources]

    @property
    def grids(self) -> _Integers:
        return np.array([each.grid for each in self.croppings], np.int64)

    @property
    def patch_slots(self) -> int:
        return self.patches.count or int(self.patch_grids.prod(axis=1).max())

    def resized(self) -> _Integers:
        scales = [self.pipeline.transform(size).scale[::-1] for size in self.sources]
        return np.asarray(np.rint(np.multiply(self.sources, scales)), np.int64)

    def image_sizes(self) -> _Integers:
        if not self.pipeline.multi_crop:
            return self.resized()
        pairs = zip(self.croppings, self.sources, strict=True)
        return np.array([cropping.image_size or size for cropping, size in pairs], np.int64)

    def pixel_mask(self) -> _Integers:
        """Ones, but for the batch's padding and that of a last `Pad`."""
        placing = [step for step in self.pipeline.middle if not isinstance(step, Normalize)]
        last = placing.pop() if placing and isinstance(placing[-1], Pad) else Pad()
        assert isinstance(last, Pad)
        before = Pipeline(placing)
        mask = np.zeros((len(self.sources), *self.outputs.max(axis=0)), np.int64)
        for plane, size in zip(mask, self.sources, strict=True):
            geometry = last.place(Geometry.of(before.transform(size).output_size))
            (top, left), (height, width) = geometry.offset, geometry.resized
            plane[top : top + height, left : left + width] = 1
        return mask

    def crop_mask(self) -> NDArray[np.bool_]:
        return np.arange(max(self.counts.max(), self.pipeline.least_crops)) < self.counts[:, None]

    def attention_mask(self) -> NDArray[Any]:
        """Of each crop's patches, as SigLIP 2's; of its pixels, as Idefics3's; or of pictures, as PI0's."""
        if self.pipeline.patches:
            return np.asarray(np.arange(self.patch_slots) < self.patch_grids.prod(axis=1)[:, None], np.int32)
        if not self.pipeline.multi_crop:
            return self.crop_mask()
        shape = (*self.crop_mask().shape, *self.outputs[0].tolist())
        require_array(shape, 8, "a mask")
        mask = np.zeros(shape, np.int64)
        for crops, count in zip(mask, self.counts, strict=True):
            crops[:count] = 1
        return mask

    def aspect_ratio_ids(self) -> _Integers:
        """Each grid's place among all that have up to the most tiles, from 1."""
        assert self.pipeline.multi_crop and self.pipeline.multi_crop.counts
        grids = possible_grids(1, self.pipeline.multi_crop.counts[1])
        return np.array([[grids.index(each.grid) + 1] for each in self.croppings], np.int64)

    def positions(self) -> _Integers:
        """Each patch's x and y, and -1 for padding."""
        positions = np.full((len(self.outputs), self.patch_slots, 2), -1, np.int64)
        for each, (rows, columns) in zip(positions, self.patch_grids, strict=True):
            y, x = np.divmod(np.arange(rows * columns), columns)
            each[: len(x)] = np.stack([x, y], axis=1)
        return positions


_MAKERS: dict[str, Callable[[_BatchGeometry], NDArray[Any]]] = {
    "pixel_mask": _BatchGeometry.pixel_mask,
    "original_sizes": lambda batch: np.array(batch.sources, np.int64),
    "reshaped_input_sizes": _BatchGeometry.resized,
    "image_sizes": _BatchGeometry.image_sizes,
    "pixel_attention_mask": _BatchGeometry.attention_mask,
    "batch_num_images": lambda batch: np.ones_like(batch.counts),
    "num_crops": lambda batch: batch.counts - 1,
    "num_patches": lambda batch: batch.counts,
    "num_tiles": lambda batch: batch.counts[:, None],
    "rows": lambda batch: batch.grids[:, :1],
    "cols": lambda batch: batch.grids[:, 1:],
    "image_rows": lambda batch: batch.grids[:, 0],
    "image_cols": lambda batch: batch.grids[:, 1],
    "aspect_ratio_ids": _BatchGeometry.aspect_ratio_ids,
    "aspect_ratio_mask": lambda batch: batch.crop_mask()[:, None].astype(np.int64),
    "spatial_shapes": lambda batch: batch.patch_grids,
    "image_grid_thw": lambda batch: np.insert(batch.patch_grids, 0, 1, axis=1),
    "image_merge_sizes": lambda batch: np.full(len(batch.outputs), batch.patches.merge, np.int64),
    "image_position_ids": _BatchGeometry.positions,
    "num_soft_tokens_per_image": lambda batch: batch.patch_grids.prod(axis=1) // batch.patches.pool**2,
}
