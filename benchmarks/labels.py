"""`remap`: beside `nms` on a large file, and with `tile` beside SAHI."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.measure import OURS, Table, check, race
from benchmarks.process import PRESHAPE, race_commands, run, run_measured


def remapping() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        root, images = Path(name), 10_000
        datasets.coco_results(source := root / "results.json", images)
        geometry = {"source_size": [1600, 1400], "size": [800, 800], "scale": [0.5, 0.5], "offset": [0, 50]}
        with open(manifest := root / "manifest.jsonl", "w") as file:
            for image in range(images):
                names = dict.fromkeys(("input", "output", "input_name", "output_name"), f"{image:012}.jpg")
                print(json.dumps({"version": 1, **names, "index": None, **geometry}), file=file)
        commands = {
            OURS: (*PRESHAPE, "remap", source, "--manifest", manifest, "--back", "--min-visible", 0, "-o"),
            "preshape nms": (*PRESHAPE, "nms", source, "-o"),
        }
        row = race_commands("10,000 images x 100 boxes", commands, root, ".json", rounds=2)
        before, after = (_boxes(json.loads(path.read_text())) for path in (source, root / f"{OURS}.json"))
        expected = ((before - [0, 50, 0, 50]) * 2).clip(0, [1600, 1400] * 2)
        check(np.array_equal(after, expected[expected[:, 3] > expected[:, 1]]), row.case)
        ours, theirs = (run_measured([*command, root / "peak.json"]) for command in commands.values())
    note = (
        "COCO results go back through a letterbox. The target is at most twice the time and memory of `nms` "
        f"on the same file. Peak memory: {ours:.0f} MB beside {theirs:.0f} MB."
    )
    yield Table("Remapping a million boxes", [row], None, 0.5, note)


def labelled_tiles() -> Iterator[Table]:
    from sahi.slicing import slice_coco

    with tempfile.TemporaryDirectory() as name:
        root, size = Path(name), (4032, 3024)
        scenes, labels, ours, theirs = (root / each for each in ("scenes", "labels.json", "ours", "sahi"))
        labels.write_text(json.dumps(_dataset(datasets.photographs(scenes, 20, size), size, 300)))

        def with_preshape() -> None:
            shutil.rmtree(ours, ignore_errors=True)
            run([*PRESHAPE, "tile", scenes, "-o", ours, "--size", 640, "--overlap", "20%", "--quality", 75])
            run(
                [
                    *PRESHAPE,
                    "remap",
                    labels,
                    "-o",
                    ours / "all_coco.json",
                    "--manifest",
                    ours / "manifest.jsonl",
                ]
            )

        def with_sahi() -> None:
            shutil.rmtree(theirs, ignore_errors=True)
            slice_coco(str(labels), str(scenes), "all", str(theirs), False, 640, 640, out_ext=".jpg")

        row = race("20 of 4032x3024, 300 polygons each", {OURS: with_preshape, "SAHI": with_sahi}, rounds=2)
        first, second = (json.loads((each / "all_coco.json").read_text()) for each in (ours, theirs))
        check(
            len(list(ours.glob("*.jpg"))) == len(list(theirs.glob("*.jpg"))) == len(first["images"]), row.case
        )
        # SAHI truncates areas before it divides them, so a few shapes fall on the other side of the limit.
        found, wanted = (
            Counter(each["image_id"] for each in made["annotations"]) for made in (first, second)
        )
        check(((found - wanted) + (wanted - found)).total() < 0.002 * wanted.total(), row.case)
    note = (
        "`tile` and then `remap`, with the start of both processes, beside one call of `slice_coco`, "
        "which is already imported. Both write JPEG tiles of 640x640 at quality 75."
    )
    yield Table("Tiling a folder of large JPEGs with COCO labels", [row], None, 3, note)


def _boxes(records: list[dict]) -> np.ndarray:
    boxes = np.array([record["bbox"] for record in records])
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _dataset(names: list[str], size: tuple[int, int], objects: int) -> dict:
    """Ragged outlines of 16 points, from 40 to 240 pixels across."""
    random, annotations = np.random.default_rng(0), []
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    for number in range(len(names) * objects):
        radii = random.uniform(20, 120) * random.uniform(0.6, 1, (16, 1))
        centre = random.uniform(120, np.subtract(size, 120))
        ring = np.rint(centre + radii * np.stack([np.cos(turns), np.sin(turns)], axis=1))
        x, y = ring.T
        shape = {
            "bbox": [x.min(), y.min(), np.ptp(x), np.ptp(y)],
            "area": abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2,
            "segmentation": [ring.ravel().tolist()],
        }
        annotations.append(
            {"id": number + 1, "image_id": number // objects + 1, "category_id": 1, "iscrowd": 0} | shape
        )
    images = [
        {"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names, 1)
    ]
    return {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
