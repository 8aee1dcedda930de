"""COCO files as labelling tools export them, and the ids that evaluation needs."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.manifests import line, save, texts_in, tiles, write_manifest
from tests.cli.test_remap import LETTERBOX, TILES, dataset, inside, runs_of

BOX = {"bbox": [20, 10, 40, 20]}


@pytest.fixture
def remap(cli):
    def remap(content, *flags):
        save("in.json", content)
        return cli("remap", "in.json", "--manifest", "m.jsonl", *flags)

    return remap


@pytest.fixture
def moved(remap):
    def moved(content, *flags):
        result = remap(content, *flags)
        assert (result.code, "warning" in result.err) == (0, False), result.err
        return result.records[0]["annotations"]

    return moved


def test_a_box_that_cvat_turned(moved):
    def turned(angle):
        return {
            "bbox": [80, 40, 40, 20],
            "attributes": {"occluded": False, "rotation": angle},
            "segmentation": [],
        }

    write_manifest(LETTERBOX)
    plain, first = moved(dataset(BOX, turned(30.0)))
    assert (plain["bbox"], first["bbox"], first["attributes"]) == (
        [10, 30, 20, 10],
        [40, 45, 20, 10],
        turned(30)["attributes"],
    )
    write_manifest(line("a.jpg", "a.png", (200, 100), (100, 100), (0.5, 1)))
    upright, slanted = moved(dataset(turned(90), turned(45)))
    assert (upright["bbox"], upright["attributes"]["rotation"]) == ([30, 45, 40, 10], 90)
    assert slanted["attributes"]["rotation"] == pytest.approx(math.degrees(math.atan(2)))
    write_manifest(line("a.jpg", "a.png", (200, 100), (200, 50)))
    (cut,) = moved(dataset(turned(90) | {"area": 800}))
    assert (cut["bbox"], cut["area"]) == ([90, 30, 20, 20], 400)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        (BOX | {"segmentation": [[20, 10]]}, {"bbox": [10, 30, 20, 10], "segmentation": [[10, 30]]}),
        (BOX | {"segmentation": [[]]}, {"bbox": [10, 30, 20, 10], "segmentation": [[]]}),
        (
            BOX | {"segmentation": [[20, 10], [20, 10, 60, 10, 20, 30]]},
            {"segmentation": [[10, 30], [10, 30, 30, 30, 10, 40]]},
        ),
        ({"bbox": [], "segmentation": [[20, 10, 60, 10, 20, 30]]}, {"bbox": [10, 30, 20, 10]}),
        ({"segmentation": [[20, 10, 60, 10, 20, 30]]}, {"bbox": [10, 30, 20, 10]}),
        ({"bbox": None, "keypoints": [20, 10, 2, 0, 0, 0, 60, 30, 1]}, {"bbox": [10, 30, 20, 10]}),
    ],
)
def test_what_can_be_moved_of_an_odd_record_is_moved(moved, odd, expected, is_first):
    write_manifest(LETTERBOX)
    found = moved(dataset(odd, BOX) if is_first else dataset(BOX, odd))
    assert expected.items() <= found[not is_first].items()


def test_a_record_with_no_shape_is_named(remap):
    write_manifest(*TILES)
    result = remap(dataset(BOX, {"bbox": [], "segmentation": []}))
    assert [each["bbox"] for each in result.records[0]["annotations"]] == [BOX["bbox"]]
    assert 'record 1 of "annotations" has no box' in result.err and "1 dropped" in result.err
    result = remap(dataset(BOX, {"bbox": [1, 2, 3]}))
    assert (result.code, 'record 1 of "annotations" has "bbox"' in result.err) == (1, True)


def test_folders_that_the_export_lacks(remap, moved):
    write_manifest(LETTERBOX)
    name = "../../label-studio/media/upload/1/a.jpg"
    assert moved(dataset(BOX, name=name))[0]["bbox"] == [10, 30, 20, 10]
    content = dataset(BOX, name=name)
    content["images"].append({"id": 1, "file_name": "upload/2/a.jpg"})
    assert remap(content).code == 1
    write_manifest(*(line(f"{folder}/a.jpg", f"{folder}/a.jpg", (200, 100), (200, 100)) for folder in "xy"))
    assert "ambiguous" in remap(dataset(BOX, name=name)).err
    write_manifest(line("train/a.jpg", "train/a.jpg", (200, 100), (200, 100)))
    assert remap(dataset(BOX, name="val/a.jpg")).code == 1


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("flags", [(), ("--no-orient",)])
def test_the_boxes_say_which_way_a_turned_photo_was_labelled(cli, remap, moved, orientation, flags):
    from PIL import ImageOps

    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (150, 10, 190, 30))
    exif[0x0112] = orientation
    stored.save("a.png", exif=exif)
    resizing = "--size", "100x100", "--method", "nearest", "--manifest", "m.jsonl"
    assert cli("resize", "a.png", "-o", "out.png", *resizing, *flags).code == 0
    made = np.asarray(Image.open("out.png"))
    x1, y1, x2, y2 = Image.fromarray(made).getbbox()
    swapped = (100, 200) if flags else (200, 100)
    for picture in (stored, ImageOps.exif_transpose(Image.open("a.png"))):
        left, top, right, bottom = picture.getbbox()
        far = {"bbox": [*np.subtract(picture.size, 2).tolist(), 2, 2]}
        content = dataset({"bbox": [left, top, right - left, bottom - top]}, far, name="a.png", size=swapped)
        assert moved(content)[0]["bbox"] == [x1, y1, x2 - x1, y2 - y1]
    result = remap(dataset(BOX, name="a.png", size=swapped))
    assert result.code == 1 and "swap that width and height" in result.err and "--no-orient" in result.err


def test_whole_body_parts_follow(moved):
    write_manifest(line("a.jpg", "a.png", (200, 100), (50, 100), offset=(-10, 0)))
    body = {
        "keypoints": [30, 20, 2],
        **{"face_kpts": [25, 12, 0.8, 70, 12, 0.9], "face_box": [22, 10, 50, 8], "face_valid": True},
        **{"lefthand_kpts": [90, 20, 1.0], "lefthand_box": [85, 15, 10, 10], "lefthand_valid": True},
        **{"righthand_kpts": [0, 0, 0], "righthand_box": [0, 0, 0, 0], "righthand_valid": False},
        **{"foot_kpts": [40, 30, 2], "kps": [[21, 11], [31, 12]]},
    }
    (found,) = moved(dataset(BOX | body))
    assert {key: found[key] for key in body} == body | {
        "keypoints": [20, 20, 2],
        **{"face_kpts": [15, 12, 0.8, 0, 0, 0], "face_box": [12, 10, 38, 8]},
        **{"lefthand_kpts": [0, 0, 0], "lefthand_box": [0, 0, 0, 0], "lefthand_valid": False},
        **{"foot_kpts": [30, 30, 2], "kps": [[11, 11], [21, 12]]},
    }


def test_every_record_is_looked_at_for_unknown_coordinates(remap):
    write_manifest(LETTERBOX)
    for extra in ({"landmarks": [1, 2]}, {"kps": [5, 6, 7, 8, 9, 10]}):
        assert f'"{next(iter(extra))}" is kept as it is' in remap(dataset(*[BOX] * 2100, BOX | extra)).err


def test_results_of_tiles_return_under_the_ground_truths_ids(cli, remap):
    name = "000000000042.jpg"
    write_manifest(*tiles(name, (200, 100), (120, 100), [(0, 0), (80, 0)]))
    save("truth.json", truth := dataset({"bbox": [150, 10, 40, 20]}, name=name))
    save("tiled.json", tiled := remap(truth).records[0])
    results = [{"image_id": 2, "category_id": 1, "bbox": [70, 10, 40, 20], "score": 0.5}]
    expected = [[results[0] | {"image_id": 42, "bbox": [150, 10, 40, 20]}]]
    assert "--images" in remap(results, "--back").err
    assert remap(results, "--back", "--images", "truth.json", "--images", "tiled.json").records == expected
    by_name = [results[0] | {"image_id": "000000000042_80_0"}]
    assert remap(by_name, "--back", "--images", "truth.json").records == expected
    assert remap(tiled, "--back", "--images", "truth.json").records == [truth]
    assert remap(expected[0], "--images", "tiled.json", "--images", "truth.json").records == [results]
    save("other.json", dataset(name="other.jpg"))
    assert remap(by_name, "--back", "--images", "other.json").code == 2


def test_ids_of_a_resize_stay_and_either_file_gives_them(remap):
    write_manifest(line("a.jpg", "a.jpg", (200, 100), (100, 50), (0.5, 0.5)))
    save("truth.json", dataset())
    save("small.json", dataset(size=(100, 50)))
    result = {"image_id": 42, "category_id": 1, "bbox": [10, 5, 20, 10], "score": 0.5}
    for listing in ("truth.json", "small.json"):
        assert remap([result], "--back", "--images", listing).records == [[result | BOX]]


def test_an_lvis_url_finds_the_picture_and_names_the_tile(remap):
    write_manifest(*TILES)
    content, url = dataset(BOX), "http://images.cocodataset.org/val2017/"
    content["images"] = [{"id": 42, "coco_url": f"{url}a.jpg", "width": 200, "height": 100}]
    tiled = remap(content).records[0]
    assert [each["coco_url"] for each in tiled["images"]] == [f"{url}a_0_0.png", f"{url}a_80_0.png"]
    assert remap(tiled, "--back").records[0]["images"][0]["coco_url"] == f"{url}a.jpg"


def test_a_mask_that_shrinks_to_nothing_is_dropped_and_counted(remap):
    write_manifest(line("a.jpg", "a.png", (200, 100), (20, 10), (0.1, 0.1)))
    pixels = np.zeros((100, 200), bool)
    pixels[:, 21] = True
    mask = {"size": [100, 200], "counts": runs_of(pixels)}
    result = remap(dataset({"bbox": [21, 0, 1, 100], "area": 100, "segmentation": mask}))
    assert (result.records[0]["annotations"], "1 dropped" in result.err) == ([], True)


def test_a_tangled_polygon_is_cut_to_the_same_points(moved):
    random = np.random.default_rng(0)
    ring = random.uniform(0, (200, 100), (400, 2))
    write_manifest(*TILES)
    _, second = moved(dataset({"bbox": [0, 0, 200, 100], "segmentation": [ring.ravel().tolist()]}))
    cut = np.reshape(second["segmentation"], (-1, 2))
    assert cut.min() >= 0
    for x, y in random.uniform(0, (120, 100), (20, 2)):
        assert inside(cut, x, y) == inside(ring, x + 80, y)


def test_units_are_the_layouts_or_decided_once_for_the_run(cli, remap, moved):
    write_manifest(LETTERBOX, line("b.jpg", "b.png", (200, 100), (100, 100), (0.5, 0.5), (0, 25)))
    assert moved(dataset({"bbox": [0.5, 0.5, 1, 1]}))[0]["bbox"] == [0.25, 25.25, 0.5, 0.5]
    assert moved(dataset({"bbox": [0, 0, 1, 1]}), "--units", "fractions")[0]["bbox"] == [0, 0.25, 1, 0.5]
    whole = {"image_id": "a", "boxes": [[0.0, 0.0, 1.0, 1.0]]}
    assert (remap(whole).code, "--units" in remap(whole).err) == (2, True)
    assert remap(whole, "--units", "pixels").records[0]["boxes"] == [[0, 25, 0.5, 25.5]]
    save("found/a.json", whole)
    for other, expected in (([0.1, 0.1, 0.5, 0.5], [0, 0.25, 1, 0.75]), ([9, 9, 50, 50], [0, 25, 0.5, 25.5])):
        save("found/b.json", {"boxes": [other]})
        assert cli("remap", "found", "-o", "out", "--manifest", "m.jsonl").code == 0
        assert json.loads(texts_in("out")["a.json"])["boxes"] == [expected]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.txt", "imagesource:GoogleEarth\ngsd:0.1\n1 1 9 1 9 9 1 9 plane 0\n", "DOTA"),
        ("a.txt", "1.0 1.0 9.0 1.0 9.0 9.0 1.0 9.0 small-vehicle 0\n", "DOTA"),
        (
            "a.txt",
            "Car 0.00 0 -1.58 587.0 173.3 614.1 200.1 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n",
            "KITTI",
        ),
        ("a.txt", "684,8,273,116,0,0,0,0\n", "VisDrone"),
        ("gt.txt", "1,3,794.2,47.5,71.2,174.8,1,-1,-1,-1\n", "MOT"),
        ("a.xml", '<annotations><image name="a.jpg"><box xtl="1"/></image></annotations>', "CVAT"),
        (
            "a.json",
            [{"annotations": [{"result": [{"from_name": "label"}]}], "predictions": []}],
            "Label Studio",
        ),
        ("a.json", {"a.jpg1": {"regions": [{"shape_attributes": {}}]}}, "VIA"),
        ("a.json", [{"image": "a.jpg", "annotations": [{"coordinates": {"x": 1}}]}], "Create ML"),
    ],
)
def test_other_formats_are_named(cli, name, content, named):
    write_manifest(LETTERBOX)
    save(f"labels/{name}", content)
    result = cli("remap", "labels", "-o", "out", "--manifest", "m.jsonl")
    assert (result.code, named in result.err, Path("out", name).exists()) == (1, True, False), result.err
