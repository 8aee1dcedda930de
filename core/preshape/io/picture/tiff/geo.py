"""A GeoTIFF's place on the map, moved with its pixels."""

import re
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from preshape.errors import Warn
from preshape.io.picture.tags import ASCII, DOUBLE, SHORT
from preshape.transform import Transform

_PIXEL_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _KEY_NUMBERS, _KEY_TEXTS = 33550, 33922, 34264, 34735, 34736, 34737
GEO_TAGS = (_PIXEL_SCALE, _TIEPOINTS, _MATRIX, _KEYS)
GDAL_METADATA, RPC = 42112, 50844
RPC_LENGTH, _RPC_ROW, _RPC_COLUMN, _RPC_ROW_SCALE, _RPC_COLUMN_SCALE = 92, 2, 3, 7, 8
_PIXEL_IS_POINT = [1025, 0, 1, 2]
_OF_THE_OLD_PIXELS = re.compile(
    rb'(?:\n *)?<Item [^<>]*(?:name="STATISTICS_|domain="(?:IMAGE_STRUCTURE|TILING_SCHEME)")[^<]*</Item>'
)

ExtraTag = tuple[int, int, int, Any]
"""Code, type, count and value, as tifffile takes them."""


class Georeferencing(NamedTuple):
    numbers: dict[int, NDArray[np.float64]]
    """By tag: those that tie pixels to the map."""
    system: tuple[ExtraTag, ...]
    """The tags that say which map it is."""
    origin: float
    """Where the first pixel's coordinates are 0: at its corner, or 0.5 for its centre."""


class GdalItems(NamedTuple):
    """XML with each band's scale, offset, unit and name."""

    text: bytes
    samples: int


class CameraModel(NamedTuple):
    """A satellite's rational polynomial coefficients (RPC)."""

    numbers: tuple[float, ...]


Geography = Georeferencing | GdalItems | CameraModel


def read_georeferencing(page: tifffile.TiffPage, data: bytes) -> Georeferencing:
    """Raises `ValueError` or `TypeError` if the tags are damaged."""
    numbers = {
        code: np.array(page.tags.valueof(code), float).reshape(shape)
        for code, shape in ((_PIXEL_SCALE, -1), (_TIEPOINTS, (-1, 6)), (_MATRIX, (4, 4)))
        if code in page.tags
    }
    if len(numbers.get(_PIXEL_SCALE, "xy")) < 2 or not all(each.size for each in numbers.values()):
        raise ValueError("too few numbers")
    keys = np.array(page.tags.valueof(_KEYS, ())).astype(np.uint16).ravel()
    doubles = np.array(page.tags.valueof(_KEY_NUMBERS, ()), float).ravel()
    system: list[ExtraTag] = [
        (code, kind, len(values), values.tolist())
        for code, kind, values in ((_KEYS, SHORT, keys), (_KEY_NUMBERS, DOUBLE, doubles))
        if len(values)
    ]
    if (tag := page.tags.get(_KEY_TEXTS)) is not None:  # as stored, since the keys hold offsets into it
        system.append((_KEY_TEXTS, ASCII, 0, data[tag.valueoffset : tag.valueoffset + tag.count]))
    is_point = _PIXEL_IS_POINT in keys[: len(keys) // 4 * 4].reshape(-1, 4).tolist()
    return Georeferencing(numbers, tuple(system), 0.5 * is_point)


def geography_tags(item: Geography, placement: Transform, samples: int, warn: Warn) -> list[ExtraTag]:
    """The tags for pixels of `samples` bands that lie on the source's as `placement` says."""
    if isinstance(item, GdalItems):
        return _gdal_tags(item, samples, warn)
    return _rpc_tags(item, placement, warn) if isinstance(item, CameraModel) else _map_tags(item, placement)


def _map_tags(geo: Georeferencing, placement: Transform) -> list[ExtraTag]:
    with np.errstate(all="ignore"):  # numbers that were not finite stay so
        numbers = _move(geo, placement)
    return [
        *geo.system,
        *((code, DOUBLE, each.size, each.ravel().tolist()) for code, each in numbers.items()),
    ]


def _gdal_tags(items: GdalItems, samples: int, warn: Warn) -> list[ExtraTag]:
    if samples != items.samples:
        warn("the GDAL metadata (scale, offset, band names) was dropped, because it is for other bands")
        return []
    return [(GDAL_METADATA, ASCII, 0, _OF_THE_OLD_PIXELS.sub(b"", items.text))]


def _rpc_tags(rpc: CameraModel, placement: Transform, warn: Warn) -> list[ExtraTag]:
    if placement.transposed:
        warn("the RPC camera model was dropped, because it does not fit the new pixels")
        return []
    numbers = list(rpc.numbers)
    column, row = placement.point((numbers[_RPC_COLUMN] + 0.5, numbers[_RPC_ROW] + 0.5))
    numbers[_RPC_COLUMN], numbers[_RPC_ROW] = column - 0.5, row - 0.5  # it counts from a pixel's centre
    numbers[_RPC_COLUMN_SCALE] *= placement.scale[0]
    numbers[_RPC_ROW_SCALE] *= placement.scale[1]
    return [(RPC, DOUBLE, len(numbers), numbers)]


def _move(geo: Georeferencing, placement: Transform) -> dict[int, NDArray[np.float64]]:
    forward = np.eye(4)  # from old raster coordinates to new
    forward[:2, 0], forward[:2, 1] = (placement.point(step, as_length=True) for step in ((1, 0), (0, 1)))
    forward[:2, 3] = np.subtract(placement.point((geo.origin, geo.origin)), geo.origin)
    scale, ties = geo.numbers.get(_PIXEL_SCALE), geo.numbers.get(_TIEPOINTS)
    if scale is not None and ties is not None:  # GDAL takes north as up, whatever the sign of the y scale
        matrix = np.diag([scale[0], -abs(scale[1]), scale[2] if len(scale) > 2 else 0, 1])
        matrix[:3, 3] = ties[0, 3:] - matrix[:3, :3] @ ties[0, :3]
        matrix = matrix @ np.linalg.inv(forward)
        if placement.transposed or min(placement.scale) < 0:
            return {_MATRIX: matrix}
        steps = np.array([matrix[0, 0], -matrix[1, 1], matrix[2, 2]])
        return {_PIXEL_SCALE: steps, _TIEPOINTS: np.array([0, 0, 0, *matrix[:3, 3]])}
    if _MATRIX in geo.numbers:
        return {_MATRIX: geo.numbers[_MATRIX] @ np.linalg.inv(forward)}
    if ties is not None:  # ground control points
        return {_TIEPOINTS: np.hstack([ties[:, :3] @ forward[:3, :3].T + forward[:3, 3], ties[:, 3:]])}
    if scale is not None:
        steps = np.abs(np.linalg.inv(forward)[:2, :2].T) @ scale[:2]
        return {_PIXEL_SCALE: np.concatenate([steps, scale[2:]])}
    return {}
