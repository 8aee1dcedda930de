"""Every layout of `nms`, moved: the command must give that layout's form of the moved boxes."""

import json

import pytest

from tests.cli import layouts
from tests.cli.layouts import ONE_IMAGE, arrays, batched, coco, tensorflow
from tests.cli.manifests import line, save, texts_in, tiles, write_manifest

SCENE = [((8, 16, 40, 32), 0.6, 1), ((96, 64, 128, 128), 0.9, 2), ((100, 0, 120, 8), 0.8, 1)]
# Two tiles of 128x128 on a picture of 256x128.
TILES = tiles("7.png", (256, 128), (128, 128), [(0, 0), (128, 0)])


def remap(cli, *arguments):
    result = cli("remap", *arguments, "--manifest", "m.jsonl")
    assert (result.code, "warning" in result.err) == (0, False), result.err
    return result


def renamed(content, stem):
    return json.loads(
        json.dumps(content).replace('"7.png"', f'"{stem}.png"').replace('id": 7,', f'id": "{stem}",')
    )


@pytest.mark.parametrize(("name", "layout"), ONE_IMAGE)
def test_there_and_back(cli, name, layout):
    content = json.loads(json.dumps(layout(SCENE)).replace("a.jpg", "7.png"))
    write_manifest(line("7.png", "7.png", (128, 128), (128, 128), (0.5, 0.25), (4, 48)))
    save("7.json", content)
    moved = [((8, 52, 24, 56), 0.6, 1), ((52, 64, 68, 80), 0.9, 2), ((54, 48, 64, 50), 0.8, 1)]
    remap(cli, "7.json", "-o", "out")
    assert json.loads(texts_in("out")["7.json"]) == json.loads(
        json.dumps(layout(moved)).replace("a.jpg", "7.png")
    )
    assert remap(cli, "out/7.json", "--back").records == [content]


@pytest.mark.parametrize(("name", "layout"), [each for each in ONE_IMAGE if each[0] != "COCO dataset"])
def test_a_file_per_tile_is_joined_merged_and_cut_again(cli, name, layout):
    write_manifest(*TILES)
    parts = {
        "7_0_0": [((96, 32, 128, 64), 0.9, 1)],
        "7_128_0": [((0, 32, 16, 64), 0.8, 1), ((64, 0, 96, 8), 0.7, 2)],
    }
    contents = {
        f"{stem}.json": renamed(json.loads(json.dumps(layout(rows)).replace("a.jpg", "7.png")), stem)
        for stem, rows in parts.items()
    }
    for file, content in contents.items():
        save(f"found/{file}", content)
    remap(cli, "found", "-o", "whole", "--back")
    assert list(texts_in("whole")) == ["7.json"]
    merged = cli("nms", "whole/7.json", "--merge", "--iou", 0)
    assert "kept 2 of 3" in merged.err and "warning" not in merged.err
    remap(cli, "whole", "-o", "again")
    again = {file: json.loads(text) for file, text in texts_in("again").items()}
    named = {file: json.dumps(each).replace("null", f'"{file[:-5]}"') for file, each in contents.items()}
    assert again == {file: json.loads(text) for file, text in named.items()}


def test_fractions_and_stated_sizes_follow_the_picture(cli):
    write_manifest(*TILES)
    save("7_128_0.json", layouts.ultralytics_api([((0, 32, 16, 64), 0.8, 1)]))
    (image,) = remap(cli, "7_128_0.json", "--back").records[0]["images"]
    assert (image["shape"], image["results"][0]["box"]) == (
        [128, 256],
        {"x1": 128, "y1": 32, "x2": 144, "y2": 64},
    )
    save("7_128_0.json", tensorflow([((0, 32, 16, 64), 0.8, 1)]))
    assert remap(cli, "7_128_0.json", "--back").records[0]["detection_boxes"] == [[0.25, 0.5, 0.5, 0.5625]]
    save("7_128_0.json", {"boxes": [[0, 0.25, 0.125, 0.5]]})
    result = remap(cli, "7_128_0.json", "--back")
    assert result.records == [{"boxes": [[0.5, 0.25, 0.5625, 0.5]]}]
    assert "taken as fractions" in result.err


@pytest.mark.parametrize(
    "layout",
    [
        lambda images: [record for stem, rows in images for record in coco(rows, stem)],
        lambda images: [coco(rows, stem) for stem, rows in images],
        lambda images: [{"image_id": stem} | arrays(rows) for stem, rows in images],
        lambda images: [{"image_id": [stem]} | arrays(rows) for stem, rows in images],
        lambda images: batched(*({"image_id": stem} | arrays(rows) for stem, rows in images)),
        lambda images: [{"image_id": stem, "instances": coco(rows, stem)} for stem, rows in images],
        lambda images: [
            {"file": f"{stem}.png", "detections": layouts.records(rows)} for stem, rows in images
        ],
        lambda images: [
            each | {"file_name": f"{s}.png"} for s, rows in images for each in layouts.records(rows)
        ],
    ],
)
def test_one_file_that_names_its_pictures_goes_to_tiles_and_back(cli, layout):
    write_manifest(*TILES, *tiles("b.png", (100, 100), (100, 100), [(0, 0)]))
    other = [((1, 2, 30, 40), 0.5, 2)]
    save("all.json", layout([("7", [((96, 32, 144, 64), 0.9, 1)]), ("b", other)]))
    remap(cli, "all.json", "-o", "tiled.json")
    left, right = ((96, 32, 128, 64), 0.9, 1), ((0, 32, 16, 64), 0.9, 1)
    with open("tiled.json") as file:
        assert json.load(file) == layout([("7_0_0", [left]), ("7_128_0", [right]), ("b_0_0", other)])
    whole = layout([("7", [left, ((128, 32, 144, 64), 0.9, 1)]), ("b", other)])
    assert remap(cli, "tiled.json", "--back").records == [whole]


