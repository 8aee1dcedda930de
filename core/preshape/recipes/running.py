"""One source's way through a picture recipe: convert its colours, look up its plan, and apply that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from preshape.backends import Array, Backend
from preshape.errors import Note, Warn, option
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    Frame,
    Picture,
    is_opaque,
    looks_like_mask,
    picture_to_array,
    require_pixels,
)
from preshape.machine import require_array
from preshape.ops.resizing import add_border, apply_resize
from preshape.plans.composition import Scaling
from preshape.plans.geometry import Size
from preshape.recipes.alpha import may_be_data, resize_weighted
from preshape.recipes.no_data import is_no_data, resize_valid
from preshape.recipes.patches import cut_patches
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Composing, Filtering, Form, Operation, Reordering, plan
from preshape.recipes.reading import Content, as_picture_if_colored, convert_frame, forces_nearest

_FLOAT32 = np.dtype(np.float32)


class Pixels(NamedTuple):
    """A source that is ready for its plan."""

    batch: Array
    """NHWC."""
    form: Form
    rank: int
    """Of the source: 2 for grey, 3 for a picture with channels, 4 for a batch."""


def size_of(content: Content) -> Size:
    """As the recipe reads it. Of several frames, the first's."""
    if isinstance(content, Picture):
        return content.full_size or content.frames[0].size
    shape = content.shape
    return (shape[0], shape[1]) if len(shape) < 4 else (shape[1], shape[2])


def run_to_array(pipeline: Pipeline, content: Content, backend: Backend, warn: Warn) -> Array:
    """HW, HWC or NHWC as the source was, unless a step lays it out otherwise."""
    rank = 0 if isinstance(content, Picture) else len(content.shape)
    content = content if isinstance(content, Picture) else as_picture_if_colored(pipeline, content)
    if isinstance(content, Picture) and (rank == 4 or len(content.frames) > 1 or content.frames[0].key):
        # Frames can differ in mode, and only a picture knows its transparent value.
        first, pipeline = pipeline.halves
        array = picture_to_array(run_to_picture(first, content, backend, warn, rank > 0), warn)
        content = np.atleast_3d(array)[None] if rank == 4 and array.ndim < 4 else array
        if not pipeline.steps:
            return content
    pixels = make_ready(pipeline, content, warn, rank > 0)
    return finish(pipeline, pixels, apply(pixels.batch, plan(pipeline, pixels.form), backend), backend)


def run_to_picture(
    pipeline: Pipeline, picture: Picture, backend: Backend, warn: Warn, was_array: bool = False
) -> Picture:
    """For steps that leave a picture a picture. Its metadata is kept."""
    _require_pixels(pipeline, picture)
    frames = []
    for source in picture.frames:
        frame, pixels = _frame_pixels(pipeline, source, picture, warn, was_array)
        result = np.asarray(apply(pixels.batch, plan(pipeline, pixels.form), backend))[0]
        is_unrounded = (
            result.dtype.kind == "f" and frame.pixels.dtype.kind in "iu" and not pipeline.normalizes
        )
        unrounded = frame.pixels.dtype if is_unrounded else None
        transform = pipeline.transform(pixels.form.size)
        frame = frame.placed(
            result if pixels.rank == 3 else result[..., 0], transform.scale, transform.offset
        )
        if pipeline.normalizes:
            frame = frame.converted(frame.pixels)
        frames.append(frame if unrounded is None else replace(frame, unrounded=unrounded))
    return Picture(tuple(frames), picture.format, picture.plays)


def make_ready(pipeline: Pipeline, content: Content, warn: Warn, was_array: bool = False) -> Pixels:
    """Of a picture, its first frame."""
    if isinstance(content, Picture):
        _require_pixels(pipeline, content)
        return _frame_pixels(pipeline, content.frames[0], content, warn, was_array)[1]
    shape, size = content.shape, size_of(content)
    count, channels = shape[0] if len(shape) == 4 else 1, shape[-1] if len(shape) > 2 else 1
    if pipeline.read.max_pixels:
        height, width = pipeline.transform(size).output_size
        require_pixels(count * height * width, pipeline.read.max_pixels)
    batch = content.reshape((count, *size, channels))
    if channels == 1 and count and isinstance(batch, np.ndarray):
        _warn_of_mask(pipeline, batch[0, ..., 0], size, warn)
    return Pixels(batch, Form(size, size, channels, content.dtype), len(shape))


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
            if operation.truncates:
                batch = backend.adopt(np.trunc(np.asarray(batch)))
            batch = backend.convert(batch, operation.dtype)
            batch = backend.gather(
                batch.transpose((0, 3, 1, 2)) if operation.channels_first else batch, [None] * 4, None
            )
    return batch


