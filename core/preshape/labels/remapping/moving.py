"""Move boxes with their outlines and keypoints, clip them, and drop what is hardly visible."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.detections.formats import areas_of
from preshape.io.detections.shapes import Keypoints, Mask, Outline, Points, Polygons
from preshape.labels.masks import mask_of, strips_of
from preshape.labels.remapping.pictures import Picture
from preshape.transform import Transform

_NOISE = 1e-9
"""A share of a shape that only float arithmetic can have cut off, or left."""
_BOXES_AT_ONCE = 16384


@dataclass(frozen=True)
class Shapes:
    """Objects in pixels. The lists are empty, or have an entry for each box."""

    boxes: NDArray[np.float64]
    outlines: Sequence[Outline | None] = ()
    keypoints: Sequence[Keypoints | None] = ()


@dataclass(frozen=True)
class Moved:
    """A shape for each object and each target that it is visible in. Those of a tile are together."""

    shapes: Shapes
    indices: NDArray[np.int64]
    """Of the objects that they came from."""
    moves: NDArray[np.int64]
    """Counting through all the moves of all the pictures in turn."""
    area_ratios: NDArray[np.float64]
    """The new area over the old."""
    counts: dict[str, int]


def move_shapes(
    shapes: Shapes, owners: NDArray[np.int64], pictures: Sequence[Picture | None], min_visible: float
) -> Moved:
    """`owners` says which of the `pictures` each object is on. An outline decides what is visible of it."""
    moves = [move.transform for picture in pictures if picture for move in picture.moves]
    table = np.array(
        [(*move.scale, *move.offset, *move.output_size[::-1]) for move in moves], np.float64
    ).reshape(-1, 3, 2)
    scales, offsets, sizes = (np.tile(table[:, column], 2) for column in range(3))
    outlines = [_Outline(outline) if outline else None for outline in shapes.outlines]
    windows = (sizes * [0, 0, 1, 1] - offsets) / scales
    indices, ways = _pairs(_reach(shapes.boxes, outlines), owners, pictures, windows)

    boxes, visible = np.empty((len(indices), 4)), np.empty(len(indices))
    for start in range(0, len(indices), _BOXES_AT_ONCE):
        some = slice(start, start + _BOXES_AT_ONCE)
        whole = shapes.boxes.take(indices[some], 0) * scales.take(ways[some], 0) + offsets.take(ways[some], 0)
        boxes[some] = np.minimum(np.maximum(whole, 0), sizes.take(ways[some], 0))
        visible[some] = _visible_share(whole, boxes[some])
    new_outlines: list[Outline | None] = [None] * (len(indices) if outlines else 0)
    for pair, (index, way) in enumerate(
        zip(indices.tolist(), ways.tolist(), strict=True) if outlines else ()
    ):
        if outline := outlines[index]:
            new_outlines[pair], share, bounds = outline.moved(moves[way])
            if share is not None:
                visible[pair] = share
            if bounds is not None:
                boxes[pair] = bounds

    shows = visible > _NOISE
    stays = shows & (visible >= min_visible - _NOISE)
    counts = {
        "read": len(owners),
        "written": int(stays.sum()),
        "clipped": int((visible[stays] < 1 - _NOISE).sum()),
        "dropped": int((shows & ~stays).sum()) + _count_absent(indices[shows], len(owners)),
        "lost": _count_absent(indices[stays], len(owners)),
    }
    if not stays.all():
        indices, ways, boxes, visible = indices[stays], ways[stays], boxes[stays], visible[stays]
        new_outlines = list(itertools.compress(new_outlines, stays.tolist()))
    pairs = zip(indices.tolist(), ways.tolist(), strict=True) if shapes.keypoints else ()
    keypoints = [_moved_keypoints(shapes.keypoints[index], moves[way]) for index, way in pairs]
    ratios = visible * (scales[:, 0] * scales[:, 1])[ways]
    return Moved(Shapes(boxes, new_outlines, keypoints), indices, ways, ratios, counts)


def scaled(shapes: Shapes, factors: NDArray[Any]) -> Shapes:
    """Between fractions and pixels, with an (x, y) factor for each object. Masks are always in pixels."""
    outlines = [
        Polygons([ring * factor for ring in each.rings], each.is_single)
        if isinstance(each, Polygons)
        else each
        for each, factor in zip(shapes.outlines, factors, strict=False)
    ]
    keypoints = [
        each and Keypoints(each.points * factor, each.present)
        for each, factor in zip(shapes.keypoints, factors, strict=False)
    ]
    return Shapes(shapes.boxes * np.tile(factors, 2), outlines, keypoints)


class _Outline:
    """An outline, with what is worked out once for all its tiles."""

    __slots__ = ("_outline", "_region", "_strips", "bounds")

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._region: Any = None
        if isinstance(outline, Mask):
            self._strips = strips_of(outline)
            self.bounds = _bounds([self._strips.reshape(-1, 2)])
        else:
            self.bounds = _bounds(outline.rings)

    def moved(self, move: Transform) -> tuple[Outline, float | None, list[float] | None]:
        """The clipped outline, the share of it that is visible and, if it was cut, its new bounds.

        One without an area has no share, and its box decides.
        """
        outline = self._outline
        if isinstance(outline, Mask):
            whole = self._strips * (move.scale * 2) + move.offset * 2
            mask, total = mask_of(whole, move.output_size), areas_of(whole).sum()
            if not total:
                return mask, None, None
            share = float(areas_of(whole.clip(0, move.output_size[::-1] * 2)).sum() / total)
            return mask, share, _bounds([strips_of(mask).reshape(-1, 2)]) if share < 1 - _NOISE else None
        (x_scale, y_scale), (x, y), (height, width) = move.scale, move.offset, move.output_size
        window = -x / x_scale, -y / y_scale, (width - x) / x_scale, (height - y) / y_scale
        left, top, right, bottom = self.bounds or window
        if window[0] <= left and window[1] <= top and right <= window[2] and bottom <= window[3]:
            return _moved_polygons(outline, move), 1.0 if left < right and top < bottom else None, None
        from preshape.labels.polygons import cut_region, region_of

        if self._region is None:
            self._region = region_of(outline)
        if not (total := self._region.area):
            return _moved_polygons(outline, move), None, None
        inside, area = cut_region(self._region, window, outline.is_single)
        inside = _moved_polygons(inside, move)
        return inside, area / total, _bounds(inside.rings)


def _moved_polygons(polygons: Polygons, move: Transform) -> Polygons:
    rings = [
        np.minimum(np.maximum(ring * move.scale + move.offset, 0), move.output_size[::-1])
        for ring in polygons.rings
    ]
    return Polygons(rings, polygons.is_single)


def _moved_keypoints(keypoints: Keypoints | None, move: Transform) -> Keypoints | None:
    if keypoints is None:
        return None
    points = keypoints.points * move.scale + move.offset
    is_inside = (abs(points - np.minimum(np.maximum(points, 0), move.output_size[::-1])) <= _NOISE).all(
        axis=1
    )
    return Keypoints(points, keypoints.present & is_inside)


def _bounds(rings: Sequence[Points]) -> list[float] | None:
    points = rings[0] if len(rings) == 1 else np.concatenate([np.empty((0, 2)), *rings])
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()] if len(points) else None


def _reach(boxes: NDArray[np.float64], outlines: Sequence["_Outline | None"]) -> NDArray[np.float64]:
    """The boxes, grown over outlines that pass them."""
    having = {index: each.bounds for index, each in enumerate(outlines) if each and each.bounds}
    if not having:
        return boxes
    reach, indices, bounds = boxes.copy(), list(having), np.array(list(having.values()))
    reach[indices, :2] = np.minimum(boxes[indices, :2], bounds[:, :2])
    reach[indices, 2:] = np.maximum(boxes[indices, 2:], bounds[:, 2:])
    return reach


def _pairs(
    boxes: NDArray[np.float64],
    owners: NDArray[np.int64],
    pictures: Sequence[Picture | None],
    windows: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each box with each move that may show it. `windows` are the targets, as boxes on their pictures."""
    counts = np.array([len(picture.moves) if picture else 0 for picture in pictures], np.int64)
    firsts = counts.cumsum() - counts
    if (counts <= 1).all():
        return np.arange(len(boxes)), firsts[owners]
    order = np.argsort(owners, kind="stable")
    ends = np.searchsorted(owners[order], np.arange(len(pictures) + 1)).tolist()
    found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    for first, count, (start, stop) in zip(
        firsts.tolist(), counts.tolist(), itertools.pairwise(ends), strict=True
    ):
        if start < stop:
            own = order[start:stop]
            found += [
                (own[at], first + ways) for at, ways in _meeting(boxes[own], windows[first : first + count])
            ]
    indices, ways = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(ways, kind="stable")
    return indices[order], ways[order]


