"""From a `Picture` to a path: give up what the format cannot hold, saying so, then encode."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import write_file
from preshape.errors import FileError, Warn, ignore, option
from preshape.io.picture.color import (
    add_color,
    convert_color,
    expand,
    fill_16_bits,
    flatten,
    invert,
    is_opaque,
    to_depth,
    without_alpha,
)
from preshape.io.picture.exif import describe, is_placeholder_dpi, refresh_exif, refresh_xmp
from preshape.io.picture.formats import DEFAULT_QUALITY, Codec, Format, format_of_output, load_codec
from preshape.io.picture.masks import LOSSY_SOURCES, is_mask
from preshape.io.picture.model import Frame, Metadata, Picture
from preshape.io.picture.privacy import MetadataPolicy, apply_policy
from preshape.io.picture.stacking import array_to_picture, in_one_mode
from preshape.io.picture.world import write_world_file
from preshape.machine import require_disk
from preshape.paths import extension_of

_TAGS = {"icc": "ICC profile", "exif": "EXIF data", "xmp": "XMP data"}
_SRGB_CODE_POINTS = bytes([1, 13])
_SRGB_NUMBERS = {"gAMA": [45455], "cHRM": [31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000]}
_BYTE = np.dtype(np.uint8)
_DEFAULT_DURATION = 100.0


def write_picture(
    path: str,
    picture: Picture,
    *,
    quality: int | None = None,
    metadata: MetadataPolicy = "safe",
    warn: Warn = ignore,
) -> Picture:
    """Write in the format that the extension names, and return the picture as that format holds it.

    Without `quality`, lossy formats get the default, and a lossless WebP stays lossless.
    """
    data, written = encode_picture(path, picture, quality=quality, metadata=metadata, warn=warn)
    require_disk(len(data), path)
    write_file(path, data)
    write_world_file(path, written)
    return written


def encode_picture(
    path: str,
    picture: Picture,
    *,
    quality: int | None = None,
    metadata: MetadataPolicy = "safe",
    warn: Warn = ignore,
) -> tuple[bytes, Picture]:
    """What `write_picture` would write at `path` itself, and what it would return."""
    target = _target(path, picture)
    frames = []
    for given in _fit_frames(picture.frames, target, warn):
        frame = _fit_pixels(apply_policy(given, metadata, warn), target, warn)
        frames.append(_fit_metadata(frame, target, picture.format, warn))
    chosen = _choose_quality(target, picture, quality)
    if len(frames) > 1 or frames[0] is not picture.frames[0]:
        picture = Picture(tuple(frames), picture.format, picture.plays)
    return load_codec(target.name).encode(picture, chosen, warn), picture


def codec_for(path: str, picture: Picture, quality: int | None = None) -> tuple[Codec, int | None]:
    """The one that `write_picture` would use, and its quality, which is None where no value changes."""
    target = _target(path, picture)
    return load_codec(target.name), _choose_quality(target, picture, quality)


def require_labels_kept(
    path: str, source: Picture | NDArray[Any], name: str | None, quality: int | None
) -> None:
    """Refuse an output whose format would change a mask's labels. `name` is the source's path.

    It is asked of the whole source: one tile of a picture may well be flat and dark.
    """
    if quality is not None or extension_of(path) in ("png", "tif", "tiff", "npy", "npz"):
        return
    picture = source if isinstance(source, Picture) else array_to_picture(source)
    if picture.format in LOSSY_SOURCES:
        return
    target = _target(path, picture)
    is_lossy = _choose_quality(target, picture, None) is not None
    is_cut = target.depth == 8 and picture.frames[0].pixels.dtype == np.uint16
    if (is_lossy or is_cut) and is_mask(picture, name):
        raise FileError(
            f"looks like a mask, and {target.name} would change its labels; write .png or .tiff"
            + f"; {option('quality', DEFAULT_QUALITY)} accepts the loss" * target.lossy
        )


def _target(path: str, picture: Picture) -> Format:
    if (target := format_of_output(path, picture)) is None:
        raise FileError(
            f"the output's extension names no picture format that can be written; give {option('format')}"
        )
    return target


def _choose_quality(target: Format, picture: Picture, quality: int | None) -> int | None:
    first = picture.frames[0]
    exact = quality == 100 or (quality is None and (first.metadata.lossless or first.mode == "palette"))
    if not target.lossy or (target.name == "WebP" and exact):
        return None
    return DEFAULT_QUALITY if quality is None else quality


def _fit_frames(frames: tuple[Frame, ...], target: Format, warn: Warn) -> tuple[Frame, ...]:
    if len(frames) == 1:
        return frames
    if "frames" not in target.holds:
        raise FileError(
            f"has {len(frames):,} frames, and {target.name} holds only one; "
            "write .gif, .png, .webp, .avif, .tiff or .npy"
        )
    if "timing" not in target.holds:
        if any(frame.duration for frame in frames):
            warn(f"the frames' timing was dropped, because {target.name} cannot hold it")
        return frames
    if len({(frame.size, frame.pixels.dtype) for frame in frames}) > 1:
        raise FileError("its pages differ in size or depth, so they cannot be an animation; write .tiff")
    if target.name != "GIF":  # where each frame has a palette of its own
        frames = in_one_mode(frames, warn)
    return tuple(
        replace(each, duration=_DEFAULT_DURATION) if each.duration is None else each for each in frames
    )


def _fit_pixels(frame: Frame, target: Format, warn: Warn) -> Frame:
    name, pixels = target.name, frame.pixels
    if max(pixels.shape[:2]) > target.max_side:
        raise FileError(f"{name} holds at most {target.max_side:,} pixels a side; write .png or .tiff")
    if frame.key is not None and "key" not in target.holds:
        frame = expand(frame)
    if frame.mode == "palette" and frame.unrounded is not None:  # indices, so nothing is lost
        frame = replace(frame, pixels=frame.pixels.astype(frame.unrounded), unrounded=None)
    if frame.palette is not None:
        plain = frame.palette.shape[1] == 3 or "palette alpha" in target.holds
        if not (plain and "palette" in target.modes and (frame.pixels.dtype == np.uint8 or not target.depth)):
            warn(f"palette indices became colours, because {name} cannot hold this palette; write .png")
            frame = expand(frame)
    if frame.metadata.zero_is_white and (name != "TIFF" or frame.mode == "rgb"):
        warn("the values were inverted, because only grey TIFF can say that zero is white")
        frame = invert(frame)
    if frame.metadata.used_bits == 1 and name != "TIFF" and frame.pixels.dtype == _BYTE:
        bilevel = replace(frame.metadata, bits=1, used_bits=None)  # or its white would be nearly black
        frame = replace(frame, pixels=(frame.pixels != 0) * np.uint8(255), metadata=bilevel)
    if frame.has_alpha and not frame.has_true_alpha and name not in ("TIFF", "PNG"):
        warn(f"the last band was dropped, because {name} would take it for alpha; write .tiff or .npy")
        frame = without_alpha(frame)
    if frame.mode == "bands" and "bands" not in target.modes:
        raise FileError(f"{name} cannot hold {frame.pixels.shape[2]} channels of data; write .tiff or .npy")
    if target.depth and frame.pixels.dtype != _BYTE:
        frame = to_depth(frame, target.depth, warn)
        if frame.has_alpha and frame.full_scale not in (255, 65535):  # or opaque would be nearly clear
            warn(f"{frame.metadata.used_bits}-bit values were scaled to 16 bits; write .tiff to keep them")
            frame = fill_16_bits(frame)
    if frame.mode == "cmyk" and "cmyk" not in target.modes:
        warn(f"CMYK was converted to RGB, because {name} cannot hold it")
        frame = convert_color(frame, "rgb", warn)
    if "rgba" not in target.modes and frame.has_alpha:
        if not is_opaque(frame):
            warn(f"transparency was flattened on white, because {name} cannot hold alpha")
        frame = flatten(frame)
    frame = frame if frame.mode in target.modes else add_color(frame, warn)
    pixels = frame.pixels
    # NumPy calls an array contiguous whatever the stride of an axis of length 1; codecs check every stride.
    if pixels.flags.c_contiguous and 1 not in pixels.shape:
        return frame
    return replace(frame, pixels=pixels.ravel().reshape(pixels.shape))


def _fit_metadata(frame: Frame, target: Format, source_format: str | None, warn: Warn) -> Frame:
    metadata = frame.metadata
    if metadata.exif or metadata.xmp or metadata.orientation != 1:
        metadata = replace(
            metadata,
            exif=refresh_exif(metadata, frame.size),
            xmp=metadata.xmp and refresh_xmp(metadata.xmp, metadata.orientation, frame.size),
        )
    if metadata.extras and source_format != target.name:
        for noun in filter(None, dict(metadata.extras)):
            warn(f"the {noun} was dropped, because it is not carried over into {target.name}")
        metadata = replace(metadata, extras=())
    if metadata.world and not frame.known_placement:
        warn("the world file was dropped, because it does not fit the new pixels")
    if metadata.measured and not frame.known_placement:
        warn("the physical size was dropped, because it does not fit the new pixels")
        metadata = replace(metadata, dpi=None)
    if metadata.dpi and "dpi" not in target.holds and _loses_dpi(metadata, target):
        warn(f"the dpi was dropped, because {target.name} has no field for it")
    for field, noun in () if "icc" in target.holds else _TAGS.items():  # a format holds all three, or none
        if getattr(metadata, field):
            warn(f"the {noun} was dropped, because {target.name} cannot hold it")
    if metadata.color_chunks and (chunk := _color_chunk_that_matters(metadata)) and chunk not in target.holds:
        warn(f"the colour space was dropped, because {target.name} cannot hold its {chunk}; write .png")
    return frame if metadata is frame.metadata else replace(frame, metadata=metadata)


def _loses_dpi(metadata: Metadata, target: Format) -> bool:
    if not metadata.dpi or is_placeholder_dpi(metadata.dpi):
        return False
    in_exif = describe(metadata.exif, None, None).dpi if "exif" in target.holds else None
    return not (in_exif and np.allclose(in_exif, metadata.dpi, atol=1))


def _color_chunk_that_matters(metadata: Metadata) -> str | None:
    """The chunk that a viewer would obey, unless it says sRGB, as no chunk at all does."""
    chunks = dict(metadata.color_chunks)
    if metadata.icc:
        return None
    if b"cICP" in chunks:
        return None if chunks[b"cICP"].startswith(_SRGB_CODE_POINTS) else "cICP"
    for name, usual in () if b"sRGB" in chunks else _SRGB_NUMBERS.items():
        body = chunks.get(name.encode(), b"")
        if len(body) == 4 * len(usual) and not np.allclose(np.frombuffer(body, ">u4"), usual, rtol=0.02):
            return name
    return None
