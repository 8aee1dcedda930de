"""Ultralytics: it reads and resizes with OpenCV, and rounds the sides of its letterbox in float64.

The heads are those of its exported detectors.
"""

import dataclasses

import numpy as np

from preshape.frameworks import opencv
from preshape.frameworks.heads import Candidates, Floats, Head, Misfit, Raw, corners
from preshape.frameworks.rows import Fit, Limits
from preshape.plans.geometry import Size


def _letterbox(source: Size, limits: Limits) -> Size:
    ratio = min(limits.size[0] / source[0], limits.size[1] / source[1])
    return max(round(source[0] * ratio), 1), max(round(source[1] * ratio), 1)


FITS = {"ultralytics": Fit(_letterbox)}
# It leaves AVIF to Pillow's `exif_transpose`.
READER = dataclasses.replace(opencv.READER, always_turns=("AVIF",), feeds_a_model=True)

_MOST_DETECTIONS = 300
_SCORES = (-0.05, 1.05)
"""A quantised model's stray a little from 0 to 1."""


def _yolo(raw: Raw) -> Candidates:
    (columns,) = raw.arrays
    stop = _classes_stop(columns.shape[::-1], 4, raw.extra)
    if (best := raw.column_maxima(columns[4:stop], raw.threshold, _SCORES)) is None:
        raise _no_scores(columns[4:stop])
    boxes, extras = (part.take(best.columns, axis=1).T for part in (columns[:4], columns[stop:]))
    return Candidates(corners(boxes), best.values, best.rows, extras)


def _yolov5(raw: Raw) -> Candidates:
    (anchors,) = raw.arrays
    stop = _classes_stop(anchors.shape, 5, raw.extra)
    if (len(anchors), stop) == (_MOST_DETECTIONS, 6) and not (anchors[:, 5] != anchors[:, 5].round()).any():
        raise Misfit("its class scores are whole numbers")
    rows = anchors[_checked(anchors[:, 4]) > raw.threshold]
    products = _checked(rows[:, 5:stop]) * rows[:, 4:5]
    found = np.flatnonzero((best := products.max(axis=1)) > raw.threshold)
    return Candidates(corners(rows[found]), best[found], products[found].argmax(axis=1), rows[found, stop:])


def _end_to_end(raw: Raw) -> Candidates:
    (detections,) = raw.arrays
    if detections.shape[1] != 6 + raw.extra:
        raise Misfit(f"a detection has {detections.shape[1]:,} values, not {6 + raw.extra}")
    rows = detections[_checked(detections[:, 4]) > raw.threshold]
    if not ((classes := rows[:, 5]) == classes.clip(0, 2**24).round()).all():
        raise Misfit("its classes are not whole numbers")
    return Candidates(rows[:, :4], rows[:, 4], classes.astype(np.int64), rows[:, 6:])


def _classes_stop(shape: tuple[int, ...], start: int, extra: int) -> int:
    """Where an anchor's class scores end."""
    anchors, values = shape
    if values >= max(_MOST_DETECTIONS, 5 * anchors):  # even thousands of classes have more anchors than that
        raise Misfit(f"it would have {values:,} values for each of only {anchors:,} anchors")
    if values <= start + extra:
        raise Misfit(f"an anchor has {values} values, and needs at least {start + extra + 1}")
    return values - extra


def are_scores(values: Floats) -> bool:
    return bool(_SCORES[0] <= values.min(initial=0) and values.max(initial=0) <= _SCORES[1])


def _checked(scores: Floats) -> Floats:
    if not are_scores(scores):
        raise _no_scores(scores)
    return scores


def _no_scores(values: Floats) -> Misfit:
    """Coordinates, angles and coefficients show by their range that they are none."""
    return Misfit(f"a score is {values.flat[abs(values - 0.5).argmax()]:.4g}, outside 0 to 1")


HEADS = {
    "yolo": Head("(B, 4 + classes + extra, N)", _yolo, 0.25, 0.7, _MOST_DETECTIONS),
    "yolo-end2end": Head("(B, N, 6 + extra)", _end_to_end, 0.25, None, _MOST_DETECTIONS),
    "yolov5": Head("(B, N, 5 + classes + extra)", _yolov5, 0.25, 0.45, _MOST_DETECTIONS),
}
MOST_CANDIDATES = 30_000
"""Only the best go into NMS."""
CLASS_SPACING = 7680
"""NMS sees each box moved by its class times this. That rounds the corners, and so decides close overlaps."""
