"""Small rasters that GDAL wrote, each with the values and the mask that GDAL reads from it.

`python -m tests.parity.test_rasters` records them.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

RECORDED = Path(__file__).parents[1] / "golden" / "rasters.npz"


class Raster(NamedTuple):
    file: np.ndarray
    """Its bytes."""
    values: np.ndarray
    """HWC."""
    valid: np.ndarray
    transform: np.ndarray
    """3x3, from a column and a row to the map."""


def recorded():
    with np.load(RECORDED) as arrays:
        names = dict.fromkeys(key.partition("/")[0] for key in arrays)
        return {name: Raster(*(arrays[f"{name}/{field}"] for field in Raster._fields)) for name in names}
