"""`nms` on YOLO's text, and on oriented boxes."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image

from tests.cli.manifests import save, texts_in, tiles, write_manifest

# Two thin bars that cross, whose bounds are the same, and a copy of the first.
BAR = [0.1, 0.15, 0.15, 0.1, 0.9, 0.85, 0.85, 0.9]
CROSSING = [0.85, 0.1, 0.9, 0.15, 0.15, 0.9, 0.1, 0.85]
SHIFTED = [each + 0.05 for each in BAR]


def line(*numbers):
    return " ".join(f"{each:g}" for each in numbers) + "\n"


def numbers_in(text):
    return [list(map(float, each.split())) for each in text.splitlines()]


def test_lines_are_suppressed_by_class_and_keep_their_spelling(cli):
    lines = ["0 0.50 .5 .2 .2 0.80 7\n", "0 .51 .5 .2 .2 0.90 8\n", "1 .5 .5 .2 .2 0.70 9\n"]
    save("found/a.txt", "".join(lines))
    save("found/b.txt", "")
    save("found/classes.txt", "cat\ndog\n")
    result = cli("nms", "found", "-o", "out")
    assert (result.code, "detect" in result.err) == (0, True)
    assert texts_in("out") == {"a.txt": lines[1] + lines[2], "b.txt": ""}
    assert cli("nms", "found/a.txt", "--class-agnostic").out == lines[1]
    assert cli("nms", "found/a.txt", "--indices").records == [[1, 2]]
    assert cli("nms", "found/a.txt", "--merge").out == "0 0.505 0.5 0.21 0.2 0.90 8\n" + lines[2]
    lowered = numbers_in(cli("nms", "found/a.txt", "--soft-sigma", 0.5).out)[2]
    assert lowered[5:] == pytest.approx([0.8 * np.exp(-((19 / 21) ** 2)), 7], rel=1e-5)


def test_lines_need_a_confidence(cli):
    save("a.txt", "0 .5 .5 .2 .2 .9\n\n0 .5 .5 .2 .2\n")
    result = cli("nms", "a.txt")
    assert (result.code, "line 3 has no confidence" in result.err) == (1, True)
    assert cli("nms", "a.txt", "-o", "out.json").code == 1


def test_polygons_are_united_and_a_pose_keeps_the_best_points(cli):
    save("a.txt", "0 .1 .1 .5 .1 .1 .5 .9\n0 .2 .1 .6 .1 .6 .3 .2 .5 .8\n")
    ((_, *ring, score),) = numbers_in(cli("nms", "a.txt", "--merge", "--task", "segment").out)
    parts = [[(0.1, 0.1), (0.5, 0.1), (0.1, 0.5)], [(0.2, 0.1), (0.6, 0.1), (0.6, 0.3), (0.2, 0.5)]]
    union = shapely.union_all([shapely.Polygon(each) for each in parts])
    assert (shapely.Polygon(np.reshape(ring, (-1, 2))).symmetric_difference(union).area < 1e-9, score) == (
        True,
        0.9,
    )
    save("a.txt", "0 .5 .5 .2 .2 .5 .5 0.60 .7\n0 .52 .5 .2 .2 .55 .5 0.90 .8\n")
    assert (
        cli("nms", "a.txt", "--merge", "--keypoints", "1x3").out == "0 0.51 0.5 0.22 0.2 0.55 0.5 0.90 .8\n"
    )


def test_oriented_boxes_overlap_by_their_polygons(cli):
    rows = [(BAR, 0.9), (CROSSING, 0.8), (SHIFTED, 0.7)]
    save("a.txt", "".join(line(0, *corners, score) for corners, score in rows))
    assert "--task" in cli("nms", "a.txt").err
    assert cli("nms", "a.txt", "--task", "obb", "--indices").records == [[0, 1]]
    grown = [*BAR[:4], *SHIFTED[4:]]
    merged = numbers_in(cli("nms", "a.txt", "--task", "obb", "--merge").out)
    assert merged == [pytest.approx([0, *grown, 0.9]), [0, *CROSSING, 0.8]]

    keys = [f"{axis}{number}" for number in "1234" for axis in "xy"]
    records = [
        {
            "class": 0,
            "confidence": score,
            "box": {key: round(each * 100) for key, each in zip(keys, corners, strict=True)},
        }
        for corners, score in [*rows, (grown, 0.9)]
    ]
    save("a.json", records[:3])
    assert cli("nms", "a.json").records == [records[:2]]
    assert cli("nms", "a.json", "--merge", "--preview", "p.png").records == [[records[3], records[1]]]
    ink = np.asarray(Image.open("p.png").convert("L")) < 255
    assert ink[400:600, 400:600].any() and not ink[400:600, :200].any(), "bars are drawn, not their bounds"


@pytest.mark.parametrize("form", ["txt", "json"])
def test_an_oriented_box_comes_back_from_its_tiles(cli, form):
    write_manifest(*tiles("a.jpg", (200, 100), (120, 100), [(0, 0), (80, 0)]))
    corners = np.array([[60, 30], [150, 60], [146, 72], [56, 42]])
    box = {f"{axis}{n + 1}": int(corners[n, at]) for n in range(4) for at, axis in enumerate("xy")}
    as_text = line(0, *(corners / (200, 100)).ravel(), 0.9)
    save(f"labels/a.{form}", as_text if form == "txt" else [{"class": 0, "confidence": 0.9, "box": box}])
    task = ("--task", "obb") if form == "txt" else ()
    assert cli("remap", "labels", "-o", "tiled", "--manifest", "m.jsonl", *task).code == 0
    assert cli("remap", "tiled", "-o", "whole", "--manifest", "m.jsonl", "--back", *task).code == 0
    text = cli("nms", f"whole/a.{form}", "--merge", "--metric", "ios", *task).out
    if form == "txt":
        (found,) = (np.reshape(each[1:9], (4, 2)) * (200, 100) for each in numbers_in(text))
    else:
        (found,) = (np.reshape(list(each["box"].values()), (4, 2)) for each in json.loads(text))
    np.testing.assert_allclose(found, corners, atol=1e-4)
