"""Draw boxes and other shapes on a picture, coloured by class, with captions where there is room."""

import colorsys
import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from preshape.io.detections.formats import bounds_of
from preshape.io.detections.shapes import Mask, OrientedBox, Polygons, Polylines, Shapes
from preshape.labels.masks import strips_of

_Area = tuple[int, int, int, int]
_Colour = tuple[int, int, int]
_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

FAR = 20_000
"""Off any canvas, but quick for Pillow to draw to."""

_FAINT, _TINT = 160, 90
MOST_CAPTIONS = 200
_GOLDEN_TURN = 0.381966
"""A step around the colour wheel that keeps any number of hues apart."""
_LONGEST_LABEL = 32
_WIDER_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")
"""Pillow's own font has little beyond ASCII. Linux, macOS and Windows each tend to have one of these."""


def class_colours() -> Mapping[Any, _Colour]:
    """Gives each class a colour of its own when it is first asked for."""
    return defaultdict(map(_colour, itertools.count()).__next__)


def draw_boxes(
    canvas: Image.Image, boxes: NDArray[Any], labels: Sequence[str], kept: int, scores: Sequence[str]
) -> None:
    """`boxes` is (N, 2, 2), or (N, 4, 2) if they are oriented.

    The first `kept` are the survivors, best first, and the first of those have `scores`.
    """
    colours, draw = class_colours(), ImageDraw.Draw(canvas, "RGBA")
    hairline = max(1, round(max(canvas.size) / 1024))
    inks = [colours[label] for label in labels]
    for rank in (*range(kept, len(boxes)), *reversed(range(kept))):  # the best last, so that it lies on top
        ink, width = (inks[rank], 3 * hairline) if rank < kept else ((*inks[rank], _FAINT), hairline)
        if boxes.shape[1] == 2:
            draw.rectangle(boxes[rank].ravel().tolist(), outline=ink, width=width)
        else:
            _draw_ring(draw, boxes[rank], ink, width)
    suffixes = [f"{':' * label[-1:].isdigit()} {score}" for label, score in zip(labels, scores, strict=False)]
    draw_captions(canvas, zip(bounds_of(boxes).tolist(), labels, suffixes, inks, strict=False))


def draw_shapes(
    canvas: Image.Image, shapes: Shapes, scale: float, labels: Sequence[str], colours: Mapping[Any, _Colour]
) -> None:
    """A picture's labels, on a canvas that is `scale` times its size."""

    def placed(points: Any) -> NDArray[Any]:
        return np.asarray(points * scale - 0.5).clip(-FAR, FAR)

    draw, inks, areas = ImageDraw.Draw(canvas, "RGBA"), [colours[label] for label in labels], []
    for index, ink in enumerate(inks):
        outline = shapes.outlines[index] if shapes.outlines else None
        box = np.rint(shapes.boxes[index] * scale).clip(-FAR, FAR).astype(int).tolist()
        if isinstance(outline, Mask):
            _tint(canvas, outline, ink)
        for ring in outline.rings if isinstance(outline, Polygons) else ():
            if len(ring) > 1:
                draw.polygon(placed(ring).ravel().tolist(), (*ink, _TINT))
                _draw_ring(draw, placed(ring), ink, 1)
        for part in outline.parts if isinstance(outline, Polylines) else ():
            draw.line(placed(part).ravel().tolist(), ink, 2)
        if isinstance(outline, OrientedBox):
            _draw_ring(draw, placed(outline.corners), ink, 2)
        if isinstance(outline, OrientedBox | Polylines):  # its caption goes by its top point in view
            points = outline.corners if isinstance(outline, OrientedBox) else np.concatenate(outline.parts)
            points = placed(points).clip(0, np.subtract(canvas.size, 1)).astype(int)
            box = points[points[:, 1].argmin()].tolist() * 2
        else:
            corners = [box[0], box[1], max(box[0], box[2] - 1), max(box[1], box[3] - 1)]
            draw.rectangle(corners, outline=ink, width=1 if outline else 2)
        pose = shapes.keypoints[index] if shapes.keypoints else None
        dots = pose.points[pose.present] if pose else shapes.boxes[index : index + 1, :2]
        for centre in placed(dots).tolist() if pose or (not outline and box[:2] == box[2:]) else ():
            draw.circle(centre, 3, ink, "white")
        areas.append((box[0], box[1], box[2] + 1, box[3] + 1))
    draw_captions(canvas, zip(areas[:MOST_CAPTIONS], labels, itertools.repeat(""), inks))


