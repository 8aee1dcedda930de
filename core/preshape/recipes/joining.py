"""Crops and patches as one array. Each is a row, or a run of rows, that is written straight to its place."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from preshape.backends import Array, Backend
from preshape.backends.cutting import as_rows
from preshape.errors import ArgumentError, option
from preshape.machine import require_array
from preshape.plans.cutting import Cutting
from preshape.recipes.applying import Part
from preshape.recipes.pipeline import Pipeline


def join(pipeline: Pipeline, sources: Sequence[Sequence[Part]], backend: Backend, nested: bool) -> Array:
    """The first axis counts crops, or patches where their number is free.

    With `nested`, an axis for the sources comes before it, and zeros make all as long as the longest.
    """
    parts = [part for source in sources for part in source]
    row, dtype = _row_shape(pipeline, parts[0]), _dtype(parts[0])
    starts, lengths = [], []
    for number, source in enumerate(sources):
        for part in source:
            if _dtype(part) != dtype:
                raise mismatch_error(number, _dtype(part), dtype)
            if (found := _row_shape(pipeline, part)) != row:
                if pipeline.multi_crop and not number:
                    raise ArgumentError(f"has crops of shapes {row} and {found}; resize them after MultiCrop")
                raise mismatch_error(number, found, row)
        *own, length = itertools.accumulate((_rows(pipeline, part) for part in source), initial=0)
        starts.append(own)
        lengths.append(max(length, pipeline.least_crops * (length // len(source))))
    lengths = [max(lengths)] * len(lengths) if nested else lengths
    firsts = itertools.accumulate(lengths, initial=0)
    places = [first + start for first, own in zip(firsts, starts, strict=False) for start in own]

    count = pipeline.patches.count if pipeline.patches else None
    outer = (len(sources), lengths[0] // (count or 1)) if nested else (sum(lengths) // (count or 1),)
    shape = (*outer, count, *row) if count else (*outer, *row)
    require_array(shape, dtype.itemsize)
    return _write(pipeline, parts, places, (sum(lengths), math.prod(row)), backend).reshape(shape)


def mismatch_error(number: int, found: object, expected: object) -> ArgumentError:
    return ArgumentError(
        f"source {number} gives {found} and the first gives {expected}, so they cannot be one batch; "
        "give the recipe a fixed size and colour, or a Collate step that pads"
    )


def _write(
    pipeline: Pipeline, parts: list[Part], starts: list[int], shape: tuple[int, int], backend: Backend
) -> Array:
    plan = parts[0].waiting
    if isinstance(plan, Cutting) and all(part.waiting is plan for part in parts):
        crops = [(part.array, part.window, start) for part, start in zip(parts, starts, strict=True)]
        return backend.cut(crops, shape, plan)

    def rows_of(part: Part) -> Array:
        if isinstance(part.waiting, Cutting):
            return backend.cut(
                [(part.array, part.window, 0)], (_patches(pipeline, part), shape[1]), part.waiting
            )
        batch = backend.convert(part.array, _dtype(part)).reshape((1, *part.array.shape))
        rows: Array = as_rows(batch, pipeline.channels_first, pipeline.patching, backend.paste)
        return rows.reshape(rows.shape[1:])

    pieces = [(rows_of(part), (start, 0)) for part, start in zip(parts, starts, strict=True)]
    return backend.paste(shape, np.zeros((), _dtype(parts[0])), pieces)


def _dtype(part: Part) -> np.dtype[np.generic]:
    return (
        part.waiting.table.dtype if isinstance(part.waiting, Cutting) else part.array.dtype.newbyteorder("=")
    )


def _hwc(pipeline: Pipeline, part: Part) -> tuple[int, ...]:
    shape = part.array.shape
    if part.waiting:
        return part.window.height, part.window.width, shape[2]
    return (*shape[1:], shape[0]) if pipeline.channels_first else shape


def _row_shape(pipeline: Pipeline, part: Part) -> tuple[int, ...]:
    height, width, channels = _hwc(pipeline, part)
    if step := pipeline.patches:
        height, width, channels = step.size, step.size, channels * step.repeat
        if step.flat:
            return (height * width * channels,)
    return (channels, height, width) if pipeline.channels_first else (height, width, channels)


def _patches(pipeline: Pipeline, part: Part) -> int:
    """One, where the crop stays whole."""
    if not (step := pipeline.patches):
        return 1
    (height, width, _), group = _hwc(pipeline, part), step.size * step.merge
    if height % group or width % group:
        raise ArgumentError(f"a picture of {width}x{height} cannot be cut into squares of {group}")
    patches = height * width // step.size**2
    if step.count and patches > step.count:
        raise ArgumentError(
            f"a picture of {width}x{height} has {patches:,} patches, and {option('count')} is {step.count:,}"
        )
    return patches


def _rows(pipeline: Pipeline, part: Part) -> int:
    return max(_patches(pipeline, part), (pipeline.patches and pipeline.patches.count) or 1)
