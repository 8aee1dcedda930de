"""`tile`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.machine import require_array
from preshape.ops.arguments import element, numeric_array
from preshape.plans.layouts import layout_of
from preshape.plans.mirror import extended
from preshape.plans.tables import Selection
from preshape.tiles.grid import Grid
from preshape.tiles.layout import row_axis, size_of, with_size


def tile(
    image: Any,
    size: Any,
    *,
    overlap: Any = 0,
    edge: str = "shift",
    pad_value: float = 0,
    layout: str | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Cut a picture into tiles, on SAHI's grid.

    image: HW, HWC or NHWC.
    size: a tile's (height, width), or a square's side.
    overlap: pixels, or a float that is a share of the side: 0.2 is `int(0.2 * side)`. A pair gives both axes.
    edge: with "shift" a tile that would pass the edge moves back to end on it, and a picture smaller than
        `size` gives a smaller tile. "reflect", "symmetric" and "constant" pad that tile instead.
    pad_value: the constant.
    layout: "hwc", or "chw" if rows and columns are the last two axes. A shape like (3, 480, 640) needs one.

    Returns the tiles along a new first axis, row by row, and the (top, left) of each, (tiles, 2).

    >>> tiles, origins = tile([[1, 2, 3, 4, 5]], (1, 3))
    >>> tiles.tolist(), origins.tolist()
    ([[[1, 2, 3]], [[3, 4, 5]]], [[0, 0], [0, 2]])
    """
    array = np.asarray(numeric_array(image, "image", load_backend("numpy")))
    layout = layout_of(array.shape, layout)
    grid, source = Grid.of(size, overlap, edge), size_of(array.shape, layout)
    origins = grid.origins(source)
    shape = (len(origins), *with_size(array.shape, layout, grid.tile_size(source)))
    require_array(shape, array.itemsize, "a batch")
    tiles = np.empty(shape, array.dtype)
    for number, origin in enumerate(origins):
        tiles[number] = cut(array, grid, origin, pad_value, layout)
    return tiles, np.array(origins, np.int64)


def cut(
    array: NDArray[Any],
    grid: Grid,
    origin: tuple[int, int],
    pad_value: float,
    layout: str = "hwc",
    device: str = "numpy",
) -> NDArray[Any]:
    """One tile: a view of `array`, unless it needs padding."""
    axis, source = row_axis(array.shape, layout), size_of(array.shape, layout)
    fill = element(pad_value, "pad_value", array.dtype) if grid.edge == "constant" else None
    window = [slice(None)] * array.ndim
    selections: list[Selection | None] = [None] * array.ndim
    for along, start, side, length in zip(
        (axis, axis + 1), origin, grid.tile_size(source), source, strict=True
    ):
        first = max(min(start, length - side), 0)  # a mirror image reaches back no further
        window[along] = slice(first, start + side)
        if start + side > length:
            selections[along] = extended(length - first, start - first, start - first + side, grid.edge)
    part = array[tuple(window)]
    if all(each is None for each in selections):
        return part
    backend = load_backend(device)
    return np.asarray(backend.deliver(backend.gather(backend.adopt(part), selections, fill), part))
