"""Many pictures as one batch, with every key that a model takes."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, Warn
from preshape.io.picture import Picture
from preshape.machine import require_array, require_memory
from preshape.plans.composition import Canvas, Placement
from preshape.plans.geometry import Geometry, Size
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Composing, Form, plan
from preshape.recipes.reading import Content, as_picture_if_colored
from preshape.recipes.running import apply, finish, make_ready
from preshape.recipes.steps import Normalize, Pad
from preshape.transform import Transform

MAIN_KEY = "pixel_values"


class Item(NamedTuple):
    """One picture of a batch: finished, or HWC bytes that wait for the kernel that all pictures share."""

    array: Array
    waiting: Composing | None
    source_size: Size


def make_item(pipeline: Pipeline, content: Content, backend: Backend, warn: Warn, together: bool) -> Item:
    """With `together`, as on a GPU, the last operation is left for `collate`."""
    was_array = not isinstance(content, Picture)
    if (
        together
        and not isinstance(content, Picture)
        and (only := _only_operation(pipeline, content.shape, content.dtype))
    ):
        return Item(content, only, (content.shape[0], content.shape[1]))
    content = content if isinstance(content, Picture) else as_picture_if_colored(pipeline, content)
    if len(content.frames) > 1 if isinstance(content, Picture) else len(content.shape) == 4:
        raise ArgumentError("has several frames, and a batch takes one picture from each source")
    pixels = make_ready(pipeline, content, warn, was_array)
    has_channels = pixels.rank == 3 or (pipeline.layout and not pipeline.layout.squeeze)
    together = together and bool(has_channels) and not pipeline.patches
    operations = plan(pipeline, pixels.form, together)
    if together and isinstance(operations[-1], Composing):
        batch = apply(pixels.batch, operations[:-1], backend)
        return Item(batch.reshape(batch.shape[1:]), operations[-1], pixels.form.size)
    result = finish(pipeline, pixels, apply(pixels.batch, operations, backend), backend)
    return Item(result, None, pixels.form.size)


@functools.lru_cache(2048)
def _only_operation(pipeline: Pipeline, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Composing | None:
    """For colour arrays that need nothing else. It is remembered: Python is most of their time on a GPU."""
    if len(shape) != 3 or shape[2] != 3 or dtype != np.uint8 or pipeline.patches or pipeline.read.max_pixels:
        return None
    size, stand_in = (shape[0], shape[1]), np.broadcast_to(np.uint8(0), shape)
    if as_picture_if_colored(pipeline, stand_in) is not stand_in:
        return None
    first, *others = plan(pipeline, Form(size, size, 3, dtype), True)
    return first if isinstance(first, Composing) and not others else None


def collate(pipeline: Pipeline, items: Iterator[Item], count: int, backend: Backend) -> dict[str, Any]:
    """`items` may still be decoding. Unless the batch is padded, each is used as it arrives."""
    sizes: list[Size] = []

    def noted() -> Iterator[Item]:
        for item in items:
            sizes.append(item.source_size)
            yield item

    arriving = noted()
    first = next(arriving)
    everything = itertools.chain([first], arriving)
    if pipeline.collate.pad or (pipeline.patches and not pipeline.patches.count):
        values = _ragged(pipeline, list(everything), backend)
    elif first.waiting:
        values = backend.compose(_sharing(everything, first.waiting.canvas), count, first.waiting.canvas)
    elif isinstance(first.array, np.ndarray):
        values = _stacked((item.array for item in everything), first.array, count)
    else:
        values = _pasted(_alike([item.array for item in everything]), backend)
    keys = extra_keys(pipeline, [pipeline.transform(size) for size in sizes]) if pipeline.collate.keys else {}
    return {key: backend.resident(array) for key, array in {MAIN_KEY: values, **keys}.items()}


def _sharing(items: Iterator[Item], canvas: Canvas) -> Iterator[tuple[Array, Placement]]:
    for number, (array, waiting, _) in enumerate(items):
        if waiting is None or (waiting.canvas is not canvas and waiting.canvas.shape(1) != canvas.shape(1)):
            raise _unlike(
                number, waiting.canvas.shape(1)[1:] if waiting else array.dtype, canvas.shape(1)[1:]
            )
        yield array, waiting.placement


def _ragged(pipeline: Pipeline, items: list[Item], backend: Backend) -> Array:
    """Padded to the largest picture; or, for patches, one picture's rows after another's."""
    canvases = [item.waiting.canvas for item in items if item.waiting and not item.waiting.canvas.fill.any()]
    if len(canvases) == len(items) and len({len(canvas.order) for canvas in canvases}) == 1:
        height, width = (max(canvas.size[axis] for canvas in canvases) for axis in (0, 1))
        pictures = [(item.array, item.waiting.placement) for item in items if item.waiting]
        return backend.compose(pictures, len(items), dataclasses.replace(canvases[0], size=(height, width)))
    arrays = [_finished(item, backend) for item in items]
    if not pipeline.patches or pipeline.patches.count:
        chw = pipeline.layout and pipeline.layout.order == "chw"
        return _pasted(_alike(arrays, slice(-2) if chw else slice(2, None)), backend)
    starts = [0, *itertools.accumulate(array.shape[0] for array in _alike(arrays, slice(1, None)))]
    parts = [(array, (start, 0)) for array, start in zip(arrays, starts, strict=False)]
    return backend.paste((starts[-1], arrays[0].shape[1]), np.zeros((), arrays[0].dtype), parts)


def _finished(item: Item, backend: Backend) -> Array:
    if item.waiting is None:
        return item.array
    batch = backend.compose([(item.array, item.waiting.placement)], 1, item.waiting.canvas)
    return batch.reshape(batch.shape[1:])


def _alike(arrays: list[Array], fixed: slice = slice(None)) -> list[Array]:
    for number, array in enumerate(arrays):
        _require_like(number, array, arrays[0], fixed)
    return arrays


def _require_like(number: int, array: Array, first: Array, fixed: slice) -> None:
    if array.dtype != first.dtype:
        raise _unlike(number, array.dtype, first.dtype)
    if len(array.shape) != len(first.shape) or array.shape[fixed] != first.shape[fixed]:
        raise _unlike(number, array.shape, first.shape)


def _unlike(number: int, found: object, expected: object) -> ArgumentError:
    return ArgumentError(
        f"source {number} gives {found} and the first gives {expected}, so they cannot be one batch; "
        "give the recipe a fixed size and colour, or a Collate step that pads"
    )


def _stacked(arrays: Iterator[Array], first: NDArray[Any], count: int) -> NDArray[Any]:
    require_memory(count * first.nbytes, f"a batch of {count:,}")
    batch = np.empty((count, *first.shape), first.dtype)
    for number, array in enumerate(arrays):
        _require_like(number, array, first, slice(None))
        batch[number] = array
    return batch


def _pasted(arrays: list[Array], backend: Backend) -> Array:
    shape = (len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True)))
    require_array(shape, arrays[0].dtype.itemsize, "a batch")
    corner = (0,) * (len(shape) - 1)
    parts = [(array.reshape((1, *array.shape)), (number, *corner)) for number, array in enumerate(arrays)]
    return backend.paste(shape, np.zeros((), arrays[0].dtype), parts)


def extra_keys(pipeline: Pipeline, transforms: Sequence[Transform]) -> dict[str, NDArray[Any]]:
    """Each is a function of the pictures' geometry alone."""
    patches = pipeline.patches
    sources = np.array([each.source_size for each in transforms], np.int64)
    outputs = np.array([each.output_size for each in transforms], np.int64)
    resized = np.rint(sources * [each.scale[::-1] for each in transforms]).astype(np.int64)
    grids = outputs // (patches.size if patches else 1)

    def pixel_mask() -> NDArray[np.int64]:
        """Ones, but for the batch's padding and that of a last `Pad`."""
        placing = [step for step in pipeline.middle if not isinstance(step, Normalize)]
        last = placing.pop() if placing and isinstance(placing[-1], Pad) else Pad()
        before = Pipeline(placing)
        mask = np.zeros((len(transforms), *outputs.max(axis=0)), np.int64)
        for plane, transform in zip(mask, transforms, strict=True):
            geometry = last.place(Geometry.of(before.transform(transform.source_size).output_size))
            (top, left), (height, width) = geometry.offset, geometry.resized
            plane[top : top + height, left : left + width] = 1
        return mask

    def patch_mask() -> NDArray[np.int32]:
        counts = grids.prod(axis=1, keepdims=True)
        return np.asarray(np.arange((patches and patches.count) or counts.max()) < counts, np.int32)

    makers: dict[str, Callable[[], NDArray[Any]]] = {
        "pixel_mask": pixel_mask,
        "original_sizes": lambda: sources,
        "reshaped_input_sizes": lambda: resized,
        "image_sizes": lambda: resized,
        "num_crops": lambda: np.zeros(len(transforms), np.int64),
        "pixel_attention_mask": patch_mask,
        "spatial_shapes": lambda: grids,
        "image_grid_thw": lambda: np.insert(grids, 0, 1, axis=1),
        "image_merge_sizes": lambda: np.full(len(transforms), patches.merge if patches else 1, np.int64),
    }
    return {key: makers[key]() for key in pipeline.collate.keys}
