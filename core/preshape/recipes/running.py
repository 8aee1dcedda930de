"""One source's way through a picture recipe: convert its colours, look up its plan, and apply that."""

from dataclasses import replace

import numpy as np

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, Note, Warn, ignore, option
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    Frame,
    Picture,
    picture_to_array,
    require_pixels,
)
from preshape.plans.geometry import Size
from preshape.recipes.applying import Part, Pixels, apply, make_parts
from preshape.recipes.joining import join
from preshape.recipes.masked import apply_masked
from preshape.recipes.no_data import is_no_data
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.planning import Form, plan
from preshape.recipes.reading import (
    Content,
    as_picture_if_colored,
    convert_frame,
    forces_nearest,
    reduce_depth,
)


def size_of(content: Content) -> Size:
    """As the recipe reads it. Of several frames, the first's."""
    if isinstance(content, Picture):
        return content.full_size or content.frames[0].size
    shape = content.shape
    return (shape[0], shape[1]) if len(shape) < 4 else (shape[1], shape[2])


def has_frames(content: Content) -> bool:
    """Whether it is an animation, a stack of pages, or an NHWC array."""
    return len(content.frames) > 1 if isinstance(content, Picture) else len(content.shape) == 4


def run_to_array(pipeline: Pipeline, content: Content, backend: Backend, warn: Warn) -> Array:
    """HW, HWC or NHWC as the source was, unless a step lays it out otherwise."""
    parts = run_to_parts(pipeline, content, backend, warn)
    if not pipeline.cuts:
        return parts[0].array
    if pipeline.multi_crop or not pipeline.patches:
        return join(pipeline, [parts], backend, nested=False)
    if not parts:
        raise ArgumentError("has no pictures to cut into patches")
    rows = join(pipeline, [[part] for part in parts], backend, nested=not pipeline.patches.count)
    return rows if has_frames(content) else rows.reshape(rows.shape[1:])


def run_to_parts(
    pipeline: Pipeline, content: Content, backend: Backend, warn: Warn, together: bool = False
) -> list[Part]:
    """The way of every source, alone or in a batch, up to the last pass. See `make_parts`."""
    was_array, is_stack = not isinstance(content, Picture), has_frames(content)
    content = content if isinstance(content, Picture) else as_picture_if_colored(pipeline, content)
    if pipeline.reader.converts_last and isinstance(content, Picture):
        pipeline, content = _placed_in_own_mode(pipeline, content, backend, warn)
    if isinstance(content, Picture) and (is_stack or _is_masked(pipeline, content)):
        # Frames can differ in mode and size, and an array has no mask, so they stay pictures while they can.
        first, rest = pipeline.halves
        if rest.averages:
            frames = (convert_frame(pipeline, frame, content, warn) for frame in content.frames)
            content = replace(content, frames=tuple(frames))
        array = picture_to_array(run_to_picture(first, content, backend, warn, was_array), warn)
        pipeline, content = rest, np.atleast_3d(array)[None] if is_stack and array.ndim < 4 else array
        if not pipeline.steps:
            return [Part(content)]
    return make_parts(pipeline, _make_ready(pipeline, content, warn, was_array), backend, together)


def run_to_picture(
    pipeline: Pipeline, picture: Picture, backend: Backend, warn: Warn, was_array: bool = False
) -> Picture:
    """For steps that leave a picture a picture. Its metadata is kept."""
    _require_pixels(pipeline, picture)
    if pipeline.normalizes and pipeline.halves[0].averages and _is_masked(pipeline, picture):
        picture = run_to_picture(pipeline.halves[0], picture, backend, warn)
        pipeline = pipeline.halves[1]
    frames = []
    for source in picture.frames:
        frame, pixels = _frame_pixels(pipeline, source, picture, warn, was_array)
        if frame.valid is None:
            result, valid = np.asarray(apply(pixels.batch, plan(pipeline, pixels.form), backend))[0], None
        else:
            result, valid = apply_masked(pipeline, pixels, frame.valid, backend)
        is_unrounded = (
            result.dtype.kind == "f" and frame.pixels.dtype.kind in "iu" and not pipeline.normalizes
        )
        unrounded = frame.pixels.dtype if is_unrounded else None
        transform = pipeline.transform(pixels.form.size)
        frame = frame.placed(
            result if pixels.rank == 3 else result[..., 0], transform.scale, transform.offset, valid
        )
        if pipeline.normalizes:
            frame = frame.converted(frame.pixels)
        frames.append(frame if unrounded is None else replace(frame, unrounded=unrounded))
    return Picture(tuple(frames), picture.format, picture.plays)


