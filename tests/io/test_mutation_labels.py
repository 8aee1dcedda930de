"""Detection files, labels and manifests, damaged, through the whole of `nms --merge` and `remap`.

Text has no checksum, so a changed digit or name passes. Python's own parser then has to accept the file too.
"""

import json
import random
import re
import shutil
import warnings
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from preshape import files
from preshape.errors import PreshapeError
from tests.cli import layouts
from tests.cli.manifests import line, tiles
from tests.cli.test_remap_voc_labelme import box, labelme, voc
from tests.io.mutation import COUNT, SEED, Sample, check

ROWS = [((8, 16, 70, 32), 0.6, 1), ((10, 16, 72, 30), 0.9, 1), ((60, 0, 120, 8), 0.8, 2)]
MANIFEST = [
    *tiles("7.png", (128, 128), (64, 128), [(0, 0), (64, 0)]),
    line("b.png", "b.npy", (4, 3), (8, 6), (2, 2)),
]
SHAPES = [
    {
        "segmentation": [[8, 16, 70, 16, 40, 32]],
        "keypoints": [9, 17, 2, 0, 0, 0],
        "num_keypoints": 1,
        "bbox_mode": 1,
    },
    {"segmentation": [[10, 16, 72, 16, 72, 30]], "angle": 0},
    {"image_id": 8, "bbox": [1, 0, 2, 3], "segmentation": {"size": [3, 4], "counts": "363"}},
    {"image_id": 8, "bbox": [1, 0, 2, 3], "segmentation": {"size": [3, 4], "counts": [4, 4, 4]}},
]
DATASET = {
    "images": [{"id": 7, "file_name": "7.png", "width": 128, "height": 128}, {"id": 8, "file_name": "b.png"}],
    "annotations": [
        record | {"id": number, "area": 6} | shape
        for number, (record, shape) in enumerate(zip(layouts.coco([*ROWS, ROWS[2]]), SHAPES, strict=True))
    ],
    "categories": [{"id": 1, "name": "cat"}],
}
SEGMENTS = {
    "segments": {"x": [8, 70, 40], "y": [16, 16, 32]},
    "keypoints": {"x": [9], "y": [17], "visible": [1]},
}
CONTENTS = {
    "dataset": DATASET,
    "megadetector": layouts.megadetector(ROWS, []),
    "batch": layouts.batched(layouts.tensorflow(ROWS) | {"image_id": 7}),
    "vertex": layouts.vertex_batch(ROWS),
    "detectron2": layouts.detectron2(ROWS)
    | {"pred_keypoints": [[[9, 17, 1]]] * 3, "data": {"name": [*"abc"]}},
    "ultralytics": {"shape": [128, 128], "results": [each | SEGMENTS for each in layouts.ultralytics(ROWS)]},
    "roboflow": layouts.roboflow(ROWS),
    "oriented": [
        {
            "class": 1,
            "confidence": 0.5,
            "box": layouts.named("x1 y1 x2 y2 x3 y3 x4 y4", (x, 9, 90, 30, 85, 50, 5, 29)),
        }
        for x in (10, 11)
    ],
    "exported": DATASET
    | {
        "annotations": [
            DATASET["annotations"][0]
            | {"bbox": [], "face_kpts": [9, 17, 1], "face_box": [8, 16, 4, 4], "face_valid": True},
            layouts.coco(ROWS)[0] | {"attributes": {"rotation": 30, "camera": "a"}},
        ]
    },
    "labelme": labelme(
        *((kind, [[8, 16], [70, 32]]) for kind in ("rectangle", "circle", "line", "points")),
        ("polygon", [[8, 16], [70, 16], [40, 32]]),
        ("rotation", [[10, 9], [90, 30], [85, 50], [5, 29]], ("direction", 0.2)),
        size=(128, 128),
    ),
}
VOC = voc(
    f"{box(8, 16, 70, 32)}<part>{box(9, 17, 12, 20)}</part>{box(9, 17, tag='point', names='x y')}",
    box(8, 16, 70, 16, 40, 32, tag="polygon", names="x1 y1 x2 y2 x3 y3"),
    box(60, 50, 40, 20, 0.5, tag="robndbox", names="cx cy w h angle"),
    size=(128, 128),
).encode()
DATA_YAML = (
    b"path: .\ntrain: [images]\nval: images\nnames: {0: cat}\nkpt_shape: [3, 3]\ndownload: |\n  pass\n"
)
LABELS = b"0 0.5 0.5 0.25 0.125\r\n12 0.1 0.1 0.9 0.2 0.4 0.8 0.45 0.3\r\n"
POSES = b"0 0.3 0.5 0.25 0.5 0.3 0.4 2 0 0 0 0.6 0.5 1\n"
ODD_VALUES = [
    None,
    True,
    "",
    "x",
    -1,
    0,
    0.5,
    3,
    1e14,
    1e308,
    10**400,
    float("nan"),
    float("inf"),
    [],
    {},
    [[]],
    [1],
    {"x": 1},
]


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def remap(path, warn, manifest=None):
    """Into tiles and back."""
    folder = Path(path).parent
    if manifest is None and not (manifest := folder / "sound.jsonl").exists():
        manifest.write_bytes(as_lines(MANIFEST))
    extension = Path(path).suffix[1:]
    shutil.rmtree(folder / "out", ignore_errors=True)
    named = shutil.copy(path, folder / f"7.{extension}")
    is_one_file = extension == "json" and b"imagePath" not in Path(path).read_bytes()
    output = folder / "out" / "7.json" if is_one_file else f"{folder / 'out'}/"
    run(files.remap, warn, named, output, manifest=manifest)
    texts = [each.read_bytes() for each in sorted((folder / "out").glob(f"*.{extension}"))]
    return texts + ([run(files.remap, warn, output, manifest=manifest, back=True)] if is_one_file else [])


