"""Frames to a TIFF's pages."""

import io
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from preshape.errors import Warn
from preshape.io.picture.model import Bands, Frame, Mode, Picture
from preshape.io.picture.tiff.geo import ExtraTag
from preshape.io.picture.tiff.metadata import arguments_for, attach_directories
from preshape.io.picture.tiff.stacks import Stack, StackError

COLOR_SAMPLES = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_PHOTOMETRICS: dict[Mode, PHOTOMETRIC] = {
    "rgb": PHOTOMETRIC.RGB,
    "rgba": PHOTOMETRIC.RGB,
    "cmyk": PHOTOMETRIC.SEPARATED,
    "palette": PHOTOMETRIC.PALETTE,
}
_LARGEST_CLASSIC_FILE = 2**32 - 2**26


class _PartOfStack(NamedTuple):
    planar: bool = False
    description: str | None = None
    tags: Sequence[ExtraTag] = ()


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    buffer, frames = io.BytesIO(), picture.frames
    big = sum(frame.pixels.nbytes for frame in frames) > _LARGEST_CLASSIC_FILE
    with tifffile.TiffWriter(buffer, bigtiff=big, byteorder="<") as writer:
        for frame, part in zip(frames, _stack_parts(frames, warn), strict=True):
            arguments = arguments_for(frame, big, warn)
            arguments["extratags"] = [(*tag, False) for tag in (*arguments["extratags"], *part.tags)]
            if part.description:
                arguments["description"] = part.description.encode()
            writer.write(
                **_layout(frame, part.planar),
                **arguments,
                compression="zlib",
                metadata=None,
                maxworkers=most_threads(),
            )
            if frame.valid is not None:
                writer.write(
                    frame.valid, subfiletype=FILETYPE.MASK, compression="zlib", metadata=None, maxworkers=1
                )
    attach_directories(buffer, [frame.metadata for frame in frames])
    return buffer.getvalue()


def most_threads() -> int | None:
    """None leaves it to tifffile, whose pool of threads takes no work once the main thread has ended."""
    return None if threading.main_thread().is_alive() else 1


def _stack_parts(frames: Sequence[Frame], warn: Warn) -> Iterator[_PartOfStack]:
    """For each frame, what the stack that it is in asks of its page."""
    start = 0
    while start < len(frames):
        parts = [_PartOfStack()]
        for noun, stack in frames[start].metadata.extras:
            if not isinstance(stack, Stack):
                continue
            members = frames[start : start + stack.frames]
            try:
                if len(members) != stack.frames or not all(each.known_placement for each in members):
                    raise StackError("it does not fit the new pixels")
                described = stack.describe(members, warn)
            except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
                if noun:
                    cause = error if isinstance(error, StackError) else "it is damaged"
                    warn(f"the {noun} was dropped, because {cause}")
            else:
                parts = [_PartOfStack(stack.stays_planar(each)) for each in members]
                parts[0] = _PartOfStack(parts[0].planar, *described)
        yield from parts
        start += len(parts)


def _layout(frame: Frame, planar: bool) -> dict[str, Any]:
    pixels, metadata, colormap = frame.pixels, frame.metadata, None
    gray = PHOTOMETRIC.MINISWHITE if metadata.zero_is_white else PHOTOMETRIC.MINISBLACK
    photometric = _PHOTOMETRICS.get(frame.mode, gray)
    extra_samples = [EXTRASAMPLE.UNASSALPHA] * frame.has_alpha
    if frame.mode == "bands":
        bands = next((value for _, value in metadata.extras if isinstance(value, Bands)), Bands(gray, ()))
        photometric = PHOTOMETRIC(bands.photometric) if bands.photometric in COLOR_SAMPLES else gray
        count = pixels.shape[2] - COLOR_SAMPLES.get(photometric, 1)
        is_marked = len(bands.extra_samples) == count and set(bands.extra_samples) <= set(EXTRASAMPLE)
        extra_samples = list(map(EXTRASAMPLE, bands.extra_samples if is_marked else [0] * count))
    elif frame.palette is not None:
        colormap = frame.padded_palette(256**pixels.itemsize).T.astype(np.uint16) * 257
    elif metadata.bits == 1 and (levels := frame.narrow_levels()) is not None:
        pixels = levels.astype(bool)
    elif frame.mode == "gray" and frame.full_scale == 1 and pixels.dtype == np.uint8 and pixels.max() <= 1:
        pixels = pixels.astype(bool)
    return {
        "data": np.moveaxis(pixels, 2, 0) if planar else pixels,
        "photometric": photometric,
        "planarconfig": "separate" if planar else "contig" if pixels.ndim == 3 else None,
        "extrasamples": extra_samples or None,
        "colormap": colormap,
    }
