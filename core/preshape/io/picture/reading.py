"""From a path, bytes or a PIL image to a `Picture`."""

import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from preshape.errors import FileError, PreshapeError, Warn, ignore
from preshape.io.damage import refusing_damage
from preshape.io.picture.color import judge_alpha
from preshape.io.picture.formats import (
    FORMATS,
    SIGNATURE_LENGTH,
    Format,
    format_of_content,
    load_codec,
)
from preshape.io.picture.limits import DEFAULT_MAX_PIXELS, DecodeOptions
from preshape.io.picture.model import Metadata, Picture, Size
from preshape.io.picture.orientation import Orient, turn_upright, turn_wanted, turned_size
from preshape.io.picture.world import with_sidecars
from preshape.io.sources import read_if_small, size_of
from preshape.machine import require_memory

if TYPE_CHECKING:
    from PIL import Image


def read_picture(
    source: str | os.PathLike[str] | bytes,
    *,
    orient: Orient = True,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    warn: Warn = ignore,
    accept_damaged: bool = False,
    least_size: Callable[[Size], Size] | None = None,
    sidecars: Sequence[str] = (),
) -> Picture:
    """Decode every frame of a file, or of a file's bytes, whatever its name. `orient` turns them upright.

    `least_size` maps the picture's size to the least that the caller needs, and so lets a JPEG be decoded at
    a half, a quarter or an eighth of its size. `sidecars` are what `sidecars_of` found for the file.
    """
    data = bytes(source) if isinstance(source, (bytes, bytearray)) else _read_bytes(os.fspath(source))
    found = _format_of(data)

    def least_stored_size(stored: Size, metadata: Metadata) -> Size:
        assert least_size
        turn = turn_wanted(orient, found.name, metadata)
        return turned_size(least_size(turned_size(stored, turn)), turn)

    codec = load_codec(found.name)
    try:
        picture = codec.decode(
            data,
            DecodeOptions(
                max_pixels, refusing_damage(warn, accept_damaged), least_stored_size if least_size else None
            ),
        )
    except (PreshapeError, MemoryError):
        raise
    except Exception as error:  # each library has its own kinds, and damaged data raises any of them
        raise _unreadable(found, error) from error
    if picture.format is None:
        picture = replace(picture, format=found.name)
    return turn_upright(with_sidecars(picture, sidecars, warn) if sidecars else picture, orient)


def picture_of_image(image: "Image.Image") -> Picture:
    """The current frame of a PIL image, not turned. Colour models that `Mode` lacks become RGB."""
    from preshape.io.picture.pillow import frame_of, metadata_in_memory

    named = next((each.name for each in FORMATS if each.name.upper() == image.format), None)
    if 0 in image.size:
        raise FileError("the PIL image has no pixels")
    try:
        frame = replace(frame_of(image, metadata_in_memory(image)), duration=None)
    except (OSError, ValueError, SyntaxError) as error:  # it is loaded only now, and may be damaged or closed
        raise FileError(f"the PIL image cannot be read: {error}") from error
    return Picture((judge_alpha(frame) if named == "TIFF" and frame.has_alpha else frame,), named)


def _format_of(data: bytes) -> Format:
    if not data:
        raise FileError("is empty")
    if (found := format_of_content(data)) is None:
        names = ", ".join(each.name for each in FORMATS)
        raise FileError(f"is not a picture in a format that can be read ({names})")
    return found


def _unreadable(found: Format, error: Exception) -> FileError:
    # These come from deep within a library, and say nothing of the file.
    obscure = isinstance(error, ArithmeticError | LookupError | TypeError | AttributeError | struct.error)
    cause = "" if obscure else "".join(filter(str.isprintable, " ".join(str(error).split())))[:200]
    return FileError(f"cannot be read as {found.name}: {cause or 'it is damaged'}")


def _read_bytes(path: str) -> bytes:
    if isinstance(data := read_if_small(path), bytes):
        return data
    with open(path, "rb", buffering=0) as file:
        _format_of(file.read(SIGNATURE_LENGTH))
        require_memory(size_of(file), "reading the file")
        file.seek(0)
        return file.readall()
