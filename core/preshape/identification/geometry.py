"""Which stretch, letterbox or centre crop lines a source up with a target, judged on a few pixels."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.comparison.values import Tally
from preshape.errors import ArgumentError
from preshape.identification.settings import Fill, Target, place
from preshape.ops.resizing import add_border, fill_values
from preshape.plans.geometry import ROUNDINGS, Geometry, Size
from preshape.plans.mirror import MODES
from preshape.plans.resizing import plan_border

_SAMPLES_PER_SIDE = 32
_MOST_PIXELS_CROPPED = 600


def possible_targets(source: Size, output: Size) -> dict[Geometry, Target]:
    """Each distinct geometry with the plainest flags that give it, the plainest geometry first."""
    found: dict[Geometry, Target] = {}
    for target in _targets(source, output):
        with contextlib.suppress(ArgumentError):  # the crop does not fit
            found.setdefault(place(target, source), target)
    return found


def _targets(source: Size, output: Size) -> Iterator[Target]:
    yield Target(*output)
    for rounding in ROUNDINGS:
        yield Target(*output, fit="pad", rounding=rounding)
        yield Target(*output, fit="pad", rounding=rounding, enlarge=False)
        yield Target(*output, fit="outside", rounding=rounding, crop=output)
    yield Target(*source, crop=output)
    for side in range(min(output), max(output) + min(max(output), _MOST_PIXELS_CROPPED) + 1):
        for rounding in ROUNDINGS:
            yield Target(side, side, fit="outside", rounding=rounding, crop=output)
        yield Target(side, side, crop=output)


class Alignment:
    """Judges geometries without knowing the rule, so that only the likely ones are tried with every rule."""

    def __init__(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        """Both are HWC. Green is judged, because a swap of red and blue leaves it in place."""
        channel = 1 if source.shape[2] > 2 else 0
        self._source, self._target = (
            np.nan_to_num(each[..., channel].real.astype(np.float32), posinf=0, neginf=0)
            for each in (source, target)
        )
        self._sums = np.zeros((source.shape[0] + 1, source.shape[1] + 1))
        np.cumsum(self._source, axis=1, dtype=np.float64, out=self._sums[1:, 1:])
        for above, row in zip(self._sums, self._sums[1:], strict=False):
            row += above

    def error(self, geometry: Geometry) -> float:
        """The mean error of the best of a box filter and of picking a pixel under each `coords`."""
        rows, columns = (
            _Axis(self._source.shape[axis], *(each[axis] for each in geometry[:3])) for axis in (0, 1)
        )
        wanted = self._target[rows.samples[:, None], columns.samples]
        picked = self._source[rows.picks[:, :, None], columns.picks[:, None]]
        corners = self._sums[rows.edges[:, None, :, None], columns.edges[None, :, None]]
        areas = np.outer(rows.edges[1] - rows.edges[0], columns.edges[1] - columns.edges[0])
        means = (corners[1, 1] - corners[0, 1] - corners[1, 0] + corners[0, 0]) / areas
        return float(np.abs(np.concatenate([picked, means[None]]) - wanted).mean(axis=(1, 2)).min())


class _Axis:
    """Some output positions that show the source, and where in the source they come from."""

    def __init__(self, source: int, resized: int, output: int, offset: int) -> None:
        first, end = max(offset, 0), min(offset + resized, output)
        count = min(_SAMPLES_PER_SIDE, end - first)
        self.samples = first + np.arange(count) * (end - first - 1) // max(count - 1, 1)
        index, scale = self.samples - offset, source / resized
        corners = index * (source - 1) / max(resized - 1, 1) + 0.5
        self.picks = np.array([(index + 0.5) * scale, index * scale, index * scale + 0.5, corners])
        self.picks = np.minimum(self.picks.astype(np.intp), source - 1)
        low = np.minimum((index * scale + min(scale, 1) / 2).astype(np.intp), source - 1)
        self.edges = np.array([low, np.maximum(low + 1, np.rint((index + 1) * scale).astype(np.intp))])


def find_fill(target: NDArray[Any], geometry: Geometry, dtype: np.dtype[Any]) -> tuple[Fill, bool]:
    """The fill that best explains the border of an NHWC target, and whether there is one that it matches."""
    if geometry.resized[0] >= geometry.output[0] and geometry.resized[1] >= geometry.output[1]:
        return (0,), False
    (top, left), (height, width) = geometry.offset, geometry.resized
    inside = np.s_[top : top + height, left : left + width]
    border = np.ones(geometry.output, bool)
    border[inside] = False
    values = np.sort(target[0][border].real, axis=0)[np.count_nonzero(border) // 2].tolist()
    whole = [
        round(each) if np.isfinite(each) and (dtype.kind != "f" or each % 1 == 0) else each for each in values
    ]
    constant = tuple(whole[:1] if len(set(whole)) == 1 else whole)

    def error(fill: Fill) -> float:
        tally = Tally()
        mirrors = isinstance(fill, str)
        plan = plan_border(geometry, str(fill) if mirrors else "constant")
        assert plan
        filled = None if mirrors else fill_values(fill, target.shape[3], target.dtype)
        tally.add_arrays(
            np.asarray(add_border(target[:1, *inside], plan, filled, load_backend("numpy"))), target[:1]
        )
        return tally.rms_error

    errors: dict[Fill, float] = {fill: error(fill) for fill in (constant, *MODES)}
    best = min(errors, key=errors.__getitem__)
    return best, errors[best] == 0
