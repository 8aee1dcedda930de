"""Pascal VOC: an XML file for each picture. Elements that are not understood are kept."""

import copy
import math
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from preshape.errors import FileError, Warn
from preshape.io.detections.formats import LARGEST_COORDINATE, bounds_of, rounded
from preshape.io.detections.images import StatedSize
from preshape.io.detections.layouts import GEOMETRIC
from preshape.io.detections.oriented import as_rotated, rotated_corners
from preshape.io.detections.shapes import MovedShape, OrientedBox, Outline, Polygons, Shapes
from preshape.io.detections.verbatim import quoted
from preshape.io.kinds import kind_of
from preshape.machine import require_memory
from preshape.plans.geometry import Size

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_ROTATED_SIDES = ("cx", "cy", "w", "h")
"""With an `angle` in radians, in the `robndbox` of roLabelImg."""
_UNDERSTOOD = ("bndbox", "robndbox", "polygon", "point")
_MEMORY_PER_BYTE = 30


class VocFile:
    """Coordinates are taken as edges of pixels, and whole numbers stay whole."""

    def __init__(self, path: str, warn: Warn) -> None:
        self._root = root = _parse(path)
        self._objects = root.findall("object")
        self.class_names = [(each.findtext("name") or "").strip() for each in self._objects]
        self.stated_name = (root.findtext("filename") or "").strip() or None
        try:
            height, width = (float(root.findtext(f"size/{side}") or "") for side in ("height", "width"))
            self.stated_size: StatedSize | None = StatedSize((height, width), {"width": 0, "height": 0})
        except ValueError:
            self.stated_size = None
        boxes, outlines = np.empty((len(self._objects), 4)), list[Outline | None]()
        for index, element in enumerate(self._objects):
            try:
                boxes[index], outline = _read_object(element)
            except ValueError as error:
                raise FileError(f"object {index} ({quoted(self.class_names[index])}) {error}") from None
            outlines.append(outline)
        self._shapes = Shapes(boxes, outlines)
        for tag in dict.fromkeys(str(child.tag) for each in self._objects for child in each):
            if tag not in _UNDERSTOOD and GEOMETRIC.search(tag.lower()):
                warn(f"<{tag}> is kept as it is, so if it holds coordinates they no longer fit")

    def in_pixels(self, size: Size) -> Shapes:
        return self._shapes

    def objects(self, moved: Iterable[MovedShape], size: Size) -> list[Any]:
        return [_moved_object(copy.deepcopy(self._objects[each.index]), each, size) for each in moved]

    def encode(self, objects: Sequence[Any], picture: str, size: Size) -> bytes:
        """`picture` is the new picture's path from the new file."""
        root = Element(self._root.tag, self._root.attrib)
        root.text, children = self._root.text, list(self._root)
        first = children.index(self._objects[0]) if self._objects else len(children)
        others = [copy.deepcopy(child) for child in children if child.tag != "object"]
        root.extend([*others[:first], *objects, *others[first:]])
        for child in root:
            child.tail = root.text
        if len(root):
            root[-1].tail = children[-1].tail if children else None
        texts = {"filename": posixpath.basename(picture), "path": picture}
        for tag, text in (texts | {"size/height": str(size[0]), "size/width": str(size[1])}).items():
            if (element := root.find(tag)) is not None:
                element.text = text
        return ElementTree.tostring(root, "unicode").encode(errors="xmlcharrefreplace") + b"\n"


def _parse(path: str) -> Element:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import DefusedXMLParser

    kind_of(path, ("JSON",))  # names any other format
    with open(path, "rb") as file:
        data = file.read()
    require_memory(len(data) * _MEMORY_PER_BYTE, "reading these labels")
    parser = DefusedXMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    try:
        parser.feed(data.lstrip(b" \t\r\n"))
        root: Element = parser.close()
    except DefusedXmlException:
        raise FileError("declares an XML entity, which is never expanded; write out its text") from None
    except ElementTree.ParseError as error:
        raise FileError(f"is not valid XML: {error}") from None
    except (ValueError, LookupError):
        raise FileError("declares an encoding that cannot be read; save it as UTF-8") from None
    if root.tag != "annotation":
        name = "CVAT's XML" if root.tag == "annotations" else f"XML under <{root.tag}>"
        raise FileError(f"is {name}, not Pascal VOC; export the labels as VOC, COCO or YOLO")
    return root


