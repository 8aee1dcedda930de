"""GIF, through Pillow. Frames are read as they are shown, and written whole."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from preshape.errors import Warn, ignore
from preshape.io.damage import Damage
from preshape.io.picture.color import add_color, expand
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.model import Frame, Metadata, Picture
from preshape.io.picture.pillow import frame_of, image_of, open_image
from preshape.io.picture.stacking import in_one_mode

_COLORS = 256
_TRAILER = b";"
_IMAGE, _EXTENSION = b",!"
_TICK = 10
"""Milliseconds."""
_LEAVE, _CLEAR = 1, 2
_DAMAGED = "the GIF is damaged, so frames are wrong or missing"


def decode(data: bytes, options: DecodeOptions) -> Picture:
    count, pixels, fault = _survey(data)
    options.require_room(pixels, 2 if count == 1 else 8)
    image = open_image(data, "GIF", options)
    repeats = image.info.get("loop")
    comment = image.info.get("comment")
    stream = _frames(image, Metadata(extras=(("comment", comment),) if comment else ()), options)
    frames = [next(stream)]
    # Pillow gives all frames but the first as colours. They go back to indices, where they can.
    frames += (_as_indices(frame, frames[0].palette) or _as_indices(frame) or frame for frame in stream)
    if fault == _DAMAGED or len(frames) != count:
        options.warn(Damage(_DAMAGED))
    elif fault:
        options.warn(fault)
    if any(frame.mode != "palette" for frame in frames):
        frames = list(in_one_mode(frames, options.warn))
    return Picture(tuple(frames), plays=1 if repeats is None else repeats and repeats + 1)


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    """Frame by frame, because Pillow's own writer merges equal frames and renumbers palettes."""
    frames = [_with_palette(frame, warn) for frame in picture.frames]
    clear_indices = [_clear_index(frame) for frame in frames]
    see_through = any(index is not None for index in clear_indices)
    if see_through and clear_indices[0] is None and (spare := int(frames[0].pixels.max()) + 1) < _COLORS:
        # Pillow, as a reader, shows transparency only if the first frame declares some.
        clear_indices[0] = spare
        frames[0] = replace(frames[0], palette=frames[0].padded_palette(spare + 1))

    first = image_of(frames[0])
    first.info["version"] = b"89a"
    loop = {"loop": min(max(picture.plays - 1, 0), 0xFFFF)} if len(frames) > 1 and picture.plays != 1 else {}
    parts, _ = GifImagePlugin.getheader(first, info=dict(frames[0].metadata.extras) | loop)
    for frame, clear_index in zip(frames, clear_indices, strict=True):
        duration = min(round((frame.duration or 0) / _TICK), 0xFFFF) * _TICK
        if duration != (frame.duration or 0):
            warn("the frames' timing was rounded to GIF's hundredths of a second")
        image = image_of(frame)
        parts += GifImagePlugin.getdata(
            image,
            duration=duration,
            disposal=_CLEAR if see_through else _LEAVE,
            include_color_table=image.getpalette() != image_of(frames[0]).getpalette(),
            transparency=clear_index,
        )
    return b"".join([*parts, _TRAILER])


def _survey(data: bytes) -> tuple[int, int, str | None]:
    """The number of frames, their pixels in all, and any fault. A frame beyond the canvas makes it grow."""

    def table_length(flags: int) -> int:
        return 3 << (flags & 7) + 1 if flags & 0x80 else 0

    count = pixels = 0
    fault = None
    with contextlib.suppress(IndexError, struct.error):
        width, height, flags = struct.unpack_from("<HHB", data, 6)
        place = 13 + table_length(flags)
        while (block := data[place]) != _TRAILER[0]:
            if block == _IMAGE:
                left, top, across, down, flags = struct.unpack_from("<4HB", data, place + 1)
                width, height = max(width, left + across), max(height, top + down)
                count, pixels = count + 1, pixels + width * height
                place += 11 + table_length(flags)
            elif block == _EXTENSION:
                place += 2
            else:
                fault = _DAMAGED if block else fault  # some programs leave zeros between blocks
                place += 1
                continue
            while length := data[place]:
                place += length + 1
            place += 1
        return count, pixels, fault
    return count, pixels, fault or "the GIF does not end with its end marker, so frames may be missing"


def _frames(image: Image.Image, metadata: Metadata, options: DecodeOptions) -> Iterator[Frame]:
    """The limit is checked again, as Pillow may find other frames in a damaged file than the survey did."""
    pixels = 0
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        pixels += image.width * image.height
        options.require_room(pixels, 2)
        yield frame_of(image, metadata)


def _as_indices(frame: Frame, palette: NDArray[np.uint8] | None = None) -> Frame | None:
    """The same colours as indices, into `palette` or into a new one; None if they do not fit."""
    if frame.mode not in ("rgb", "rgba"):
        return None
    codes = _codes(frame.pixels)
    if palette is None:
        if (counted := image_of(frame).getcolors(_COLORS)) is None:
            return None
        palette = np.array(sorted(color for _, color in counted), np.uint8)
    known, first_places = np.unique(_codes(palette), return_index=True)
    places = np.searchsorted(known, codes).clip(max=len(known) - 1)
    if not np.array_equal(known[places], codes):
        return None
    return replace(frame, pixels=first_places.astype(np.uint8)[places], mode="palette", palette=palette)


def _codes(colors: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """A number for each colour. All that are wholly transparent share one."""
    rgba = np.full((*colors.shape[:-1], 4), 255, np.uint8)
    rgba[..., : colors.shape[-1]] = colors
    return np.asarray(rgba.view(np.uint32)[..., 0] * (rgba[..., 3] > 0))


def _with_palette(frame: Frame, warn: Warn) -> Frame:
    """A palette frame in which at most one entry is transparent, and wholly so."""
    if frame.mode == "gray":
        return replace(
            frame, mode="palette", palette=np.arange(_COLORS, dtype=np.uint8).repeat(3).reshape(-1, 3)
        )
    if frame.palette is not None:
        alphas = frame.palette[:, 3:]
        if alphas[alphas < 255].tolist() in ([], [0]):
            return frame
        warn("palette indices were renumbered, because GIF has only one transparent entry; write .png")
        frame = expand(frame)
    if frame.mode == "gray+alpha":
        frame = add_color(frame, ignore)
    clear = np.zeros(frame.size, bool)
    if frame.has_alpha:
        alpha = frame.pixels[..., 3]
        if ((alpha > 0) & (alpha < 255)).any():
            warn("partial transparency became all or none, because GIF holds no more")
        clear = alpha < 128
        pixels = frame.pixels * ~clear[..., None]
        pixels[..., 3] = ~clear * np.uint8(255)
        frame = replace(frame, pixels=pixels)
    if exact := _as_indices(frame):
        return exact
    warn("colours were reduced to the 256 that GIF holds; write .png or .webp to keep them")
    count = _COLORS - 1 if frame.has_alpha else _COLORS
    image = image_of(frame).convert("RGB").quantize(count, Image.Quantize.MEDIANCUT)
    palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)[:count]
    if frame.has_alpha:
        palette = np.vstack([palette, np.zeros(4, np.uint8)])
    indices = np.where(clear, np.uint8(len(palette) - 1), np.asarray(image))
    return replace(frame, pixels=indices, mode="palette", palette=palette)


def _clear_index(frame: Frame) -> int | None:
    assert frame.palette is not None
    return next((int(index) for index in np.flatnonzero(frame.palette[:, 3:] == 0)), None)