def merge(path, warn):
    return run(files.nms, warn, path, merge=True, device="numpy")


def run(function, warn, *arguments, **keywords):
    (result,) = function(*arguments, **keywords, check=False).results
    for warning in result.warnings:
        warn(warning)
    if result.error:
        assert not re.match(r"\w+(Error|Exception|Iteration)\b", result.error), (
            result.error
        )  # not one of our own
        raise PreshapeError(result.error)
    return result.text


def through_manifest(path, warn):
    (dataset := Path(path).with_name("dataset.json")).write_text(json.dumps(DATASET))
    return remap(str(dataset), warn, path)


def resize_dataset(path, warn):
    folder = Path(path).parent
    for name, data in (("images/a.pgm", b"P5 2 2 255 abcd"), ("labels/a.txt", POSES)):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    shutil.rmtree(folder / "out", ignore_errors=True)
    files.resize(path, folder / "out", size=4, device="numpy", jobs=1)
    return (folder / "out" / "data.yaml").read_bytes()


def is_json(path, _):
    text = Path(path).read_text().strip()
    while text:
        text = text[json.JSONDecoder().raw_decode(text)[1] :].strip()
    return True


def is_numbers(path, _):
    return all(abs(float(word)) < float("inf") for word in Path(path).read_text().split())


SAMPLES = [
    *(
        Sample(f"{name}.json", lambda each=each: as_lines([each]), remap, is_json)
        for name, each in CONTENTS.items()
    ),
    Sample("merged.json", lambda: as_lines([DATASET]), merge, is_json),
    Sample("merged.jsonl", lambda: as_lines(layouts.coco(ROWS)), merge, is_json),
    Sample("manifest.jsonl", lambda: as_lines(MANIFEST), through_manifest, is_json),
    Sample("labels.txt", lambda: LABELS, remap, is_numbers),
    Sample("poses.txt", lambda: POSES, remap, is_numbers),
    Sample(
        "voc.xml",
        lambda: VOC,
        remap,
        lambda path, _: ElementTree.fromstring(Path(path).read_bytes().lstrip()) is not None,
    ),
    Sample(
        "data.yaml",
        lambda: DATA_YAML,
        resize_dataset,
        lambda path, _: yaml.safe_load(Path(path).read_bytes()),
    ),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_damage_gives_the_right_values_a_warning_or_an_error(sample, tmp_path, capfd):
    check(sample, tmp_path, capfd)


def places_in(value):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from places_in(inner)


@pytest.mark.parametrize("name", [*CONTENTS, "manifest"])
def test_valid_json_of_the_wrong_shape_never_gives_a_traceback(name, tmp_path):
    """Most damage to bytes stops at the parser, so values are replaced too."""
    is_manifest, results = name == "manifest", set()
    for number in range(COUNT):
        pick = random.Random(f"{SEED} {name} {number}")
        content = json.loads(json.dumps(MANIFEST if is_manifest else [CONTENTS[name]]))
        holder, key = pick.choice(list(places_in(content)))
        if pick.random() < 0.2:
            del holder[key]
        else:
            holder[key] = pick.choice(ODD_VALUES)
        (path := tmp_path / "odd.json").write_bytes(as_lines(content))
        for read in [through_manifest] if is_manifest else [remap, merge]:
            with warnings.catch_warnings(action="error"):
                try:
                    read(str(path), [].append)
                    results.add("read")
                except PreshapeError:
                    results.add("refused")
    assert results == {"read", "refused"}