def test_a_file_that_names_no_picture_gets_ids_when_its_tiles_share_it(cli):
    write_manifest(*TILES)
    rows, left, right = (
        [((96, 32, 144, 64), 0.9, 1)],
        [((96, 32, 128, 64), 0.9, 1)],
        [((0, 32, 16, 64), 0.9, 1)],
    )
    ids = {"image_id": "7_0_0"}, {"image_id": "7_128_0"}
    for layout, expected in (
        (layouts.records, [layouts.records(left)[0] | ids[0], layouts.records(right)[0] | ids[1]]),
        (arrays, [arrays(left) | ids[0], arrays(right) | ids[1]]),
        (lambda rows: batched(arrays(rows)), batched(arrays(left) | ids[0], arrays(right) | ids[1])),
    ):
        save("7.json", layout(rows))
        assert remap(cli, "7.json").records == [expected]


def test_json_lines_stay_lines_and_other_values_keep_their_spelling(cli):
    write_manifest(line("a.png", "a.npy", (10, 10), (20, 20), (2, 2)))
    text = '{"z":[1.10,1e400,NaN],"image_id":"a","bbox":[%s],"名":"猫","id":18446744073709551617}\n'
    save("found.jsonl", text % "1,1,2,2" + text.replace("617", "618") % "0.1,1,4.1,2")
    expected = text % "2.0,2.0,4.0,4.0" + text.replace("617", "618") % "0.2,2.0,8.2,4.0"
    assert remap(cli, "found.jsonl").out == expected


def test_a_failed_or_empty_tile_takes_nothing_from_the_others(cli):
    write_manifest(*TILES)
    found = layouts.megadetector([((0, 32, 16, 64), 0.8, 1)])
    found["images"][0]["file"] = "C:\\tiles\\7_128_0.png"
    found["images"].insert(0, {"file": "7_0_0.png", "failure": "unreadable"})
    save("found.json", found)
    (image,) = remap(cli, "found.json", "--back").records[0]["images"]
    assert image == {
        "file": "7.png",
        "detections": [{"category": "1", "conf": 0.8, "bbox": [0.5, 0.25, 0.0625, 0.25]}],
    }
    save("each/7_0_0.json", [])
    save("each/7_128_0.json", arrays([((0, 32, 16, 64), 0.8, 1)]))
    remap(cli, "each", "-o", "out", "--back")
    assert json.loads(texts_in("out")["7.json"]) == arrays([((128, 32, 144, 64), 0.8, 1)])


def test_outlines_and_keypoints_of_other_producers(cli):
    write_manifest(line("a.png", "a.png", (100, 100), (50, 50), offset=(-10, 0)))
    (record,) = layouts.ultralytics([((20, 0, 80, 40), 0.9, 1)])
    shapes = {
        "segments": {"x": [20, 30, 30], "y": [0, 0, 9]},
        "keypoints": {"x": [20, 70], "y": [5, 5], "visible": [0.9, 0.8]},
    }
    save("a.json", [record | shapes])
    (moved,) = remap(cli, "a.json").records[0]
    assert moved["segments"] == {"x": [10, 20, 20], "y": [0, 0, 9]}
    assert moved["keypoints"] == {"x": [10, 0], "y": [5, 0], "visible": [0.9, 0]}
    points = [{"x": 20, "y": 5, "confidence": 0.9, "class": "nose"}, {"x": 70, "y": 5, "confidence": 0.8}]
    save(
        "a.json",
        [{"box": [20, 0, 80, 40], "keypoints": points, "points": [{"x": 20, "y": y} for y in (0, 1, 2)]}],
    )
    (moved,) = remap(cli, "a.json").records[0]
    assert moved["keypoints"] == [points[0] | {"x": 10}, {"x": 0, "y": 0, "confidence": 0}]
    assert moved["points"] == [{"x": 10, "y": y} for y in (0, 1, 2)]
    save(
        "a.json",
        {"boxes": [[20, 0, 80, 40]], "keypoints": [[[20, 5, 1], [70, 5, 1]]], "masks": [[[0, 1, 1, 0]] * 4]},
    )
    result = cli("remap", "a.json", "--manifest", "m.jsonl")
    assert result.records == [
        {"boxes": [[10, 0, 50, 40]], "keypoints": [[[10, 5, 1], [0, 0, 0]]], "masks": [[[0, 1, 1, 0]] * 4]}
    ]
    assert 'warning: a.json: "masks" is kept as it is' in result.err
