"""Decide once for a run whether YOLO lines are boxes, polygons, poses or oriented boxes."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError, PreshapeError, describe_error, option
from preshape.io.data_yaml import keypoint_shape, read_data_yaml
from preshape.io.yolo import HIGHEST, LOWEST, KeypointShape, Kind, Task, read_rows
from preshape.paths import YAML_EXTENSIONS

_SAMPLED_LINES = 500
_FEWEST_FLAGS_BY_DESIGN = 4
"""A cut polygon has some coordinates of 0 and 1, but hardly in so many places of a pose's flags."""
_MOST = 0.8
"""The share of a sample that must fit a reading, as some labels are sloppy."""
_CLEAR_LEAD = 0.08
"""By how much more of it one reading must fit, to rule out another."""
_FEWEST_TO_TELL = 12
"""Coordinates, for their lying in a simple ring to be no chance."""
_NEARLY_ALL = 0.9
"""The share of lines of one length that makes the others look like damage."""
_BOX_MARGIN = 0.15
"""Of its side: how far outside its box a keypoint may lie."""


@dataclass
class _Survey:
    """What a run's lines look like. Lengths and rows are without the class."""

    lengths: Counter[int] = field(default_factory=Counter)
    sample: list[list[float]] = field(default_factory=list)
    """The first of the lines that are longer than a box and its confidence."""
    has_ids: bool = False
    """Whether a line ends with a whole number that is no coordinate, where a polygon's last y would be."""

    @property
    def usual_length(self) -> int:
        return Counter(map(len, self.sample)).most_common(1)[0][0]


def decide_kind(paths: Sequence[str], task: Task | None, keypoints: KeypointShape | None) -> Kind:
    """By the options; else by a `data.yaml` in or above the files' folders; else by all their lines.

    Raises `ArgumentError` unless exactly one reading fits. A line that fits none fails later, with its file.
    """
    if task in (None, "pose") and (keypoints := keypoints or _shape_in_yaml(paths)):
        return Kind("pose", keypoints)
    if task in ("detect", "obb"):
        return Kind(task)
    survey = _survey(paths)
    if task == "segment":
        return _segment(survey)
    if not survey.sample:
        return Kind(task or "detect")
    readings = _readings(survey, only_poses=task == "pose")
    if len(readings) == 1:
        return readings[0]
    count = survey.usual_length + 1
    if task == "pose" or (readings and all(each.task == "pose" for each in readings)):
        shapes = " or ".join(
            f"{each.keypoints[0]}x{each.keypoints[1]}" for each in readings if each.keypoints
        )
        raise ArgumentError(
            f"the YOLO lines of {count} numbers may be poses of {shapes or 'no known shape'}; "
            f"give {option('task', 'pose')} with {option('keypoints')}"
        )
    tasks = " or ".join(dict.fromkeys(each.task for each in readings)) or "segment or pose"
    raise ArgumentError(f"the YOLO lines of {count} numbers may be labels for {tasks}; give {option('task')}")


def _shape_in_yaml(paths: Iterable[str]) -> KeypointShape | None:
    nearest: dict[str, KeypointShape | None] = {}

    def look(folder: str) -> KeypointShape | None:
        if folder not in nearest:
            files = (os.path.join(folder, f"data.{extension}") for extension in YAML_EXTENSIONS)
            if path := next(filter(os.path.isfile, files), None):
                try:
                    nearest[folder] = keypoint_shape(read_data_yaml(path))
                except (PreshapeError, OSError) as error:
                    advice = f"mend it, or give {option('task')}"
                    raise ArgumentError(f"{path}: {describe_error(error, path)}; {advice}") from error
            else:
                nearest[folder] = None if (parent := os.path.dirname(folder)) == folder else look(parent)
        return nearest[folder]

    shapes = {look(os.path.abspath(folder)) for folder in set(map(os.path.dirname, paths))} - {None}
    if len(shapes) > 1:
        raise ArgumentError(f"the labels' data.yaml files differ in kpt_shape; give {option('keypoints')}")
    return shapes.pop() if shapes else None


def _survey(paths: Iterable[str]) -> _Survey:
    survey = _Survey()
    for path in paths:
        with contextlib.suppress(PreshapeError, OSError, ValueError):
            for _, *words in read_rows(path).values():
                if len(words) < 6:
                    survey.lengths[len(words)] += 1
                    continue
                is_sampled = len(survey.sample) < _SAMPLED_LINES
                row = list(map(float, words if is_sampled else [*words[:4], words[-1]]))
                if all(LOWEST <= value <= HIGHEST for value in row[:4]) and abs(sum(row)) < np.inf:
                    survey.lengths[len(words)] += 1
                    survey.sample += [row] * is_sampled
                    survey.has_ids |= len(words) % 2 == 0 and row[-1] > HIGHEST and row[-1] % 1 == 0
    return survey


def _segment(survey: _Survey) -> Kind:
    """A lone track's id of 1 is told from the picture's edge by being all that lies there."""
    rows = survey.sample
    is_one_track = len(rows) > 1 and all(
        len(row) % 2 == 0 and len(row) > 6 and row[-1] == 1 and max(row[1:-2:2]) < 0.99 for row in rows
    )
    # One damaged line must not cost every polygon on the picture's edge its last point.
    are_whole = [row[-1] % 1 == 0 for row in rows if len(row) % 2 == 0]
    has_ids = survey.has_ids and sum(are_whole) >= _NEARLY_ALL * len(are_whole)
    return Kind("segment", is_tracked=has_ids or is_one_track)


