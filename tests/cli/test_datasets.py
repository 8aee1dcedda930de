"""`resize`, `pad` and `tile` with labels, masks or a data.yaml, judged by the pixels that they write."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from preshape import PreshapeError, files
from tests.cli import painted
from tests.cli.manifests import save, texts_in
from tests.cli.painted import check_against_pixels, coco_dataset, grey_of, yolo_dataset
from tests.cli.test_remap_voc_labelme import box, labelme, voc

EVERY = "--min-visible", 0
TILE = "tile", "--size", 100, "--overlap", "20%"
LETTERBOX = "resize", "--size", 120, "--fit", "pad", "--fill", 0, "--method", "nearest"
COMMANDS = [
    TILE,
    LETTERBOX,
    ("resize", "--size", "300x120", "--method", "nearest"),
    ("resize", "--size", 100, "--fit", "outside", "--crop", 90, "--method", "nearest"),
    ("pad", "--pad", "10:20,30:0", "--mode", "constant"),
]
MIRRORS = [
    ("pad", "--pad", "100:20,30:120"),
    ("pad", "--pad", "0:400,300:0", "--mode", "symmetric", "--repeat"),
    ("tile", "--size", 150, "--edge", "reflect"),
    ("resize", "--size", 120, "--fit", "pad", "--fill", "symmetric", "--method", "nearest"),
]


@pytest.fixture
def run(cli):
    def run(*arguments):
        result = cli(*arguments, "-o", "out", "--device", "numpy")
        assert (result.code, "warning" in result.err) == (0, False), result.err
        return result

    return run


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*.*"))


def yolo_rows(picture):
    text = Path(str(picture).replace("/images/", "/labels/")).with_suffix(".txt").read_text()
    return [(int(row[0]), np.array(row[1:], float)) for row in map(str.split, text.splitlines())]


def check_yolo(task):
    pictures = list(Path("out/images").rglob("*.png"))
    assert len(pictures) == len(names_in("out/labels")) >= 4
    for picture in pictures:
        size, labels = np.array(Image.open(picture).size), []
        for number, values in yolo_rows(picture):
            ring = values.reshape(-1, 2) if task in ("segment", "obb") else None
            if ring is None:
                ring = values[:2] + values[2:4] * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
            assert task != "obb" or len(ring) == 4
            labels.append((number, ring * size))
            for x, y, flag in values[4:].reshape(-1, 3) if task == "pose" else ():
                point = tuple(np.minimum((x, y) * size, size - 1).astype(int).tolist())
                assert not flag or Image.open(picture).getpixel(point)[0] == grey_of(number)
        check_against_pixels(picture, labels)


def check_coco():
    content = json.loads(Path("out/train.json").read_text())
    assert sorted(each["file_name"] for each in content["images"]) == names_in("out/images")
    assert len({each["id"] for each in content["annotations"]}) == len(content["annotations"])
    for image in content["images"]:
        picture = Image.open(path := f"out/images/{image['file_name']}")
        own = [each for each in content["annotations"] if each["image_id"] == image["id"]]
        labels = [
            (each["category_id"], np.reshape(ring, (-1, 2))) for each in own for ring in each["segmentation"]
        ]
        assert picture.size == (image["width"], image["height"])
        check_against_pixels(path, labels)
    return content


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(map(str, command)))
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_yolo_labels_lie_on_the_painted_shapes(run, command, task):
    result = run(*command, yolo_dataset(task), *EVERY, *(("--task", task) if task == "obb" else ()))
    assert f"YOLO, {task}" in result.err
    check_yolo(task)


@pytest.mark.parametrize("command", COMMANDS + MIRRORS, ids=lambda command: " ".join(map(str, command)))
def test_coco_labels_and_masks_lie_on_the_painted_shapes(run, command):
    coco_dataset()
    run(*command, "images", "--labels", "train.json", "--masks", "masks", *EVERY)
    check_coco()
    assert names_in("out/masks") == names_in("out/images")
    for name in names_in("out/masks"):
        mask, picture = (
            np.asarray(Image.open(f"out/{each}/{name}").convert("L")) for each in ("masks", "images")
        )
        assert np.array_equal(mask * 40, picture)
    lines = [json.loads(each) for each in Path("out/manifest.jsonl").read_text().splitlines()]
    assert sorted((each["output_name"], each["output"]) for each in lines) == [
        (name, f"images/{name}") for name in names_in("out/images")
    ]


@pytest.mark.parametrize("command", MIRRORS[:3], ids=lambda command: " ".join(map(str, command)))
def test_mirror_images_get_labels_but_poses_are_refused(cli, run, command):
    run(*command, yolo_dataset("obb"), "--task", "obb", *EVERY)
    check_yolo("obb")
    result = cli(*command, yolo_dataset("pose", root="poses"), "-o", "refused")
    assert (result.code, "left for right" in result.err, names_in("refused/images")) == (1, True, [])


@pytest.mark.parametrize("layout", ["ultralytics", "roboflow", "lists"])
def test_a_data_yaml_in_each_layout(run, layout):
    path = Path(yolo_dataset("pose", layout))
    path.write_text(f"path: elsewhere\ntest:\ndownload: touch ran\nflip_idx: [0, 2, 1]\n{path.read_text()}")
    run(*LETTERBOX, path)
    stems = [f"{split}/{name}" for split in ("train", "val") for name in "ab"]
    expected = [
        "data.yaml",
        *(f"images/{s}.png" for s in stems),
        *(f"labels/{s}.txt" for s in stems),
        "manifest.jsonl",
    ]
    assert (names_in("out"), Path("ran").exists()) == (expected, False)
    assert yaml.safe_load(Path("out/data.yaml").read_text()) == {
        **{"test": None, "flip_idx": [0, 2, 1], "train": "images/train", "val": "images/val"},
        **{"names": [f"class {number}" for number in range(6)], "kpt_shape": [3, 3]},
    }


def test_splits_may_share_pictures_and_a_missing_test_split_is_left_out(cli):
    yolo_dataset("detect")
    save("data/data.yaml", "train: [images/train, images/val]\nval: images/val\ntest: images/test\nnc: 6\n")
    result = cli(*LETTERBOX, "data/data.yaml", "-o", "out")
    assert (result.code, "images/test" in result.err) == (0, True)
    assert [name[:-4] for name in names_in("out/labels")] == [
        "train/train/a",
        "train/train/b",
        "train/val/a",
        "train/val/b",
        "val/a",
        "val/b",
    ]
    assert "test" not in yaml.safe_load(Path("out/data.yaml").read_text())
    again = cli(*LETTERBOX, "data/data.yaml", "-o", "out", "--skip-existing", "--json")
    assert {each["status"] for each in again.records} == {"skipped"}


def test_a_data_yaml_brings_its_masks_where_it_has_them(run):
    path = Path(yolo_dataset("segment"))
    path.write_text(f"masks_dir: classes\n{path.read_text()}")
    shutil.copytree("data/images/train", "data/classes/train")
    run(*TILE, path, "--preview", "sheet.png")
    assert names_in("out/masks") == [name for name in names_in("out/images") if name.startswith("train")]
    assert yaml.safe_load(Path("out/data.yaml").read_text())["masks_dir"] == "masks"


def test_a_mask_follows_the_turn_the_limits_and_the_place_of_its_picture(cli, run):
    stored, exif = np.arange(24, dtype=np.uint8).reshape(4, 6), Image.Exif()
    exif[0x0112] = 6
    for folder in ("images", "masks"):
        os.mkdir(folder)
        Image.fromarray(stored).save(f"{folder}/turned.png", exif=exif)
        Image.fromarray(stored).save(f"{folder}/mapped.png")
        save(f"{folder}/mapped.pgw", "2\n0\n0\n-2\n100\n500\n")
    Image.fromarray(stored).save("images/upright mask.png", exif=exif)
    Image.fromarray(np.rot90(stored, -1)).save("masks/upright mask.png")
    run("tile", "images", "--masks", "masks", "--size", 3)
    assert "mapped_3_1.pgw" in names_in("out/masks") == names_in("out/images")
    for name in names_in("out/images"):
        picture, mask = (Path("out", folder, name) for folder in ("images", "masks"))
        assert (
            picture.read_text() == mask.read_text()
            if "pgw" in name
            else np.array_equal(Image.open(picture), Image.open(mask))
        )
    result = cli("tile", "images", "--masks", "masks", "--size", 3, "-o", "other", "--max-pixels", 20)
    assert (result.code, "its mask" in result.err) == (1, True)


def test_no_path_in_a_list_leads_outside_the_output(run):
    yolo_dataset("detect", root="far/away")
    save("data/list.txt", "".join(f"./../far/away/images/{split}/a.png\n" for split in ("train", "val")))
    save("data/data.yaml", "train: list.txt\nval: list.txt\nnc: 6\n")
    before = names_in(".")
    run(*LETTERBOX, "data/data.yaml")
    assert [name for name in names_in(".") if not name.startswith("out/")] == before
    check_yolo("detect")


@pytest.mark.parametrize("form", ["xml", "json"])
def test_voc_and_labelme_beside_their_pictures(run, form):
    rings = painted.random_shapes(np.random.default_rng(0), "detect")
    painted.paint("scenes/a.png", rings)
    painted.paint("scenes/background.png", [])
    corners = [
        [ring.min(axis=0).astype(int).tolist(), ring.max(axis=0).astype(int).tolist()] for ring in rings
    ]
    as_voc = voc(*(box(*low, *high) for low, high in corners), size=painted.SIZE)
    save(
        f"scenes/a.{form}",
        as_voc if form == "xml" else labelme(*(("rectangle", each) for each in corners), size=painted.SIZE),
    )
    run("pad", "scenes", "--labels", "scenes", "--pad", "10:0,30:0", "--mode", "constant")
    moved = (np.array(corners) + np.array([30, 10])).tolist()
    ((name, text),) = texts_in("out/labels").items()
    assert (name, names_in("out/images")) == (f"a.{form}", ["a.png", "background.png"])
    if form == "xml":
        assert text == voc(
            *(box(*low, *high) for low, high in moved), name="a.png", path="../images/a.png", size=(270, 170)
        )
    else:
        assert json.loads(text) == labelme(
            *(("rectangle", each) for each in moved), name="../images/a.png", size=(270, 170), data=None
        )


@pytest.mark.parametrize("saved_as", ["palette", "16 bits", "npy", "webp"])
def test_masks_keep_their_values_beside_lossy_pictures(run, saved_as):
    labels = np.random.default_rng(0).choice([0, 7, 26], (30, 40)).astype(np.uint8)
    Path("images/masks").mkdir(parents=True)
    Image.new("RGB", (40, 30), "red").save("images/a.jpg")
    mask, name = Image.fromarray(labels), {"npy": "a.npy"}.get(saved_as, "a.png")
    if saved_as == "npy":
        np.save("images/masks/a.npy", labels.astype(np.int32))
    elif saved_as == "webp":
        mask.save("images/masks/a.webp", lossless=True)
    elif saved_as == "palette":
        mask.putpalette(list(range(81)))
        mask.save("images/masks/a.png")
    else:
        Image.fromarray(labels.astype(np.uint16)).save("images/masks/a.png")
    run("resize", "images", "--size", 20, "--fit", "pad", "--masks", "images/masks", "--mask-fill", 255)
    assert names_in("out") == ["images/a.jpg", "manifest.jsonl", f"masks/{name}"]
    found = np.load("out/masks/a.npy") if saved_as == "npy" else np.asarray(Image.open("out/masks/a.png"))
    top = -json.loads(Path("out/manifest.jsonl").read_text())["offset"][1]
    expected = np.pad(labels[1::2, 1::2], [(-int(top), 5 + int(top)), (0, 0)], constant_values=255)
    assert np.array_equal(np.atleast_3d(found)[..., 0], expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: Path("images/a.png").write_bytes(b"\x89PNG"), "a.png"),
        (lambda content: Image.new("L", (240, 161)).save("masks/a.png"), "240x161"),
        (lambda content: os.remove("masks/a.png"), "no mask"),
        (lambda content: content["images"][0].update(width=100), "100x160"),
        (lambda content: content["annotations"][1].update(segmentation=[[1, 2, 3]]), "record 1"),
    ],
)
def test_a_picture_that_fails_leaves_no_labels_or_mask(cli, damage, message):
    damage(content := coco_dataset())
    save("train.json", content)
    result = cli(*TILE, "images", "-o", "out", "--labels", "train.json", "--masks", "masks", *EVERY)
    assert (result.code, message in result.err) == (1, True), result.err
    assert {name[:6] for name in names_in("out/images") + names_in("out/masks")} == {"deep/b"}
    check_coco()


def test_drop_empty(run):
    ring = np.array([[10, 10], [50, 10], [50, 50], [10, 50]])
    painted.paint("images/a.png", [ring])
    painted.paint("images/background.png", [])
    save("labels/a.txt", painted.yolo_text([ring], "detect"))
    run(*TILE, "images", "--labels", "labels")
    assert len(names_in("out/images")) == 12
    run(*TILE, "images", "--labels", "labels", "--drop-empty")
    assert names_in("out") == ["images/a_0_0.png", "labels/a_0_0.txt", "manifest.jsonl"]
    assert len(Path("out/manifest.jsonl").read_text().splitlines()) == 1
    shutil.copytree("images", "masks")
    painted.paint("masks/background.png", [ring + np.array([180, 100])])
    run(*TILE, "images", "--masks", "masks", "--drop-empty")
    assert names_in("out/images") == names_in("out/masks") == ["a_0_0.png", "background_140_60.png"]


@pytest.mark.parametrize("masks", [(), ("--masks", "masks")])
def test_one_split_after_another_keeps_the_tiles_of_both(run, masks):
    content = coco_dataset()
    for mask in Path("masks").rglob("*.png"):  # so that only the labels keep a tile
        Image.new("L", Image.open(mask).size).save(mask)
    for name, image in zip(("train.json", "val.json"), content["images"], strict=True):
        own = [each for each in content["annotations"] if each["image_id"] == image["id"]]
        save(name, content | {"images": [image], "annotations": own})
        run(*TILE, "images", "--labels", name, "--drop-empty", *masks)
    train, val = (json.loads(Path("out", name).read_text())["images"] for name in ("train.json", "val.json"))
    assert min(len(train), len(val)) > 0
    assert sorted(each["file_name"] for each in train + val) == names_in("out/images")


def test_annotations_of_a_picture_that_is_no_longer_listed_cost_only_themselves(cli):
    content = coco_dataset()
    shutil.rmtree("images/deep")
    save("train.json", content | {"images": content["images"][:1]})
    result = cli(*LETTERBOX, "images", "-o", "out", "--labels", "train.json", "--preview", "sheet.png")
    assert (result.code, '"image_id": 43' in result.err, "6 such" in result.err) == (0, True, True)
    assert len(check_coco()["annotations"]) == 6
    save("train.json", content | {"images": [content["images"][0] | {"id": 7}]})
    assert cli(*LETTERBOX, "images", "-o", "other", "--labels", "train.json").code == 2


def test_splits_with_capitals_and_ultralytics_cached_arrays(run):
    path = Path(yolo_dataset("detect"))
    path.write_text(path.read_text().replace("train:", "Train:").replace("val:", "Validation:"))
    np.save("data/images/train/a.npy", np.zeros((8, 8, 3), np.uint8))
    run(*LETTERBOX, path)
    content = yaml.safe_load(Path("out/data.yaml").read_text())
    assert (content["train"], content["validation"]) == ("images/train", "images/validation")
    assert names_in("out/images") == ["train/a.png", "train/b.png", "validation/a.png", "validation/b.png"]
    check_yolo("detect")


def test_resuming_follows_labels_and_masks(run):
    def statuses(*flags):
        records = run(*TILE, *flags, *EVERY, "--skip-existing", "--json").records
        return "".join(each["status"][0] for each in sorted(records, key=lambda each: each["input"]))

    content = coco_dataset()
    flags = "images", "--labels", "train.json", "--masks", "masks", "--drop-empty"
    assert (statuses(*flags), statuses(*flags)) == ("oo", "ss")
    check_coco()
    os.remove("out/train.json")
    os.utime("masks/a.png", (1, 1))
    assert statuses(*flags) == "os"
    check_coco()
    del content["annotations"][-1]
    save("train.json", content)
    assert statuses(*flags) == "so"
    shutil.rmtree("out")
    path = yolo_dataset("detect")
    assert statuses(path) == "oooo"
    save("data/labels/val/a.txt", "")
    os.remove("out/labels/train/b_0_0.txt")
    assert statuses(path) == "soos"


def test_a_label_file_that_the_run_did_not_make_stays(cli):
    coco_dataset()
    save("out/train.json", "[]")
    arguments = *LETTERBOX, "images", "-o", "out", "--labels", "train.json"
    result = cli(*arguments)
    assert (result.code, "--overwrite" in result.err, Path("out/train.json").read_text()) == (1, True, "[]")
    assert cli(*arguments, "--overwrite").code == 0
    for given in (("--labels", "train.json"), ("--masks", "masks")):
        assert cli(*TILE, "images", "-o", ".", *given, "--overwrite").code == 2


def test_labels_without_a_picture_are_counted(cli):
    coco_dataset()
    result = cli(*LETTERBOX, "images/a.png", "-o", "out", "--labels", "train.json")
    assert (result.code, "deep/b.png" in result.err) == (0, True)
    assert len(check_coco()["annotations"]) == 6
    assert cli(*LETTERBOX, "images/deep/b.png", "-o", "out", "--labels", "train.json").code == 0
    assert len(check_coco()["annotations"]) == 12
    save("labels/a.txt", "")
    save("labels/ghost.txt", "0 .5 .5 .1 .1")
    save("labels/classes.txt", "cat")
    result = cli(*LETTERBOX, "images", "-o", "other", "--labels", "labels")
    assert (result.code, "ghost.txt" in result.err, "classes" in result.err) == (0, True, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("data/data.yaml", "--task"),
        ("data/data.yaml --labels data/labels", "--labels"),
        ("data/images --labels data/data.yaml", "as the input"),
        ("data/data.yaml images", "only input"),
        ("images --labels data/images", "no label"),
        ("images --labels missing.json", "missing.json"),
        ("data/images --masks data/labels", "no mask"),
        ("images --masks images", "--masks"),
        ("images --drop-empty", "--drop-empty"),
        ("images --mask-fill 3", "--mask-fill"),
        ("images --task obb", "--task"),
        ("images --labels train.json --preview sheet.txt", "--preview"),
        ("images --labels train.json --preview images/a.png", "--preview"),
        ("masks/deep --labels data/labels", "ambiguous|no label"),
        ("bad.yaml", "not valid YAML"),
        ("images --labels cvat.xml", "CVAT"),
        ("images --labels coco", "give its path"),
    ],
)
def test_wrong_usage_writes_nothing(cli, flags, message):
    coco_dataset()
    yolo_dataset("obb")
    save("cvat.xml", "<annotations><image/></annotations>")
    save("coco/all.json", Path("train.json").read_text())
    save("bad.yaml", "train: !!python/name:os.getcwd\n")
    result = cli(*TILE, *flags.split(), "-o", "out")
    assert (result.code, Path("out").exists()) == (2, False), result.err
    assert any(each in result.err for each in message.split("|"))


@pytest.mark.parametrize("given", [("--labels", "train.json"), ("--masks", "masks"), ()])
def test_the_preview_colours_each_shape_and_nothing_else(run, given):
    coco_dataset(["a.png"])
    run("resize", "images", "--size", "400x400", "--method", "nearest", *given, "--preview", "sheet.png")
    sheet = np.asarray(Image.open("sheet.png")).astype(int)[30:430, 10:410]
    is_painted = np.asarray(Image.open("out/images/a.png" if given else "out/a.png"))[..., 0] > 0
    is_coloured = np.ptp(sheet, axis=2) > 20
    assert is_coloured[is_painted].mean() > 0.99 if given else not is_coloured.any()
    assert is_coloured[~is_painted].mean() < 0.15


def test_from_python(cli):
    coco_dataset()
    report = files.tile(
        Path("images"), "out", size=100, labels=Path("train.json"), masks="masks", min_visible=0
    )
    assert (len(report.results), report.manifest) == (2, os.path.join("out", "manifest.jsonl"))
    check_coco()
    back = files.remap("out/train.json", None, manifest=report.manifest, back=True, images="train.json")
    assert [each["id"] for each in json.loads(back.results[0].text)["images"]] == [42, 43]
    with pytest.raises(PreshapeError, match="`task`"):
        files.resize(yolo_dataset("obb"), "other", size=64)
