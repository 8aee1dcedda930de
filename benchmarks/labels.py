"""Labels: `remap` on a large file, `tile` beside SAHI, large datasets and oriented boxes."""

import json
import shutil
import tempfile
import time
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
            tiling = "--size", 640, "--overlap", "20%", "--quality", 75
            run([*PRESHAPE, "tile", scenes, "-o", ours, *tiling, "--labels", labels])

        def with_sahi() -> None:
            shutil.rmtree(theirs, ignore_errors=True)
            slice_coco(str(labels), str(scenes), "all", str(theirs), False, 640, 640, out_ext=".jpg")

        row = race("20 of 4032x3024, 300 polygons each", {OURS: with_preshape, "SAHI": with_sahi}, rounds=2)
        first, second = (
            json.loads(each.read_text()) for each in (ours / labels.name, theirs / "all_coco.json")
        )
        check(
            len(list(ours.glob("images/*.jpg"))) == len(list(theirs.glob("*.jpg"))) == len(first["images"]),
            row.case,
        )
        # SAHI truncates areas before it divides them, so a few shapes fall on the other side of the limit.
        found, wanted = (
            Counter(each["image_id"] for each in made["annotations"]) for made in (first, second)
        )
        check(((found - wanted) + (wanted - found)).total() < 0.002 * wanted.total(), row.case)
    note = (
        "`tile --labels`, with the start of its process, beside one call of `slice_coco`, "
        "which is already imported. Both write JPEG tiles of 640x640 at quality 75."
    )
    yield Table("Tiling a folder of large JPEGs with COCO labels", [row], None, 3, note)


def large_datasets(counts: tuple[int, int] = (2_000, 20_000)) -> Iterator[Table]:
    """Whether time and memory grow no faster than the dataset."""
    size, figures = (96, 64), {}
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            names = datasets.photographs(root / "images", count, size)
            (root / "coco.json").write_text(json.dumps(coco := _dataset(names, size, 5, radii=(4, 16))))
            (root / "labels").mkdir()
            for number, picture in enumerate(names):
                rings = (each["segmentation"][0] for each in coco["annotations"][5 * number : 5 * number + 5])
                lines = (" ".join(f"{each:.5f}" for each in np.divide(ring, size * 16)) for ring in rings)
                (root / "labels" / picture).with_suffix(".txt").write_text(
                    "".join(f"0 {each}\n" for each in lines)
                )
            for form, labels in (("COCO", "coco.json"), ("YOLO", "labels")):
                flags = "-o", root / form, "--size", 48, "--fit", "pad", "--labels", root / labels, "--quiet"
                started = time.perf_counter()
                peak = run_measured([*PRESHAPE, "resize", root / "images", *flags])
                figures[form, count] = time.perf_counter() - started, peak
            made = json.loads((root / "COCO/coco.json").read_text())["annotations"]
            check(len(made) == 5 * count == 5 * len(list(root.glob("YOLO/labels/*"))), f"{count:,} pictures")
    note = f"`resize --labels` on {counts[0]:,} and {counts[1]:,} small pictures with 5 polygons each."
    for form in ("COCO", "YOLO"):
        (few, small), (many, large) = (figures[form, count] for count in counts)
        note += f" {form}: {few:.1f} and {many:.1f} s, and a peak of {small:.0f} and {large:.0f} MB."
    yield Table("Growth of a dataset run", [], note=note)


def oriented_boxes(objects: int = 10_000, copies: int = 10) -> Iterator[Table]:
    random = np.random.default_rng(0)
    centres = random.uniform(0.01, 0.99, (objects, 1, 1, 2)) @ [1, 1j]
    sides = random.uniform(0.0005, 0.002, (objects, 1, 1, 2)) * [[-1, -1], [1, -1], [1, 1], [-1, 1]] @ [1, 1j]
    angles = random.uniform(0, np.pi, (objects, 1, 1)) + random.normal(0, 0.03, (objects, copies, 1))
    points = centres + random.normal(0, 5e-5, (objects, copies, 1, 2)) @ [1, 1j] + sides * np.exp(1j * angles)
    corners, count = points.reshape(-1, 4).view(np.float64), objects * copies
    with tempfile.TemporaryDirectory() as name:
        rows = np.column_stack([np.zeros(count), corners, random.random(count)])
        np.savetxt(source := Path(name, "found.txt"), rows, "%.6g")
        seconds = []
        for flags in ((), ("--merge",)):
            started = time.perf_counter()
            kept = run([*PRESHAPE, "nms", source, "--task", "obb", *flags]).count("\n")
            seconds.append(time.perf_counter() - started)
            check(abs(kept - objects) < 0.05 * objects, "oriented boxes")
    note = (
        f"`nms` on {count:,} oriented boxes in one YOLO file, {copies} for each object, takes "
        f"{seconds[0]:.1f} s, and {seconds[1]:.1f} s with `--merge`."
    )
    yield Table("Oriented boxes", [], note=note)


def _boxes(records: list[dict]) -> np.ndarray:
    boxes = np.array([record["bbox"] for record in records])
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _dataset(
    names: list[str], size: tuple[int, int], objects: int, radii: tuple[int, int] = (20, 120)
) -> dict:
    """Ragged outlines of 16 points."""
    random, annotations = np.random.default_rng(0), []
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    for number in range(len(names) * objects):
        reach = random.uniform(*radii) * random.uniform(0.6, 1, (16, 1))
        centre = random.uniform(radii[1], np.subtract(size, radii[1]))
        ring = np.rint(centre + reach * np.stack([np.cos(turns), np.sin(turns)], axis=1))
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
