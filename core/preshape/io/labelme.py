"""labelme's JSON: a file for each picture, with a list of shapes. Fields that are not understood are kept."""

import base64
import binascii
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from preshape.errors import FileError
from preshape.io.detections.formats import bounds_of, rounded
from preshape.io.detections.images import StatedSize
from preshape.io.detections.oriented import corners_of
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
    as_numbers,
)
from preshape.io.detections.verbatim import quoted
from preshape.io.json_text import read_json
from preshape.plans.geometry import Size

_TURNS = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1)


class LabelmeFile:
    def __init__(self, path: str) -> None:
        self._content = content = read_json(path)
        shapes = content.get("shapes") if isinstance(content, dict) else None
        if not isinstance(shapes, list) or not all(isinstance(each, dict) for each in shapes):
            raise FileError('is not labelme\'s JSON, which has a list of objects under "shapes"')
        self._shapes: list[dict[str, Any]] = shapes
        self.class_names = [str(each.get("label", "")) for each in shapes]
        self.stated_name = name if isinstance(name := content.get("imagePath"), str) else None
        size = content.get("imageHeight"), content.get("imageWidth")
        is_stated = all(type(side) in (int, float) and abs(side) < 2**53 for side in size)
        self.stated_size = StatedSize(size, {"imageWidth": 0, "imageHeight": 0}) if is_stated else None

    def in_pixels(self, size: Size) -> Shapes:
        boxes = np.empty((len(self._shapes), 4))
        outlines, keypoints = list[Outline | None](), list[Keypoints | None]()
        for index, shape in enumerate(self._shapes):
            try:
                boxes[index], part = _read_shape(shape, size)
            except ValueError as error:
                raise FileError(
                    f"shape {index} ({quoted(self.class_names[index])}) cannot be moved: {error}"
                ) from None
            outlines.append(None if isinstance(part, Keypoints) else part)
            keypoints.append(part if isinstance(part, Keypoints) else None)
        return Shapes(boxes, outlines, keypoints)

    def objects(self, moved: Iterable[MovedShape], size: Size) -> list[Any]:
        pairs = ((self._shapes[each.index], each) for each in moved)
        return [old | new for old, each in pairs for new in _changes(old, each)]

    def encode(self, objects: Sequence[Any], picture: str, size: Size) -> bytes:
        """The old picture's embedded copy is dropped, so labelme opens the new one by its path."""
        changed = {"shapes": objects, "imagePath": picture, "imageData": None}
        content = self._content | changed | {"imageHeight": size[0], "imageWidth": size[1]}
        return json.dumps(content, ensure_ascii=False, indent=2).encode(errors="backslashreplace") + b"\n"


def _read_shape(shape: dict[str, Any], size: Size) -> tuple[Any, Outline | Keypoints | None]:
    points = as_numbers(shape.get("points"))
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError('its "points" are not pairs of x and y')
    box = bounds_of(points)
    match shape.get("shape_type") or "polygon", len(points):
        case ("rectangle", 2 | 4) | ("point", 1):
            return box, None
        case "polygon", _:
            return box, Polygons([points], is_single=True)
        case "line" | "linestrip", _:
            return box, Polylines([points])
        case "oriented_rectangle" | "rotation", 4:
            return box, OrientedBox(points)
        case "points", _:
            return box, Keypoints(points, np.ones(len(points), bool))
        case "circle", 2:
            ring = points[0] + math.dist(*points) * _CIRCLE
            return bounds_of(ring), Polygons([ring], is_single=True)
        case "mask", 2:
            return box + np.array([0, 0, 1, 1]), _read_mask(shape.get("mask"), box, size)
    raise ValueError(f"a {quoted(shape.get('shape_type'))} of {len(points)} points is not known")


def _changes(old: dict[str, Any], moved: MovedShape) -> Iterator[dict[str, Any]]:
    """New fields, once for each shape that this one becomes."""
    kind, outline, box = old.get("shape_type"), moved.outline, np.array(moved.box)
    across, down = map(abs, moved.transform.scale)
    if moved.keypoints:
        if moved.keypoints.present.any():
            yield _points(moved.keypoints.points[moved.keypoints.present])
    elif isinstance(outline, Polylines):
        yield from map(_points, outline.parts)
    elif isinstance(outline, OrientedBox):
        x, y = outline.corners[1] - outline.corners[0]
        yield _points(outline.corners) | (
            {"direction": math.atan2(y, x) % math.tau} if "direction" in old else {}
        )
    elif isinstance(outline, Mask):
        yield from _mask_fields(outline)
    elif kind == "circle" and abs(across - down) * math.dist(*old["points"]) < 0.5:  # still round, to a pixel
        yield _points(moved.transform.points(old["points"]))
    elif isinstance(outline, Polygons):
        yield _points(outline.rings[0]) | ({"shape_type": "polygon"} if kind == "circle" else {})
    else:
        yield _points(corners_of(box) if len(old["points"]) == 4 else box.reshape(2, 2)[: len(old["points"])])


def _points(points: Points) -> dict[str, Any]:
    return {"points": rounded(points).tolist()}


def _read_mask(text: object, box: Any, size: Size) -> Mask:
    """A PNG in base 64, whose first pixel lies at the box's corner."""
    from preshape.io.picture import read_picture

    try:
        pixels = read_picture(base64.b64decode(str(text))).frames[0].pixels
    except (binascii.Error, FileError):
        raise ValueError('its "mask" is not a picture in base 64') from None
    x, y = np.nonzero(np.atleast_3d(pixels)[..., 0].T)
    x, y = x + int(box[0]), y + int(box[1])
    places = (x * size[0] + y)[(x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])]
    return Mask(size, places[np.diff(places, prepend=-2) > 1], places[np.diff(places, append=-2) != 1] + 1)


def _mask_fields(mask: Mask) -> Iterator[dict[str, Any]]:
    from PIL import Image

    if len(mask.starts):
        x, y = np.divmod(np.concatenate(list(map(np.arange, mask.starts, mask.stops))), mask.size[0])
        pixels = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), np.uint8)
        pixels[y - y.min(), x - x.min()] = 1
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
        corners = np.array([[x.min(), y.min()], [x.max(), y.max()]], np.float64)
        yield _points(corners) | {"mask": base64.b64encode(buffer.getvalue()).decode()}
