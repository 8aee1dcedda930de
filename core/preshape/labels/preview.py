"""The preview of NMS: choose an image of the file and a backdrop, and place its boxes on it."""

import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from preshape.errors import Note, Warn, naming_errors, option
from preshape.io.detections import Detections
from preshape.io.detections.formats import could_be_fractions
from preshape.io.kinds import kind_of
from preshape.io.picture import Frame, Picture, convert_color, flatten, read_picture, to_depth
from preshape.labels.drawing import FAR, MOST_CAPTIONS, draw_boxes
from preshape.labels.suppression import Found, Survivors

_SHORTEST, _LONGEST = 512, 2048
"""Bounds on the preview's longer side: captions must be legible, and the file small."""
_BLANK_SIDE, _BLANK_MARGIN = 960, 32


def draw_preview(found: Found, survivors: Survivors, backdrop: str | None, warn: Warn) -> Picture:
    """The survivors in bold, over the boxes that they suppressed or were merged from."""
    images = found.groups.images
    image = _choose_image(found, backdrop, warn) if isinstance(found, Detections) and images.any() else 0
    is_shown = images[survivors.indices] == image
    kept, scores = survivors.indices[is_shown], survivors.scores[is_shown]
    boxes = found.boxes.reshape(-1, 2, 2) if found.oriented is None else found.oriented
    bold = boxes[kept] if survivors.boxes is None else survivors.boxes[is_shown].reshape(boxes[kept].shape)
    unchanged = kept[(bold == boxes[kept]).all(axis=(1, 2))]
    faint = np.setdiff1d(np.flatnonzero(images == image), unchanged)
    corners = np.concatenate([bold, boxes[faint]])
    corners = np.sort(corners, axis=1) if found.oriented is None else corners
    canvas, corners = _on_blank(corners) if backdrop is None else _on_picture(backdrop, corners, warn)
    labels = found.labels([*kept.tolist(), *faint.tolist()])
    captions = [f"{score:.2f}" if abs(score) < 1000 else f"{score:.3g}" for score in scores[:MOST_CAPTIONS]]
    draw_boxes(canvas, np.rint(corners.clip(-FAR, FAR)).astype(int), labels, len(kept), captions)
    return Picture((Frame(np.asarray(canvas), "rgb"),))


def as_backdrop(frame: Frame) -> Image.Image:
    """In opaque RGB of 8 bits. Of measured bands, the first three."""
    if frame.mode == "bands":
        frame = (
            Frame(frame.pixels[..., :3], "rgb")
            if frame.pixels.shape[2] > 2
            else Frame(frame.pixels[..., 0], "gray")
        )
    return Image.fromarray(convert_color(_in_8_bits(flatten(frame)), "rgb").pixels)


def _choose_image(found: Detections, backdrop: str | None, warn: Warn) -> int:
    """The image that the picture's name points to, or else the first."""
    names = found.image_names()
    if backdrop is not None:
        name = os.path.basename(backdrop)
        stem = os.path.splitext(name)[0]
        number = re.search(r"0*([0-9]+)$", stem)  # COCO's 000000000042.jpg is image 42
        for wanted in (name, stem, number and number[1]):
            for image, own in enumerate(names):
                if any(os.path.basename(each) == wanted for each in own):
                    warn(Note(f"the preview shows image {own[0]}, which matches {name}"))
                    return image
    shown = f"the preview shows the first of {len(names):,} images with boxes"
    shown += f" ({names[0][0]})" if names[0] else ""
    if backdrop is None:
        warn(Note(shown))
    else:
        warn(f"{shown}, as no id or file name matches the name of the {option('image')}")
    return 0


def _on_picture(path: str, corners: NDArray[Any], warn: Warn) -> tuple[Image.Image, NDArray[Any]]:
    with naming_errors(path, f"{option('image')} {path}"):
        kind_of(path, ("picture",))
        picture = as_backdrop(read_picture(path).frames[0])
    size = np.array(picture.size)
    if could_be_fractions(corners):
        warn(Note("the preview takes the coordinates as fractions of the picture"))
        corners = corners * size
    if ((corners.min(axis=1) > size) | (corners.max(axis=1) < 0)).any():
        warn(f"some boxes lie outside the {option('image')}: is it the picture they came from, at that size?")
    scale = size.max().clip(_SHORTEST, _LONGEST) / size.max()
    width, height = np.maximum(np.rint(size * scale), 1).astype(int).tolist()
    return picture.resize((width, height), Image.Resampling.BICUBIC), corners * scale


def _in_8_bits(frame: Frame) -> Frame:
    """Deep pictures, thermal or medical, rarely fill their range: stretch it, or they would look black."""
    if frame.pixels.dtype == np.uint8:
        return frame
    values = frame.pixels.astype(np.float32)
    values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    values = (values - values.min()) / (np.ptp(values) or 1)
    return to_depth(Frame(values, frame.mode), 8)


def _on_blank(corners: NDArray[Any]) -> tuple[Image.Image, NDArray[Any]]:
    """A canvas around the boxes, wherever they are and whatever their unit."""
    size = np.array([_BLANK_SIDE, _BLANK_SIDE])
    if corners.size:
        corners = corners / 2 - corners.min(axis=(0, 1)) / 2  # halved, so that no difference overflows
        corners = corners / (corners.max() or 1) * _BLANK_SIDE
        size = np.maximum(np.rint(corners.max(axis=(0, 1))), _BLANK_SIDE // 4).astype(int)
    width, height = (size + 2 * _BLANK_MARGIN).tolist()
    return Image.new("RGB", (width, height), "white"), corners + _BLANK_MARGIN
