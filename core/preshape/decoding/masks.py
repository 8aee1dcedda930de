"""Instance masks from YOLO's prototypes, as Ultralytics' `retina_masks`, computed only within each box."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.heads import Floats
from preshape.plans.tables import Taps
from preshape.plans.warping import plan_sampling
from preshape.transform import Transform

_FACTORS = (1, 2, 4)


class Patch(NamedTuple):
    """The part of a mask that lies in its box."""

    top: int
    left: int
    pixels: NDArray[np.bool_]


class MaskMaker:
    """For one picture. `prototypes` are (coefficients, height, width), and `back` leads to the source."""

    def __init__(self, prototypes: Floats, back: Transform) -> None:
        assert back.window
        self._prototypes = prototypes
        axes = [
            (prototypes.shape[1 + axis], back.input_size[axis], back.window[1 - axis :: 2]) for axis in (0, 1)
        ]
        # Ultralytics first enlarges them, just so far that the border ends between two pixels.
        edges = np.array([np.clip(span, 0, side) * length / side for length, side, span in axes])
        factor = next(
            (n for n in _FACTORS if np.allclose(edges * n, np.rint(edges * n), 0, 1e-6)), _FACTORS[-1]
        )
        self._weights = []
        for axis, (length, side, span) in enumerate(axes):
            size, scale, offset = back.output_size[axis], back.scale[1 - axis], back.offset[1 - axis]
            enlarging = plan_sampling(length, length, length * factor, factor, 0, (0, length))
            moving = plan_sampling(length * factor, side, size, scale, offset, (span[0], span[1]))
            weights = np.zeros((size, length), np.float32)
            _compose(enlarging.bilinear(np.float32), moving.bilinear(np.float32), weights[moving.start :])
            self._weights.append(weights)

    def patch(self, coefficients: Floats, box: NDArray[np.float64]) -> Patch:
        """`box` is in the source's pixels, and clipped."""
        left, top, right, bottom = (math.ceil(each) for each in box.astype(np.float32))
        down, across = self._weights[0][top:bottom], self._weights[1][left:right]
        rows, columns = _used(down), _used(across)
        logits = np.tensordot(coefficients, self._prototypes[:, rows, columns], 1)
        return Patch(top, left, down[:, rows] @ logits @ across[:, columns].T > 0)


def _compose(first: Taps, second: Taps, matrix: Floats) -> None:
    """Add to each output's row of `matrix` the weights of one filter after the other."""
    used = second.weights[:, :, None] * first.weights[second.index]
    np.add.at(matrix, (np.arange(len(used))[:, None, None], first.index[second.index]), used)


def _used(weights: Floats) -> slice:
    columns = np.flatnonzero(weights.any(axis=0))
    return slice(columns[0], columns[-1] + 1) if len(columns) else slice(0)