def _read_object(element: Element) -> tuple[Any, Outline | None]:
    for part in element.findall("part/bndbox"):
        _numbers(part, _SIDES)
    for point in element.findall("point"):
        _numbers(point, "xy")
    if (rotated := element.find("robndbox")) is not None:
        x, y, width, height, angle = _numbers(rotated, (*_ROTATED_SIDES, "angle"))
        box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        return bounds_of(corners := rotated_corners(box, math.degrees(angle))), OrientedBox(corners)
    ring = _ring(element)
    if (sides := element.find("bndbox")) is None and ring is None:
        raise ValueError("has no <bndbox>")
    box = bounds_of(ring if sides is None else np.reshape(_numbers(sides, _SIDES), (2, 2)))
    if ring is not None:
        return box, Polygons([ring], is_single=True)
    if (rotation := _rotation(element)) is not None and (degrees := _numbers(rotation, ["value"])[0]):
        return bounds_of(corners := rotated_corners(box, degrees)), OrientedBox(corners)
    return box, None


def _ring(element: Element) -> Any:
    """A `<polygon>` of x1, y1, x2 and so on, as Roboflow and supervision write it."""
    if (polygon := element.find("polygon")) is None or not len(polygon):
        return None
    tags = [f"{axis}{number}" for number in range(1, (len(polygon) + 1) // 2 + 1) for axis in "xy"]
    return np.reshape(_numbers(polygon, tags), (-1, 2))


def _rotation(element: Element) -> Element | None:
    """CVAT's, in degrees."""
    return element.find("attributes/attribute[name='rotation']")


def _numbers(element: Element, tags: Iterable[str]) -> list[float]:
    numbers, texts = [], {child.tag: child.text for child in element}
    for tag in tags:
        try:
            numbers.append(float(texts.get(tag) or ""))
        except ValueError:
            numbers.append(math.nan)
        if not abs(numbers[-1]) <= LARGEST_COORDINATE:
            found = f"{quoted(texts[tag] or '')} in" if tag in texts else "no"
            raise ValueError(f"has {found} <{tag}>, where a number belongs")
    return numbers


def _moved_object(element: Element, moved: MovedShape, size: Size) -> Element:
    box: Any = moved.box
    if isinstance(moved.outline, OrientedBox):
        upright, degrees = as_rotated(moved.outline.corners)
        if (rotated := element.find("robndbox")) is not None:
            numbers = (
                *(upright[:2] + upright[2:]) / 2,
                *upright[2:] - upright[:2],
                math.radians(degrees) % math.pi,
            )
            _put(rotated, (*_ROTATED_SIDES, "angle"), numbers, keeps_whole=False)
        elif (rotation := _rotation(element)) is not None:
            box = upright
            _put(rotation, ["value"], [degrees], keeps_whole=False)
    elif isinstance(moved.outline, Polygons) and (polygon := element.find("polygon")) is not None:
        old, ring = list(polygon), moved.outline.rings[0]
        is_whole = all(map(_is_whole, old))
        polygon[:] = [Element(f"{axis}{number}") for number in range(1, len(ring) + 1) for axis in "xy"]
        for child, number in zip(polygon, ring.ravel().tolist(), strict=True):
            child.text, child.tail = _spelled(number, is_whole), polygon.text
        polygon[-1].tail = old[-1].tail
    if (sides := element.find("bndbox")) is not None:
        _put_box(sides, box, size)
    if moved.is_cut and (truncated := element.find("truncated")) is not None:
        truncated.text = "1"
    for part in element.findall("part"):
        if (sides := part.find("bndbox")) is not None:
            corners = moved.transform.points(np.reshape(_numbers(sides, _SIDES), (2, 2)))
            _put_box(sides, box := bounds_of(corners.clip(0, size[::-1])), size)
            if (box[:2] == box[2:]).any():
                element.remove(part)
    for point in element.findall("point"):
        _put(point, "xy", xy := moved.transform.points(_numbers(point, "xy")))
        if (xy != xy.clip(0, size[::-1])).any():
            element.remove(point)
    return element


def _put_box(sides: Element, box: Any, size: Size) -> None:
    """Whole numbers leave a box at least a pixel wide, as loaders refuse one that is not."""
    box = list(box)
    if is_whole := all(_is_whole(child) for child in sides if child.tag in _SIDES):
        box = [math.floor(each + 0.5) for each in box]
        for low, side in enumerate(size[::-1]):
            if box[low] == box[low + 2]:
                box[low] = min(box[low], side - 1)
                box[low + 2] = box[low] + 1
    _put(sides, _SIDES, box, is_whole)


def _put(element: Element, tags: Iterable[str], numbers: Iterable[float], keeps_whole: bool = True) -> None:
    children = {child.tag: child for child in element}
    for tag, number in zip(tags, numbers, strict=True):
        children[tag].text = _spelled(number, keeps_whole and _is_whole(children[tag]))


def _is_whole(element: Element) -> bool:
    return (element.text or "").strip().removeprefix("-").isdecimal()


def _spelled(number: float, is_whole: bool) -> str:
    return str(math.floor(number + 0.5) if is_whole else rounded(np.array(float(number))).item())
