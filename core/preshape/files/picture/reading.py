"""From a path to a `Picture`."""

import os
from collections.abc import Callable
from dataclasses import replace

from preshape.errors import FileError, PreshapeError, Warn
from preshape.files.picture.formats import FORMATS, format_of_content, is_picture, load_codec
from preshape.files.picture.limits import DEFAULT_MAX_PIXELS, Request
from preshape.files.picture.model import Picture, Size, ignore
from preshape.files.picture.orientation import turn_upright, turned_size
from preshape.machine import require_memory

_READ_UNSEEN = 32 << 20


def read_picture(
    path: str,
    *,
    orient: bool = True,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    warn: Warn = ignore,
    least_size: Callable[[Size], Size] | None = None,
) -> Picture:
    """Decode every frame, recognising the format by content. `orient` turns them upright.

    `least_size` maps the picture's size to the least that the caller needs, and so lets a JPEG be decoded at
    a half, a quarter or an eighth of its size.
    """
    data = _read_bytes(path)
    if (found := format_of_content(data)) is None:
        names = ", ".join(each.name for each in FORMATS)
        raise FileError(f"is not a picture in a format that can be read ({names})")

    def least_stored_size(stored: Size, orientation: int) -> Size:
        assert least_size
        turn = orientation if orient else 1
        return turned_size(least_size(turned_size(stored, turn)), turn)

    codec = load_codec(found.name)
    try:
        picture = codec.decode(data, Request(max_pixels, warn, least_stored_size if least_size else None))
    except (PreshapeError, MemoryError):
        raise
    except Exception as error:  # each library has its own kinds, and damaged data raises any of them
        raise FileError(f"cannot be read as {found.name}: {str(error) or 'it is damaged'}") from error
    picture = replace(picture, format=found.name)
    return turn_upright(picture) if orient else picture


def _read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > _READ_UNSEEN and not is_picture(path):
            return b""
        require_memory(size, "reading the file")
        if not (data := file.readall()):
            raise FileError("is empty")
        return data
