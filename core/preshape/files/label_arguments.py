"""Checks of the keywords that the commands for labels share."""

from collections.abc import Sequence
from typing import Any, cast

from preshape.errors import ArgumentError, Note, option
from preshape.io.detections.formats import BOX_FORMATS, BoxFormat
from preshape.io.yolo import TASKS, KeypointShape, Kind, Task
from preshape.labels.kinds import decide_kind
from preshape.ops.arguments import optional_choice, real_number, whole_pair
from preshape.run import Run, refuse_unused

GivenKind = tuple[Task | None, KeypointShape | None]


def checked_task(task: Any, keypoints: Any) -> GivenKind:
    task = optional_choice(task, "task", TASKS)
    if keypoints is None:
        return task, None
    refuse_unused(option("keypoints"), task not in (None, "pose"), f"with {option('task', task)}")
    count, width = whole_pair(keypoints, "keypoints", 1, "(points, numbers for each)")
    if width not in (2, 3):
        raise ArgumentError(f"{option('keypoints')} must have 2 or 3 numbers for each point, not {width}")
    return "pose", (count, width)


def run_kind(run: Run, paths: Sequence[str], given: GivenKind) -> Kind:
    """That of a run's YOLO files, which it tells."""
    if not paths:
        return Kind(given[0] or "detect", given[1])
    kind = decide_kind(paths, *given)
    run.report.warn(Note(f"labels: YOLO, {kind}"))
    return kind


def checked_min_visible(share: Any) -> float:
    if not 0 <= (number := real_number(share, "min_visible")) <= 1:
        raise ArgumentError(f"{option('min_visible')} must be in [0, 1], not {share}")
    return number


def checked_box_format(box_format: Any) -> BoxFormat | None:
    return cast(BoxFormat | None, optional_choice(box_format, "box_format", BOX_FORMATS))
