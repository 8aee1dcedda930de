"""The `nms` task: read a detection file, suppress within each image and class, write the survivors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape import nms, soft_nms
from preshape.atomic import atomic_file
from preshape.batch.device import DeviceChoice
from preshape.batch.jobs import Job, Outcome
from preshape.errors import FileError
from preshape.files.detections import BoxFormat, Detections, read_detections

_NUMPY_SECONDS_PER_KEPT_BOX = 15e-6
_NUMPY_SECONDS_PER_PAIR = 5e-9
_SOFT_VISITS_PER_BOX = 8
_COARSEST_STEP = 0.01
"""Of a box's longer side: coordinates rounded more coarsely than this move an IoU visibly."""


@dataclass(frozen=True)
class Rule:
    """What suppresses what. With `sigma` it is soft NMS, to which only the score threshold applies."""

    iou_threshold: float
    score_threshold: float | None
    metric: str
    like: str
    precision: str
    sigma: float | None

    def apply(
        self, boxes: Any, scores: Any, groups: Any, limit: int | None, device: str
    ) -> tuple[NDArray[np.int32], NDArray[np.float32] | None]:
        """The survivors, best first, and their new scores if the rule gives any."""
        shared = {"score_threshold": self.score_threshold, "max_output_size": limit, "classes": groups}
        if self.sigma is not None:
            return soft_nms(boxes, scores, sigma=self.sigma, device=device, **shared)
        kind: dict[str, Any] = {"metric": self.metric, "like": self.like, "precision": self.precision}
        return nms(boxes, scores, iou_threshold=self.iou_threshold, device=device, **kind, **shared), None


@dataclass(frozen=True)
class NmsTask:
    device: DeviceChoice
    rule: Rule
    max_output: int | None
    by_class: bool
    box_format: BoxFormat | None
    group_by: str | None
    indices: bool
    preview: str | None
    image: str | None

    def __call__(self, job: Job, outcome: Outcome) -> None:
        found = read_detections(
            job.input,
            outcome.warn,
            box_format=self.box_format,
            group_by=self.group_by,
            by_class=self.by_class,
        )
        outcome.notes += found.notes
        kept, scores = self._suppress(found, outcome)
        outcome.details = {"kept": len(kept), "total": len(found.boxes)}
        text = (
            found.encode_indices(kept, job.output) if self.indices else found.encode(kept, scores, job.output)
        )
        if self.preview is not None:
            from preshape.boxes.preview import write_preview

            write_preview(self.preview, self.image, found, kept, scores, outcome)
        if job.output is None:
            outcome.text = text
        else:
            with atomic_file(job.output) as file:
                file.write(text)

    def _suppress(self, found: Detections, outcome: Outcome) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Image by image and best first in each, from one call for the whole file."""
        boxes = self._checked_boxes(found, outcome)
        groups = found.images
        if found.classes is not None:
            groups = groups * (found.classes.max() + 1) + found.classes
        limit = None if found.images.any() else self.max_output  # the library's limit counts all groups
        outcome.device = self.device.pick(self._numpy_seconds(groups, limit))
        kept, scores = self.rule.apply(
            boxes, found.scores, groups if groups.any() else None, limit, outcome.device
        )
        order = np.argsort(found.images[kept], kind="stable")
        if self.max_output is not None:
            images = found.images[kept[order]]
            order = order[np.arange(len(order)) - np.searchsorted(images, images) < self.max_output]
        return kept[order], None if scores is None else scores[order]

    def _numpy_seconds(self, groups: NDArray[np.int64], limit: int | None) -> float:
        sizes = np.unique(groups, return_counts=True)[1]
        if self.rule.sigma is not None:
            steps = sizes * _SOFT_VISITS_PER_BOX
        else:  # how many survive is not known yet: take half
            steps = (sizes + 1) // 2 if limit is None else np.minimum(sizes, min(limit, len(groups)))
        return float(steps @ (_NUMPY_SECONDS_PER_KEPT_BOX + _NUMPY_SECONDS_PER_PAIR * sizes))

    def _checked_boxes(self, found: Detections, outcome: Outcome) -> NDArray[Any]:
        """The boxes in the rule's precision, with a warning for each sign that they are not as meant."""
        precision = self.rule.precision
        cure = "; `precision=float64` helps" if precision == "float32" and self.rule.sigma is None else ""
        x1, y1, x2, y2 = found.boxes.T
        with np.errstate(over="ignore", invalid="ignore"):
            boxes = found.boxes.astype(precision)
            width, height = x2 - x1, y2 - y1
        if not np.isfinite(boxes).all():
            where = found.locate(int(np.isfinite(boxes).all(axis=1).argmin()))
            raise FileError(f"{where} has a coordinate too large for {precision}{cure}")
        if ((width == 0) | (height == 0)).any():
            outcome.warn("some boxes are empty (no width or no height), so nothing suppresses them")
        if ((width < 0) | (height < 0)).any():
            effect = "their corners were sorted" if self.rule.like == "tf" else "they overlap nothing"
            outcome.warn(
                f"read as {found.box_format}, some boxes have a negative width or height, so {effect}; "
                "if that is not the file's format, give `box_format`"
            )
        side = np.maximum(abs(width), abs(height))
        step = np.maximum(abs(x1), abs(y1)) * np.finfo(precision).eps
        if ((step > _COARSEST_STEP * side) & (side > 0)).any():
            cure = cure or "; subtract an offset from the coordinates"
            outcome.warn(f"{precision} is too coarse for boxes this small, this far from the origin{cure}")
        return boxes
