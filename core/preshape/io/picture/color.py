"""Changes of colour mode and depth, with Pillow's arithmetic for 8 bits."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.errors import FileError, Warn, ignore
from preshape.io.picture.model import MODE_BY_CHANNELS, Frame, Metadata, Mode

_LUMA = (0.299, 0.587, 0.114)
_PROFILE_SPACES = {"gray": b"GRAY", "rgb": b"RGB "}
_FLOAT_OVERSHOOT = 0.5
"""How far outside 0 to 1 a filter's ringing may go. Floats beyond it are on some other scale."""


def expand(frame: Frame) -> Frame:
    """A palette as its colours, and a transparent value as an alpha channel. Other frames are unchanged."""
    if frame.palette is not None:
        is_float = frame.pixels.dtype.kind == "f"  # indices that were resized into floats
        palette = frame.padded_palette(256).astype(frame.pixels.dtype if is_float else np.uint8)
        colors = palette.take(frame.pixels.astype(np.intp) if is_float else frame.pixels, axis=0)
        unrounded = np.dtype(np.uint8) if is_float else None
        return frame.converted(
            colors, mode=MODE_BY_CHANNELS[colors.shape[2]], palette=None, unrounded=unrounded
        )
    if frame.key is not None:
        pixels = np.atleast_3d(frame.pixels)
        alpha = (pixels != frame.key).any(axis=2) * pixels.dtype.type(frame.full_scale)
        pixels = np.dstack([pixels, alpha])
        return replace(frame, pixels=pixels, mode=MODE_BY_CHANNELS[pixels.shape[2]], key=None)
    return frame


def is_opaque(frame: Frame) -> bool:
    """For a frame that is already expanded."""
    return not frame.has_alpha or bool(frame.pixels[..., -1].min() >= frame.full_scale)


def judge_alpha(frame: Frame) -> Frame:
    """For a TIFF's band that is marked as alpha. True alpha is mostly opaque where it is not clear."""
    band = frame.pixels[..., -1]
    is_alpha = 2 * np.count_nonzero(band == frame.full_scale) > np.count_nonzero(band)
    return replace(frame, metadata=replace(frame.metadata, last_is_alpha=bool(is_alpha)))


def convert_color(frame: Frame, color: Literal["rgb", "gray"], warn: Warn = ignore) -> Frame:
    """As Pillow's `convert`, which drops alpha without blending; but the depth is kept."""
    frame = expand(frame)
    if frame.mode == "bands":
        raise FileError(f"its {frame.pixels.shape[2]} channels are not a colour that can become {color}")
    if frame.has_true_alpha and not is_opaque(frame):
        warn(f"converting to {color} dropped the transparency")
    frame = without_alpha(frame)
    if frame.mode == color:
        return frame
    if frame.mode == "gray":
        pixels = np.stack([frame.pixels] * 3, axis=2)
    elif frame.pixels.dtype == np.uint8:
        from preshape.io.picture.pillow import convert_pixels

        pixels = convert_pixels(frame, color)
    else:
        values = frame.pixels.astype(np.float64)
        if frame.mode == "cmyk":
            values = (frame.full_scale - values[..., :3]) * (1 - values[..., 3:] / frame.full_scale)
        pixels = round_to(values @ _LUMA if color == "gray" else values, frame.pixels.dtype)
    if (no_data := frame.no_data) is not None and frame.mode == "rgb":
        missing = frame.pixels == no_data
        # In bytes the value is also a level of a pure colour. In other types no grey can be made without it.
        pixels = np.where(
            missing.all(axis=2) if pixels.dtype == np.uint8 else missing.any(axis=2), no_data, pixels
        )
    return replace(frame, pixels=pixels, mode=color, metadata=_in_space(frame.metadata, color, warn))


def add_color(frame: Frame, warn: Warn) -> Frame:
    """Grey as RGB, keeping any alpha."""
    colored = convert_color(without_alpha(frame), "rgb", warn)
    if not frame.has_alpha:
        return colored
    return replace(colored, pixels=np.dstack([colored.pixels, frame.pixels[..., -1]]), mode="rgba")


def flatten(frame: Frame) -> Frame:
    """The frame as it looks on white."""
    frame = expand(frame)
    if is_opaque(frame):
        return without_alpha(frame)
    white, values = frame.full_scale, frame.pixels.astype(np.float32)
    blended = white - (white - values) * (values[..., -1:] / white)
    return without_alpha(replace(frame, pixels=round_to(blended, frame.pixels.dtype)))


