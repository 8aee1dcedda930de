"""From any source to pixels, as a framework reads them: turned or not, and in its colours and depth."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from preshape.backends import Array, Backend
from preshape.errors import ArgumentError, FileError, Note, Warn, option
from preshape.frameworks.rules import rule_for
from preshape.io.content import read
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    TURNED,
    Frame,
    Orient,
    Picture,
    array_to_picture,
    as_nhwc,
    convert_color,
    expand,
    fill_16_bits,
    is_mask,
    picture_of_image,
    require_pixels,
    to_depth,
    turn_upright,
)
from preshape.io.picture.color import without_alpha
from preshape.io.sources import as_source
from preshape.ops.arguments import numeric_array
from preshape.ops.resizing import is_pil_image
from preshape.plans.layouts import layout_of
from preshape.recipes.pipeline import Pipeline

Content = Picture | Array
"""An array is HW, HWC or NHWC, and its channels are plain data."""
_TWELVE_BITS = 1 << 12


def applies_exif_orientation(pipeline: Pipeline) -> Orient:
    return pipeline.reader.turns_by if pipeline.read.orient is None else pipeline.read.orient


def forces_nearest(pipeline: Pipeline, frame: Frame, picture: Picture) -> bool:
    """As Pillow does, which gives all frames of a GIF but the first as colours."""
    if not pipeline.reader.forces_nearest or pipeline.read.color or not pipeline.averages:
        return False
    if frame.mode == "palette":
        return picture.format != "GIF" or frame is picture.frames[0]
    return frame.mode == "gray" and frame.metadata.bits == 1


def read_source(
    pipeline: Pipeline, source: Any, backend: Backend, warn: Warn, sidecars: Sequence[str] = ()
) -> Content:
    """A path, a file's bytes, an open file, a PIL image or an array."""
    if (file := as_source(source)) is not None:
        content = read(
            file,
            orient=applies_exif_orientation(pipeline),
            max_pixels=pipeline.read.max_pixels,
            least_size=pipeline.least_size if pipeline.read.fast_decode else None,
            accept_damaged=pipeline.read.accept_damaged,
            sidecars=sidecars,
            warn=warn,
        )
        return _as_the_framework_reads(pipeline, content, warn) if isinstance(content, Picture) else content
    if is_pil_image(source):
        return _read_image(pipeline, source)
    if isinstance(source, list | tuple) and any(
        isinstance(each, str | bytes | os.PathLike) for each in source
    ):
        raise ArgumentError(f"is a list of files; {option('batch')} takes one flat list of them")
    if source is None:
        raise ArgumentError("is None, not a path, bytes, an open file, a PIL image or an array")
    return numeric_array(source, "an array", backend)


def settled(
    pipeline: Pipeline, content: Content, path: str | None, backend: Backend, layout: str | None = None
) -> Content:
    """The source with its channels last. It is refused where its layout or method is in doubt."""
    if not isinstance(content, Picture):
        content = _with_channels_last(content, layout or pipeline.read.layout, backend)
    _refuse_mask(pipeline, content, path)
    return content


def _refuse_mask(pipeline: Pipeline, content: Content, path: str | None) -> None:
    """Ask for a method where the default would average labels."""
    if not pipeline.resizes or pipeline.resizes[0].method is not None:
        return
    if isinstance(content, Picture):
        first = content.frames[0]
        if (first.mode == "palette" and not pipeline.read.color) or forces_nearest(pipeline, first, content):
            return
    elif not isinstance(content, np.ndarray):  # a GPU's values are not fetched for a look
        return
    if not is_mask(content, path):
        return
    size = content.frames[0].size if isinstance(content, Picture) else as_nhwc(content).shape[1:3]
    if (
        len(pipeline.resizes) > 1
        or pipeline.middle[0] is not pipeline.resizes[0]
        or pipeline.least_size(size) != size
    ):
        raise FileError(
            f"looks like a mask, and averaging would invent labels; {option('method', 'nearest')} keeps "
            f"them, and {option('method', 'area')} averages it as a picture"
        )


