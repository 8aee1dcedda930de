"""Which keys tell pictures and classes apart, and how exactly boxes are compared."""

import json

import pytest

BOX = {"box": [0, 0, 10, 10], "score": 0.5}


@pytest.fixture
def nms(cli):
    return lambda content, *flags: cli("nms", "-", "--indices", *flags, stdin=json.dumps(content).encode())


@pytest.mark.parametrize(
    "key",
    [
        *(
            "file_name",
            "image",
            "image_name",
            "img_id",
            "frame",
            "frame_idx",
            "page",
            "name",
            "category_name",
        ),
        *("FileName", "imageId", "FRAME_ID", "className", "Label", "path", "video_id"),
    ],
)
@pytest.mark.parametrize("values", [("a", "b", "a"), (4, 5, 4)])
def test_ordinary_names_are_followed(nms, key, values):
    records = nms([BOX | {key: value} for value in values])
    arrays = nms({"boxes": [BOX["box"]] * 3, "scores": [0.5] * 3, key: values})
    nested = nms([BOX | {"meta": {key: value}} for value in values])
    for result in (records, arrays, nested):
        assert (result.records, "warning" in result.err) == ([[0, 1]], False)
        assert key in result.err


def test_a_key_that_the_first_record_lacks_counts_too(nms):
    far = [BOX | {"box": [20, 20, 30, 30]}] * 3000
    assert nms([*far, BOX | {"page": 1}, BOX | {"page": 2}]).records == [[0, 3000, 3001]]


def test_a_name_is_a_class_and_a_frame_is_not(nms):
    assert nms([BOX | {"name": each} for each in "ab"], "--class-agnostic").records == [[0]]
    assert nms([BOX | {"frame": each} for each in "ab"], "--class-agnostic").records == [[0, 1]]
    assert nms([BOX | {"frame": each} for each in "ab"], "--max-output", 1).records == [[0, 1]]


@pytest.mark.parametrize("values", [("a", "b", "a"), (0.04, 0.08, 0.04, 0.08)])
def test_an_unknown_key_that_would_change_the_result_must_be_explained(nms, values):
    content = [BOX | {"camera": value} for value in values]
    refused = nms(content)
    assert (refused.code, refused.out) == (1, "")
    assert all(each in refused.err for each in ("--group-by camera", "--class-key camera", "--group-by none"))
    assert nms(content, "--group-by", "camera").records == [[0, 1]]
    assert nms(content, "--class-key", "camera").records == [[0, 1]]
    assert nms(content, "--class-key", "camera", "--max-output", 1).records == [[0]]
    assert nms(content, "--group-by", "none").records == [[0]]
    assert nms(content, "--merge").code == nms(content, "--soft-sigma", 0.5).code == 1


def test_an_ensemble_still_keeps_its_pictures_apart(nms):
    content = [BOX | {"model": model, "file_name": name} for name in "ab" for model in "xyx"]
    assert nms(content, "--group-by", "none").records == [[0, 3]]


@pytest.mark.parametrize(
    ("extras", "kept"),
    [
        ([{"uid": each} for each in "abc"], [0]),
        ([{"area": 100, "iscrowd": each} for each in (0, 1, 0)], [0]),
        ([{"blurred": each} for each in (True, False, True)], [0]),
        ([{"objectness": each} for each in (0.51, 0.72, 0.51)], [0]),
        ([{"tile": 1}, {"tile": 1}, {"tile": 2, "box": [50, 50, 60, 60]}], [0, 2]),
    ],
)
def test_other_keys_cause_no_refusal(nms, extras, kept):
    result = nms([BOX | each for each in extras])
    assert (result.records, "warning" in result.err) == ([kept], False)


def test_the_class_key_replaces_the_layouts(nms):
    content = [BOX | {"label": label, "kind": kind} for label, kind in ("ax", "bx", "ay")]
    assert nms(content, "--class-key", "kind").records == [[0, 2]]
    assert nms(content, "--class-agnostic", "--group-by", "none").records == [[0]]
    assert 'record 0 has no "sort"; --class-key' in nms(content, "--class-key", "sort").err
    assert nms(content, "--class-key", "kind", "--class-agnostic").code == 2


# They overlap by 0.54, and by 0.5 once they are rounded to float32.
ON_A_MAP = {
    "boxes": [[5.4e6 + x, 5.4e6, 5.4e6 + x + 3, 5.4e6 + 3] for x in (0, 0.9)],
    "scores": [0.9, 0.8],
}


def test_map_coordinates_get_float64_unless_a_rule_is_named(cli, nms):
    fine = nms(ON_A_MAP)
    assert (fine.records, "warning" in fine.err) == ([[0]], False)
    for flags in (("--like", "tf"), ("--like", "torch"), ("--precision", "float32")):
        coarse = nms(ON_A_MAP, *flags)
        assert (coarse.records, "float32 is too coarse" in coarse.err) == ([[0, 1]], True)
    text = json.dumps(ON_A_MAP).encode()
    merged = cli("nms", "-", "--merge", "--iou", 0.52, stdin=text).records[0]
    assert merged["boxes"] == [[5.4e6, 5.4e6, 5400003.9, 5400003]]
    lowered = cli("nms", "-", "--soft-sigma", 0.5, stdin=text).records[0]["scores"][1]
    assert lowered == pytest.approx(0.8 * 2.718281828 ** -((2.1 / 3.9) ** 2))


def test_boxes_that_are_plainly_in_another_format_are_refused(nms):
    sides = {"boxes": [[50, 60, 10, 10], [52, 60, 10, 10], [90, 20, 5, 30]], "scores": [0.9, 0.8, 0.7]}
    assert (nms(sides).code, "--box-format xywh" in nms(sides).err) == (1, True)
    assert nms(sides, "--box-format", "xywh").records == [[0, 2]]
    corners = [{"image_id": 1, "bbox": [x, 100, x + 10, 110], "score": 0.5} for x in (100, 112)]
    content = {"images": [{"id": 1, "width": 128, "height": 128}], "annotations": corners}
    assert nms(content).code == 1
    assert [nms(content, "--box-format", each).records for each in ("xyxy", "xywh")] == [[[0, 1]], [[0]]]
    unknown = [each | {"bbox_mode": "ltrb"} for each in corners]
    assert (nms(unknown).code, nms(unknown, "--box-format", "xyxy").records) == (1, [[0, 1]])


def test_outlines_that_cannot_be_united_are_not_merged(cli):
    outlines = [[[0, 0, 2, 0, 0, 2]], {"size": [2, 2], "counts": [0, 4]}]
    content = [{"image_id": 1, "bbox": [0, 0, 2, 2], "score": 0.5, "segmentation": each} for each in outlines]
    result = cli("nms", "-", "--merge", stdin=json.dumps(content).encode())
    assert (result.code, result.out, "record 0 cannot be merged" in result.err) == (1, "", True)
