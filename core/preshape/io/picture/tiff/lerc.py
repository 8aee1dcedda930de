"""LERC strips and tiles. libtiff keeps NaN and alpha in the codec's masks, which tifffile does not read."""

import itertools
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray


def read_lerc(page: tifffile.TiffPage, data: bytes) -> NDArray[Any]:
    """As `page.asarray(squeeze=False)`."""
    planes, depth, height, width, samples = page.shaped
    down, across = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    stored = np.full(page.shaped, page.nodata, page.dtype)
    corners = itertools.product(range(planes), range(depth), range(0, height, down), range(0, width, across))
    spans = zip(page.dataoffsets, page.databytecounts, strict=True)
    for (plane, layer, top, left), (start, length) in zip(corners, spans, strict=False):
        if length:
            part = stored[plane, layer, top : top + down, left : left + across]
            part[:] = _decode(data[start : start + length], across, samples)[: len(part), : part.shape[1]]
    return stored


def _decode(coded: bytes, width: int, samples: int) -> NDArray[Any]:
    values, valid = imagecodecs.lerc_decode(coded, masks=True)
    if valid is not None and valid.ndim == 3:  # a mask for each band, and then the bands come first
        values, valid = np.moveaxis(values, 0, 2), np.moveaxis(valid, 0, 2)
    values = values.reshape(len(values), width, -1)
    valid = np.ones((*values.shape[:2], 1), bool) if valid is None else np.atleast_3d(valid)
    if values.dtype == np.uint8 and values.shape[2] == samples - 1:
        return np.dstack([values, valid * np.uint8(255)])
    if values.shape[2] != samples:
        raise ValueError("a strip has the wrong number of bands, so it is damaged")
    return np.where(valid, values, np.nan) if values.dtype.kind == "f" else values
