"""Cut and unite polygons, with Shapely."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from preshape.io.detections.shapes import Points, Polygons


def region_of(polygons: Polygons) -> Any:
    """What the polygons cover, as valid Shapely geometry, although drawn outlines often cross themselves."""
    parts = [shapely.make_valid(shapely.polygons(ring)) for ring in polygons.rings if len(ring) > 2]
    parts = [polygon for part in parts for polygon in _areas_in(part)]
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def cut_region(region: Any, window: Sequence[float], is_single: bool) -> tuple[Polygons, float]:
    """The part of a region within x1, y1, x2, y2, and its area."""
    inside = shapely.intersection(region, shapely.box(*window))
    return _as_polygons(inside, is_single), inside.area


def unite_polygons(group: Sequence[Polygons]) -> tuple[Polygons, float]:
    """Their union, in the form of the first, and its area."""
    region = shapely.union_all([region_of(each) for each in group])
    return _as_polygons(region, group[0].is_single) if region.area else group[0], region.area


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