def _is_masked(pipeline: Pipeline, picture: Picture) -> bool:
    return picture.frames[0].valid is not None and not pipeline.reader.feeds_a_model


def _placed_in_own_mode(
    pipeline: Pipeline, picture: Picture, backend: Backend, warn: Warn
) -> tuple[Pipeline, Picture]:
    """The steps that are left, and the picture for them. RGB and grey are the same in either order."""
    frame = picture.frames[0]
    if not pipeline.read.color or (frame.mode in ("rgb", "gray") and frame.metadata.bits != 1):
        return pipeline, picture
    first, rest = pipeline.halves
    picture = replace(picture, frames=(reduce_depth(pipeline, frame, picture.format, warn),))
    as_pillow = Pipeline([replace(pipeline.read, like="pillow", color=None), *first.middle])
    return Pipeline([pipeline.read, *rest.steps]), run_to_picture(as_pillow, picture, backend, ignore)


def _make_ready(pipeline: Pipeline, content: Content, warn: Warn, was_array: bool) -> Pixels:
    if isinstance(content, Picture):
        _require_pixels(pipeline, content)
        frame, pixels = _frame_pixels(pipeline, content.frames[0], content, warn, was_array)
        if frame.key is not None:
            picture_to_array(replace(content, frames=(frame,)), warn)  # which says that the key is lost
        return pixels
    shape, size = content.shape, size_of(content)
    count, channels = shape[0] if len(shape) == 4 else 1, shape[-1] if len(shape) > 2 else 1
    if pipeline.read.max_pixels:
        require_pixels(count * pipeline.output_pixels(size), pipeline.read.max_pixels)
    batch = content.reshape((count, *size, channels))
    return Pixels(batch, Form(size, size, channels, content.dtype), len(shape))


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
    frame = convert_frame(pipeline, frame, picture, warn)
    no_data = None if pipeline.reader.feeds_a_model else frame.no_data
    skips_no_data = no_data is not None and _skips_no_data(pipeline, frame, warn)
    is_weighted = False
    if pipeline.averages and not skips_no_data and (frame.has_alpha or frame.has_true_alpha):
        chosen = next(step.premultiply for step in pipeline.resizes if step.averages)
        is_alpha = frame.has_alpha if pipeline.like else frame.has_true_alpha
        by_default = is_alpha and pipeline.reader.weights_alpha and not was_array
        is_weighted = (by_default if chosen is None else chosen) and bool(
            frame.pixels[..., -1].min() < frame.full_scale
        )
        if chosen and not frame.has_true_alpha:
            frame = replace(frame, metadata=replace(frame.metadata, last_is_alpha=True))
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
    like = pipeline.like
    if (like or frame.has_true_alpha) and not is_no_data(frame.pixels, frame.no_data).any():
        return False
    if like:
        warn(
            f"its no-data values were averaged as data, as {like} does; without {option('like')} they are not"
        )
    return not like


def _require_pixels(pipeline: Pipeline, picture: Picture) -> None:
    pixels = sum([pipeline.output_pixels(picture.full_size or frame.size) for frame in picture.frames])
    require_pixels(pixels, pipeline.read.max_pixels or DEFAULT_MAX_PIXELS)
