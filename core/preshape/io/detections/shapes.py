"""The shapes that come with a box: polygons, masks and keypoints, read from JSON and written as they came.

A reader raises `ValueError`, with the reason, for a value that is none of the forms that it knows.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.detections import rle
from preshape.io.detections.formats import LARGEST_COORDINATE, rounded
from preshape.plans.geometry import Size
from preshape.transform import Transform

Points = NDArray[np.float64]
"""(K, 2): x and y."""

_LARGEST_SIDE = 2**24


@dataclass(frozen=True)
class Polygons:
    """The union of some rings, each filled by the even-odd rule."""

    rings: list[Points]
    is_single: bool = False
    """Whether its format holds only one ring, so that separate parts must be linked."""


@dataclass(frozen=True)
class Mask:
    """Runs of set pixels, in order. Pixels are numbered down each column in turn."""

    size: Size
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]


@dataclass(frozen=True)
class OrientedBox:
    corners: Points
    """Four, in order around it."""


@dataclass(frozen=True)
class Polylines:
    """An open line, which a cut may leave in several parts."""

    parts: list[Points]


Outline = Polygons | Mask | OrientedBox | Polylines


@dataclass(frozen=True)
class Keypoints:
    points: Points
    present: NDArray[np.bool_]

    def scaled(self, factor: NDArray[Any]) -> "Keypoints":
        return Keypoints(self.points * factor, self.present)


@dataclass(frozen=True)
class Shapes:
    """The objects of a picture or a file. The lists are empty, or have an entry for each box."""

    boxes: NDArray[np.float64]
    outlines: Sequence[Outline | None] = ()
    keypoints: Sequence[Keypoints | None] = ()

    def select(self, indices: Sequence[int]) -> "Shapes":
        outlines = [self.outlines[index] for index in indices] if self.outlines else ()
        keypoints = [self.keypoints[index] for index in indices] if self.keypoints else ()
        return Shapes(self.boxes.take(indices, 0) if indices else self.boxes[:0], outlines, keypoints)

    def scaled(self, factors: NDArray[Any]) -> "Shapes":
        """Between fractions and pixels, by one (x, y) or one for each object. Masks are always in pixels."""
        factors = np.broadcast_to(factors, (len(self.boxes), 2))
        outlines = [_scaled(each, factor) for each, factor in zip(self.outlines, factors, strict=False)]
        keypoints = [
            each and each.scaled(factor) for each, factor in zip(self.keypoints, factors, strict=False)
        ]
        return Shapes(self.boxes * np.tile(factors, 2), outlines, keypoints)


@dataclass(frozen=True, slots=True)
class MovedShape:
    """One object as a new picture shows it."""

    index: int
    """Among the objects of its file."""
    box: list[float]
    outline: Outline | None
    keypoints: Keypoints | None
    transform: Transform
    is_cut: bool


def _scaled(outline: Outline | None, factor: NDArray[Any]) -> Outline | None:
    if isinstance(outline, Polygons):
        return Polygons([ring * factor for ring in outline.rings], outline.is_single)
    return OrientedBox(outline.corners * factor) if isinstance(outline, OrientedBox) else outline


def read_outline(value: Any) -> Polygons | Mask | None:
    match value:
        case None | {"x": [], "y": []}:
            return None
        case list() if all(ring == [] for ring in value):
            return None
        case [[bool(), *_], *_]:
            pass
        case [[int() | float(), int() | float()], [_, _], *_] if len(set(map(_length, value))) == 1:
            return Polygons([_points(as_numbers(value).ravel())], is_single=True)
        case [list(), *_]:
            return Polygons([_points(ring) for ring in value if ring])
        case [int() | float(), *_]:
            return Polygons([_points(value)], is_single=True)
        case {"size": [int(height), int(width)], "counts": str() | list() as counts}:
            return _read_mask(width, height, counts)
        case {"x": list(), "y": list()} | [{"x": _, "y": _}, *_]:
            return Polygons([_named_points(value)], is_single=True)
    raise ValueError("it is neither polygons nor a run-length mask")


def write_outline(outline: Polygons | Mask, like: Any) -> object:
    """In the form of `like`, the value that an outline of this type was read from."""
    if isinstance(outline, Mask):
        height, width = outline.size
        edges = np.concatenate([[0], np.stack([outline.starts, outline.stops], 1).ravel(), [width * height]])
        counts = np.diff(edges)
        counts = counts if counts[-1] else counts[:-1]
        written = rle.compress(counts) if isinstance(like["counts"], str) else counts.tolist()
        return like | {"size": [height, width], "counts": written}
    rings = [rounded(ring) for ring in outline.rings]
    if not outline.is_single:
        return [ring.ravel().tolist() for ring in rings]
    if isinstance(like, dict):
        return like | dict(zip("xy", rings[0].T.tolist(), strict=True))
    if isinstance(like[0], dict):
        return [{"x": x, "y": y} for x, y in rings[0].tolist()]
    return (rings[0] if isinstance(like[0], list) else rings[0].ravel()).tolist()


def read_keypoints(value: Any) -> Keypoints | None:
    """A keypoint is absent if its visibility is 0 or, where it has none, if it lies at the origin."""
    visibility = None
    match value:
        case None | []:
            return None
        case [int() | float(), *_] | [[_, _, _], *_]:
            if (numbers := as_numbers(value)).size % 3:
                raise ValueError("it is not an x, a y and a visibility for each point")
            points, visibility = numbers.reshape(-1, 3)[:, :2], numbers.reshape(-1, 3)[:, 2]
        case [[_, _], *_]:
            points = as_numbers(value).reshape(-1, 2)
        case {"x": list(), "y": list(), "visible": list(visible)}:
            points, visibility = _named_points(value), as_numbers(visible)
        case {"x": list(), "y": list()} | [{"x": _, "y": _}, *_]:
            points = _named_points(value)
        case _:
            raise ValueError("it is not a list of points")
    if visibility is not None and visibility.shape != (len(points),):
        raise ValueError("it has not one visibility for each point")
    return Keypoints(
        points, np.any(points, axis=1) if visibility is None else are_present(points, visibility)
    )


def are_present(points: Points, visibility: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Models put a point that they doubt at the origin, with its low confidence."""
    return np.asarray((visibility != 0) & (np.any(points, axis=1) | (visibility % 1 == 0)))