def _readings(survey: _Survey, only_poses: bool) -> list[Kind]:
    length, segment = survey.usual_length, _segment(survey)
    rows = np.array([row for row in survey.sample if len(row) == length])
    may_have_ids = _are_whole(rows[:, -1])
    if max(survey.lengths) == 6 and may_have_ids and not only_poses:
        return [Kind("detect")] if survey.has_ids else [Kind("detect"), segment]
    shapes = list(_pose_shapes(rows, may_have_ids))
    shares = [_share_in_boxes(rows, shape) for shape in shapes]
    least = max(_MOST, max(shares, default=0) - _CLEAR_LEAD)
    fitting = [shape for shape, share in zip(shapes, shares, strict=True) if share >= least]
    # A tracker gives no id to an object that it has only just found.
    usual = survey.lengths[length] + may_have_ids * survey.lengths[length - 1]
    is_uniform = usual >= _NEARLY_ALL * survey.lengths.total()
    flagged = [shape for shape in shapes if _has_flags(rows, shape, fitting)]
    if only_poses or (flagged and is_uniform):
        return [Kind("pose", shape) for shape in flagged[:1] or fitting or shapes]
    count = length - (length % 2 or 2 * segment.is_tracked)
    poses, are_outlines = [Kind("pose", shape) for shape in fitting], _are_outlines(rows[:, :count])
    if not is_uniform:
        return [segment] if are_outlines or 2 * len(rows) <= len(survey.sample) else [segment, *poses]
    if (
        are_outlines
        and count > 8
        and rows[:, 4:count].size >= _FEWEST_TO_TELL
        and _start_on_the_outline(rows[:, :count])
    ):
        poses = []
    has_corners = count == 8 or (length == 10 and may_have_ids and rows[:, -1].all())
    return [segment] * are_outlines + poses + [Kind("obb")] * bool(has_corners and _are_outlines(rows[:, :8]))


def _are_whole(values: NDArray[np.float64]) -> bool:
    return bool(((values % 1 == 0) & (values >= 0)).all())


def _pose_shapes(rows: NDArray[np.float64], may_have_ids: bool) -> Iterator[KeypointShape]:
    """Those that the count of numbers allows, and whose visibilities and confidence could be such."""
    for extras in range(3 if may_have_ids else 2):
        for width in (3, 2):
            count, rest = divmod(rows.shape[1] - 4 - extras, width)
            flags = rows[:, 6 : 4 + 3 * count : 3] if width == 3 else rows[:, :0]
            is_id = width == 2 and not extras and may_have_ids and rows[:, -1].max() > HIGHEST
            if count > 0 and not rest and not is_id and (((flags >= 0) & (flags <= 1)) | (flags == 2)).all():
                yield count, width


def _has_flags(rows: NDArray[np.float64], shape: KeypointShape, fitting: Collection[KeypointShape]) -> bool:
    """Whether every third number is COCO's 0, 1 or 2, as those of no polygon are."""
    columns = rows[:, 4 : 4 + shape[0] * shape[1]]
    if shape[1] != 3 or not _are_whole(flags := columns[:, 2::3]):
        return False
    is_by_design = (
        shape[0] >= _FEWEST_FLAGS_BY_DESIGN and shape in fitting and (flags.any() or not columns.any())
    )
    return bool((flags == 2).any() or is_by_design)


def _share_in_boxes(rows: NDArray[np.float64], shape: KeypointShape) -> float:
    """Of the points that are present; 0 if the first four numbers are no boxes in the picture."""
    centres, sides = rows[:, None, :2], rows[:, None, 2:4]
    are_boxes = ((sides > 0) & (abs(centres - 0.5) + sides / 2 <= 0.5 + _BOX_MARGIN * sides)).all(axis=2)
    points = rows[:, 4 : 4 + shape[0] * shape[1]].reshape(len(rows), *shape)[..., :2]
    are_inside: Any = (abs(points - centres) <= sides * (0.5 + _BOX_MARGIN)).all(axis=2)
    present = np.any(points, axis=2) & ~np.all(points < 0, axis=2)
    return 0 if are_boxes.mean() < _MOST else float(are_inside[present].mean()) if present.any() else 1


def _start_on_the_outline(rows: NDArray[np.float64]) -> bool:
    """A polygon's first two points lie by the rest. A pose's centre is among them, its size anywhere."""
    rings = rows.reshape(len(rows), -1, 2)
    low, high = rings[:, 2:].min(axis=1), rings[:, 2:].max(axis=1)
    first, second = (abs(rings[:, at] - (low + high) / 2) / np.maximum(high - low, 1e-9) for at in (0, 1))
    return bool(((first.max(axis=1) > 0.2) & (second.max(axis=1) < 1.25)).mean() > 0.5)


def _are_outlines(rows: NDArray[np.float64]) -> bool:
    """A pose that is read as a polygon crosses itself, or goes to the origin for each absent point."""
    from preshape.labels.polygons import crosses_itself

    rings = rows.reshape(len(rows), -1, 2)
    sound = [
        LOWEST <= ring.min() <= ring.max() <= HIGHEST
        and np.count_nonzero((ring[1:] <= 0).all(axis=1)) < 2
        and not crosses_itself(ring)
        for ring in rings[:100]
    ]
    return bool(2 * sum(map(bool, sound)) > len(sound))
