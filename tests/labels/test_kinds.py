"""Which task a run's YOLO lines are for, on random labels of each."""

import numpy as np
import pytest

from preshape.errors import ArgumentError
from preshape.io.yolo import Kind
from preshape.labels.kinds import decide_kind


@pytest.fixture
def decide(tmp_path):
    def decide(rows, task=None, keypoints=None):
        (folder := tmp_path / "labels" / "train").mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{number}.txt" for number in range(len(rows))]
        for path, row in zip(paths, rows, strict=True):
            path.write_text(row if isinstance(row, str) else " ".join(f"{each:g}" for each in (3, *row)))
        return decide_kind(list(map(str, paths)), task, keypoints)

    return decide


def poses(random, shape, count=6, visible=1.0, predicted=False):
    rows = []
    for _ in range(count):
        centre, sides = random.uniform(0.25, 0.75, 2), random.uniform(0.1, 0.4, 2)
        points = centre + sides * random.uniform(-0.5, 0.5, (shape[0], 2))
        flags = random.uniform(0.3, 1, (shape[0], 1)) if predicted else random.integers(1, 3, (shape[0], 1))
        columns = np.hstack([points, flags])[:, : shape[1]]
        columns[1:][random.random(shape[0] - 1) > visible] = 0
        rows.append([*centre, *sides, *columns.ravel()])
    return rows


def stars(random, counts):
    rows = []
    for count in counts:
        turns = (np.arange(count) + random.random(count) * 0.8) * 2 * np.pi / count
        ring = random.uniform(0.05, 0.2, (count, 1)) * np.stack([np.cos(turns), np.sin(turns)], 1)
        rows.append((random.uniform(0.25, 0.75, 2) + ring).ravel().tolist())
    return rows


def ending(rows, confidence, track):
    return [[*row, *[0.87] * confidence, *[number + 2] * track] for number, row in enumerate(rows)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(17, 3), (17, 2), (12, 2), (21, 3), (5, 3)])
@pytest.mark.parametrize(
    ("visible", "predicted", "track"),
    [(1, False, False), (0.3, False, False), (1, True, False), (1, True, True)],
)
def test_poses_are_known_by_their_lines(decide, seed, shape, visible, predicted, track):
    rows = poses(np.random.default_rng(seed), shape, 12, visible, predicted)
    assert decide(ending(rows, predicted, track)) == Kind("pose", shape)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("counts", [(3, 9, 19, 4, 30), (19,) * 6, (14,), (5,) * 6, (28,) * 3])
@pytest.mark.parametrize(("confidence", "track"), [(False, False), (True, False), (True, True)])
def test_polygons_are_known_by_their_lines(decide, seed, counts, confidence, track):
    rows = ending(stars(np.random.default_rng(seed), counts), confidence, track)
    assert decide(rows) == Kind("segment", is_tracked=track)


def test_boxes_need_no_flag_unless_an_id_could_be_a_coordinate(decide):
    assert decide(["0 .5 .5 .2 .2", "0 .5 .5 .2 .2 .91", ""]) == Kind("detect")
    assert decide(["0 .5 .5 .2 .2 .91 1", "0 .5 .5 .2 .2 .91 2"]) == Kind("detect")
    with pytest.raises(ArgumentError, match="detect or segment; give `task`"):
        decide(["0 .5 .5 .2 .2 .91 1"])
    assert decide(["0 .5 .5 .2 .2 .91 1"], "detect") == Kind("detect")


def test_four_corners_may_be_a_polygon_or_an_oriented_box(decide):
    rows = ["0 .5 .1 .9 .5 .5 .9 .1 .5", "0 .3 .1 .5 .3 .3 .5 .1 .3"]
    with pytest.raises(ArgumentError, match=r"segment or .*obb; give `task`"):
        decide(rows)
    assert decide([*rows, "0 .1 .1 .2 .1 .3 .2 .2 .3 .1 .3"]) == Kind("segment")


def test_one_damaged_line_does_not_make_polygons_of_poses(decide):
    rows = poses(np.random.default_rng(0), (17, 2), 12)
    assert decide([*rows, rows[0][:20]]) == Kind("pose", (17, 2))
    with pytest.raises(ArgumentError, match="segment or pose"):
        decide([*rows[:3], rows[0][:20]])


def test_plain_boxes_do_not_make_polygons_of_poses(decide):
    with pytest.raises(ArgumentError, match="segment or pose"):
        decide([*poses(np.random.default_rng(0), (17, 2), 3), *["0 .5 .5 .2 .2"] * 9])


def test_one_damaged_line_does_not_make_ids_of_coordinates(decide):
    first, *others = stars(np.random.default_rng(0), (7, 9, 8))
    assert decide([[*first[:-1], 45], *others]) == Kind("segment")


def test_a_lone_track_is_told_from_polygons_on_the_bottom_edge(decide):
    rows = stars(np.random.default_rng(0), (7, 9, 8))
    assert decide([[*row, 0.9, 1] for row in rows]).is_tracked
    assert not decide([[*row, 0.8, 1, 0.9, 1] for row in rows]).is_tracked


def test_a_data_yaml_above_the_labels_settles_it_unless_a_task_is_given(decide, tmp_path):
    rows = ["0 .5 .1 .9 .5 .5 .9 .1 .5"]
    (tmp_path / "data.yaml").write_text("names: [a]\nkpt_shape: [2, 2]\n")
    assert decide(rows) == decide(rows, "pose") == Kind("pose", (2, 2))
    assert decide(rows, "obb") == Kind("obb")
    assert decide(rows, "pose", (1, 3)) == Kind("pose", (1, 3))
    (tmp_path / "data.yaml").write_text("kpt_shape: 17\n")
    with pytest.raises(ArgumentError, match=r"data\.yaml: .*kpt_shape"):
        decide(rows)


def test_points_that_fit_two_shapes_need_the_count(decide):
    with pytest.raises(ArgumentError, match=r"2x3 or 3x2.*`keypoints`"):
        decide(["0 .5 .5 1 1 .3 .4 .9 .6 .2 .7"], "pose")
