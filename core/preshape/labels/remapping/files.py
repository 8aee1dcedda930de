"""The formats that have a file for each picture: YOLO, Pascal VOC and labelme."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from preshape.errors import FileError, PreshapeError, Warn
from preshape.io.detections import JSON_EXTENSIONS
from preshape.io.detections.document import UnknownLayoutError
from preshape.io.detections.images import StatedSize
from preshape.io.detections.reading import open_document
from preshape.io.detections.shapes import MovedShape, Shapes
from preshape.io.json_text import read_json_text
from preshape.io.yolo import Kind, other_format, read_rows, read_yolo
from preshape.labels.remapping.finding import as_labelled
from preshape.labels.remapping.moving import Moved, move_shapes
from preshape.labels.remapping.pictures import Picture, Target
from preshape.paths import STANDARD_OUTPUT, extension_of
from preshape.plans.geometry import Size

Format = Literal["YOLO", "Pascal VOC", "labelme", "JSON"]
"""The last is any layout of detections, COCO among them."""

EXTENSIONS = (*JSON_EXTENSIONS, "txt", "xml")

_YOLO_LINE = re.compile(rb"\s*[^\s\[{]+([ \t]+[-+.\d][-+.,\de]*){3}")
_LABELME_KEYS = [re.compile(rb'"shapes"\s*:\s*\[\s*[]{]'), re.compile(rb'"image(Path|Data|Height)"\s*:')]


class PictureShapes(Protocol):
    """What is drawn on one picture."""

    @property
    def stated_size(self) -> StatedSize | None: ...
    @property
    def class_names(self) -> Sequence[str]: ...
    def in_pixels(self, size: Size) -> Shapes: ...


class PictureFile(PictureShapes, Protocol):
    @property
    def stated_name(self) -> str | None: ...

    def objects(self, moved: Iterable[MovedShape], size: Size) -> list[Any]:
        """Its objects, with new shapes on a picture of this size."""

    def encode(self, objects: Sequence[Any], picture: str, size: Size) -> bytes:
        """The file with these objects, for the picture that lies at this path from it."""


@dataclass(frozen=True)
class MovedFile:
    file: PictureFile
    objects: list[list[Any]]
    """For each target."""
    counts: dict[str, int]


def format_of(path: str, name: str) -> Format:
    """By the extension of its `name`; and for JSON or a pipe, by what it holds."""
    if (extension := extension_of(name)) in ("txt", "xml"):
        return "YOLO" if extension == "txt" else "Pascal VOC"
    with contextlib.suppress(PreshapeError, OSError):
        text = read_json_text(path)
        if b'"shapes"' in text and all(each.search(text) for each in _LABELME_KEYS):
            return "labelme"
        if extension not in JSON_EXTENSIONS and _YOLO_LINE.match(text):
            return "YOLO"
    return "JSON"


def require_same_format(name: str, output: str) -> None:
    kinds = {
        extension if extension in ("txt", "xml") else "" for extension in map(extension_of, (name, output))
    }
    if len(kinds) > 1 and output != STANDARD_OUTPUT and extension_of(name):
        raise FileError(
            "is written back in its own format, so YOLO labels stay .txt, VOC .xml, and JSON JSON"
        )


def holds_labels(path: str) -> bool:
    """False for what tools leave among labels: lists of pictures or of classes, notes and settings.

    A damaged file counts as labels, so that it is reported.
    """
    try:
        if extension_of(path) == "txt":
            first = next(iter(read_rows(path).values()), None)
            return not first or bool(_YOLO_LINE.match(" ".join(first).encode()) or other_format(first))
        if extension_of(path) == "xml":
            with open(path, "rb") as file:
                return b"<annotation" in file.read(4096).replace(b"\0", b"")
        return format_of(path, path) == "labelme" or open_document(path).layout is not None
    except UnknownLayoutError:
        return False
    except (PreshapeError, OSError):
        return True


def read_picture_file(path: str, form: Format, kind: Kind, warn: Warn) -> PictureFile:
    if form == "YOLO":
        return read_yolo(path, kind)
    if form == "labelme":
        from preshape.io.labelme import LabelmeFile

        return LabelmeFile(path)
    from preshape.io.voc import VocFile

    return VocFile(path, warn)


def move_picture_shapes(drawn: PictureShapes, picture: Picture, min_visible: float) -> Moved:
    shapes = drawn.in_pixels(picture.size)
    labelled = as_labelled(picture, drawn.stated_size, shapes)
    return move_shapes(shapes, np.zeros(len(shapes.boxes), np.int64), [labelled], min_visible)


def move_file(file: PictureFile, picture: Picture, min_visible: float) -> MovedFile:
    moved = move_picture_shapes(file, picture, min_visible)
    pairs = zip(moved.by_target(len(picture.targets)), picture.targets, strict=True)
    return MovedFile(file, [file.objects(shapes, target.size) for shapes, target in pairs], moved.counts)


def encode_for(file: PictureFile, objects: Sequence[Any], target: Target, output: str) -> bytes:
    """The text of the file at `output`, or on standard output."""
    try:
        picture = os.path.relpath(target.path, os.path.dirname(output) or ".")
    except ValueError:  # on another drive
        picture = target.path
    return file.encode(objects, picture.replace(os.sep, "/"), target.size)
