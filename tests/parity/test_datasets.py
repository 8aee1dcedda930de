"""Ultralytics, supervision and pycocotools load what a dataset run writes, and find the painted shapes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.ndimage import binary_dilation
from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset

from preshape.io.detections.oriented import corners_of
from tests.cli import painted
from tests.cli.manifests import save
from tests.cli.painted import check_against_pixels, coco_dataset, grey_of, yolo_dataset

COMMANDS = {
    "tile": ("tile", "--size", 100, "--overlap", "20%"),
    "small tiles": ("tile", "--size", 40),
    "letterbox": ("resize", "--size", 200, "--fit", "pad", "--fill", 0, "--method", "nearest"),
    "stretch": ("resize", "--size", "300x120", "--method", "nearest"),
}
SUPERVISION_REACH = 2
"""It rounds a polygon's points and fills its outline too, so it strays this far on the sources as well."""


@pytest.fixture
def seed():
    print("seed", seed := np.random.SeedSequence().entropy)
    return seed


@pytest.fixture
def run(cli, monkeypatch):
    monkeypatch.setattr(utils, "check_font", lambda *_: None)  # it would download one

    def run(*arguments):
        result = cli(*arguments)
        assert result.code == 0, result.err

    return run


def check_boxes(path, classes, boxes, slack=1.0):
    check_against_pixels(path, list(zip(classes, corners_of(np.asarray(boxes, float)), strict=True)), slack)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("layout", ["ultralytics", "roboflow"])
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_yolo(run, seed, task, layout, command):
    run(*COMMANDS[command], yolo_dataset(task, layout, seed), "-o", "out", "--task", task, "--min-visible", 0)
    # An oriented box that is larger than its tile is made smaller, so it need only load.
    is_exact = (task, command) != ("obb", "small tiles")
    data = utils.check_det_dataset(os.path.abspath("out/data.yaml"), autodownload=False)
    for split in ("train", "val"):
        loaded = YOLODataset(data[split], data=data, task=task, augment=False).labels
        assert len(loaded) == len(os.listdir(f"out/images/{split}")) >= 2
        for each in loaded if is_exact else ():
            path, size, classes = each["im_file"], np.array(each["shape"][::-1]), each["cls"].ravel()
            centres, sides = each["bboxes"][:, :2] * size, each["bboxes"][:, 2:] * size
            if task in ("segment", "obb"):
                check_against_pixels(
                    path, list(zip(classes, (ring * size for ring in each["segments"]), strict=True))
                )
            else:
                check_boxes(path, classes, np.hstack([centres - sides / 2, centres + sides / 2]))
            for number, points in zip(classes, each["keypoints"], strict=True) if task == "pose" else ():
                for point in np.minimum(points[points[:, 2] > 0, :2] * size, size - 1).astype(int).tolist():
                    assert Image.open(path).getpixel(tuple(point))[0] == grey_of(number)
        if task == "pose":  # supervision reads no YOLO poses
            continue
        folders = f"out/images/{split}", f"out/labels/{split}", "out/data.yaml"
        theirs = sv.DetectionDataset.from_yolo(*folders, is_obb=task == "obb")
        assert len(theirs) == len(loaded)
        for path, found in theirs.annotations.items() if is_exact else ():
            if task == "detect":
                check_boxes(path, found.class_id, found.xyxy)
            elif task == "obb":
                check_against_pixels(
                    path, list(zip(found.class_id, found.data.get("xyxyxyxy", ()), strict=True))
                )
            else:
                check_masks(path, found, SUPERVISION_REACH)


def check_masks(path, found, reach=1):
    """Each class's pixels are its masks', but for `reach` pixels at their edges and at the picture's."""
    pixels = np.asarray(Image.open(path).convert("L"))
    for number in range(painted.CLASSES):
        drawn = (
            found.mask[found.class_id == number].any(axis=0) if len(found) else np.zeros(pixels.shape, bool)
        )
        is_painted = pixels == grey_of(number)
        for first, second in ((drawn, is_painted), (is_painted, drawn)):
            near = binary_dilation(second, np.ones((3, 3)), reach, border_value=1)
            assert not (first & ~near).any(), (path, number)


@pytest.mark.parametrize("command", COMMANDS)
def test_coco(run, seed, command):
    coco_dataset(seed=seed)
    run(*COMMANDS[command], "images", "-o", "out", "--labels", "train.json", "--min-visible", 0)
    coco = COCO("out/train.json")
    for image in coco.imgs.values():
        own = coco.imgToAnns[image["id"]]
        masks = np.array([coco.annToMask(each) for each in own], bool).reshape(
            -1, image["height"], image["width"]
        )
        found = sv.Detections(
            np.zeros((len(own), 4)), masks, class_id=np.array([each["category_id"] for each in own], int)
        )
        check_masks(f"out/images/{image['file_name']}", found)
    theirs = sv.DetectionDataset.from_coco("out/images", "out/train.json", force_masks=True)
    assert len(theirs) == len(coco.imgs)
    for path, found in theirs.annotations.items():
        check_masks(path, found, SUPERVISION_REACH)


@pytest.mark.parametrize("command", COMMANDS)
def test_pascal_voc(run, seed, command):
    rings = painted.random_shapes(np.random.default_rng(seed), "detect")
    painted.paint("images/a.png", rings)
    boxes = np.array([[*ring.min(axis=0), *ring.max(axis=0)] for ring in rings])
    names = [str(number) for number in range(painted.CLASSES)]
    source = sv.DetectionDataset(
        names, ["images/a.png"], {"images/a.png": sv.Detections(boxes, class_id=np.arange(6))}
    )
    source.as_pascal_voc(annotations_directory_path="voc")
    run(*COMMANDS[command], "images", "-o", "out", "--labels", "voc", "--min-visible", 0)
    theirs = sv.DetectionDataset.from_pascal_voc("out/images", "out/labels")
    assert len(theirs) == len(os.listdir("out/images"))
    for path, found in theirs.annotations.items():
        # supervision counts pixels from 1, and the boxes are rounded to whole ones.
        check_boxes(path, [int(theirs.classes[each]) for each in found.class_id], found.xyxy, slack=1.5)


def test_pycocotools_scores_results_that_come_back_from_tiles(run, seed):
    coco_dataset(("000000000042.png", "cat.png"), seed)
    run("tile", "images", "-o", "out", "--size", 100, "--overlap", "60%", "--labels", "train.json")
    tiled = json.loads(Path("out/train.json").read_text())["annotations"]
    keys = "image_id", "category_id", "bbox"
    save("found.json", [{key: each[key] for key in keys} | {"score": each["area"] / 1e4} for each in tiled])
    ids = "--images", "out/train.json", "--images", "train.json"
    run("remap", "found.json", "-o", "whole.json", "--manifest", "out/manifest.jsonl", "--back", *ids)
    run("nms", "whole.json", "-o", "merged.json", "--merge", "--metric", "ios")
    truth = COCO("train.json")
    scoring = COCOeval(truth, truth.loadRes("merged.json"), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)
