"""Cut and unite polygons, with Shapely."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from preshape.io.detections.shapes import Points, Polygons, Polylines

_MOST_CROSSINGS = 300
"""Repairing a ring takes time that grows faster than its crossings, and no drawn outline has this many."""
_EDGES_AT_ONCE = 16


def region_of(polygons: Polygons) -> Any:
    """What the polygons cover, as valid Shapely geometry. None if a ring is too tangled to repair."""
    parts = []
    for ring in (ring for ring in polygons.rings if len(ring) > 2):
        if not (polygon := shapely.polygons(ring)).is_valid:
            if crosses_itself(ring, _MOST_CROSSINGS):
                return None
            polygon = shapely.make_valid(polygon)
        parts += _areas_in(polygon)
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def crosses_itself(ring: Points, more_than: int = 0) -> bool:
    """Edges that only touch, or that run along each other, do not cross."""
    edges = shapely.linestrings(np.stack([ring, np.roll(ring, -1, axis=0)], axis=1))
    tree, count = shapely.STRtree(edges), 0
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        count += tree.query(edges[start : start + _EDGES_AT_ONCE], "crosses").shape[1]
        if count > 2 * more_than:  # each is found from both edges
            return True
    return False


def cut_region(region: Any, window: Sequence[float], is_single: bool) -> tuple[Polygons, float]:
    """The part of a region within x1, y1, x2, y2, and its area."""
    inside = shapely.intersection(region, shapely.box(*window))
    return _as_polygons(inside, is_single), inside.area


def cut_lines(lines: Polylines, window: Sequence[float]) -> Polylines:
    """The parts within x1, y1, x2, y2, each in its own direction."""
    inside = shapely.clip_by_rect(shapely.MultiLineString(lines.parts), *window)
    return Polylines([shapely.get_coordinates(part) for part in shapely.get_parts(inside)])


def unite_polygons(group: Sequence[Polygons]) -> tuple[Polygons, float | None]:
    """Their union, in the form of the first, and its area. Tangled rings are only put together."""
    regions, is_single = [region_of(each) for each in group], group[0].is_single
    if any(each is None for each in regions):
        first, *others = rings = [ring for each in group for ring in each.rings]
        return Polygons([_linked(first, others)] if is_single else rings, is_single), None
    region = shapely.union_all(regions)
    return _as_polygons(region, is_single) if region.area else group[0], region.area


def _areas_in(geometry: Any) -> list[Any]:
    """Its polygons, without the lines and points that cutting and repairing leave."""
    if isinstance(geometry, shapely.Polygon):
        return [] if geometry.is_empty else [geometry]
    return [polygon for part in getattr(geometry, "geoms", ()) for polygon in _areas_in(part)]


def _as_polygons(region: Any, is_single: bool) -> Polygons:
    """No label format has holes, so each is linked to the ring around it."""
    rings = []
    for polygon in _areas_in(region):
        borders = shapely.get_rings(polygon) if shapely.get_num_interior_rings(polygon) else [polygon]
        outer, *holes = (shapely.get_coordinates(border)[:-1] for border in borders)
        rings.append(_linked(outer, holes))
    return Polygons([_linked(rings[0], rings[1:])] if is_single and rings else rings, is_single)


def _linked(ring: Points, others: Sequence[Points]) -> Points:
    """One ring that visits each of the others, there and back along the shortest line, which has no area."""
    for other in others:
        nearest = shapely.shortest_line(shapely.multipoints(ring), shapely.multipoints(other))
        start, end = shapely.get_coordinates(nearest)
        here, there = (ring == start).all(axis=1).argmax(), (other == end).all(axis=1).argmax()
        ring = np.concatenate([ring[: here + 1], other[there:], other[: there + 1], ring[here:]])
    return ring
