"""YOLO's label files: a line for each object, with its class and then fractions of the picture.

detect   class cx cy w h
segment  class x1 y1 x2 y2 x3 y3 ...
obb      class x1 y1 x2 y2 x3 y3 x4 y4
pose     class cx cy w h x1 y1 [v1] x2 y2 [v2] ...

A confidence and a track's id may follow.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from preshape.errors import FileError, option
from preshape.io.detections.columns import codes_of
from preshape.io.detections.formats import bounds_of, to_corners
from preshape.io.detections.grouping import Groups
from preshape.io.detections.shapes import (
    Keypoints,
    MovedShape,
    OrientedBox,
    Outline,
    Points,
    Polygons,
    Shapes,
    are_present,
)
from preshape.io.detections.verbatim import quoted
from preshape.io.kinds import kind_of
from preshape.machine import require_memory
from preshape.plans.geometry import Size

Task = Literal["detect", "segment", "pose", "obb"]
TASKS: tuple[Task, ...] = get_args(Task)
KeypointShape = tuple[int, int]
"""Ultralytics' `kpt_shape`: the number of keypoints, and 2 or 3 numbers for each."""

LOWEST, HIGHEST = -0.5, 1.5
"""Fractions may overhang the picture, but pixels and percentages must not pass for them."""

_MEMORY_PER_BYTE = 30
_ABSENT = "-0.001"
"""Without a visibility, Ultralytics takes a negative keypoint for absent, and allows down to -0.01."""
_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_OTHER_FORMATS = {
    "DOTA": rf"imagesource:.*|gsd:.*|({_NUMBER}\s+){{8}}[^\d\s.+-]\S*(\s+\d)?",
    "KITTI": rf"[^\d\s.+-]\S*(\s+{_NUMBER}){{14,15}}",
    "VisDrone": r"\d+(,\d+){7},?",
    "MOT": rf"\d+, ?-?\d+(, ?{_NUMBER}){{7,8}}",
    "ICDAR": r"(-?\d+, ?){8}\S.*",
}
"""The lines of other label formats that are text too."""


@dataclass(frozen=True)
class Kind:
    """How the lines of a run are read."""

    task: Task = "detect"
    keypoints: KeypointShape | None = None
    is_tracked: bool = False
    """Whether polygons may end with a confidence and an id, which look like one more point."""

    def __str__(self) -> str:
        return f"{self.task}, {'x'.join(map(str, self.keypoints))}" if self.keypoints else self.task


@dataclass(frozen=True)
class YoloFile:
    rows: list[list[str]]
    """The words of each object's line."""
    line_numbers: list[int]
    ends: list[int]
    """Where each line's coordinates end, and its confidence and id begin."""
    shapes: Shapes
    """In fractions. The box of a polygon or an oriented box is its bounds."""
    kind: Kind

    stated_name = stated_size = None

    @property
    def class_names(self) -> list[str]:
        return [row[0] for row in self.rows]

    def in_pixels(self, size: Size) -> Shapes:
        return self.shapes.scaled(np.array(size[::-1]))

    def objects(self, moved: Iterable[MovedShape], size: Size) -> list[Any]:
        return [self.words(each.index, each.box, each.outline, each.keypoints, size) for each in moved]

    def encode(self, objects: Sequence[Any], picture: str, size: Size) -> bytes:
        return "".join(f"{' '.join(words)}\n" for words in objects).encode()

    def words(
        self, index: int, box: Any, outline: Outline | None, pose: Keypoints | None, size: Size = (1, 1)
    ) -> list[str]:
        """An object's line, with a new shape on a picture of this size. The rest keeps its spelling."""
        old, (height, width) = self.rows[index], size
        if isinstance(outline, Polygons):
            words = _spelled((outline.rings[0] / (width, height)).ravel().tolist())
        elif isinstance(outline, OrientedBox):
            words = _spelled(_no_larger_than_picture(outline.corners / (width, height)).ravel().tolist())
        else:
            x1, y1, x2, y2 = box
            words = _spelled(
                [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height]
            )
        if pose:
            has_flags = self.ends[index] == 5 + 3 * len(pose.points)
            for point, is_present in zip((pose.points / (width, height)).tolist(), pose.present, strict=True):
                if is_present:
                    words += [*_spelled(point), *([old[len(words) + 3]] if has_flags else ())]
                else:
                    words += ["0"] * 3 if has_flags else [_ABSENT] * 2
        return [old[0], *words, *old[self.ends[index] :]]


class Predictions:
    """A file whose lines have confidences, for NMS. Overlaps are the same in fractions as in pixels."""

    box_format = "cxcywh"

    def __init__(self, labels_file: YoloFile, by_class: bool) -> None:
        self.labels_file, self.boxes = labels_file, labels_file.shapes.boxes
        pairs = zip(labels_file.rows, labels_file.ends, strict=True)
        self.scores = np.array([float(row[end]) if end < len(row) else np.nan for row, end in pairs])
        if not (is_score := (self.scores >= 0) & (self.scores <= 1)).all():
            raise FileError(
                f"{self.locate(int(is_score.argmin()))} has no confidence from 0 to 1, which NMS needs; "
                "Ultralytics writes it with save_conf=True"
            )
        classes = codes_of([float(name) for name in labels_file.class_names])[0]
        self.groups = Groups(np.zeros_like(classes), classes if by_class else None, [], [], {})
        corners = [each.corners for each in labels_file.shapes.outlines if isinstance(each, OrientedBox)]
        self.oriented = np.array(corners) if corners else None

    def locate(self, index: int) -> str:
        return f"line {self.labels_file.line_numbers[index]}"

    def labels(self, indices: Sequence[int]) -> list[str]:
        return [self.labels_file.rows[index][0] for index in indices]

    def with_score(self, index: int, score: object) -> list[str]:
        row, end = self.labels_file.rows[index], self.labels_file.ends[index]
        return [*row[:end], str(score), *row[end + 1 :]]