def write_keypoints(keypoints: Keypoints, like: Any) -> object:
    """An absent keypoint is all zeros, as in COCO."""
    present = keypoints.present.tolist()
    pairs = zip(rounded(keypoints.points).tolist(), present, strict=True)
    points = [point if is_present else [0, 0] for point, is_present in pairs]

    def with_visibility(old: list[Any]) -> list[list[Any]]:
        rows = zip(points, old, present, strict=True)
        return [[*point, visibility if is_present else 0] for point, visibility, is_present in rows]

    match like:
        case {"visible": list(visible)}:
            columns = list(zip(*with_visibility(visible), strict=True))
            return like | dict(zip(("x", "y", "visible"), columns, strict=False))
        case dict():
            return like | dict(zip("xy", zip(*points, strict=True), strict=False))
        case [dict(), *_]:
            return [
                old | {"x": x, "y": y} | ({"confidence": 0} if "confidence" in old and not is_present else {})
                for old, (x, y), is_present in zip(like, points, present, strict=True)
            ]
        case [[_, _], *_]:
            return points
        case [list(), *_]:
            return with_visibility([row[2] for row in like])
    return [number for row in with_visibility(like[2::3]) for number in row]


def read_part_box(value: Any) -> list[float] | None:
    """x, y, width and height. An absent one is all zeros."""
    if (numbers := as_numbers(value or [0] * 4)).shape != (4,):
        raise ValueError("it is not four numbers")
    return numbers.tolist() if numbers.any() else None


def _read_only(form: type, value: Any) -> Outline | None:
    """Under some keys, plain lists of numbers may as well be keypoints or a mask's pixels."""
    if value and not isinstance(value[0] if form is Polygons and isinstance(value, list) else value, dict):
        raise ValueError("its meaning is not certain")
    return read_outline(value)


def _read_evident_keypoints(value: Any) -> Keypoints | None:
    """A flat list may as well be pairs, unless every third number is a visibility."""
    if isinstance(value, list) and any(type(each) in (int, float) and each > 2 for each in value[2::3]):
        raise ValueError("its meaning is not certain")
    return read_keypoints(value)


OUTLINE_READERS: dict[str, Callable[[Any], Outline | None]] = {
    "segmentation": read_outline,
    "segments": read_outline,
    "points": functools.partial(_read_only, Polygons),
    "masks": functools.partial(_read_only, Mask),
}
"""COCO's key comes first."""
WHOLE_BODY_PARTS = ("foot", "face", "lefthand", "righthand")
"""COCO-WholeBody gives each its keypoints, a flag that it is valid and, but for the feet, a box."""
KEYPOINT_READERS: dict[str, Callable[[Any], Keypoints | None]] = {
    **dict.fromkeys(
        ("keypoints", "pred_keypoints", *(f"{p}_kpts" for p in WHOLE_BODY_PARTS)), read_keypoints
    ),
    **dict.fromkeys(("kps", "kpts"), _read_evident_keypoints),
}


def _read_mask(width: int, height: int, counts: str | list[Any]) -> Mask:
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE):
        raise ValueError(f"its sides must be from 1 to {_LARGEST_SIDE:,}")
    lengths = rle.decompress(counts) if isinstance(counts, str) else as_numbers(counts)
    if lengths.ndim != 1 or (lengths < 0).any() or (lengths % 1).any():
        raise ValueError("its runs are not whole numbers from 0 up")
    if (total := lengths.sum(dtype=np.float64)) != width * height:
        raise ValueError(f"its runs cover {total:,.0f} pixels, and its size is {width}x{height}")
    edges = lengths.astype(np.int64).cumsum()
    return Mask((height, width), edges[:-1:2], edges[1::2])


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list) else None


def _points(flat: Any) -> Points:
    numbers = as_numbers(flat)
    if numbers.ndim != 1 or len(numbers) % 2:
        raise ValueError("a polygon is not a flat list with an x and a y for each of its points")
    return numbers.reshape(-1, 2)


def _named_points(value: Any) -> Points:
    try:
        rows = zip(value["x"], value["y"], strict=True) if isinstance(value, dict) else None
        return as_numbers(list(rows or ((point["x"], point["y"]) for point in value))).reshape(-1, 2)
    except (KeyError, TypeError, ValueError):
        raise ValueError("not every point has a number for x and for y") from None


def as_numbers(value: Any) -> NDArray[np.float64]:
    try:
        numbers = np.array(value, np.float64)
        if not numbers.size or abs(numbers).max() <= LARGEST_COORDINATE:
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("it holds something other than ordinary numbers, or lists of unequal lengths")
