"""Ultralytics: it reads and resizes with OpenCV, and rounds the sides of its letterbox in float64.

The heads are those of its exported detectors.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from preshape.frameworks import opencv
from preshape.frameworks.heads import Candidates, Floats, Head, Misfit, corners
from preshape.frameworks.rows import Fit, Limits
from preshape.plans.geometry import Size


def _letterbox(source: Size, limits: Limits) -> Size:
    ratio = min(limits.size[0] / source[0], limits.size[1] / source[1])
    return max(round(source[0] * ratio), 1), max(round(source[1] * ratio), 1)


FITS = {"ultralytics": Fit(_letterbox)}
# It leaves AVIF to Pillow's `exif_transpose`.
READER = dataclasses.replace(opencv.READER, always_turns=("AVIF",), feeds_a_model=True)

_MOST_DETECTIONS = 300
_SCORE_SLACK = 0.05
"""How far a quantised model's scores may stray from 0 to 1."""


def _yolo(arrays: Sequence[Floats], extra: int, threshold: float) -> Candidates:
    (columns,) = arrays
    stop = _classes_stop(columns.T, 4, extra)
    best = columns[4:stop].max(axis=0)
    found = np.flatnonzero(best > threshold)
    rows = columns.take(found, axis=1).T
    _require_scores(best, rows[:, 4:stop])
    return Candidates(corners(rows), best[found], rows[:, 4:stop].argmax(axis=1), rows[:, stop:])


def _yolov5(arrays: Sequence[Floats], extra: int, threshold: float) -> Candidates:
    (anchors,) = arrays
    stop = _classes_stop(anchors, 5, extra)
    if (len(anchors), stop) == (_MOST_DETECTIONS, 6) and not (anchors[:, 5] % 1).any():
        raise Misfit("its class scores are whole numbers")
    rows = anchors[anchors[:, 4] > threshold]
    _require_scores(anchors[:, 4], rows[:, 5:stop])
    products = rows[:, 5:stop] * rows[:, 4:5]
    found = np.flatnonzero((best := products.max(axis=1)) > threshold)
    return Candidates(corners(rows[found]), best[found], products[found].argmax(axis=1), rows[found, stop:])


def _end_to_end(arrays: Sequence[Floats], extra: int, threshold: float) -> Candidates:
    (detections,) = arrays
    if detections.shape[1] != 6 + extra:
        raise Misfit(f"a detection has {detections.shape[1]:,} values, not {6 + extra}")
    rows = detections[detections[:, 4] > threshold]
    _require_scores(detections[:, 4], detections[:, 4])
    if not (np.isfinite(classes := rows[:, 5]).all() and (classes == np.rint(abs(classes))).all()):
        raise Misfit("its classes are not whole numbers")
    return Candidates(rows[:, :4], rows[:, 4], classes.astype(np.int64), rows[:, 6:])


def _classes_stop(anchors: Floats, start: int, extra: int) -> int:
    """Where an anchor's class scores end."""
    count, values = anchors.shape
    if values >= max(_MOST_DETECTIONS, 5 * count):  # even thousands of classes have more anchors than that
        raise Misfit(f"it would have {values:,} values for each of only {count:,} anchors")
    if values <= start + extra:
        raise Misfit(f"an anchor has {values} values, and needs at least {start + extra + 1}")
    return values - extra


def _require_scores(every_best: Floats, of_candidates: Floats) -> None:
    """Coordinates, angles and coefficients show by their range that they are no scores."""
    for value in (every_best.max(initial=0), of_candidates.max(initial=0), of_candidates.min(initial=0)):
        if not -_SCORE_SLACK <= value <= 1 + _SCORE_SLACK:
            raise Misfit(f"a score is {value:.4g}, outside 0 to 1")


HEADS = {
    "yolo": Head("(B, 4 + classes + extra, N)", _yolo, 0.25, 0.7, _MOST_DETECTIONS),
    "yolo-end2end": Head("(B, N, 6 + extra)", _end_to_end, 0.25, None, _MOST_DETECTIONS),
    "yolov5": Head("(B, N, 5 + classes + extra)", _yolov5, 0.25, 0.45, _MOST_DETECTIONS),
}
MOST_CANDIDATES = 30_000
"""Only the best go into NMS."""
CLASS_SPACING = np.float32(7680)
"""NMS sees each box moved by its class times this. That rounds the corners, and so decides close overlaps."""