def _with_channels_last(array: Array, layout: str | None, backend: Backend) -> Array:
    if len(shape := array.shape) not in (3, 4) or layout_of(shape, layout) == "hwc":
        return array
    moved = array.transpose((1, 2, 0) if len(shape) == 3 else (0, 2, 3, 1))
    return moved if isinstance(moved, np.ndarray) else backend.gather(moved, [None] * len(shape), None)


def _as_the_framework_reads(pipeline: Pipeline, picture: Picture, warn: Warn) -> Picture:
    read = pipeline.read
    if read.orient is None and any(frame.metadata.orientation != 1 for frame in picture.frames):
        warn(
            Note(
                "was not turned upright by its EXIF tag, as this model's framework does not turn it; "
                f'to turn it, use {option("save_recipe")} and add "orient": true to the Read step'
                if pipeline.reader.feeds_a_model
                else "was not turned upright by its EXIF tag, "
                f"as {option('like', read.like)} does not turn it; "
                f"{option('orient', True)} turns it, and {option('orient', False)} accepts this"
            )
        )
    if picture.full_size and read.like:
        warn(f"{option('fast_decode')} changes the values, so they are not those of {option('like')}")
    if not pipeline.reader.feeds_a_model:
        if picture.turned and read.orient is None:
            warn(TURNED)
        return picture
    first = picture.frames[0]
    return replace(
        picture, frames=(_key_on_white(first) if read.blend and pipeline.reader.blends_keys else first,)
    )


def _key_on_white(frame: Frame) -> Frame:
    """A palette has such a key if just one entry is transparent, and that one wholly."""
    key: Any = frame.key
    if frame.palette is not None and frame.palette.shape[1] == 4:
        clear = frame.palette[frame.palette[:, 3] < 255]
        key = clear[0, :3] if clear[:, 3].tolist() == [0] else None
    if key is None or frame.pixels.dtype != np.uint8:
        return frame
    frame = convert_color(frame, "rgb")
    is_key = (frame.pixels == key).all(axis=2, keepdims=True)
    return frame.converted(np.where(is_key, np.uint8(255), frame.pixels))


def _read_image(pipeline: Pipeline, image: Any) -> Picture:
    require_pixels(image.width * image.height, pipeline.read.max_pixels or DEFAULT_MAX_PIXELS, "the picture")
    if not (image.width and image.height):
        raise ArgumentError("the image has no pixels")
    picture = picture_of_image(
        _on_white(image) if pipeline.read.blend and image.has_transparency_data else image
    )
    is_left = pipeline.read.orient is None and pipeline.reader.turns_only_files
    return picture if is_left else turn_upright(picture, applies_exif_orientation(pipeline))


def _on_white(image: Any) -> Any:
    from PIL import Image

    blended = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    blended.info = {"exif": image.getexif().tobytes()}
    return blended


def as_picture_if_colored(pipeline: Pipeline, array: Array) -> Content:
    """An array becomes a picture only where its channels must mean something, and are not yet as wanted."""
    shape, dtype, color = array.shape, array.dtype, pipeline.read.color
    if len(shape) not in (2, 3, 4) or dtype.kind not in "biufc":
        raise FileError(f"holds {dtype} of shape {shape}; resize takes numbers with 2, 3 or 4 axes")
    if 0 in (shape[-3:-1] if len(shape) > 2 else shape):
        raise FileError(f"holds an array of shape {shape}, which has no pixels to resize")
    if pipeline.reader.feeds_a_model and (dtype != np.uint8 or len(shape) == 4):
        raise FileError(f"is {dtype} of shape {shape}, and this model takes one HWC picture of uint8")
    if pipeline.read.max_pixels:
        require_pixels(
            int(np.prod(shape[:-1] if len(shape) > 2 else shape)), pipeline.read.max_pixels, "the array"
        )
    is_ready = color in ("rgb", "bgr") and len(shape) == 3 and shape[2] == 3 and dtype == np.uint8
    if is_ready or not (color or any(step.premultiply for step in pipeline.resizes)):
        return array
    if color and len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise FileError(f"has shape {shape}, which looks like CHW; give {option('layout', 'chw')}")
    pixels = np.asarray(array)
    if pipeline.read.blend and pipeline.reader.blend and shape[2:] == (4,):
        pixels = pipeline.reader.blend(pixels)
    return array_to_picture(pixels)


