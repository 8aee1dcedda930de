import json
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import preshape
from preshape import files
from tests.oracle.detectors import case

NAMES = ["a", "sub/b"]
MANIFEST = ("--manifest", "inputs.jsonl")


def prepared(cli, kind, *flags, output="inputs"):
    """Two sources, their model's inputs and manifest, and what the library finds in the raw outputs."""
    made = case(kind, 0)
    os.makedirs("photos/sub", exist_ok=True)
    for name, (height, width) in zip(NAMES, made.sizes, strict=True):
        Image.new("RGB", (width, height)).save(f"photos/{name}.png")
    assert (
        cli("prepare", "photos", "-o", output, "--model", "yolo:64", *MANIFEST, *flags, "--jobs", 1).code == 0
    )
    transforms = map(preshape.Recipe.from_model("yolo:64").transform, made.sizes)
    return made.outputs, preshape.decode(made.outputs, transforms, **made.options, device="numpy")


def save_each(outputs, batch_axis=True):
    os.makedirs("raw/sub", exist_ok=True)
    for number, name in enumerate(NAMES):
        arrays = [each[number : number + 1] if batch_axis else each[number] for each in outputs]
        np.savez(f"raw/{name}.npz", *arrays) if arrays[1:] else np.save(f"raw/{name}.npy", arrays[0])


def decode(cli, *arguments, head="yolo"):
    return cli("decode", *arguments, "-o", "found.json", "--head", head, *MANIFEST, "--jobs", 1)


def pixels_of(segmentation):
    """COCO's compressed runs, read one character at a time."""
    counts, number, shift = [], 0, 0
    for character in segmentation["counts"]:
        code = ord(character) - 48
        number, shift = number | (code & 31) << shift, shift + 5
        if not code & 32:
            counts.append(number - (code & 16 and 1 << shift) + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(segmentation["size"], order="F")


def assert_written(expected, ids=NAMES):
    records = iter(json.loads(Path("found.json").read_text()))
    for image_id, found in zip(ids, expected, strict=True):
        assert len(found)
        for number, box in enumerate(found.boxes):
            record = next(records)
            assert (record["image_id"], record["category_id"]) == (image_id, found.classes[number])
            assert np.float32(record["score"]) == found.scores[number]
            assert record["bbox"] == pytest.approx([*box[:2], *(box[2:] - box[:2])], abs=1.1e-3)
            assert len(record) == 4 + (found.masks is not None or found.keypoints is not None)
            if found.masks is not None:
                np.testing.assert_array_equal(pixels_of(record["segmentation"]), found.masks[number])
            if found.keypoints is not None:
                points = np.reshape(record["keypoints"], (-1, 3))[:, : found.keypoints.shape[2]]
                np.testing.assert_allclose(points, found.keypoints[number], rtol=0, atol=1e-3)
    assert next(records, None) is None


@pytest.mark.parametrize("form", ["files", "files without a batch axis", "stack", "compressed stack"])
@pytest.mark.parametrize(
    ("kind", "head", "flags"),
    [
        ("yolo masks", "yolo", []),
        ("yolo plain points", "yolo", ["--keypoints", "4x2"]),
        ("end2end poses", "yolo-end2end", ["--keypoints", "5x3"]),
        ("detr", "detr", []),
    ],
)
def test_the_results_are_the_librarys(cli, kind, head, flags, form):
    if form.startswith("files"):
        outputs, expected = prepared(cli, kind)
        save_each(outputs, form == "files")
        raw = "raw"
    else:
        outputs, expected = prepared(cli, kind, "--stack", output="inputs.npy")
        if form == "stack" and len(outputs) == 1:
            np.save(raw := "raw.npy", np.asfortranarray(outputs[0]))
        else:
            save = np.savez if form == "stack" else np.savez_compressed
            save(raw := "raw.npz", *outputs, names=np.array(["cat", "dog", "owl"]))
    result = decode(cli, raw, *flags, head=head)
    assert result.code == 0 and "warning" not in result.err, result.err
    assert_written(expected)
    assert not [name for name in os.listdir() if name.startswith(".")]


def test_ids_come_from_the_ground_truth(cli):
    outputs, expected = prepared(cli, "yolo")
    save_each(outputs)
    images = [{"id": 42, "file_name": "a.png"}, {"id": 7, "file_name": "sub/b.png"}]
    Path("truth.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    assert decode(cli, "raw", "--images", "truth.json").code == 0
    assert_written(expected, [42, 7])
    Path("truth.json").write_text(json.dumps({"images": images[:1], "annotations": [], "categories": []}))
    result = decode(cli, "raw", "--images", "truth.json")
    assert result.code == 2 and "sub/b.png" in result.err


def test_boxes_of_tiles_return_to_their_source(cli):
    Image.new("RGB", (128, 64)).save("wide.png")
    assert cli("tile", "wide.png", "-o", "tiles", "--size", 64).code == 0
    for left in (0, 64):
        np.save(f"tiles/wide_{left}_0.npy", [[[10, 20, 30, 50, 0.5, 3]]])
    report = files.decode("tiles", "found.json", head="yolo-end2end", manifest="tiles/manifest.jsonl")
    assert [each.kept for each in report.results] == [1, 1]
    assert json.loads(Path("found.json").read_text()) == [
        {"image_id": "wide", "category_id": 3, "bbox": [left + 10, 20, 20, 30], "score": 0.5}
        for left in (0, 64)
    ]


def test_a_reflection_is_no_detection(cli):
    Image.new("RGB", (40, 64)).save("a.png")
    assert cli("tile", "a.png", "-o", "tiles", "--size", 64, "--edge", "reflect").code == 0
    np.save("raw.npy", [[[20, 5, 36, 9, 0.5, 0], [44, 5, 60, 9, 0.5, 0]]])
    files.decode("raw.npy", "found.json", head="yolo-end2end", manifest="tiles/manifest.jsonl")
    assert [each["bbox"] for each in json.loads(Path("found.json").read_text())] == [[20, 5, 16, 4]]


def test_sources_with_one_stem_get_ids_of_their_own(cli):
    for name in ("a.png", "a.jpg", "b.png"):
        Image.new("RGB", (32, 32)).save(name)
    cli("prepare", "a.png", "a.jpg", "b.png", "-o", "inputs.npy", "--stack", "--model", "yolo:32", *MANIFEST)
    np.save("raw.npy", [[[1, 2, 9, 9, 0.5, 0]]] * 3)
    assert decode(cli, "raw.npy", head="yolo-end2end").code == 0
    assert [each["image_id"] for each in json.loads(Path("found.json").read_text())] == [
        "a.png",
        "a.jpg",
        "b",
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: os.remove("raw/a.npy"), "no input has the raw outputs for a"),
        (lambda: Path("raw/a.npy").write_bytes(b""), "is empty"),
        (lambda: np.save("raw/a.npy", np.zeros((1, 300, 6))), "look like --head yolo-end2end"),
        (lambda: np.save("raw/a.npy", np.zeros((2, 84, 84))), "a batch of 2"),
        (lambda: os.rename("raw/a.npy", "raw/c.npy"), "c.npy: is named as none"),
    ],
)
def test_a_faulty_input_costs_only_its_own_picture(cli, damage, message):
    outputs, expected = prepared(cli, "yolo")
    save_each(outputs)
    damage()
    result = decode(cli, "raw")
    assert result.code == 1 and message in result.err
    assert_written(expected[1:], NAMES[1:])