def read_rows(path: str) -> dict[int, list[str]]:
    """The words of each line that has any, by its number."""
    with open(path, "rb") as file:
        data = file.read()
    if not data.isascii() or b"git-lfs" in data:
        kind_of(data, ("JSON",))  # names any other format
    require_memory(len(data) * _MEMORY_PER_BYTE, "reading these labels")
    lines = data.decode(json.detect_encoding(data), "replace").splitlines()
    return {number: words for number, line in enumerate(lines, start=1) if (words := line.split())}


def other_format(words: Sequence[str]) -> str | None:
    """The name of the label format that this line is in, if it is a known one but not YOLO."""
    line = " ".join(words)
    return next((name for name, form in _OTHER_FORMATS.items() if re.fullmatch(form, line, re.I)), None)


def read_yolo(path: str, kind: Kind) -> YoloFile:
    rows = read_rows(path)
    values = {number: _numbers(number, words) for number, words in rows.items()}
    ends = [_end_of_shape(number, row, kind) for number, row in values.items()]
    boxes = np.empty((len(rows), 4))
    outlines: list[Outline | None] = [None] * len(rows)
    keypoints: list[Keypoints | None] = [None] * len(rows)
    rings = {}
    for index, ((number, row), end) in enumerate(zip(values.items(), ends, strict=True)):
        boxes[index] = _fractions(number, row[1:5])
        if kind.keypoints:
            keypoints[index] = _read_pose(number, row[5:end], kind.keypoints)
        elif end > 5:
            rings[index] = ring = np.reshape(_fractions(number, row[1:end]), (-1, 2))
            outlines[index] = OrientedBox(ring) if kind.task == "obb" else Polygons([ring], is_single=True)
        if outlines[index] is None and min(row[3:5]) < 0:
            raise FileError(f"line {number} has a negative width or height")
    boxes = to_corners(boxes, "cxcywh")
    for index, ring in rings.items():
        boxes[index] = bounds_of(ring)
    if kind.task == "segment" and not kind.is_tracked and len({len(row) % 2 for row in values.values()}) > 1:
        number, row = next(pair for pair in values.items() if len(pair[1]) % 2 == 0)
        raise FileError(
            f"line {number} has {len(row)} numbers, as if the last were a confidence, unlike other lines"
        )
    return YoloFile(list(rows.values()), list(rows), ends, Shapes(boxes, outlines, keypoints), kind)


def _numbers(number: int, words: list[str]) -> list[float]:
    row = []
    for word in words:
        try:
            row.append(float(word))
        except ValueError:
            if name := other_format(words):
                raise FileError(
                    f"holds {name} labels, which preshape cannot read; convert them to YOLO or COCO"
                ) from None
            advice = "; numbers take a decimal point, and spaces between them" if "," in word else ""
            raise FileError(f"line {number} has {quoted(word)}, not a number{advice}") from None
    if len(row) < 5:
        raise FileError(
            f"line {number} has {len(row)} of the 5 numbers of a label: class, x, y, width, height"
        )
    if not row[0].is_integer():
        raise FileError(f"line {number} starts with {quoted(words[0])}, not the number of a class")
    return row


def _end_of_shape(number: int, row: list[float], kind: Kind) -> int:
    if kind.task == "segment":
        return len(row) - (
            1 if len(row) % 2 == 0 else 2 * (kind.is_tracked and len(row) > 5 and row[-1] % 1 == 0)
        )
    count, width = kind.keypoints or (0, 0)
    end = 9 if kind.task == "obb" else 5 + count * width
    if len(row) in (end, end + 1) or (len(row) == end + 2 and row[-1] % 1 == 0):
        return end
    shape = (
        "an oriented box"
        if kind.task == "obb"
        else f"a box with {count}x{width} keypoints"
        if count
        else "a box"
    )
    raise FileError(
        f"line {number} has {len(row)} numbers, and {shape} takes {end}, then perhaps a confidence and "
        f"an id; give another {option('keypoints' if count else 'task')}"
    )


def _fractions(number: int, values: list[float]) -> list[float]:
    for value in values:
        if not LOWEST <= value <= HIGHEST:
            raise FileError(
                f"line {number} has the coordinate {value:g}, not a fraction of the picture from 0 to 1"
            )
    return values


def _read_pose(number: int, values: list[float], shape: KeypointShape) -> Keypoints:
    columns = np.reshape(values, shape)
    points = columns[:, :2]
    if shape[1] == 3:
        present = are_present(points, np.nan_to_num(columns[:, 2]))
    else:
        present = np.any(points, axis=1) & np.all(points >= 0, axis=1)
    _fractions(number, points[present].ravel().tolist())
    return Keypoints(np.where(present[:, None], points, 0), present)


def _no_larger_than_picture(corners: Points) -> Points:
    """Ultralytics lets corners overhang, but drops a picture with a box that spans more than all of it."""
    if np.ptp(corners, axis=0).max() <= 1:
        return corners
    centre, signs = corners.mean(axis=0), np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    sides = signs.T @ corners / 2
    # Of the ways to shorten the two sides, the one that keeps the most area.
    first = np.linspace(0, 1, 257)[1:]
    room = 1 - np.outer(first, abs(sides[0]))
    second = (room / np.maximum(abs(sides[1]), 1e-12)).min(axis=1).clip(None, 1)
    best = (first * second).argmax()
    return np.asarray(centre + signs * (first[best], second[best]) @ sides / 2)


def _spelled(numbers: list[float]) -> list[str]:
    return [f"{number:z.9f}".rstrip("0").rstrip(".") for number in numbers]
