import json
import random
from fractions import Fraction
from pathlib import Path

import pytest

from tests.cli.listing import contents

SAMPLES = Path(__file__).parents[2] / "samples"


def scene(*boxes, **others):
    """A plain file whose scores fall."""
    scores = [0.9 - index / 10 for index in range(len(boxes))]
    return json.dumps({"boxes": boxes, "scores": scores, **others}).encode()


@pytest.mark.parametrize(
    ("text", "flags", "kept"),
    [
        (scene([0, 0, 2, 2], [0, 0, 2, 1]), "", [0, 1]),
        (scene([0, 0, 2, 2], [0, 0, 2, 1]), "--iou 0.49", [0]),
        (scene([0, 0, 10, 10], [-11, -11, -1, -1], labels=[0, 1]), "", [0, 1]),
        (scene([0, 0, 100, 100], [0, 0, 30, 100]), "", [0, 1]),
        (scene([0, 0, 100, 100], [0, 0, 30, 100]), "--metric ios", [0]),
        (scene([0, 0, 5, 1], [0, 0, 3, 1]), "--iou 0.6", [0, 1]),
        (scene([0, 0, 5, 1], [0, 0, 3, 1]), "--iou 0.6 --like torch", [0]),
        (scene([0, 0, 1, 1], [2, 2, 3, 3]), "--score-threshold 0.8", [0]),
        (scene([0, 0, 1, 1], [2, 2, 3, 3], labels=["a", "b"]), "--max-output 1", [0]),
        (scene([0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]), "--soft-sigma 0.5", [0, 2, 1]),
        (scene([0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]), "--soft-sigma 0.5 --score-threshold 0.65", [0, 2]),
        (scene([0, 0, 2, 2], [0, 0, 2, 1]), "--merge", [0]),
        (scene([0, 0, 2, 2], [0, 0, 2, 1], labels=[0, 1]), "--merge", [0, 1]),
        (scene([0, 0, 1, 1], [2, 2, 3, 3]), "--merge --max-output 1", [0]),
        (scene(), "--merge", []),
        (scene(), "", []),
        (b"[]", "--soft-sigma 1", []),
    ],
)
def test_what_is_kept(cli, device, text, flags, kept):
    if device == "cuda" and "--soft-sigma" in flags:
        pytest.skip("soft NMS has no cuda kernel")
    result = cli("nms", "-", "--indices", "--device", device, *flags.split(), stdin=text)
    assert (result.code, result.records) == (0, [kept])
    assert "warning" not in result.err


def greedy(records, by_class, limit):
    def iou(a, b):
        width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
        height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
        shared = max(width, 0) * max(height, 0)
        return Fraction(shared, a[2] * a[3] + b[2] * b[3] - shared)

    images = {(record["image_id"], record["frame"]): [] for record in records}
    for record in sorted(records, key=lambda record: -record["score"]):
        kept = images[record["image_id"], record["frame"]]
        rivals = [each for each in kept if not by_class or each["category_id"] == record["category_id"]]
        if all(iou(each["bbox"], record["bbox"]) <= Fraction(1, 4) for each in rivals):
            kept.append(record)
    return [record for kept in images.values() for record in kept[:limit]]


@pytest.mark.parametrize(("by_class", "limit"), [(True, 10**30), (True, 7), (False, 3)])
def test_interleaved_images_agree_with_a_plain_loop(cli, device, by_class, limit):
    pick = random.Random(limit)
    records = [
        {
            "id": number,
            "image_id": pick.choice([9, 2**64, "a", None, 3]),
            "frame": pick.randrange(20),
            "category_id": pick.choice([1, "1", None]),
            "bbox": [pick.randrange(8), pick.randrange(8), pick.randint(1, 8), pick.randint(1, 8)],
            "score": pick.randrange(10) / 10,
        }
        for number in range(2500)
    ]
    flags = ["--iou", 0.25, "--group-by", "frame", "--max-output", limit, "--device", device]
    result = cli(
        "nms", "-", *flags, *([] if by_class else ["--class-agnostic"]), stdin=json.dumps(records).encode()
    )
    assert result.records == [greedy(records, by_class, limit)]