def to_depth(frame: Frame, bits: int, warn: Warn = ignore) -> Frame:
    """The frame in unsigned integers of at most `bits`, which is 8 or 16."""
    pixels, widest = frame.pixels, np.dtype(f"u{bits // 8}")
    top = 2**bits - 1
    if frame.unrounded is not None:
        warn("float values were rounded; write .npy or .tiff to keep them")
        return to_depth(replace(frame, pixels=round_to(pixels, frame.unrounded), unrounded=None), bits, warn)
    if pixels.dtype in (np.uint8, widest):
        return frame
    if pixels.dtype == np.uint16 and frame.mode != "palette":
        depth = frame.metadata.used_bits or 16
        warn(f"{depth}-bit values were scaled to 8 bits; write .png or .tiff to keep them")
        frame = expand(fill_16_bits(frame))
        return frame.converted(((frame.pixels.astype(np.uint32) + 128) // 257).astype(np.uint8))
    low, high = pixels.min(), pixels.max()
    if np.isnan(low):
        raise FileError("holds NaN, which the output format cannot; write .npy or .tiff")
    if pixels.dtype.kind == "f" and low >= -_FLOAT_OVERSHOOT and high <= 1 + _FLOAT_OVERSHOOT:
        warn(f"float values from 0 to 1 were scaled to {bits} bits; write .npy or .tiff to keep them")
        return replace(frame, pixels=round_to(pixels * np.float32(top), widest))
    if pixels.dtype.kind in "iu" and low >= 0 and high <= top:
        warn(f"{pixels.dtype} values were stored in a narrower type; write .npy or .tiff to keep the type")
        return replace(frame, pixels=pixels.astype(np.uint8 if high <= 255 else widest))
    raise FileError(
        f"{pixels.dtype} values from {low:g} to {high:g} do not fit the output format, which takes 0 to "
        f"{1 if pixels.dtype.kind == 'f' else top}; write .npy or .tiff"
    )


def round_to(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Floats in `dtype`: for integers, rounded half to even and clamped."""
    target: np.dtype[Any] = np.dtype(dtype)
    if target.kind in "iu":
        values = np.rint(values).clip(np.iinfo(target).min, np.iinfo(target).max)
    return values.astype(target, copy=False)


def widen(values: NDArray[Any], bits: int) -> NDArray[Any]:
    """Values of `bits` each, scaled to fill uint8 or uint16."""
    dtype = np.uint8 if bits <= 8 else np.uint16
    return round_to(np.linspace(0, np.iinfo(dtype).max, 2**bits), dtype).take(values)


def divide_by_alpha(pixels: NDArray[Any], opaque: int) -> None:
    """In place, from premultiplied alpha to straight."""
    colors, alpha = pixels[..., :-1], pixels[..., -1:] / opaque
    with np.errstate(all="ignore"):
        colors[:] = round_to(
            np.divide(colors, alpha, out=np.zeros(colors.shape), where=alpha > 0), pixels.dtype
        )


def invert(frame: Frame) -> Frame:
    """A frame in which zero is white, as it looks."""
    pixels = frame.pixels.copy()
    colors = pixels[..., :-1] if frame.has_alpha else pixels[..., :1] if frame.mode == "bands" else pixels
    if pixels.dtype.kind == "u":  # ringing may pass the white of 12 bits
        np.minimum(colors, frame.full_scale, out=colors)
    colors[:] = (-1 if pixels.dtype.kind == "i" else frame.full_scale) - colors
    return replace(frame, pixels=pixels, metadata=replace(frame.metadata, zero_is_white=False, no_data=None))


def fill_16_bits(frame: Frame) -> Frame:
    """Values of fewer bits, such as 12, scaled up to their dtype."""
    if (bits := frame.metadata.used_bits or 0) <= 8 or frame.pixels.dtype != np.uint16:
        return frame
    pixels = widen(np.minimum(frame.pixels, frame.full_scale), bits)
    return replace(frame, pixels=pixels, metadata=replace(frame.metadata, bits=bits, used_bits=None))


def without_alpha(frame: Frame) -> Frame:
    if not frame.has_alpha:
        return frame
    mode: Mode = "rgb" if frame.mode == "rgba" else "gray"
    return replace(frame, pixels=frame.pixels[..., :3] if mode == "rgb" else frame.pixels[..., 0], mode=mode)


def _in_space(metadata: Metadata, color: str, warn: Warn) -> Metadata:
    if metadata.icc is None or metadata.icc[16:20] == _PROFILE_SPACES[color]:
        return metadata
    warn(f"the ICC profile was dropped, because it does not describe {color} values")
    return replace(metadata, icc=None)
