"""Between a picture and the one array that holds all of it: HW, HWC or NHWC."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, ignore, option
from preshape.io.picture.color import add_color, expand, is_opaque
from preshape.io.picture.model import MODE_BY_CHANNELS, Frame, Metadata, Picture

MOST_COLOR_CHANNELS = max(MODE_BY_CHANNELS)


def as_nhwc(array: NDArray[Any]) -> NDArray[Any]:
    """A view of HW or HWC as a batch of one; a batch stays as it is."""
    return array if array.ndim == 4 else np.atleast_3d(array)[None]


def picture_to_array(picture: Picture, warn: Warn = ignore) -> NDArray[Any]:
    """HW or HWC for one frame, NHWC for several. Indices stay indices where the frames share a palette."""
    frames = in_one_mode(picture.frames, warn)
    if any(frame.key is not None and not is_opaque(expand(frame)) for frame in frames):
        warn("an array does not record which value stands for transparent")
    if any(frame.valid is not None and not frame.valid.all() for frame in frames):
        warn("an array does not record the TIFF's mask of valid pixels")
    if len(frames) == 1:
        return frames[0].pixels
    if len({(frame.pixels.shape, frame.pixels.dtype) for frame in frames}) > 1:
        raise FileError("its pages differ in size or depth, so they cannot be one array; write .tiff")
    return np.stack([np.atleast_3d(frame.pixels) for frame in frames])


def array_to_picture(array: NDArray[Any]) -> Picture:
    """One to four channels are grey, grey and alpha, RGB and RGBA. A bool array is black and white."""
    if array.ndim not in (2, 3, 4) or array.size == 0 or array.dtype.kind not in "buif":
        raise FileError(f"an array of {array.dtype} and shape {array.shape} cannot be a picture; write .npy")
    metadata = Metadata(bits=1 if array.dtype == bool else None)
    array = array * np.uint8(255) if array.dtype == bool else array
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    batch = as_nhwc(array)
    mode = MODE_BY_CHANNELS.get(batch.shape[3], "bands")
    planes = batch[..., 0] if mode == "gray" else batch
    return Picture(tuple(Frame(pixels, mode, metadata=metadata) for pixels in planes))


def in_one_mode(frames: Sequence[Frame], warn: Warn) -> tuple[Frame, ...]:
    """The frames with one palette, or else in the simplest mode that holds them all."""
    if (
        len({(each.mode, each.key, each.palette is not None and each.palette.tobytes()) for each in frames})
        == 1
    ):
        return tuple(frames)
    frames = [expand(frame) for frame in frames]
    modes = {frame.mode for frame in frames}
    if len(modes) > 1 and modes & {"cmyk", "bands"}:
        raise FileError(f"its pages mix {' and '.join(sorted(modes))}; give {option('color')} or write .tiff")
    if modes & {"rgb", "rgba"}:
        frames = [add_color(frame, warn) if frame.mode.startswith("gray") else frame for frame in frames]
    if any(frame.has_alpha for frame in frames):
        frames = [_with_alpha(frame) for frame in frames]
    return tuple(frames)


def _with_alpha(frame: Frame) -> Frame:
    if frame.has_alpha:
        return frame
    pixels = np.dstack([frame.pixels, np.full(frame.size, frame.full_scale, frame.pixels.dtype)])
    return replace(frame, pixels=pixels, mode=MODE_BY_CHANNELS[pixels.shape[2]])
