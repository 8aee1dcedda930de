"""Move boxes with their outlines and keypoints, clip them, and drop what is hardly visible."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, LimitError
from preshape.io.detections.formats import areas_of, bounds_of
from preshape.io.detections.oriented import clip_ring, enclosing_box, ring_areas
from preshape.io.detections.shapes import (
    Keypoints,
    Mask,
    MovedShape,
    OrientedBox,
    Outline,
    Points,
    Polygons,
    Polylines,
    Shapes,
)
from preshape.labels.masks import area_of, mask_of, strips_of
from preshape.labels.remapping.pictures import Picture, Target
from preshape.transform import Transform

_NOISE = 1e-9
"""A share of a shape that only float arithmetic can have cut off, or left."""
_BOXES_AT_ONCE = 16384
_MOST_MIRROR_IMAGES = 10_000


@dataclass(frozen=True)
class Moved:
    """A shape for each object and each place where a target shows it. Those of a tile are together."""

    shapes: Shapes
    indices: NDArray[np.int64]
    """Of the objects that they came from."""
    targets: NDArray[np.int64]
    """Counting through all the targets of all the pictures in turn."""
    visible: NDArray[np.float64]
    """The share of each that is left."""
    area_ratios: NDArray[np.float64]
    """The new area over the old."""
    counts: dict[str, int]
    views: Sequence[Transform]
    view_numbers: NDArray[np.int64]

    def transforms(self) -> Iterator[Transform]:
        """The one that took each shape to its place."""
        return map(self.views.__getitem__, self.view_numbers.tolist())

    def by_target(self, count: int) -> list[list[MovedShape]]:
        shapes: list[list[MovedShape]] = [[] for _ in range(count)]
        fields = zip(
            self.indices.tolist(),
            self.shapes.boxes.tolist(),
            self.shapes.outlines or itertools.repeat(None),
            self.shapes.keypoints or itertools.repeat(None),
            self.transforms(),
            (self.visible < 1 - _NOISE).tolist(),
            strict=False,
        )
        for target, each in zip(self.targets.tolist(), fields, strict=True):
            shapes[target].append(MovedShape(*each))
        return shapes


def move_shapes(
    shapes: Shapes, owners: NDArray[np.int64], pictures: Sequence[Picture | None], min_visible: float
) -> Moved:
    """`owners` says which of the `pictures` each object is on. An outline decides what is visible of it.

    A view is one way in which a target shows its picture: there is one more for each mirror image.
    """
    views_of = [[_views(target) for target in picture.targets] if picture else [] for picture in pictures]
    per_target = [views for picture in views_of for views in picture]
    views = [view for each in per_target for view in each]
    table = _Table.of(views)
    windows = table.windows()
    outlines = [_Outline(outline) if outline else None for outline in shapes.outlines]
    counts = np.array([sum(map(len, picture)) for picture in views_of], np.int64)
    indices, ways = _pairs(_reach(shapes.boxes, outlines), owners, counts, windows)

    boxes, visible = np.empty((len(indices), 4)), np.empty(len(indices))
    for start in range(0, len(indices), _BOXES_AT_ONCE):
        some = slice(start, start + _BOXES_AT_ONCE)
        whole = table.moved(shapes.boxes.take(indices[some], 0), ways[some])
        boxes[some] = np.minimum(np.maximum(whole, 0), table.sizes.take(ways[some], 0))
        visible[some] = _visible_share(whole, boxes[some])
    new_outlines: list[Outline | None] = [None] * (len(indices) if outlines else 0)
    for pair, (index, way) in enumerate(
        zip(indices.tolist(), ways.tolist(), strict=True) if outlines else ()
    ):
        if outline := outlines[index]:
            new_outlines[pair], share, bounds = outline.moved(views[way], windows[way].tolist())
            if share is not None:
                visible[pair] = share
            if bounds is not None:
                boxes[pair] = bounds

    shows = visible > _NOISE
    stays = shows & (visible >= min_visible - _NOISE)
    totals = {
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
    keypoints = [move_keypoints(shapes.keypoints[index], views[way]) for index, way in pairs]
    ratios = visible * abs(table.scales[:, 0] * table.scales[:, 1])[ways]
    targets = np.repeat(np.arange(len(per_target)), list(map(len, per_target)))[ways]
    return Moved(
        Shapes(boxes, new_outlines, keypoints), indices, targets, visible, ratios, totals, views, ways
    )


def move_keypoints(keypoints: Keypoints | None, view: Transform) -> Keypoints | None:
    if keypoints is None:
        return None
    points = view.points(keypoints.points)
    is_inside = (abs(points - _clipped(points, view)) <= _NOISE).all(axis=1)
    present = keypoints.present & is_inside
    if isinstance(view, _MirrorImage) and len(present) > 1 and present.any():
        raise FileError(
            "has a pose that a mirrored border shows again, left for right; use a constant border"
        )
    return Keypoints(points, present)


class _MirrorImage(Transform):
    """A view in a mirrored border."""


def _views(target: Target) -> list[Transform]:
    direct = target.transform
    if target.border is None:
        return [direct]
    height, width = direct.source_size
    left, top, right, bottom = bounds_of(direct.points([[0, 0], [width, height]])).tolist()
    inset = 0.5 if target.border == "reflect" else 0  # it mirrors about the centres of the last pixels
    across = _mirrors(left, right, inset, target.size[1])
    down = _mirrors(top, bottom, inset, target.size[0])
    if len(across) * len(down) > _MOST_MIRROR_IMAGES:
        raise LimitError(
            f"has a border that shows the picture {len(across) * len(down):,} times; use a constant one"
        )
    views = [direct]
    for (y_sign, y), (x_sign, x) in itertools.islice(itertools.product(down, across), 1, None):
        view = direct.then(Transform(target.size, target.size, (x_sign, y_sign), (x, y)))
        views.append((_MirrorImage if x_sign != y_sign else Transform)(**vars(view)))
    return views


def _mirrors(low: float, high: float, inset: float, side: int) -> list[tuple[int, float]]:
    """Along one axis, the sign and offset of each copy of `low` to `high` that fills `side`; itself first."""
    if (span := high - low - 2 * inset) < 1:
        return [(1, 0)]
    copies = (
        0,
        *range(math.floor(-low / span + _NOISE), 0),
        *range(1, math.ceil((side - high) / span - _NOISE) + 1),
    )
    return [(-1, 2 * (low + inset) + (copy + 1) * span) if copy % 2 else (1, copy * span) for copy in copies]


class _Table(NamedTuple):
    """Many views as arrays, with a column for each of x1, y1, x2 and y2."""

    scales: NDArray[np.float64]
    offsets: NDArray[np.float64]
    sizes: NDArray[np.float64]
    transposed: NDArray[np.bool_]
    is_plain: bool
    """Whether none turns or mirrors."""

    @staticmethod
    def of(views: Sequence[Transform]) -> "_Table":
        rows = [(*view.scale, *view.offset, *view.output_size[::-1]) for view in views]
        table = np.array(rows, np.float64).reshape(-1, 3, 2)
        scales, offsets, sizes = (np.tile(table[:, column], 2) for column in range(3))
        transposed = np.array([view.transposed for view in views], bool)[:, None]
        return _Table(scales, offsets, sizes, transposed, bool((scales > 0).all() and not transposed.any()))

    def moved(self, boxes: NDArray[np.float64], ways: NDArray[np.int64]) -> NDArray[np.float64]:
        if not self.is_plain:
            boxes = np.where(self.transposed[ways], boxes[:, [1, 0, 3, 2]], boxes)
        boxes = boxes * self.scales.take(ways, 0) + self.offsets.take(ways, 0)
        return boxes if self.is_plain else bounds_of(boxes.reshape(-1, 2, 2))

    def windows(self) -> NDArray[np.float64]:
        """What each view shows, as a box on its picture."""
        windows = bounds_of(((self.sizes * [0, 0, 1, 1] - self.offsets) / self.scales).reshape(-1, 2, 2))
        return np.where(self.transposed, windows[:, [1, 0, 3, 2]], windows)


_Cut = tuple[Outline, float | None, Any]
"""The clipped outline, the share of it that is visible and, if its box changes with it, its bounds.