def test_merging_keeps_areas_and_outlines_true(cli, device):
    def record(image, x, score, **others):
        return {"image_id": image, "category_id": 1, "bbox": [x, 0, 4, 2], "score": score, **others}

    def triangle(x):
        return {"segmentation": [[x, 0, x + 4, 0, x, 2]], "area": 4}

    def top_row(x):
        counts = [2 * x, 1, 1, 1, 1, 1, 1, 1, 9 - 2 * x]
        return {"segmentation": {"size": [2, 8], "counts": counts}, "area": 4}

    records = [
        *(record("box", x, score, area=8, segmentation=[]) for x, score in ((0, 0.5), (2, 0.9), (4, 0.1))),
        *(record("polygon", x, score, **triangle(x)) for x, score in ((0, 0.9), (2, 0.8))),
        *(record("mask", x, score, **top_row(x)) for x, score in ((0, 0.9), (2, 0.8))),
        record("alone", 0.10, 0.9, area=8),
    ]
    flags = "--merge", "--metric", "ios", "--score-threshold", 0.2, "--device", device
    result = cli("nms", "-", *flags, stdin=json.dumps(records).encode())
    box, polygon, mask, alone = result.records[0]
    assert box == records[1] | {"bbox": [0, 0, 6, 2], "area": 12}
    corners = zip(polygon["segmentation"][0][::2], polygon["segmentation"][0][1::2], strict=True)
    assert {point for point in corners if point[1]} == {(0, 2), (2, 1), (2, 2)}
    assert (polygon["area"], mask["area"]) == (7, 6)
    assert mask["segmentation"] == {"size": [2, 8], "counts": [0, *[1] * 11, 5]}
    assert alone == records[-1]
    assert "warning" not in result.err


def test_empty_boxes_are_kept_with_a_warning(cli):
    result = cli("nms", "-", "--indices", stdin=scene([0, 0, 10, 10], [5, 5, 5, 5], [5, 5, 5, 5]))
    assert result.records == [[0, 1, 2]]
    assert "warning: -: some boxes are empty" in result.err


def test_flipped_boxes_suggest_another_format(cli):
    result = cli("nms", "-", "--indices", stdin=scene([50, 50, 10, 10], [10, 10, 50, 50]))
    assert result.records == [[0]]
    assert "--box-format" in result.err


def test_a_coordinate_past_float32_names_its_record(cli):
    result = cli("nms", "-", stdin=scene([0, 0, 1, 1], [0, 0, 1e39, 1]))
    assert result.code == 1
    assert "record 1 has a coordinate too large for float32; --precision float64" in result.err


def test_a_files_text_is_not_read_as_a_flag(cli):
    result = cli("nms", "-", stdin=scene([0, 0, 1, 1], scores=["`sigma`\x1b[2J"]))
    assert "sigma" in result.err
    assert "--soft-sigma" not in result.err
    assert "\x1b" not in result.err


def test_a_folder_goes_on_past_a_bad_file(cli):
    Path("in/deep").mkdir(parents=True)
    Path("in/a.json").write_bytes(scene([0, 0, 2, 2], [0, 0, 2, 2]))
    Path("in/bad.json").write_bytes(scene([0, 0, 2]))
    Path("in/deep/b.JSONL").write_bytes(scene([0, 0, 2, 2]) + b"\n" + scene([0, 0, 2, 2]))
    result = cli("nms", "in", "-o", "out", "--json", "--indices")
    counts = {Path(each["input"]).name: (each.get("kept"), each.get("total")) for each in result.records}
    assert (result.code, counts) == (1, {"a.json": (1, 2), "bad.json": (None, None), "b.JSONL": (2, 2)})
    written = contents("out")
    assert written == {"a.json": b"[0]\n", "deep/b.JSONL": b"[0]\n[0]\n"}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--iou 1.2", "--iou"),
        ("--iou nan", "--iou"),
        ("--max-output -1", "--max-output"),
        ("--score-threshold nan", "--score-threshold"),
        ("--soft-sigma 0", "--soft-sigma"),
        ("--soft-sigma 0.5 --iou 0.5", "--iou"),
        ("--soft-sigma 0.5 --metric ios", "--metric"),
        ("--soft-sigma 0.5 --like torch", "--like"),
        ("--soft-sigma 0.5 --precision float64", "--precision"),
        ("--soft-sigma 0.5 --device cuda", "--device cpu"),
        ("--merge --soft-sigma 0.5", "--merge"),
        ("--merge --like torch", "--like"),
        ("--merge --precision float64", "--precision"),
        ("--image photo.jpg", "--preview"),
        ("--preview p.jpg", ".png"),
        ("--preview p.png --image missing.jpg", "missing.jpg"),
    ],
)
def test_wrong_usage_writes_nothing(cli, flags, named):
    result = cli("nms", SAMPLES / "boxes.json", "-o", "out.json", *flags.split())
    assert (result.code, result.err.count("\n"), list(Path().iterdir())) == (2, 1, [])
    assert named in result.err


def test_the_samples(cli):
    labels = cli("nms", SAMPLES / "boxes.json").records[0]["labels"]
    assert labels == ["person", "face", "helmet", "shuttle", "flag", "badge"]
    assert len(cli("nms", SAMPLES / "detections.json").records[0]) == 8
