"""Every layout, written from one scene: the command must give that layout's form of the survivors."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.cli.layouts import (
    ONE_IMAGE,
    THREE_IMAGES,
    arrays,
    coco,
    hugging_face,
    megadetector,
    records,
    roboflow,
    tensorflow,
    xywh,
)

# Corners, score, class. 0 falls to 2; 1 is 2's twin in another class.
SCENE = [
    ((0, 0, 40, 10), 0.6, 1),
    ((10, 0, 42, 10), 0.7, 2),
    ((10, 0, 42, 10), 0.9, 1),
    ((90, 50, 94, 58), 0.8, 1),
]
KEPT = [2, 3, 1]


SURVIVORS = [SCENE[index] for index in KEPT]


def compact(*values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)


@pytest.mark.parametrize(("name", "layout"), ONE_IMAGE)
def test_one_image(cli, name, layout):
    text = json.dumps(layout(SCENE), indent=2).encode()
    result = cli("nms", "-", stdin=text)
    assert (result.code, result.out) == (0, compact(layout(SURVIVORS)))
    assert f"layout: {name}," in result.err
    assert "warning" not in result.err
    is_listed = name in ("Ultralytics API", "MegaDetector", "Darknet") or b"deployedModelId" in text
    assert cli("nms", "-", "--indices", stdin=text).records == [[KEPT] if is_listed else KEPT]
    assert cli("nms", "-", "--indices", "--class-agnostic", stdin=text).records == [
        [[2, 3]] if is_listed else [2, 3]
    ]


@pytest.mark.parametrize(("name", "layout"), ONE_IMAGE)
def test_merged_boxes_are_written_in_the_layouts_format(cli, name, layout):
    result = cli("nms", "-", "--merge", stdin=compact(layout(SCENE)).encode())
    assert result.records == [layout([((0, 0, 42, 10), 0.9, 1), *SURVIVORS[1:]])]
    assert "warning" not in result.err


@pytest.mark.parametrize(("name", "layout"), ONE_IMAGE)
def test_an_empty_result_is_valid_and_reads_back(cli, name, layout):
    result = cli("nms", "-", "--score-threshold", 1, stdin=compact(layout(SCENE)).encode())
    assert (result.code, result.out) == (0, compact(layout([])))
    assert cli("nms", "-", stdin=result.out.encode())[:2] == result[:2]


@pytest.mark.parametrize(("name", "layout"), ONE_IMAGE)
def test_soft_scores_are_written_in_place(cli, name, layout):
    scene = [((0, 0, 2, 1), 0.8, 1), ((0, 0, 2, 2), 0.9, 1)]
    result = cli("nms", "-", "--soft-sigma", 0.5, stdin=compact(layout(scene)).encode())
    rounded = json.loads(
        result.out, parse_float=lambda text: round(float(text), 5) if text[:4] == "0.62" else float(text)
    )
    assert rounded == layout([scene[1], ((0, 0, 2, 1), 0.62304, 1)])


@pytest.mark.parametrize("layout", THREE_IMAGES)
def test_a_list_per_image(cli, layout):
    text = compact(layout([[], SCENE, SCENE[:1]])).encode()
    assert cli("nms", "-", stdin=text).out == compact(layout([[], SURVIVORS, SCENE[:1]]))
    assert cli("nms", "-", "--indices", stdin=text).records == [[[], KEPT, [0]]]


@pytest.mark.parametrize("layout", [arrays, tensorflow, hugging_face, roboflow, coco])
def test_an_image_per_line(cli, layout):
    text = compact(layout([]), layout(SCENE), layout(SCENE[:1])).encode()
    assert cli("nms", "-", stdin=text).out == compact(layout([]), layout(SURVIVORS), layout(SCENE[:1]))
    assert cli("nms", "-", "--indices", stdin=text).records == [[], KEPT, [0]]


@pytest.mark.parametrize("layout", [records, coco, hugging_face])
def test_a_record_per_line_as_windows_saves_it(cli, layout):
    text = compact(*layout(SCENE)).replace("\n", "\r\n\r\n").encode("utf-8-sig")
    result = cli("nms", "-", stdin=text)
    assert result.out == compact(*layout(SURVIVORS))
    assert "in JSON Lines" in result.err
    assert cli("nms", "-", "--indices", stdin=text).records == [KEPT]
    assert cli("nms", "-", stdin=compact(*layout(SCENE[:1])).encode()).out == compact(*layout(SCENE[:1]))


def test_a_new_extension_converts_between_json_and_json_lines(cli):
    Path("in.json").write_text(compact(coco(SCENE)))
    cli("nms", "in.json", "-o", "lines.jsonl")
    assert Path("lines.jsonl").read_text() == compact(*coco(SURVIVORS))
    cli("nms", "lines.jsonl", "-o", "out", "--format", "json")
    assert Path("out/lines.json").read_text() == compact(coco(SURVIVORS))
    Path("misnamed.json").write_text(compact(*coco(SCENE)))
    cli("nms", "misnamed.json", "-o", "same.json")
    assert Path("same.json").read_text() == compact(*coco(SURVIVORS))


def test_an_empty_json_lines_result_reads_back(cli):
    Path("in.jsonl").write_text(compact(*coco(SCENE)))
    assert cli("nms", "in.jsonl", "-o", "none.jsonl", "--max-output", 0).code == 0
    assert Path("none.jsonl").read_bytes() == b""
    assert cli("nms", "none.jsonl")[:2] == (0, "")


@pytest.mark.parametrize("count", [4, 4.0, [4]])
def test_tensorflow_padding_is_neither_read_nor_kept(cli, count):
    padded = tensorflow([*SCENE, ((0, 0, 0, 0), None, 0)]) | {"num_detections": count}
    result = cli("nms", "-", stdin=compact(padded).encode())
    updated = [3] if count == [4] else type(count)(3)
    assert result.out == compact(tensorflow(SURVIVORS) | {"num_detections": updated})
    assert "warning" not in result.err
    assert "kept 3 of 4" in result.err


@pytest.mark.parametrize(
    ("box_format", "convert"),
    [
        ("xyxy", lambda *box: list(box)),
        ("yxyx", lambda x1, y1, x2, y2: [y1, x1, y2, x2]),
        ("xywh", xywh),
        ("cxcywh", lambda x1, y1, x2, y2: [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]),
    ],
)
def test_a_bare_bbox_needs_its_format(cli, box_format, convert):
    text = compact([{"bbox": convert(*b), "score": s, "label": c} for b, s, c in SCENE]).encode()
    refused = cli("nms", "-", stdin=text)
    assert (refused.code, refused.out) == (1, "")
    assert "--box-format" in refused.err
    # The two boxes' IoU is 30/42, or 0.714.
    for iou, kept in ((0.71, KEPT), (0.72, [*KEPT, 0])):
        assert cli("nms", "-", "--box-format", box_format, "--iou", iou, "--indices", stdin=text).records == [
            kept
        ]


def test_megadetectors_failures_and_video_frames(cli):
    found = megadetector(SCENE, SCENE[:1] * 3)
    failures = [
        {"file": "x.jpg", "failure": "unreadable"},
        {"file": "y.jpg", "failure": "no", "detections": None},
    ]
    video = found["images"][1]["detections"]
    for detection, frame in zip(video, (0, 20, 0), strict=True):
        detection["frame_number"] = frame
    result = cli("nms", "-", stdin=compact(found | {"images": failures + found["images"]}).encode())
    kept = [*failures, megadetector(SURVIVORS)["images"][0], {"file": "7.png", "detections": video[:2]}]
    assert result.records == [found | {"images": kept}]
    assert "failed on 2 of the images" in result.err
    assert "warning" not in result.err


# As corners the two are apart. As xywh their IoU is 0.7.
APART = [[100, 100, 110, 110], [112, 100, 122, 110]]


@pytest.mark.parametrize(("mode", "kept"), [(0, 2), ("BoxMode.XYXY_ABS", 2), ("xyxy", 2), (1, 1), (1.0, 1)])
def test_a_stated_mode_is_followed(cli, mode, kept):
    bare = [{"bbox": box, "score": 0.5} for box in APART]
    for content in (
        [record | {"image_id": 1, "category_id": 1, "bbox_mode": mode} for record in bare],
        [record | {"bbox_mode": mode} for record in bare],
        {"bbox_mode": mode, "annotations": bare},
    ):
        result = cli("nms", "-", "--indices", stdin=compact(content).encode())
        assert result.records == [list(range(kept))]
        assert "warning" not in result.err


def test_each_record_may_have_its_own_mode(cli):
    rows = [
        ([10, 10, 20, 20], 0.9, 0),
        ([12, 10, 10, 10], 0.8, 1),
        ([50, 50, 10, 10], 0.7, 1),
        ([52, 50, 62, 60], 0.6, 0),
    ]
    content = [{"category_id": 1, "bbox": box, "score": s, "bbox_mode": mode} for box, s, mode in rows]
    merged = cli("nms", "-", "--merge", stdin=compact(content).encode()).records[0]
    assert [record["bbox"] for record in merged] == [[10, 10, 22, 20], [50, 50, 12, 10]]
    refused = cli("nms", "-", "--box-format", "xyxy", stdin=compact(content).encode())
    assert 'record 1 has "bbox_mode": 1, which is xywh and contradicts --box-format xyxy' in refused.err


@pytest.mark.parametrize(
    "around",
    [
        lambda boxes, side: {"images": [{"id": 1, "width": side, "height": side}], "annotations": boxes},
        lambda boxes, side: [{"image": {"width": str(side), "height": str(side)}, "detections": boxes}],
        lambda boxes, side: {"image_size": [side, side], "results": boxes},
    ],
)
def test_boxes_that_overrun_the_stated_size_get_a_warning(cli, around):
    boxes = [{"image_id": 1, "bbox": box, "score": 0.5} for box in APART]
    for side, warns in ((128, True), (230, True), (234, False)):
        result = cli("nms", "-", stdin=compact(around(boxes, side)).encode())
        assert ("overrun" in result.err and "try --box-format xyxy" in result.err) == warns
    assert (
        "warning"
        not in cli("nms", "-", "--box-format", "xyxy", stdin=compact(around(boxes, 128)).encode()).err
    )
    overhanging = [{"image_id": 1, "bbox": [100, 100, 31, 10], "score": 0.5}]
    assert "warning" not in cli("nms", "-", stdin=compact(around(overhanging, 128)).encode()).err


@pytest.mark.parametrize(
    ("turned", "upright"),
    [
        ({"angle": 30}, {"angle": 0}),
        ({"theta": -0.1}, {"theta": None}),
        ({"attributes": {"rotation": 12.5}}, {"attributes": {"rotation": 0.0}}),
        ({"bbox_mode": 4}, {"bbox_mode": 1}),
        ({"bbox": [5, 5, 2, 2, 30]}, {}),
    ],
)
def test_rotated_boxes_are_refused(cli, turned, upright):
    first, second = coco(SCENE)[:2]
    result = cli("nms", "-", stdin=compact([first, second | turned]).encode())
    assert (result.code, result.out) == (1, "")
    assert "record 1" in result.err and "rotated" in result.err
    assert cli("nms", "-", stdin=compact([first, second | upright]).encode()).code == 0


def test_angles_beside_arrays_are_the_boxes_only_in_a_list(cli):
    assert "rotated" in cli("nms", "-", stdin=compact(arrays(SCENE) | {"angles": [0, 0, 9, 0]}).encode()).err
    assert cli("nms", "-", stdin=compact(arrays(SCENE) | {"angle": 90}).encode()).code == 0


def test_a_picture_named_json_is_called_a_picture(cli):
    Image.new("L", (2, 2)).save("a.json", "PNG")
    assert "is a picture, not JSON" in cli("nms", "a.json").err
