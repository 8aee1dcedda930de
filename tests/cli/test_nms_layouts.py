"""Every layout, written from one scene: the command must give that layout's form of the survivors."""

import json
from pathlib import Path

import pytest

# Corners, score, class. 0 falls to 2; 1 is 2's twin in another class.
SCENE = [
    ((0, 0, 40, 10), 0.6, 1),
    ((10, 0, 42, 10), 0.7, 2),
    ((10, 0, 42, 10), 0.9, 1),
    ((90, 50, 94, 58), 0.8, 1),
]
KEPT = [2, 3, 1]


def xywh(x1, y1, x2, y2):
    return [x1, y1, x2 - x1, y2 - y1]


def named(keys, values):
    return dict(zip(keys.split(), values, strict=True))


def arrays(rows, keys="boxes scores labels"):
    return named(keys, ([list(row[0]) for row in rows], [row[1] for row in rows], [row[2] for row in rows]))


def tensorflow(rows):
    return {
        "num_detections": float(len(rows)),
        "detection_boxes": [[y1 / 128, x1 / 128, y2 / 128, x2 / 128] for (x1, y1, x2, y2), _, _ in rows],
        "detection_scores": [row[1] for row in rows],
        "detection_classes": [float(row[2]) for row in rows],
    }


def batched(*images):
    return {key: [image[key] for image in images] for key in images[0]}


def coco(rows, image=7):
    return [{"image_id": image, "category_id": c, "bbox": xywh(*b), "score": s} for b, s, c in rows]


def records(rows, class_key="label"):
    return [{"box": list(b), "score": s, class_key: c} for b, s, c in rows]


def hugging_face(rows):
    return [{"score": s, "label": f"c{c}", "box": named("xmin ymin xmax ymax", b)} for b, s, c in rows]


def roboflow(rows):
    return {
        "image": {"width": 128, "height": 128},
        "predictions": [
            named(
                "x y width height confidence class",
                ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, s, f"c{c}"),
            )
            for (x1, y1, x2, y2), s, c in rows
        ],
    }


ONE_IMAGE = [
    ("plain arrays", arrays),
    ("plain arrays", lambda rows: arrays(rows, "boxes scores classes")),
    ("plain records", records),
    ("plain records", lambda rows: records(rows, "class")),
    ("plain records", lambda rows: {"file": "a.jpg", "detections": records(rows)}),
    ("COCO results", coco),
    ("COCO results", lambda rows: coco(rows, image=None)),
    ("COCO dataset", lambda rows: {"images": [{"id": 7}], "annotations": coco(rows), "categories": []}),
    ("TensorFlow detection", tensorflow),
    ("TensorFlow detection", lambda rows: {"predictions": tensorflow(rows)}),
    ("MMDetection", lambda rows: arrays(rows, "bboxes scores labels")),
    (
        "Ultralytics",
        lambda rows: [
            {"name": f"c{c}", "class": c, "confidence": s, "box": named("x1 y1 x2 y2", b)} for b, s, c in rows
        ],
    ),
    (
        "YOLOv5 records",
        lambda rows: [named("xmin ymin xmax ymax confidence class", (*b, s, c)) for b, s, c in rows],
    ),
    ("Hugging Face", hugging_face),
    ("Roboflow", roboflow),
]
THREE_IMAGES = [
    lambda images: [arrays(rows) for rows in images],
    lambda images: batched(*map(arrays, images)),
    lambda images: batched(*map(tensorflow, images)),
    lambda images: {"outputs": batched(*map(tensorflow, images))},
    lambda images: {"predictions": [tensorflow(rows) for rows in images]},
    lambda images: {"predictions": [arrays(rows, "bboxes scores labels") for rows in images], "drawn": []},
    lambda images: [hugging_face(rows) for rows in images],
    lambda images: [roboflow(rows) for rows in images],
]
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
    assert cli("nms", "-", "--indices", stdin=text).records == [KEPT]
    assert cli("nms", "-", "--indices", "--class-agnostic", stdin=text).records == [[2, 3]]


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