def draw_captions(canvas: Image.Image, captions: Iterable[tuple[_Area, str, str, _Colour]]) -> None:
    """Each is a box, a label, what follows that and a colour. Earlier ones get room first."""
    draw, size, taken = ImageDraw.Draw(canvas), max(13, max(canvas.size) // 70), list[_Area]()
    for box, label, suffix, colour in captions:
        font = _font(size, label.isascii())
        text = f"{_legible(label, font)}{suffix}".strip()
        width, height = int(draw.textlength(text, font)) + size // 2, size * 4 // 3
        if text and (area := _free_area(box, width, height, canvas.size, taken)):
            taken.append(area)
            draw.rectangle(area, fill=colour)
            draw.text((area[0] + size // 4, area[1] + size // 12), text, _ink_on(colour), font)


def draw_title(canvas: Image.Image, corner: tuple[int, int], name: str) -> None:
    """The end of a name, which tells tiles apart."""
    font = _font(13, name.isascii())
    short = name if len(name) <= _LONGEST_LABEL else f"...{name[3 - _LONGEST_LABEL :]}"
    ImageDraw.Draw(canvas).text(corner, _legible(short, font), "black", font)


def _draw_ring(draw: ImageDraw.ImageDraw, ring: NDArray[Any], ink: tuple[int, ...], width: int) -> None:
    draw.line(np.concatenate([ring, ring[:2]]).ravel().tolist(), ink, width, "curve")


def _tint(canvas: Image.Image, mask: Mask, ink: _Colour) -> None:
    draw = ImageDraw.Draw(cover := Image.new("L", canvas.size))
    for left, top, right, bottom in (strips_of(mask) * (canvas.height / mask.size[0])).tolist():
        draw.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), _TINT)
    canvas.paste(ink, mask=cover)


def _free_area(
    box: _Area, width: int, height: int, canvas: tuple[int, int], taken: list[_Area]
) -> _Area | None:
    """Room for a caption at a left corner of the box, if the better boxes' captions have left any."""
    left, top, _, bottom = box
    if not _intersect(box, (0, 0, *canvas)):
        return None
    x = max(0, min(left, canvas[0] - width))
    for y in (top - height, max(top, 0), bottom - height, bottom):
        area = (x, y, x + width, y + height)
        if 0 <= y <= canvas[1] - height and not any(_intersect(area, other) for other in taken):
            return area
    return None


def _intersect(a: _Area, b: _Area) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _colour(number: int) -> _Colour:
    hue, brightness = (0.58 - number * _GOLDEN_TURN) % 1, (0.95, 0.95, 0.75)[number // 4 % 3]
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb(hue, 0.95, brightness))
    return red, green, blue


def _ink_on(colour: _Colour) -> str:
    red, green, blue = colour
    return "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else "white"


@functools.cache
def _font(size: int, is_ascii: bool) -> _Font:
    for name in () if is_ascii else _WIDER_FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _legible(label: str, font: _Font) -> str:
    """One short line. A character that the font lacks is spelled out, as empty squares all look alike."""
    absent = bytes(font.getmask("\uffff"))
    text = "".join(
        char if char.isprintable() and bytes(font.getmask(char)) != absent else ascii(char)[1:-1]
        for char in label[: _LONGEST_LABEL + 1]
    )
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}..."