def test_a_file_that_is_named_alone_is_found_by_its_path(cli):
    outputs, expected = prepared(cli, "yolo")
    save_each(outputs)
    result = decode(cli, "raw/sub/b.npy")
    assert result.code == 0 and "1 of its outputs have no input" in result.err
    assert_written(expected[1:], NAMES[1:])


def test_a_stack_with_other_rows_replaces_nothing(cli):
    outputs, expected = prepared(cli, "yolo", "--stack", output="inputs.npy")
    np.save("raw.npy", outputs[0])
    assert decode(cli, "raw.npy").code == 0
    for rows in (outputs[0][:1], outputs[0][[0, 1, 1]], outputs[0] * [[[1]], [[np.nan]]]):
        np.save("raw.npy", rows)
        result = decode(cli, "raw.npy")
        assert result.code == 1 and ("stack 2 rows" in result.err or "row 1: " in result.err)
    assert_written(expected)
    assert not [name for name in os.listdir() if name.startswith(".")]


def test_the_shared_options(cli):
    outputs, expected = prepared(cli, "yolo")
    save_each(outputs)

    def statuses(*flags):
        return [each["status"] for each in decode(cli, "raw", "--skip-existing", "--json", *flags).records]

    assert statuses("--dry-run") == ["ok"] * 2 and not os.path.exists("found.json")
    assert [statuses(), statuses()] == [["ok"] * 2, ["skipped"] * 2]
    assert_written(expected)
    printed = cli("decode", "raw", "-o", "-", "--head", "yolo", *MANIFEST, "--jobs", 2)
    assert printed.out == Path("found.json").read_text()
    assert statuses("--score-threshold", 1) == ["ok"] * 2
    assert json.loads(Path("found.json").read_text()) == []
    Path("inputs.jsonl").write_text(Path("inputs.jsonl").read_text().replace('"a.png"', '"c.png"'))
    assert statuses("--score-threshold", 1) == ["ok"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["raw", "-o", "found"], "give -o a .json"),
        (["raw"], "give -o a .json"),
        (["raw", "-o", "found.json", "--iou", 2], "--iou must be from 0 to 1"),
        (["raw", "-o", "truth.json", "--images", "truth.json"], "would replace the input"),
        (["raw", "inputs", "-o", "found.json"], "both for the output a"),
    ],
)
def test_usage_errors(cli, arguments, message):
    save_each(prepared(cli, "yolo")[0])
    images = [{"id": number, "file_name": f"{name}.png"} for number, name in enumerate(NAMES)]
    Path("truth.json").write_text(json.dumps({"images": images}))
    result = cli("decode", *arguments, "--head", "yolo", *MANIFEST)
    assert (result.code, os.path.exists("found.json")) == (2, False) and message in result.err


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_a_stack_is_never_held_whole(cli, save):
    Image.new("RGB", (32, 32)).save("a.png")
    cli(
        "prepare",
        *["a.png"] * 40,
        "-o",
        "inputs.npy",
        "--stack",
        "--model",
        "yolo:32",
        *MANIFEST,
        "--jobs",
        1,
    )
    raw = np.zeros((40, 84, 2100), np.float32)
    with open("raw.npz" if save is np.savez else "raw.npy", "wb") as file:
        save(file, raw)
    options = {"head": "yolo", "manifest": "inputs.jsonl", "device": "numpy"}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(files.decode, file.name, "found.json", **options).result()  # the imports
        tracemalloc.start()
        thread.submit(files.decode, file.name, "found.json", **options).result()  # a thread forks no worker
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raw[0].nbytes < peak < raw.nbytes / 4
