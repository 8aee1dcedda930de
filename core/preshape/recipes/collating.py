"""Many pictures as one batch, with every key that a model takes."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, Warn
from preshape.io.picture import Picture
from preshape.machine import require_array
from preshape.plans.composition import Canvas, Placement
from preshape.plans.geometry import Size
from preshape.recipes.applying import Part
from preshape.recipes.joining import join, mismatch_error
from preshape.recipes.keys import extra_keys
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Composing, Form, plan
from preshape.recipes.reading import Content, as_picture_if_colored
from preshape.recipes.running import has_frames, run_to_parts, size_of
from preshape.recipes.steps import Collate

MAIN_KEY = Collate().name


class Item(NamedTuple):
    """One source of a batch."""

    parts: list[Part]
    source_size: Size


def make_item(pipeline: Pipeline, content: Content, backend: Backend, warn: Warn, together: bool) -> Item:
    """With `together`, as on a GPU, the last operation is left for `collate`."""
    if together and not isinstance(content, Picture):  # noqa: SIM102
        if only := _only_operation(pipeline, content.shape, content.dtype):
            return Item([Part(content, only)], size_of(content))
    if has_frames(content):
        raise ArgumentError("has several frames, and a batch takes one picture from each source")
    return Item(run_to_parts(pipeline, content, backend, warn, together), size_of(content))


@functools.lru_cache(2048)
def _only_operation(pipeline: Pipeline, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Composing | None:
    """For colour arrays that need nothing else. It is remembered: Python is most of their time on a GPU."""
    if len(shape) != 3 or shape[2] != 3 or dtype != np.uint8 or pipeline.cuts or pipeline.read.max_pixels:
        return None
    size, stand_in = (shape[0], shape[1]), np.broadcast_to(np.uint8(0), shape)
    if as_picture_if_colored(pipeline, stand_in) is not stand_in:
        return None
    first, *others = plan(pipeline, Form(size, size, 3, dtype), "compose")
    return first if isinstance(first, Composing) and not others else None


def collate(pipeline: Pipeline, items: Iterator[Item], count: int, backend: Backend) -> dict[str, Any]:
    """`items` may still be decoding. Unless the batch is padded or cut, each is used as it arrives."""
    sizes: list[Size] = []
    step = pipeline.collate

    def sources() -> Iterator[list[Part]]:
        for item in items:
            sizes.append(item.source_size)
            yield item.parts

    if pipeline.cuts:
        values = join(pipeline, list(sources()), backend, nested=step.nesting > 0)
    elif step.pad:
        values = _padded(pipeline, [part for (part,) in sources()], backend)
    else:
        values = _stacked((part for (part,) in sources()), count, backend)
    if (ones := step.nesting - pipeline.cuts) > 0:
        values = values.reshape((count, *[1] * ones, *values.shape[1:]))
    keys = extra_keys(pipeline, sizes) if step.keys else {}
    return {key: backend.resident(array) for key, array in {step.name: values, **keys}.items()}


def _stacked(parts: Iterator[Part], count: int, backend: Backend) -> Array:
    first = next(parts)
    parts = itertools.chain([first], parts)
    if isinstance(first.waiting, Composing):
        return _composed(parts, (first.array, first.waiting), count, backend)
    arrays = (_finished(part, backend) for part in parts)
    if isinstance(first.array, np.ndarray):
        return _copied(arrays, _native(first.array, backend), count)
    return _pasted(list(arrays), slice(None), backend)


def _composed(parts: Iterator[Part], first: tuple[Array, Composing], count: int, backend: Backend) -> Array:
    """In one kernel, on the first picture's canvas. One whose size gave it another is made apart."""
    pixels, (placement, canvas) = first
    shape, dtype = canvas.shape(1)[1:], canvas.table.dtype
    apart: list[tuple[Array, tuple[int, ...]]] = []

    def pictures() -> Iterator[tuple[Array, Placement]]:
        for number, part in enumerate(parts):
            if isinstance(part.waiting, Composing) and _are_alike(part.waiting.canvas, canvas):
                yield part.array, part.waiting.placement
                continue
            array = _finished(part, backend)
            if (array.shape, array.dtype) != (shape, dtype):
                raise mismatch_error(
                    number, *((array.shape, shape) if array.dtype == dtype else (array.dtype, dtype))
                )
            apart.append((array.reshape((1, *shape)), (number, 0, 0, 0)))
            yield pixels, placement  # which holds its row until then

    batch = backend.compose(pictures(), count, canvas)
    return (
        backend.paste(batch.shape, np.zeros((), dtype), [(batch, (0, 0, 0, 0)), *apart]) if apart else batch
    )


def _are_alike(one: Canvas, other: Canvas, any_size: bool = False) -> bool:
    return one is other or (
        (any_size or one.size == other.size)
        and (one.order, one.fill.tobytes()) == (other.order, other.fill.tobytes())
        and (one.table is other.table or one.table.tobytes() == other.table.tobytes())
    )


def _padded(pipeline: Pipeline, parts: list[Part], backend: Backend) -> Array:
    """To the largest picture."""
    waiting = [part.waiting for part in parts if isinstance(part.waiting, Composing)]
    canvases = [each.canvas for each in waiting if not each.canvas.fill.any()]
    if len(canvases) == len(parts) and all(_are_alike(each, canvases[0], any_size=True) for each in canvases):
        height, width = (max(canvas.size[axis] for canvas in canvases) for axis in (0, 1))
        pictures = [(part.array, each.placement) for part, each in zip(parts, waiting, strict=True)]
        return backend.compose(pictures, len(parts), dataclasses.replace(canvases[0], size=(height, width)))
    channels = slice(-2) if pipeline.channels_first else slice(2, None)
    return _pasted([_finished(part, backend) for part in parts], channels, backend)


def _finished(part: Part, backend: Backend) -> Array:
    if not isinstance(part.waiting, Composing):
        return _native(part.array, backend)
    batch = backend.compose([(part.array, part.waiting.placement)], 1, part.waiting.canvas)
    return batch.reshape(batch.shape[1:])


def _native(array: Array, backend: Backend) -> Array:
    """A batch has the machine's byte order, whichever its sources have."""
    return array if array.dtype.isnative else backend.convert(array, array.dtype.newbyteorder("="))


def _require_like(number: int, array: Array, first: Array, fixed: slice) -> None:
    if array.dtype != first.dtype:
        raise mismatch_error(number, array.dtype, first.dtype)
    if len(array.shape) != len(first.shape) or array.shape[fixed] != first.shape[fixed]:
        raise mismatch_error(number, array.shape, first.shape)


def _copied(arrays: Iterator[Array], first: Array, count: int) -> NDArray[Any]:
    require_array((count, *first.shape), first.dtype.itemsize, "a batch")
    batch = np.empty((count, *first.shape), first.dtype)
    for number, array in enumerate(arrays):
        _require_like(number, array, first, slice(None))
        batch[number] = array
    return batch


def _pasted(arrays: list[Array], fixed: slice, backend: Backend) -> Array:
    """The axes that are not `fixed` may differ."""
    for number, array in enumerate(arrays):
        _require_like(number, array, arrays[0], fixed)
    shape = (len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True)))
    require_array(shape, arrays[0].dtype.itemsize, "a batch")
    corner = (0,) * (len(shape) - 1)
    parts = [(array.reshape((1, *array.shape)), (number, *corner)) for number, array in enumerate(arrays)]
    return backend.paste(shape, np.zeros((), arrays[0].dtype), parts)