One without an area has no share, and its box decides.
"""


class _Outline:
    """An outline, with what is worked out once for all its tiles."""

    __slots__ = ("_outline", "_prepared", "bounds")

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._prepared: Any = ...
        if isinstance(outline, Mask):
            self._prepared = strips_of(outline)
            self.bounds = _bounds([self._prepared.reshape(-1, 2)])
        elif isinstance(outline, OrientedBox):
            self.bounds = _bounds([outline.corners])
        else:
            self.bounds = _bounds(outline.rings if isinstance(outline, Polygons) else outline.parts)

    def moved(self, view: Transform, window: list[float]) -> _Cut:
        left, top, right, bottom = self.bounds or window
        is_inside = window[0] <= left and window[1] <= top and right <= window[2] and bottom <= window[3]
        match self._outline:
            case Mask():
                return _cut_mask(self._prepared, view)
            case OrientedBox(corners):
                return _cut_oriented(corners, view, None if is_inside else window)
            case Polylines() as lines:
                return _cut_lines(lines, view, None if is_inside else window)
            case polygons if is_inside:
                return _moved_polygons(polygons, view), 1.0 if left < right and top < bottom else None, None
            case polygons:
                return self._cut_polygons(polygons, view, window)

    def _cut_polygons(self, polygons: Polygons, view: Transform, window: list[float]) -> _Cut:
        from preshape.labels.polygons import cut_region, region_of

        if self._prepared is ...:
            self._prepared = region_of(polygons)
        if self._prepared is not None and (total := self._prepared.area):
            inside, area = cut_region(self._prepared, window, polygons.is_single)
            inside = _moved_polygons(inside, view)
            return inside, area / total, _bounds(inside.rings)
        # Tangled, or of no area. Clipping keeps what a ring covers, but cannot measure it.
        rings = [cut for ring in polygons.rings if len(cut := clip_ring(ring, window))]
        inside = _moved_polygons(Polygons(rings, polygons.is_single), view)
        if self._prepared is None:
            return inside, None if rings else 0, _bounds(inside.rings)
        return _moved_polygons(polygons, view) if polygons.is_single else inside, None, None


def _cut_mask(strips: NDArray[np.float64], view: Transform) -> _Cut:
    whole = bounds_of(view.points(strips.reshape(-1, 2, 2)))
    mask, total = mask_of(whole, view.output_size), areas_of(whole).sum()
    if not total:
        return mask, None, None
    if not area_of(mask):  # too thin for the new pixels
        return mask, 0, None
    share = float(areas_of(whole.clip(0, view.output_size[::-1] * 2)).sum() / total)
    return mask, share, _bounds([strips_of(mask).reshape(-1, 2)]) if share < 1 - _NOISE else None


def _cut_oriented(corners: Points, view: Transform, window: list[float] | None) -> _Cut:
    """A cut box keeps its angle and covers all that is visible of it, so its corners may overhang."""
    share = None if window else 1.0
    if window and (total := ring_areas(corners)):
        inside = clip_ring(corners, window)
        share = float(ring_areas(inside) / total) if len(inside) > 2 else 0
        corners = enclosing_box(corners, inside) if 0 < share < 1 - _NOISE else corners
    corners = view.points(corners)
    return OrientedBox(corners), share, bounds_of(_clipped(corners, view))


def _cut_lines(lines: Polylines, view: Transform, window: list[float] | None) -> _Cut:
    def length(lines: Polylines) -> float:
        return float(sum(np.hypot(*np.diff(part, axis=0).T).sum() for part in lines.parts))

    share = None
    if window and (total := length(lines)):
        from preshape.labels.polygons import cut_lines

        lines = cut_lines(lines, window)
        share = length(lines) / total
    parts = [_clipped(view.points(part), view) for part in lines.parts]
    return Polylines(parts), share, _bounds(parts)


def _moved_polygons(polygons: Polygons, view: Transform) -> Polygons:
    return Polygons([_clipped(view.points(ring), view) for ring in polygons.rings], polygons.is_single)


def _clipped(points: Points, view: Transform) -> Points:
    return np.asarray(np.minimum(np.maximum(points, 0), view.output_size[::-1]))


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
    counts: NDArray[np.int64],
    windows: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each box with each view that may show it. `counts` says how many views each picture has."""
    firsts = counts.cumsum() - counts
    if (counts <= 1).all():
        indices = np.flatnonzero(counts[owners])
        return indices, firsts[owners[indices]]
    order = np.argsort(owners, kind="stable")
    ends = np.searchsorted(owners[order], np.arange(len(counts) + 1)).tolist()
    found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    for first, count, (start, stop) in zip(
        firsts.tolist(), counts.tolist(), itertools.pairwise(ends), strict=True
    ):
        if start < stop:
            own = order[start:stop]
            pairs = _intersecting_pairs(boxes[own], windows[first : first + count])
            found += [(own[at], first + ways) for at, ways in pairs]
    indices, ways = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(ways, kind="stable")
    return indices[order], ways[order]


def _intersecting_pairs(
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
