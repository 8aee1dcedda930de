"""How well a placement lines a source up with a target, judged on a few pixels, and what fills its border."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.comparison.values import Tally
from preshape.identification.framings import FramedSource
from preshape.ops.resizing import add_border, fill_values
from preshape.plans.mirror import MODES
from preshape.plans.resizing import plan_border

Fill = str | tuple[float, ...]

_SAMPLES_PER_SIDE = 32


class Alignment:
    """Judges placements without knowing the filter or the scaling, so that only likely ones are probed."""

    def __init__(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        """Both are HWC. Green is judged, because a swap of red and blue leaves it in place."""
        channel = 1 if source.shape[2] > 2 else 0
        self._source, self._target = (
            np.nan_to_num(each[..., channel].real.astype(np.float32), posinf=0, neginf=0)
            for each in (source, target)
        )
        self._may_saturate = target.dtype == np.int8
        self._sums = np.zeros((source.shape[0] + 1, source.shape[1] + 1))
        np.cumsum(self._source, axis=1, dtype=np.float64, out=self._sums[1:, 1:])
        for above, row in zip(self._sums, self._sums[1:], strict=False):
            row += above

    def error(self, placement: FramedSource) -> float:
        """From 0 to 1: what is left unexplained by a box filter, or by picking pixels under some `coords`."""
        rows, columns = _AxisSamples(placement, 0), _AxisSamples(placement, 1)
        wanted = self._target[rows.samples[:, None], columns.samples].ravel().astype(np.float64)
        picked = self._source[rows.picks[:, :, None], columns.picks[:, None]]
        corners = self._sums[rows.edges[:, None, :, None], columns.edges[None, :, None]]
        areas = np.outer(rows.edges[1] - rows.edges[0], columns.edges[1] - columns.edges[0])
        means = (corners[1, 1] - corners[0, 1] - corners[1, 0] + corners[0, 0]) / areas
        guesses = np.concatenate([picked, means[None]]).reshape(-1, wanted.size)
        if self._may_saturate and (inside := (wanted > -128) & (wanted < 127)).sum() > _SAMPLES_PER_SIDE:
            guesses, wanted = guesses[:, inside], wanted[inside]
        guesses -= guesses.mean(axis=1, keepdims=True)
        wanted -= wanted.mean()
        spread = np.maximum((guesses * guesses).sum(axis=1) * (wanted @ wanted), 1e-300)
        return float(np.sqrt(max(1 - ((guesses @ wanted) ** 2 / spread).max(), 0)))


class _AxisSamples:
    """Some output positions that show the source, and where in the source they come from."""

    def __init__(self, placement: FramedSource, axis: int) -> None:
        before, after = placement
        (first, end), last = placement.picture[axis], before.resized[axis] - 1
        n, m, shift = before.output[axis], after.resized[axis], before.offset[axis]
        count = min(_SAMPLES_PER_SIDE, end - first)
        self.samples = first + np.arange(count) * (end - first - 1) // max(count - 1, 1)
        index, scale = self.samples - after.offset[axis], n / m
        start, corners = index * scale, index * ((n - 1) / max(m - 1, 1)) + 0.5
        places = np.array([start + scale / 2, start, start + 0.5, corners, start + min(scale, 1) / 2])
        places = np.minimum(np.maximum(places.astype(np.intp) - shift, 0), last)
        high = np.minimum(np.rint(start + scale).astype(np.intp) - shift, last + 1)
        self.picks, self.edges = places[:4], np.array([places[4], np.maximum(places[4] + 1, high)])


def find_fill(target: NDArray[Any], placement: FramedSource) -> tuple[Fill, bool]:
    """The fill that best explains an NHWC target's border, on its scale, and whether it does so exactly."""
    if placement.before.has_border:  # the filter has blurred its inner edge
        return tuple(target[0, -1, -1].real.tolist()), False
    if not (geometry := placement.after).has_border:
        return (0,), False
    rows, columns = (slice(*span) for span in placement.picture)
    border = np.ones(geometry.output, bool)
    border[rows, columns] = False
    constant = tuple(np.sort(target[0][border].real, axis=0)[np.count_nonzero(border) // 2].tolist())

    def error(fill: Fill) -> float:
        tally, mirrors = Tally(), isinstance(fill, str)
        plan = plan_border(geometry, str(fill) if mirrors else "constant")
        assert plan
        filled = None if mirrors else fill_values(fill, target.shape[3], target.dtype)
        bordered = add_border(target[:1, rows, columns], plan, filled, load_backend("numpy"))
        tally.add_arrays(np.asarray(bordered), target[:1])
        return tally.rms_error

    if (least := error(constant)) == 0:
        return constant, True
    errors: dict[Fill, float] = {constant: least} | {mode: error(mode) for mode in MODES}
    best = min(errors, key=errors.__getitem__)
    return best, errors[best] == 0
