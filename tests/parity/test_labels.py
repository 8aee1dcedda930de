"""`remap` and `nms --merge` beside pycocotools and SAHI."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction
from sahi.slicing import slice_coco

from preshape.io.detections import rle

SIZE = (500, 380)
TILE = ("--size", 160, "--overlap", "20%")
MANIFEST = ("--manifest", "tiles/manifest.jsonl")


@pytest.fixture
def random():
    seed = np.random.SeedSequence().entropy
    print("seed", seed)
    return np.random.default_rng(seed)


@pytest.fixture
def run(cli):
    Path("scenes").mkdir()
    Image.new("RGB", SIZE).save("scenes/a.png")

    def run(*arguments):
        result = cli(*arguments)
        assert result.code == 0, result.err
        return result

    return run


def star(random):
    turns = (np.arange(12) + random.random(12)) * np.pi / 6
    radii = random.uniform(15, 60, (12, 1))
    return np.rint(
        random.uniform(60, np.subtract(SIZE, 60)) + radii * np.stack([np.cos(turns), np.sin(turns)], 1)
    )


def save_dataset(rings, spell=lambda polygon: polygon):
    annotations = []
    for number, ring in enumerate(rings, start=1):
        x, y = ring.T
        annotations.append(
            {
                **{"id": number, "image_id": 1, "category_id": number, "iscrowd": 0},
                "bbox": [x.min(), y.min(), np.ptp(x), np.ptp(y)],
                "area": abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2,
                "segmentation": spell([ring.ravel().tolist()]),
            }
        )
    images = [{"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}]
    categories = [{"id": each["id"], "name": str(each["id"])} for each in annotations]
    Path("labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def as_text(polygon):
    mask = masks.merge(masks.frPyObjects(polygon, SIZE[1], SIZE[0]))
    return mask | {"counts": mask["counts"].decode()}


def as_list(polygon):
    return as_text(polygon) | {"counts": rle.decompress(as_text(polygon)["counts"]).tolist()}


def test_compressed_runs(random):
    for _ in range(500):
        counts = random.integers(1, 2 ** random.integers(1, 24, random.integers(1, 40)) + 1)
        text = masks.frPyObjects({"size": [1, counts.sum()], "counts": counts.tolist()}, 1, counts.sum())[
            "counts"
        ]
        assert rle.compress(counts) == text.decode()
        assert np.array_equal(rle.decompress(text.decode()), counts)


@pytest.mark.parametrize("spell", [as_text, as_list])
def test_masks_are_cut_as_their_pixels_are_and_merge_back(run, random, spell):
    save_dataset([star(random) for _ in range(30)], spell)
    run("tile", "scenes", "-o", "tiles", *TILE)
    run("remap", "labels.json", "-o", "tiled.json", *MANIFEST, "--min-visible", 0)
    whole, tiled = COCO("labels.json"), COCO("tiled.json")
    pixels = {number: whole.annToMask(each) for number, each in whole.anns.items()}
    for image in tiled.imgs.values():
        x, y = map(int, image["file_name"][2:-4].split("_"))
        expected = {n: part for n, each in pixels.items() if (part := each[y : y + 160, x : x + 160]).any()}
        found = {each["category_id"]: each for each in tiled.imgToAnns[image["id"]]}
        assert found.keys() == expected.keys()
        for number, each in found.items():
            assert np.array_equal(tiled.annToMask(each), expected[number])
            assert each["area"] == expected[number].sum()
            if each["area"] < pixels[number].sum():
                assert each["bbox"] == masks.toBbox(tiled.annToRLE(each)).tolist()
    back = run("remap", "tiled.json", *MANIFEST, "--back").records[0]
    for each in back["annotations"]:
        each["score"] = each["area"]
    Path("back.json").write_text(json.dumps(back))
    run("nms", "back.json", "-o", "merged.json", "--merge", "--iou", 0)
    merged = COCO("merged.json")
    assert len(merged.anns) == len(pixels)
    for each in merged.anns.values():
        assert np.array_equal(merged.annToMask(each), pixels[each["category_id"]])
        assert each["area"] == pixels[each["category_id"]].sum()


def test_masks_follow_a_letterbox_as_the_picture_does(run, random):
    save_dataset([star(random)], as_text)
    whole = COCO("labels.json")
    Image.fromarray(whole.annToMask(whole.anns[1])).save("scenes/a.png")
    flags = "--size", "332x332", "--fit", "pad", "--method", "nearest", "--like", "pillow", "--fill", 0
    run("resize", "scenes", "-o", "tiles", *flags, *MANIFEST)
    run("remap", "labels.json", "-o", "small.json", *MANIFEST)
    small = COCO("small.json")
    assert np.array_equal(small.annToMask(small.anns[1]), np.asarray(Image.open("tiles/a.png")))


def test_polygons_are_sliced_as_sahi_slices_them(run, random):
    save_dataset([star(random) for _ in range(40)])
    run("tile", "scenes", "-o", "tiles", *TILE)
    run("remap", "labels.json", "-o", "tiled.json", *MANIFEST)
    ours, whole = COCO("tiled.json"), COCO("labels.json")
    theirs, _ = slice_coco("labels.json", "scenes", "", None, False, 160, 160)
    assert len(ours.imgs) == len(theirs["images"])
    found, expected = (
        {(each["image_id"], each["category_id"]): each for each in annotations}
        for annotations in (ours.anns.values(), theirs["annotations"])
    )
    # SAHI truncates areas and points to whole numbers, and then derives its boxes and its shares from them.
    for key in found.keys() ^ expected.keys():
        assert abs((found | expected)[key]["area"] - 0.1 * whole.anns[key[1]]["area"]) < 2
    for key in found.keys() & expected.keys():
        assert found[key]["area"] == pytest.approx(expected[key]["area"], abs=1)
        assert found[key]["bbox"] == pytest.approx(expected[key]["bbox"], abs=1)
        assert ours.annToMask(found[key]).sum() == pytest.approx(found[key]["area"], rel=0.05, abs=30)


@pytest.mark.parametrize("metric", ["iou", "ios"])
def test_a_file_is_merged_as_sahi_merges_each_picture(run, random, metric):
    boxes = np.hstack([random.integers(0, 200, (600, 2)), random.integers(10, 60, (600, 2))]).tolist()
    records = [
        {
            "image_id": number % 3,
            "category_id": number % 2,
            "bbox": box,
            "score": int(rank) / 1024,
            "area": box[2] * box[3],
        }
        for number, (box, rank) in enumerate(zip(boxes, random.permutation(600), strict=True))
    ]
    Path("found.json").write_text(json.dumps(records))
    merged = run("nms", "found.json", "--merge", "--metric", metric, "--iou", 0.3).records[0]
    merge, expected = GreedyNMMPostprocess(0.3, metric.upper(), class_agnostic=False), []
    for image in range(3):
        own = [
            ObjectPrediction([x, y, x + w, y + h], each["category_id"], "", score=each["score"])
            for each in records[image::3]
            for x, y, w, h in [each["bbox"]]
        ]
        for each in sorted(merge(own), key=lambda each: -each.score.value):
            expected.append([image, each.category.id, each.bbox.to_xywh(), each.score.value, each.bbox.area])
    assert [list(record.values()) for record in merged] == expected
