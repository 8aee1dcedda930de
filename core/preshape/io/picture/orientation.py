"""The eight turns and flips that an EXIF orientation can ask for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import Note, option
from preshape.io.picture.model import Frame, Metadata, OrientationTag, Picture, Size
from preshape.transform import Transform

Orient = bool | Callable[[str | None, OrientationTag], bool]
"""Whether to turn a picture upright, or a function that says so from its format and the tag's place."""

TURNED = Note(
    "was turned upright by its EXIF tag, which a mask made for it may lack; "
    f"{option('orient', False)} leaves it as stored"
)

# The steps along the stored rows and columns. From 5 on, the two axes then change places.
_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 5: (1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}


def turned_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def turn_wanted(orient: Orient, source_format: str | None, metadata: Metadata) -> int:
    """The orientation to apply, which is 1 for none."""
    wanted = orient(source_format, metadata.orientation_tag) if callable(orient) else orient
    return metadata.orientation if wanted else 1


def turn_upright(picture: Picture, orient: Orient = True) -> Picture:
    for frame in picture.frames:
        if frame.metadata.orientation != 1 and turn_wanted(orient, picture.format, frame.metadata) != 1:
            break
    else:
        return picture
    full_size = picture.full_size and turned_size(picture.full_size, picture.frames[0].metadata.orientation)
    return replace(picture, frames=tuple(map(_turn_frame, picture.frames)), full_size=full_size, turned=True)


def turn_back(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """The stored pixels, from those that a library has turned upright."""
    if orientation not in _STEPS:
        return pixels
    down, across = _STEPS[orientation]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if orientation >= 5 else pixels)[::down, ::across])


def _turn_frame(frame: Frame) -> Frame:
    orientation, dpi = frame.metadata.orientation, frame.metadata.dpi
    if orientation == 1:
        return frame
    down, across = _STEPS[orientation]
    pixels = _turned(frame.pixels, orientation)
    if orientation >= 5:
        dpi = dpi and (dpi[1], dpi[0])
    placement = frame.known_placement
    if placement:
        height, width = pixels.shape[:2]
        flips = (down, across) if orientation >= 5 else (across, down)
        corner = (width if flips[0] < 0 else 0, height if flips[1] < 0 else 0)
        placement = placement.then(Transform(frame.size, (height, width), flips, corner, orientation >= 5))
    metadata = replace(
        frame.metadata, orientation=1, dpi=dpi, placement=placement or frame.metadata.placement
    )
    valid = None if frame.valid is None else _turned(frame.valid, orientation)
    return replace(frame, pixels=pixels, metadata=metadata, valid=valid)


def _turned(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    down, across = _STEPS[orientation]
    values = values[::down, ::across]
    return np.ascontiguousarray(values.swapaxes(0, 1) if orientation >= 5 else values)
