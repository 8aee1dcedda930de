"""A picture or an array, from whatever file holds it and to whatever file is named."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import Warn, ignore
from preshape.io.kinds import kind_of
from preshape.io.picture import (
    DEFAULT_MAX_PIXELS,
    READ_EXTENSIONS,
    MetadataPolicy,
    Orient,
    Picture,
    array_to_picture,
    picture_to_array,
    read_picture,
    write_picture,
)
from preshape.io.sources import Source, read_if_small
from preshape.paths import extension_of
from preshape.plans.geometry import Size

ARRAY_EXTENSIONS = frozenset({"npy", "npz"})
Content = Picture | NDArray[Any]


def read(
    source: Source,
    *,
    orient: Orient = True,
    max_pixels: int | None = None,
    least_size: Callable[[Size], Size] | None = None,
    accept_damaged: bool = False,
    sidecars: Sequence[str] = (),
    warn: Warn = ignore,
) -> Content:
    """A picture file or a `.npy`, told apart by its content. The keywords are those of `read_picture`."""
    if isinstance(source, str) and extension_of(source) in READ_EXTENSIONS:
        source = read_if_small(source)
    if kind_of(source, ("picture", "array")) == "picture":
        return read_picture(
            source,
            orient=orient,
            max_pixels=max_pixels or DEFAULT_MAX_PIXELS,
            warn=warn,
            accept_damaged=accept_damaged,
            least_size=least_size,
            sidecars=sidecars,
        )
    from preshape.io.array import read_array

    return read_array(source, warn)


def write(
    path: str,
    content: Content,
    *,
    quality: int | None = None,
    metadata: MetadataPolicy = "safe",
    warn: Warn = ignore,
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """In the format that `path` names. Gives the shape and dtype that were stored."""
    if extension_of(path) in ARRAY_EXTENSIONS:
        from preshape.io.array import write_array

        array = picture_to_array(content, warn) if isinstance(content, Picture) else content
        write_array(path, array)
        return array.shape, array.dtype
    picture = content if isinstance(content, Picture) else array_to_picture(content)
    return shape_and_dtype(write_picture(path, picture, quality=quality, metadata=metadata, warn=warn))


def shape_and_dtype(picture: Picture) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first, *others = picture.frames
    shape = (len(others) + 1, *np.atleast_3d(first.pixels).shape) if others else first.pixels.shape
    return shape, first.pixels.dtype
