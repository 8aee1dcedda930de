"""Draw a preview's boxes: kept ones bold and captioned, suppressed ones faint, coloured by class."""

import colorsys
import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_Area = tuple[int, int, int, int]
_Colour = tuple[int, int, int]
_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_FAINT = 160
_GOLDEN_TURN = 0.381966
"""A step around the colour wheel that keeps any number of hues apart."""
_LONGEST_LABEL = 32
_WIDER_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")
"""Pillow's own font has little beyond ASCII. Linux, macOS and Windows each tend to have one of these."""


def draw_boxes(
    canvas: Image.Image, boxes: NDArray[Any], labels: Sequence[str], kept: int, scores: Sequence[str]
) -> None:
    """The first `kept` boxes are the survivors, best first, and the first of those have `scores`."""
    colours = {label: _colour(number) for number, label in enumerate(dict.fromkeys(labels))}
    draw = ImageDraw.Draw(canvas, "RGBA")
    hairline = max(1, round(max(canvas.size) / 1024))
    corners = boxes.tolist()
    for box, label in zip(corners[kept:], labels[kept:], strict=True):
        draw.rectangle(box, outline=(*colours[label], _FAINT), width=hairline)
    for rank in reversed(range(kept)):  # the best last, so that it lies on top
        draw.rectangle(corners[rank], outline=colours[labels[rank]], width=3 * hairline)
    size = max(13, max(canvas.size) // 70)
    taken: list[_Area] = []
    for box, label, score in zip(corners, labels, scores, strict=False):
        font = _font(size, label.isascii())
        text = f"{_legible(label, font)}{':' if label[-1:].isdigit() else ''} {score}".strip()
        width, height = int(draw.textlength(text, font)) + size // 2, size * 4 // 3
        if area := _free_area(box, width, height, canvas.size, taken):
            taken.append(area)
            draw.rectangle(area, fill=colours[label])
            draw.text((area[0] + size // 4, area[1] + size // 12), text, _ink_on(colours[label]), font)


def _free_area(
    box: _Area, width: int, height: int, canvas: tuple[int, int], taken: list[_Area]
) -> _Area | None:
    """Room for a caption at a left corner of the box, if the better boxes' captions have left any."""
    left, top, _, bottom = box
    if not _meet(box, (0, 0, *canvas)):
        return None
    x = max(0, min(left, canvas[0] - width))
    for y in (top - height, max(top, 0), bottom - height, bottom):
        area = (x, y, x + width, y + height)
        if 0 <= y <= canvas[1] - height and not any(_meet(area, other) for other in taken):
            return area
    return None


def _meet(a: _Area, b: _Area) -> bool:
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
