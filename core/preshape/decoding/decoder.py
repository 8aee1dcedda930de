"""`decode`."""

import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend, beside, load_backend
from preshape.decoding.masks import MaskMaker, Patch
from preshape.decoding.outputs import (
    Outputs,
    as_floats,
    find_candidates,
    listed,
    misfit_error,
    on_host,
    select,
)
from preshape.errors import ArgumentError, Warn, option, warn_caller
from preshape.frameworks.heads import Candidates, Misfit
from preshape.frameworks.rules import HEADS
from preshape.frameworks.ultralytics import CLASS_SPACING, MOST_CANDIDATES
from preshape.machine import require_array
from preshape.ops.arguments import choice, real_number, whole_number, whole_pair
from preshape.plans.geometry import Size
from preshape.plans.suppression import plan_suppression
from preshape.transform import Transform


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one picture, best first, in the source's pixels and clipped to them.

    boxes: (N, 4), xyxy.
    scores, classes: (N,).
    masks: (N, height, width).
    keypoints: (N, points, 2), or 3 with each point's confidence.
    """

    boxes: NDArray[np.float64]
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    masks: NDArray[np.bool_] | None = None
    keypoints: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.scores)


def decode(
    outputs: Any,
    transforms: Iterable[Transform],
    *,
    head: str,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_output_size: int | None = None,
    keypoints: tuple[int, int] | None = None,
    device: str = "cpu",
) -> list[Detections]:
    """Read a detector's raw outputs as its own framework would.

    outputs: one batched array or tensor, the list that `session.run` gives, or a mapping of them.
    transforms: `recipe.transform((height, width))` for each picture of the batch.
    head: how the outputs are read, with the defaults of the next three parameters.

        "yolo"          (B, 4 + classes + extra, N)                 0.25  0.7   300
        "yolo-end2end"  (B, N, 6 + extra)                           0.25  none  300
        "yolov5"        (B, N, 5 + classes + extra)                 0.25  0.45  300
        "detr"          logits (B, Q, classes + 1), boxes (B, Q, 4) 0.5   none  all
        "rt-detr"       logits (B, Q, classes), boxes (B, Q, 4)     0.5   none  all

        With YOLO's, a second array of prototypes, (B, extra, height, width), gives masks.
    score_threshold: a detection must score above this.
    iou_threshold: NMS drops a box that overlaps a better one of its class by more.
    max_output_size: the most detections of one picture.
    keypoints: for a pose model, (points, values of each), such as (17, 3).
    device: where NMS runs. "cuda" also takes outputs on the GPU. The results are NumPy arrays.

    Returns a `Detections` for each picture. Raises `ValueError` for outputs that do not fit the head.

    >>> halved = Transform((100, 200), (64, 100), (0.5, 0.5), (0, 7))
    >>> (found,) = decode(np.array([[[10, 17, 30, 27, 0.9, 2]]]), [halved], head="yolo-end2end")
    >>> found.boxes.tolist(), found.classes.tolist()
    ([[20.0, 20.0, 60.0, 40.0]], [2])
    """
    decoder = Decoder(head, score_threshold, iou_threshold, max_output_size, keypoints, warn_caller)
    given: list[Any] = list(transforms) if isinstance(transforms, Iterable) else [None]
    if not all(isinstance(each, Transform) for each in given):
        raise ArgumentError(
            f"{option('transforms')} must be a list with recipe.transform(size) for each picture, "
            f"not {reprlib.repr(transforms)}"
        )
    return [
        found if patches is None else replace(found, masks=_whole_masks(patches, transform.source_size))
        for transform, (found, patches) in zip(given, decoder(outputs, given, device), strict=True)
    ]


class Decoder:
    """The checked options of `decode`."""

    def __init__(
        self,
        head: str,
        score_threshold: float | None,
        iou_threshold: float | None,
        max_output_size: int | None,
        keypoints: tuple[int, int] | None,
        warn: Warn,
    ) -> None:
        self._name = choice(head, "head", HEADS)
        self._head = rule = HEADS[head]
        self._least_score = _fraction(score_threshold, "score_threshold", rule.score_threshold)
        self._limit = rule.max_output_size or sys.maxsize
        if max_output_size is not None:
            self._limit = whole_number(max_output_size, "max_output_size", 0)
        overlap = _fraction(iou_threshold, "iou_threshold", rule.iou_threshold or 0)
        self._suppression = None
        if rule.iou_threshold is not None:
            limit = min(self._limit, MOST_CANDIDATES)
            self._suppression = plan_suppression(overlap, 0, limit, "iou", "torch", "float32")
        elif iou_threshold is not None:
            warn(f"the head {head} has no NMS, so {option('iou_threshold')} has no effect")
        self._keypoints = (
            None if keypoints is None else whole_pair(keypoints, "keypoints", 1, "such as (17, 3)")
        )
        if self._keypoints and self._keypoints[1] not in (2, 3):
            raise ArgumentError(f"{option('keypoints')} have 2 or 3 values each, not {self._keypoints[1]}")
        if self._keypoints and rule.has_queries:
            raise ArgumentError(f"the head {head} gives no {option('keypoints')}")

    def __call__(
        self, outputs: Any, transforms: Sequence[Transform], device: str
    ) -> Iterator[tuple[Detections, list[Patch] | None]]:
        """Each picture's detections, with their masks apart and only within their boxes."""
        backend, given = load_backend(device), listed(outputs)
        arrays = [on_host(each, backend) for each in given]
        try:
            selected = select(arrays, self._head, self._keypoints)
            # All are read first: outputs of another head are the likelier cause of a wrong count.
            batch = [
                find_candidates(selected, index, self._head, self._keypoints, self._least_score, backend)
                for index in range(len(selected.arrays[0]))
            ]
        except Misfit as reason:
            raise misfit_error(arrays, self._name, self._keypoints, reason) from None
        if len(batch) != len(transforms):
            raise ArgumentError(
                f"the outputs are a batch of {len(batch):,}, and there are {len(transforms):,} transforms; "
                "give one for each picture"
            )
        for index, (found, transform) in enumerate(zip(batch, transforms, strict=True)):
            with beside(device, given):
                kept = self._best(found, transform, backend)
            yield self._on_source(found, kept, transform, selected, index)

    def _best(self, found: Candidates, transform: Transform, backend: Backend) -> NDArray[Any]:
        """The indices of those that are kept, best first."""
        scores, groups = found.scores, None
        if self._suppression is None or not len(scores):
            return np.argsort(-scores, kind="stable")[: self._limit]
        if len(scores) > MOST_CANDIDATES:
            scores = scores.copy()
            scores[np.argsort(-scores, kind="stable")[MOST_CANDIDATES:]] = 0
        boxes = found.boxes + (found.classes.astype(np.float32) * CLASS_SPACING)[:, None]
        if 2 * max(transform.output_size) > CLASS_SPACING:  # which then does not keep the classes apart
            groups = np.unique(found.classes, return_inverse=True)[1].astype(np.int32)
        return np.asarray(backend.deliver(backend.suppress(boxes, scores, groups, self._suppression), None))

    def _on_source(
        self, found: Candidates, kept: NDArray[Any], transform: Transform, outputs: Outputs, index: int
    ) -> tuple[Detections, list[Patch] | None]:
        back, (height, width) = transform.inverse(), transform.source_size
        boxes: NDArray[Any] = found.boxes.take(kept, axis=0)
        if self._head.has_queries:
            boxes = boxes * (_fraction_unit(transform) * 2)
        boxes = np.minimum(np.maximum(back.boxes(boxes), 0), (width, height, width, height))
        points, patches = None, None
        if self._keypoints:
            points = found.extras[kept].astype(np.float64).reshape(len(kept), *self._keypoints)
            points[..., :2] = back.points(points[..., :2]).clip(0, (width, height))
        if outputs.prototypes is not None:
            if not np.isfinite(prototypes := as_floats(outputs.prototypes[index])).all():
                raise ArgumentError("the prototypes of the masks have a value that is not finite")
            maker = MaskMaker(prototypes, back)
            patches = list(map(maker.patch, found.extras[kept], boxes))
            # Ultralytics drops a detection whose mask is empty.
            has_pixels = np.array([each.pixels.any() for each in patches], bool)
            patches = [each for each, stays in zip(patches, has_pixels, strict=True) if stays]
            boxes, kept = boxes[has_pixels], kept[has_pixels]
        return Detections(boxes, found.scores[kept], found.classes[kept], None, points), patches


def _fraction(value: Any, name: str, default: float) -> float:
    if not 0 <= (number := default if value is None else real_number(value, name)) <= 1:
        raise ArgumentError(f"{option(name)} must be from 0 to 1, not {value}")
    return number


def _fraction_unit(transform: Transform) -> tuple[float, float]:
    """What a box's fractions are of: the input, less padding below and to the right, which DETR masks out."""
    height, width = transform.output_size
    if any(transform.offset):
        return width, height
    right, bottom = transform.point(transform.source_size[::-1])
    return min(right, width), min(bottom, height)


def _whole_masks(patches: Sequence[Patch], size: Size) -> NDArray[np.bool_]:
    require_array((len(patches), *size), 1, "a stack of masks")
    masks = np.zeros((len(patches), *size), bool)
    for mask, (top, left, pixels) in zip(masks, patches, strict=True):
        mask[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
    return masks