def finish(pipeline: Pipeline, pixels: Pixels, result: Array, backend: Backend) -> Array:
    """Cut the patches, and take away the axes that the source did not have."""
    layout = pipeline.layout
    channels_first = bool(layout and layout.order == "chw")
    if pipeline.patches:
        result = cut_patches(result, pipeline.patches, channels_first, backend)
    elif pixels.rank == 2 and (layout is None or layout.squeeze):
        return result.reshape(result.shape[2:] if channels_first else result.shape[1:3])
    return result if pixels.rank == 4 else result.reshape(result.shape[1:])


def _frame_pixels(
    pipeline: Pipeline, frame: Frame, picture: Picture, warn: Warn, was_array: bool
) -> tuple[Frame, Pixels]:
    size = picture.full_size or frame.size
    if by_nearest := forces_nearest(pipeline, frame, picture):
        warn(
            Note(
                f"was resized by nearest, as {option('like', pipeline.read.like)} forces; "
                f"{option('color', 'rgb')} averages it"
            )
        )
        pipeline = pipeline.by_nearest
    elif frame.mode == "gray":
        _warn_of_mask(pipeline, frame.pixels, size, warn)
    frame = convert_frame(pipeline, frame, picture, warn)
    no_data = None if pipeline.reader.feeds_a_model else frame.no_data
    skips_no_data = no_data is not None and _skips_no_data(pipeline, frame, warn)
    is_weighted = False
    if frame.has_alpha and pipeline.averages and not skips_no_data:
        chosen = next(step.premultiply for step in pipeline.resizes if step.averages)
        by_default = pipeline.reader.weights_alpha and not was_array
        is_weighted = (by_default if chosen is None else chosen) and not is_opaque(frame)
        is_deep_tiff = picture.format == "TIFF" and frame.pixels.itemsize > 1
        if is_weighted and chosen is None and is_deep_tiff and may_be_data(frame):
            warn(
                "its last channel is marked as alpha, so it weights the others and hides them where it is 0; "
                f"if it is data, give {option('premultiply', False)}"
            )
    batch = frame.pixels[None] if frame.pixels.ndim == 3 else frame.pixels[None, ..., None]
    form = Form(
        size,
        frame.size,
        batch.shape[3],
        batch.dtype,
        frame.mode == "palette",
        is_weighted,
        None if no_data is None else repr(no_data.item()),
        skips_no_data,
        by_nearest,
    )
    return frame, Pixels(batch, form, frame.pixels.ndim)


def _skips_no_data(pipeline: Pipeline, frame: Frame, warn: Warn) -> bool:
    """A framework that is named has the last word, and none of them knows the value."""
    if not pipeline.averages or frame.mode == "palette":
        return False
    like = pipeline.read.like or next((step.like for step in pipeline.resizes if step.like != "tf"), None)
    if (like or frame.has_alpha) and not is_no_data(frame.pixels, frame.no_data).any():
        return False
    if like:
        warn(
            f"its no-data values were averaged as data, as {like} does; without {option('like')} they are not"
        )
    return not like


def _require_pixels(pipeline: Pipeline, picture: Picture) -> None:
    sizes = [pipeline.transform(picture.full_size or frame.size).output_size for frame in picture.frames]
    require_pixels(
        sum([height * width for height, width in sizes]), pipeline.read.max_pixels or DEFAULT_MAX_PIXELS
    )


def _compose(batch: Array, operation: Composing, backend: Backend) -> Array:
    placement, canvas = operation
    if (count := batch.shape[0]) == 1:
        return backend.compose([(batch.reshape(batch.shape[1:]), placement)], 1, canvas)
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


def _warn_of_mask(pipeline: Pipeline, pixels: Any, size: Size, warn: Warn) -> None:
    by_default = pipeline.resizes and pipeline.resizes[0].method is None
    if by_default and pipeline.least_size(size) != pixels.shape and looks_like_mask(pixels):
        warn(
            "has few distinct values, like a mask, and averaging invents others; "
            f"{option('method', 'nearest')} keeps them, and {option('method', 'area')} accepts this"
        )
