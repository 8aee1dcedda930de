import json
import math
import re

import numpy as np
import pytest

from preshape.errors import FileError, LimitError
from preshape.io.detections import read_detections

BOX = [0, 0, 1, 1]
RECORD = {"box": BOX, "score": 0.5}
COCO = {"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.5}
TWO = {"boxes": [BOX, BOX], "scores": [0.5, 0.4]}
CORNERS = {"x1": 0, "y1": 0, "x2": 1, "y2": 1}
TF = {"detection_boxes": [BOX], "detection_scores": [0.5]}


@pytest.fixture
def read(tmp_path):
    def read(content, warn=pytest.fail, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "in.json").write_bytes(text.encode())
        return read_detections(str(tmp_path / "in.json"), warn, **options)

    return read


def keep(found, *indices):
    return found.encode(np.array(indices, np.int32), None, None).decode()


def compact(value):
    return json.dumps(value, separators=(",", ":")) + "\n"


def without(record, key):
    return {name: value for name, value in record.items() if name != key}


@pytest.mark.parametrize(
    "unusual",
    ["", ',"area":NaN,"range":[-Infinity,Infinity],"note":"NaN \\" Infinity"'],
    ids=["strict", "NaN"],
)
def test_other_fields_keep_their_spelling_and_order(read, unusual):
    fields = f'"z":123456789012345678901234567890,"a":[1.10,1E5,-0.0,1e400],"名":"猫 \\u00e9 \\n"{unusual}'
    record = f'{{{fields},"bbox":[0,0,1.50,1],"score":0.50,"image_id":18446744073709551617}}'
    assert keep(read(f"[{record},{record}]"), 1) == f"[{record}]\n"
    dataset = f'{{{fields},"annotations":[{record}]}}'
    assert keep(read(dataset), 0) == f"{dataset}\n"
    arrays = f'{{"boxes":[[0,0,1.50,1]],{fields},"scores":[5e-1]}}'
    assert keep(read(arrays), 0) == f"{arrays}\n"
    rescored = read(f"[{record}]").encode(np.array([0]), {"score": [0.1]}, None).decode()
    assert rescored == f"[{record}]\n".replace("0.50", "0.1")


def test_ids_of_any_type_are_told_apart_exactly(read):
    ids = [2**53, 2**53 + 1, "1", 1, 1.0, None, 1.5, 2**70, 2**70 + 1, None, math.nan, math.nan]
    found = read([COCO | {"image_id": each, "category_id": each} for each in ids], [].append)
    assert (
        found.groups.images.tolist() == found.groups.classes.tolist() == [0, 1, 2, 3, 3, 4, 5, 6, 7, 4, 8, 8]
    )


def test_every_parallel_array_is_filtered_and_no_other(read):
    others = {"image_size": [480, 640], "names": ["a", "b", "c"], "id": 3}
    found = read(TWO | {"masks": [[1], [2]], "tracks": [8, 9]} | others)
    assert (
        json.loads(keep(found, 1))
        == {"boxes": [BOX], "scores": [0.4], "masks": [[2]], "tracks": [9]} | others
    )
    assert found.notes[1:] == [
        'filtered with the boxes: "masks", "tracks"',
        'left whole, as not one entry per box: "image_size", "names"',
    ]


def test_lists_inside_objects_are_filtered_too(read):
    def inside(names, ages):
        data = {"class_name": names, "n": 1, "track": {"age": ages}, "mean": [1, 2, 3]}
        return {"data": data, "meta": {"size": [480, 640]}}

    found = read(TWO | inside(["a", "b"], [8, 9]), by_class=False)
    assert keep(found, 1) == compact({"boxes": [BOX], "scores": [0.4]} | inside(["b"], [9]))
    assert found.notes[1:] == [
        'filtered with the boxes: "data.class_name", "data.track.age"',
        'left whole, as not one entry per box: "data.mean", "meta.size"',
    ]


@pytest.mark.parametrize(
    "data",
    [lambda names: {"name": names, "mean": [1, 2, 3]}, lambda names: [{"name": each} for each in names]],
    ids=["one object", "an object per image"],
)
def test_lists_inside_objects_follow_an_image_axis(read, data):
    found = read({"boxes": [[BOX] * 3] * 2, "scores": [[1, 2, 3]] * 2, "data": data([[*"abc"], [*"def"]])})
    expected = {"boxes": [[BOX] * 2, [BOX]], "scores": [[3, 1], [2]], "data": data([["c", "a"], ["e"]])}
    assert keep(found, 2, 0, 4) == compact(expected)


def test_a_list_that_fits_some_images_by_chance_is_left_whole(read):
    one = {"boxes": [BOX], "scores": [0.5]}
    found = read([image | {"origin": [5, 6]} for image in (TWO, TWO, one)])
    assert [image["origin"] for image in json.loads(keep(found, 1))] == [[5, 6]] * 3


def test_group_by_splits_images_further(read):
    pairs = [(1, "b"), (1, "a"), (2, "b"), (1, "b")]
    found = read([COCO | {"image_id": image, "a.b": frame} for image, frame in pairs], group_by="a.b")
    assert found.groups.images.tolist() == [0, 1, 2, 0]
    assert read(TWO | {"frame": [4, 3]}, group_by="frame").groups.images.tolist() == [0, 1]


def test_a_key_beside_each_list_may_name_its_image(read):
    frames = [{"frame": frame, "detections": [RECORD, RECORD]} for frame in (5, 6)]
    assert read(frames, group_by="frame").groups.images.tolist() == [0, 0, 1, 1]
    assert read(TWO | {"image_id": [42]}).groups.images.tolist() == [0, 0]


@pytest.mark.parametrize("twins", [("car", "Car"), ("car", "car\r"), ("caf\xe9", "cafe\u0301"), (1, "1")])
def test_labels_that_differ_only_in_spelling_stay_apart_with_a_warning(read, twins):
    warnings = []
    assert read(TWO | {"labels": twins}, warnings.append).groups.classes.tolist() == [0, 1]
    assert [each.startswith('"labels" has both') for each in warnings] == [True]


def test_infinite_scores_are_scores(read):
    assert read(TWO | {"scores": [math.inf, -math.inf]}).scores.tolist() == [math.inf, -math.inf]


def test_classes_are_not_checked_when_ignored(read):
    assert read([RECORD | {"label": [1]}, RECORD], by_class=False).groups.classes is None


MALFORMED = [
    ([RECORD, RECORD | {"score": math.nan}], 'record 1 has "score": NaN, not a number'),
    ([RECORD, RECORD | {"score": "0.5"}], 'record 1 has "score": "0.5"'),
    ([RECORD, RECORD | {"score": True}], 'record 1 has "score": true'),
    ([RECORD, RECORD | {"score": None}], 'record 1 has "score": null'),
    ([RECORD, RECORD | {"score": 10**400}], 'record 1 has "score": 1000'),
    ([RECORD, {"box": BOX}], 'record 1 has no "score"'),
    ([{"box": BOX}, RECORD], 'record 0 has no "score"'),
    ([RECORD, {"score": 1}], 'record 1 has no "box"'),
    ([RECORD, RECORD | {"box": [0, 0, 1]}], 'record 1 has "box": [0, 0, 1], not four finite numbers'),
    ([RECORD, RECORD | {"box": [0, 0, 1, math.inf]}], 'record 1 has "box": [0, 0, 1, Infinity]'),
    ([RECORD, RECORD | {"box": [0, False, 1, 1]}], 'record 1 has "box": [0, false, 1, 1]'),
    ([RECORD, RECORD | {"box": "0011"}], 'record 1 has "box": "0011"'),
    ([RECORD, None], "record 1 is null, not an object"),
    ('[{"box": [0, 0, 1, 1e400], "score": 1}]', 'record 0 has "box": [0, 0, 1, Infinity]'),
    ([RECORD, RECORD | {"label": 1}], 'record 0 has no "label"; `class_agnostic=True`'),
    ([RECORD] * 5000 + [RECORD | {"label": 1}], 'record 0 has no "label"'),
    ([COCO] * 4096 + [without(COCO, "image_id")], 'record 4096 has no "image_id"'),
    ([COCO] * 5000 + [COCO | {"bbox": []}], 'record 5000 has "bbox": []'),
    ([COCO, COCO | {"category_id": [1]}], 'record 1 has "category_id": [1], not a number, a string or null'),
    ({"annotations": [without(COCO, "score")]}, 'has no scores: record 0 of "annotations"'),
    ([TWO] * 700 + [TWO | {"boxes": [BOX, None]}], 'record 1 of image 700 has "boxes": null'),
    ([TWO | {"labels": [1, 2]}, TWO], 'record 0 of image 1 has no "labels"'),
    ('{"boxes": [[0, 0, 1, 1e400]], "scores": [1]}', 'record 0 has "boxes": [0, 0, 1, Infinity]'),
    ([[RECORD], [], [RECORD, {"box": BOX}]], 'record 1 of image 2 has no "score"'),
    (f"{json.dumps(RECORD)}\n\n{json.dumps(RECORD)}\r\n{{}}", 'record 2 (line 4) has no "box"'),
    (f"{json.dumps(TWO)}\n\n{json.dumps(TWO | {'scores': [1, 'x']})}",
     'record 1 of line 3 has "scores": "x"'),
    (f"{json.dumps(RECORD)}\n{{oops\n{json.dumps(RECORD)}", "is not valid JSON: expecting property name"),
    ({"boxes": [BOX]}, 'record 0 has no "scores"'),
    (TWO | {"scores": [1]},
     'record 1 is incomplete, as the arrays differ in length: "boxes" has 2 and "scores" has 1'),
    (TWO | {"labels": [1, 2, 3]}, '"labels" has 3'),
    (TWO | {"scores": 0.5}, 'has "scores": 0.5, not a list'),
    (TWO | {"boxes": [BOX, [1, 2, 3]]}, 'record 1 has "boxes": [1, 2, 3]'),
    (TWO | {"boxes": [[], BOX]}, 'record 0 has "boxes": []'),
    ([TWO | {"ids": [1, 2]}] * 2 + [TWO | {"ids": [1]}], "record 1 of image 2 is incomplete"),
    ({"boxes": [[BOX], [BOX]], "scores": [[1]]}, 'boxes for 2 images, and "scores" for 1'),
    (TF | {"num_detections": 2}, '"num_detections": 2, not a whole number from 0 to 1'),
    (TF | {"num_detections": 0.5}, '"num_detections": 0.5'),
    ([{"box": CORNERS, "confidence": 1}, {"box": CORNERS | {"x3": 2}, "confidence": 1}],
     'record 1 has "box.x3": 2, so it is a rotated box'),
    ([{"box": CORNERS, "confidence": 1}, {"box": without(CORNERS, "y2"), "confidence": 1}],
     'record 1 has no "box.y2"'),
    ([{"box": BOX, "confidence": 1}], "give `box_format`"),
    ([{"x": 0, "y": 0, "width": 1, "height": 1, "score": 1}], "give `box_format`, one of xywh, cxcywh"),
    ([TWO, TF], "mixes layouts: image 1 is TensorFlow detection, after plain arrays"),
    ({"annotations": [COCO], "predictions": [COCO]}, 'has both "annotations" and "predictions"'),
    ([{"rect": BOX, "p": 1}], 'record 0 has no box in a known layout'),
    ([[0, 0, 1, 1, 0.9]], "record 0 is [0, 0, 1, 1, 0.9], not an object"),
    ("[" * 500 + "]" * 500, "no known layout"),
    ('[{"box": [0, 0, 1, 1], "score": 1, "name": "\\ud800"}]', "surrogate"),
    ("3", "the file is 3"),
    ("", "is empty"),
]  # fmt: skip


@pytest.mark.parametrize(("content", "message"), MALFORMED, ids=[message for _, message in MALFORMED])
def test_faults_name_the_record(read, content, message):
    with pytest.raises(FileError, match=re.escape(message)):
        read(content)


def test_options_that_the_file_contradicts(read):
    with pytest.raises(FileError, match='`box_format="xywh"` contradicts'):
        read([{"box": CORNERS, "confidence": 1}], box_format="xywh")
    with pytest.raises(FileError, match='record 1 has no "frame"; `group_by`'):
        read([RECORD | {"frame": 1}, RECORD], group_by="frame")


def test_absurd_nesting_is_refused(read):
    with pytest.raises(LimitError, match="nested too deeply"):
        read('{"boxes":' + "[" * 10**6)


@pytest.mark.parametrize(
    ("key", "labels", "filtered", "warns"),
    [
        ("image_sizes", [0, 1], False, False),
        ("box_sizes", [7, 8], True, False),
        ("sizes", [0, 1], False, True),
        ("names", [1, 1], False, False),
        ("classes", [0, 0], False, False),
        ("names", [1, 0], False, True),
        ("names", [17, 3], True, False),
        ("class_name", [1, 0], True, True),
        ("texts", [0, 0], True, True),
        ("track_ids", [0, 0], True, False),
    ],
)
def test_lists_that_may_be_as_long_as_the_boxes_by_chance(read, key, labels, filtered, warns):
    warnings = []
    found = read(TWO | {"labels": labels, key: ["a", "b"]}, warnings.append)
    assert json.loads(keep(found, 1))[key] == (["b"] if filtered else ["a", "b"])
    assert len(warnings) == warns


def test_classes_beside_labels_may_be_a_table_of_any_length(read):
    found = read(TWO | {"labels": [0, 2], "classes": [*"abc"]})
    assert json.loads(keep(found, 1))["classes"] == [*"abc"]


def test_a_class_like_key_is_the_class(read):
    for content in (TWO | {"pred_classes": [4, 5]}, [RECORD | {"objectClass": each} for each in "ab"]):
        assert read(content).groups.classes.tolist() == [0, 1]
