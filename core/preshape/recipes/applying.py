"""A plan at work on a source's pixels. One source and a batch both go through `make_parts`."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError
from preshape.machine import require_array
from preshape.ops.resizing import add_border, apply_resize
from preshape.plans.composition import Scaling
from preshape.plans.cutting import Cutting, Window
from preshape.plans.tables import Resampling, Selection
from preshape.recipes.alpha import resize_weighted
from preshape.recipes.no_data import resize_valid
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import (
    Composing,
    Filtering,
    Form,
    Operation,
    Reordering,
    Storing,
    plan,
    require_in_range,
)

_FLOAT32 = np.dtype(np.float32)


class Pixels(NamedTuple):
    """A source that is ready for its plan."""

    batch: Array
    """NHWC."""
    form: Form
    rank: int
    """Of the source: 2 for grey, 3 for a picture with channels, 4 for a batch."""


class Part(NamedTuple):
    """A source's result, or one of its crops: finished, or HWC bytes that wait for a batch's last pass."""

    array: Array
    waiting: Composing | Cutting | None = None
    window: Window = Window(0, 0, 0, 0)
    """What a `Cutting` takes of the bytes."""


def make_parts(pipeline: Pipeline, pixels: Pixels, backend: Backend, together: bool = False) -> list[Part]:
    """With `together`, as on a GPU, the last operation is left for the batch. A `Cutting` always is."""
    if pipeline.multi_crop:
        return list(_crops(pipeline, pixels, backend))
    if pipeline.patches:
        return list(_before_cutting(pixels.batch, plan(pipeline, pixels.form, "cut"), backend))
    layout = pipeline.layout
    is_flat = pixels.rank == 2 and (layout is None or layout.squeeze)
    together = together and not is_flat
    *first, last = operations = plan(pipeline, pixels.form, "compose" if together else None)
    if together and isinstance(last, Composing):
        return [Part(_only(apply(pixels.batch, first, backend)), last)]
    result = apply(pixels.batch, operations, backend)
    if is_flat:
        return [Part(result.reshape(result.shape[2:] if pipeline.channels_first else result.shape[1:3]))]
    return [Part(result if pixels.rank == 4 else _only(result))]


def apply(batch: Array, operations: Sequence[Operation], backend: Backend) -> Array:
    for operation in operations:
        if isinstance(operation, Composing):
            batch = _compose(batch, operation, backend)
        elif isinstance(operation, Filtering):
            batch = _filter(batch, operation, backend)
        elif isinstance(operation, Scaling):
            batch = backend.scale(backend.convert(batch, _FLOAT32), operation)
        elif isinstance(operation, Reordering):
            batch = backend.gather(batch, (None, None, None, operation.channels), None)
        else:
            assert isinstance(operation, Storing)
            if operation.truncates:
                batch = backend.adopt(np.trunc(np.asarray(batch)))
            if operation.dtype == np.float16 != batch.dtype:
                require_in_range(np.asarray(backend.resident(batch)), operation.dtype)
            batch = backend.convert(batch, operation.dtype)
            batch = backend.gather(
                batch.transpose((0, 3, 1, 2)) if operation.channels_first else batch, [None] * 4, None
            )
    return batch


def bound(operations: Sequence[Operation], backend: Backend) -> Callable[[Array], Array]:
    """`apply` for one picture of bytes at a time, with the usual plan's only kernel called directly."""
    first, *others = operations
    if isinstance(first, Filtering) and not (others or first.border or first.is_weighted):
        tables, *dtypes = first.plan
        if isinstance(tables, Resampling) and first.no_data is None and dtypes == [np.uint8, np.uint8]:
            return lambda batch: backend.resample(batch, tables)
    return lambda batch: apply(batch, operations, backend)


def _crops(pipeline: Pipeline, pixels: Pixels, backend: Backend) -> Iterator[Part]:
    """A sheet is resized once. Its crops stay where they are, unless later steps change them further."""
    if pixels.rank == 4:
        raise ArgumentError("has several frames, and MultiCrop takes one picture")
    before, step, after = (pipeline.by_nearest if pixels.form.by_nearest else pipeline).around_multi_crop

    def form_of(batch: Array, window: Window | None = None) -> Form:
        size = (window.height, window.width) if window else (batch.shape[1], batch.shape[2])
        return pixels.form._replace(size=size, stored_size=size, dtype=batch.dtype)

    # On a GPU, the picture is uploaded once for all its sheets.
    picture = made = backend.resident(apply(pixels.batch, plan(before, pixels.form, "continue"), backend))
    for sheet in step.cropping(form_of(picture).size).sheets:
        base = made if sheet.from_previous else picture
        steps = step.steps_for(sheet, form_of(base).size)
        made = apply(base, plan(Pipeline([after.read, *steps]), form_of(base), "continue"), backend)
        for window in step.windows(sheet):
            operations = plan(after, form_of(made, window), "cut")
            if len(operations) == 1 and isinstance(operations[0], Cutting):
                yield Part(_only(made), operations[0], window)
            else:
                crop = backend.gather(made, _selections(window), None)
                yield from _before_cutting(crop, operations, backend)


def _before_cutting(batch: Array, operations: Sequence[Operation], backend: Backend) -> Iterator[Part]:
    *first, last = operations
    if not isinstance(last, Cutting):
        return map(Part, apply(batch, operations, backend))
    batch = apply(batch, first, backend)
    return map(Part, batch, itertools.repeat(last), itertools.repeat(Window(0, 0, *batch.shape[1:3])))


@functools.lru_cache(128)
def _selections(window: Window) -> tuple[Selection | None, ...]:
    """Remembered, as backends know a selection by its identity."""
    return None, Selection.run(window.top, window.height), Selection.run(window.left, window.width), None


def _only(batch: Array) -> Array:
    return batch.reshape(batch.shape[1:])


def _compose(batch: Array, operation: Composing, backend: Backend) -> Array:
    placement, canvas = operation
    if (count := batch.shape[0]) == 1:
        return backend.compose([(_only(batch), placement)], 1, canvas)
    require_array(canvas.shape(count), canvas.table.itemsize)
    return backend.compose(((each, placement) for each in batch), count, canvas)


def _filter(batch: Array, operation: Filtering, backend: Backend) -> Array:
    if batch.shape[0] != 1 or not batch.shape[3]:
        shape = (batch.shape[0], *operation.geometry.output, batch.shape[3])
        if 0 in shape:
            return backend.adopt(np.empty(shape, operation.plan.result))
        require_array(shape, operation.plan.result.itemsize)
    if operation.is_weighted:
        batch = resize_weighted(np.asarray(batch), operation, backend)
    elif operation.no_data is not None:
        batch = resize_valid(np.asarray(batch), operation, backend)
    else:
        batch = apply_resize(batch, operation.plan, backend)
    return add_border(batch, operation.border, operation.fill, backend) if operation.border else batch