def convert_frame(pipeline: Pipeline, frame: Frame, picture: Picture, warn: Warn) -> Frame:
    """The frame in the colours and depth that the steps take. Red and blue are swapped later."""
    reader, resizes = pipeline.reader, pipeline.resizes
    if pipeline.read.color:
        frame = reduce_depth(pipeline, frame, picture.format, warn)
        if caution := reader.cautions.get(frame.mode):
            warn(caution)
        color: Literal["rgb", "gray"] = "gray" if pipeline.read.color == "gray" else "rgb"
        return convert_color(frame, color, warn)
    if frame.mode == "palette" and not any(step.method and step.averages for step in resizes):
        if any(step.method is None for step in resizes):
            warn(
                Note(
                    "a palette picture keeps its indices, by nearest; "
                    f"{option('color', 'rgb')} averages its colours"
                )
            )
        return frame
    if frame.mode == "palette":
        warn(
            Note(
                "palette indices became colours, to be averaged; "
                f"{option('method', 'nearest')} keeps a mask's"
            )
        )
    return (
        expand(frame) if pipeline.averages and (frame.mode == "palette" or not reader.averages_key) else frame
    )


def reduce_depth(pipeline: Pipeline, frame: Frame, source: str | None, warn: Warn) -> Frame:
    """Where only 8 bits will do, 16 are cut down as the framework's reader cuts them."""
    reader, dtype = pipeline.reader, frame.pixels.dtype
    if dtype == np.uint8 or frame.mode == "palette":
        return frame
    if reader.feeds_a_model:
        bits = frame.metadata.bits or frame.metadata.used_bits
        if dtype.name != "uint16" or bits or frame.mode == "cmyk":
            raise FileError(
                f"holds {bits or 8 * dtype.itemsize}-bit values, whose full scale this model's framework "
                "does not know; convert it to 8 bits first"
            )
        if reader.clips_gray and frame.mode == "gray":
            if frame.pixels.max() > 255:
                raise FileError(
                    "is 16-bit grey, which this model's framework clips at 255; convert it to 8 bits first"
                )
            return replace(frame, pixels=frame.pixels.astype(np.uint8), key=None)
        _require_high_byte(frame, "convert it to 8 bits first")
        warn("16-bit values were reduced to the 8 bits that the model takes")
    else:
        step = pipeline.resizes[0] if pipeline.resizes else None
        if step is None or step.dtype or dtype.name != "uint16" or rule_for(*step.rule_name, dtype):
            return frame
        if not (rule := rule_for(*step.rule_name, np.dtype(np.uint8))):
            return frame
        advice = f"{option('like', 'tf')} keeps them"
        _require_high_byte(frame, advice)
        warn(f"16-bit values were reduced to the 8 bits that {rule.like} {rule.method} takes; {advice}")
    if caution := reader.cautions.get(f"{frame.mode}16"):
        warn(caution)
    if (source, frame.mode) in reader.rounds_depth:
        return to_depth(frame, 8)
    frame = expand(fill_16_bits(frame))
    return frame.converted((frame.pixels >> 8).astype(np.uint8))


def _require_high_byte(frame: Frame, advice: str) -> None:
    """Cameras store 10 or 12 bits in 16 without saying so, and only the high byte is about to be kept."""
    if not frame.metadata.used_bits and 0 < (top := without_alpha(frame).pixels.max()) < _TWELVE_BITS:
        raise FileError(
            f"its 16-bit values reach only {top:,}, so in 8 bits they would be nearly black; {advice}"
        )
