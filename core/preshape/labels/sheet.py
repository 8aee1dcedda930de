"""The preview of a dataset: one sheet of its first pictures, with their labels and masks drawn."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from preshape.io.picture import Frame, Picture
from preshape.labels.drawing import class_colours, draw_shapes, draw_title
from preshape.labels.preview import as_backdrop
from preshape.labels.remapping.files import PictureShapes

MOST_PICTURES = 16

_SIDE, _GAP, _TITLE_HEIGHT = 400, 10, 20
_MASK_OPACITY = 110


class Sheet:
    """Takes one picture at a time, and keeps only its thumbnail."""

    def __init__(self, class_names: Mapping[str, str]) -> None:
        """`class_names` are shown in place of YOLO's numbers."""
        self._class_names, self._colours = class_names, class_colours()
        self._cells: list[tuple[str, Image.Image]] = []

    def add(self, name: str, frame: Frame, drawn: PictureShapes | None, mask: Frame | None) -> None:
        scale = _SIDE / max(frame.size)
        height, width = (max(round(side * scale), 1) for side in frame.size)
        canvas = as_backdrop(frame).resize((width, height), Image.Resampling.BICUBIC)
        if mask:
            self._draw_mask(canvas, mask)
        if drawn:
            labels = [self._class_names.get(each, each) for each in drawn.class_names]
            draw_shapes(canvas, drawn.in_pixels(frame.size), scale, labels, self._colours)
        self._cells.append((name, canvas))

    def picture(self) -> Picture:
        columns = math.ceil(math.sqrt(len(self._cells)))
        across = max(_SIDE * 2 // 3, *(cell.width for _, cell in self._cells)) + _GAP
        down = max(cell.height for _, cell in self._cells) + _GAP + _TITLE_HEIGHT
        size = columns * across + _GAP, math.ceil(len(self._cells) / columns) * down + _GAP
        sheet = Image.new("RGB", size, "white")
        for number, (name, cell) in enumerate(self._cells):
            left, top = _GAP + number % columns * across, _GAP + number // columns * down
            draw_title(sheet, (left, top), name)
            sheet.paste(cell, (left, top + _TITLE_HEIGHT))
        return Picture((Frame(np.asarray(sheet), "rgb"),))

    def _draw_mask(self, canvas: Image.Image, mask: Frame) -> None:
        """A colour for each value but 0, which is the background."""
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(mask.size, canvas.size[::-1], strict=True)
        )
        pixels = np.atleast_3d(mask.pixels[rows[:, None], columns])
        pixels = pixels[..., :-1] if mask.has_alpha else pixels
        values, numbers = np.unique(pixels.reshape(-1, pixels.shape[2]), axis=0, return_inverse=True)
        table: list[Any] = [
            (*self._colours[tuple(value)], _MASK_OPACITY if any(value) else 0) for value in values.tolist()
        ]
        overlay = Image.fromarray(np.array(table, np.uint8)[numbers.reshape(pixels.shape[:2])])
        canvas.paste(overlay, mask=overlay)