def _meeting(
    boxes: NDArray[np.float64], windows: NDArray[np.float64]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The boxes and windows that meet, a row of tiles at a time, which spares most of the pairs."""
    rows = defaultdict(list)
    for number, (_, top, _, bottom) in enumerate(windows.tolist()):
        rows[top, bottom].append(number)
    x1, y1, x2, y2 = np.ascontiguousarray(boxes.T)
    for (top, bottom), numbers in rows.items():
        near, row = np.flatnonzero((y1 <= bottom) & (y2 >= top)), windows[numbers]
        tiles, at = np.nonzero((x1[near] <= row[:, 2:3]) & (x2[near] >= row[:, :1]))
        yield near[at], np.array(numbers)[tiles]


def _visible_share(whole: NDArray[np.float64], clipped: NDArray[np.float64]) -> NDArray[np.float64]:
    """Along an axis on which a box has no extent, it is all inside or all outside."""
    share = np.ones(len(whole))
    for low, high in ((0, 2), (1, 3)):
        side = whole[:, high] - whole[:, low]
        is_inside = (abs(whole[:, low] - clipped[:, low]) <= _NOISE).astype(np.float64)
        share *= np.divide(clipped[:, high] - clipped[:, low], side, out=is_inside, where=side > 0)
    return share


def _count_absent(indices: NDArray[np.int64], total: int) -> int:
    return total - int(np.count_nonzero(np.bincount(indices)))
