"""NMS, soft NMS and merging of boxes that are given by four corners, in float64, through Shapely's tree."""

import heapq
import math
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from preshape.io.detections.formats import bounds_of
from preshape.io.detections.oriented import enclosing_box

_BOXES_AT_ONCE = 128
"""Those of one batch are all compared with each other, though the best may suppress the rest."""


class Scene:
    """Boxes, best first, of which only those of one group interact."""

    def __init__(self, corners: NDArray[np.float64], groups: NDArray[np.int64], metric: str) -> None:
        self._corners, self._groups, self._over_smaller = corners, groups, metric == "ios"
        self._polygons = _convex(corners)
        self._areas = shapely.area(self._polygons)
        self._bounds = bounds_of(corners)
        # Each group gets a stretch of its own along x, so that one tree serves all of them.
        stretch = 2 * np.ptp(self._bounds[:, ::2]) + 1 if len(corners) else 0
        self._envelopes = shapely.box(*(self._bounds + np.outer(groups * stretch, [1, 0, 1, 0])).T)
        self._tree = shapely.STRtree(self._envelopes)

    def claims(self, threshold: float) -> NDArray[np.int64]:
        """For each box, the best kept one that overlaps it by more than `threshold`; itself if it is kept."""
        owners = np.full(len(self._corners), -1)
        if threshold < 0:  # even distant boxes match
            _, firsts, members = np.unique(self._groups, return_index=True, return_inverse=True)
            return firsts[members]
        for start in range(0, len(owners), _BOXES_AT_ONCE):
            batch = start + np.flatnonzero(owners[start : start + _BOXES_AT_ONCE] < 0)
            owners[batch] = batch
            better, worse = batch[shapely.STRtree(self._envelopes[batch]).query(self._envelopes[batch])]
            for best, other in self._matches(better, worse, better < worse, threshold).T.tolist():
                if owners[best] == best and owners[other] == other:
                    owners[other] = best
            kept = batch[owners[batch] == batch]
            at, worse = self._tree.query(self._envelopes[kept])
            better, worse = self._matches(kept[at], worse, owners[worse] < 0, threshold)
            worse, firsts = np.unique(worse, return_index=True)
            owners[worse] = better[firsts]
        return owners

    def merge(self, threshold: float) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """SAHI's rule. A box grows at its own angle. Gives every box's corners, and its owner or -1."""
        owners, grown = self.claims(math.nextafter(threshold, -1)), self._corners.copy()
        waiting = np.flatnonzero(owners != np.arange(len(owners)))
        waiting = waiting[np.argsort(owners[waiting], kind="stable")]
        turns = np.arange(len(waiting)) - np.searchsorted(owners[waiting], owners[waiting])
        order = np.argsort(turns, kind="stable")
        # All the kept boxes meet their first claim together, then their second, and so on.
        for others in np.split(waiting[order], np.flatnonzero(np.diff(turns[order])) + 1):
            polygons = _convex(grown[best := owners[others]])
            shared = shapely.area(shapely.intersection(polygons, self._polygons[others]))
            joins = self._share(shared, shapely.area(polygons), self._areas[others]) >= threshold
            owners[others[~joins]] = -1
            best, others = best[joins], others[joins]
            grown[best] = enclosing_box(grown[best], np.hstack([grown[best], self._corners[others]]))
        return grown, owners

    def soft_nms(self, scores: NDArray[Any], sigma: float, floor: float) -> tuple[list[int], NDArray[Any]]:
        """TensorFlow's rule: the boxes that stay above `floor` in the order chosen, and every new score."""
        scores, is_open = scores.copy(), np.ones(len(scores), bool)
        queue, kept = list(zip((-scores).tolist(), range(len(scores)), strict=True)), []
        while queue:
            negated, best = heapq.heappop(queue)
            if -negated != scores[best]:
                heapq.heappush(queue, (-scores[best], best))
            elif scores[best] > floor:
                kept.append(best)
                is_open[best] = False
                near = self._tree.query(self._envelopes[best])
                near = near[is_open[near] & (self._groups[near] == self._groups[best])]
                scores[near] *= np.exp(-(self._overlaps(best, near) ** 2) / (2 * sigma))
        return kept, scores

    def _matches(
        self, better: NDArray[Any], worse: NDArray[Any], is_open: NDArray[np.bool_], threshold: float
    ) -> NDArray[Any]:
        """(2, M): the open pairs that overlap by more than `threshold`, in order of the better box."""
        is_open = is_open & (self._groups[better] == self._groups[worse])
        better, worse = better[is_open], worse[is_open]
        # What their bounds share is no less than what they share, and rules out most pairs.
        first, second, areas = self._bounds[better], self._bounds[worse], self._areas[[better, worse]]
        sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
        most = np.minimum(sides.clip(0).prod(axis=1), areas.min(axis=0))
        pairs = np.stack([better, worse])[:, self._share(most, *areas) > threshold * (1 - 1e-9)]
        pairs = pairs[:, self._overlaps(*pairs) > threshold]
        return pairs[:, np.argsort(pairs[0], kind="stable")]

    def _overlaps(self, first: Any, second: NDArray[Any]) -> NDArray[np.float64]:
        shared = shapely.area(shapely.intersection(self._polygons[first], self._polygons[second]))
        return self._share(shared, self._areas[first], self._areas[second])

    def _share(self, shared: NDArray[Any], first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
        whole = np.minimum(first, second) if self._over_smaller else first + second - shared
        return np.asarray(np.divide(shared, whole, out=np.zeros(len(shared)), where=whole > 0).clip(0, 1))


def _convex(corners: NDArray[np.float64]) -> Any:
    """As hulls, since corners that are out of order would cross."""
    return shapely.convex_hull(shapely.linestrings(corners))
