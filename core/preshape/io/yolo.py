"""YOLO's label files: a line for each object, with its class and then fractions of the picture.

class cx cy w h [confidence]
class x1 y1 x2 y2 x3 y3 ... [confidence]
class cx cy w h x1 y1 [v1] x2 y2 [v2] ... [confidence]
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, Warn, option
from preshape.io.detections.formats import from_corners, rounded, to_corners
from preshape.io.detections.shapes import Keypoints, Outline, Polygons
from preshape.io.detections.verbatim import quoted
from preshape.io.kinds import kind_of
from preshape.machine import require_memory

KeypointShape = tuple[int, int]
"""Ultralytics' `kpt_shape`: the number of keypoints, and 2 or 3 numbers for each."""

_MEMORY_PER_BYTE = 30
_LOWEST, _HIGHEST = -0.5, 1.5
"""Fractions may overhang the picture, but pixels and percentages must not pass for them."""
_COCO_POSE_LENGTHS = (5 + 17 * 3, 6 + 17 * 3)
_FEWEST_FLAGS_BY_DESIGN = 4
"""A cut polygon has some coordinates of 0 and 1, but hardly in so many places of a pose's flags."""
_ABSENT = "-0.001"
"""Without a visibility, Ultralytics takes a negative keypoint for absent, and allows down to -0.01."""


@dataclass(frozen=True)
class Labels:
    rows: list[list[str]]
    """The words of each object's line."""
    boxes: NDArray[np.float64]
    """(N, 4): x1, y1, x2, y2. A polygon's box is its bounds."""
    outlines: list[Outline | None]
    keypoints: list[Keypoints | None]
    keypoint_shape: KeypointShape | None

    def lines(
        self,
        indices: Sequence[int],
        boxes: NDArray[np.float64],
        outlines: Sequence[Outline | None],
        keypoints: Sequence[Keypoints | None],
    ) -> list[str]:
        """The lines of these objects with new shapes. Classes and confidences keep their spelling."""
        lines = []
        numbers = rounded(from_corners(boxes, "cxcywh")).tolist()
        for index, box, outline, pose in zip(indices, numbers, outlines, keypoints, strict=True):
            old = self.rows[index]
            if isinstance(outline, Polygons):
                words = [*_spelled(rounded(outline.rings[0]).ravel().tolist()), *old[-1:][: 1 - len(old) % 2]]
            else:
                words = [*_spelled(box), *(self._pose_words(pose, old) if pose else ())]
                words += old[1 + len(words) :]
            lines.append(f"{old[0]} {' '.join(words)}\n")
        return lines

    def _pose_words(self, pose: Keypoints, old: list[str]) -> list[str]:
        has_flags = self.keypoint_shape is not None and self.keypoint_shape[1] == 3
        words: list[str] = []
        for point, is_present in zip(rounded(pose.points).tolist(), pose.present, strict=True):
            if is_present:
                words += [*_spelled(point), *([old[len(words) + 7]] if has_flags else ())]
            else:
                words += ["0"] * 3 if has_flags else [_ABSENT] * 2
        return words


def read_labels(path: str, warn: Warn, keypoint_shape: KeypointShape | None = None) -> Labels:
    """Without `keypoint_shape`, long lines are polygons, unless visibility flags show them to be poses."""
    with open(path, "rb") as file:
        data = file.read()
    kind_of(data, ("JSON",))  # names any other format
    require_memory(len(data) * _MEMORY_PER_BYTE, "reading these labels")
    lines = data.decode(json.detect_encoding(data), "replace").splitlines()
    rows = {number: words for number, line in enumerate(lines, start=1) if (words := line.split())}
    values = {number: _numbers(number, words) for number, words in rows.items()}
    keypoint_shape = keypoint_shape or _evident_keypoints(list(values.values()), warn)
    boxes = np.empty((len(rows), 4))
    outlines: list[Outline | None] = [None] * len(rows)
    keypoints: list[Keypoints | None] = [None] * len(rows)
    for index, (number, row) in enumerate(values.items()):
        if keypoint_shape:
            keypoints[index] = _read_pose(number, row, keypoint_shape)
        elif len(row) > 6:
            ring = np.reshape(_fractions(number, row[1 : len(row) - 1 + len(row) % 2]), (-1, 2))
            outlines[index] = Polygons([ring], is_single=True)
        boxes[index] = _fractions(number, row[1:5])
        if outlines[index] is None and min(row[3:5]) < 0:
            raise FileError(f"line {number} has a negative width or height")
    boxes = to_corners(boxes, "cxcywh")
    for index, outline in enumerate(outlines):
        if isinstance(outline, Polygons):
            boxes[index] = *outline.rings[0].min(axis=0), *outline.rings[0].max(axis=0)
    if not keypoint_shape and len({len(row) % 2 for row in values.values()}) > 1:
        number, row = next(pair for pair in values.items() if len(pair[1]) % 2 == 0)
        raise FileError(
            f"line {number} has {len(row)} numbers, as if the last were a confidence, unlike other lines"
        )
    return Labels(list(rows.values()), boxes, outlines, keypoints, keypoint_shape)


def _numbers(number: int, words: list[str]) -> list[float]:
    row = []
    for word in words:
        try:
            row.append(float(word))
        except ValueError:
            advice = "; numbers take a decimal point, and spaces between them" if "," in word else ""
            raise FileError(f"line {number} has {quoted(word)}, not a number{advice}") from None
    if len(row) < 5:
        raise FileError(
            f"line {number} has {len(row)} of the 5 numbers of a label: class, x, y, width, height"
        )
    if not row[0].is_integer():
        raise FileError(f"line {number} starts with {quoted(words[0])}, not the number of a class")
    return row


def _fractions(number: int, values: list[float]) -> list[float]:
    for value in values:
        if not _LOWEST <= value <= _HIGHEST:
            raise FileError(
                f"line {number} has the coordinate {value:g}, not a fraction of the picture from 0 to 1"
            )
    return values


def _read_pose(number: int, row: list[float], shape: KeypointShape) -> Keypoints:
    count, width = shape
    if len(row) - 5 - count * width not in (0, 1):
        raise FileError(
            f"line {number} has {len(row)} numbers, "
            f"and a box with {count}x{width} {option('keypoints')} takes "
            f"{5 + count * width}"
        )
    columns = np.reshape(row[5 : 5 + count * width], shape)
    points = columns[:, :2]
    present = columns[:, 2] != 0 if width == 3 else np.any(points, axis=1) & np.all(points >= 0, axis=1)
    _fractions(number, points[present].ravel().tolist())
    return Keypoints(np.where(present[:, None], points, 0), present)


def _evident_keypoints(rows: list[list[float]], warn: Warn) -> KeypointShape | None:
    if len(lengths := set(map(len, rows))) != 1 or (length := lengths.pop()) < 8:
        return None
    flags = [flag for row in rows for flag in row[7::3]]
    if length % 3 == 2 and {*flags} <= {0, 1, 2}:
        count = (length - 5) // 3
        if 2 in flags or count >= _FEWEST_FLAGS_BY_DESIGN:
            return count, 3
    if length in _COCO_POSE_LENGTHS and (len(rows) > 1 or length % 2 == 0):
        warn(
            "the lines were read as polygons; if they are poses of 17 points, "
            f"give {option('keypoints', '17x3')}"
        )
    return None


def _spelled(numbers: list[float]) -> list[str]:
    return [f"{number:.9f}".rstrip("0").rstrip(".") for number in numbers]
