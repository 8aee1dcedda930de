"""COCO datasets through `remap`, how pictures are found, and the command's own behaviour."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preshape.io.detections import rle
from preshape.io.detections.shapes import read_outline, write_outline
from preshape.labels.remapping.moving import Shapes, move_shapes
from preshape.labels.remapping.pictures import Picture, Target
from preshape.transform import Transform
from tests.cli.manifests import line, save, texts_in, tiles, write_manifest

LETTERBOX = line("a.jpg", "a.png", (200, 100), (100, 100), (0.5, 0.5), (0, 25))
TILES = tiles("a.jpg", (200, 100), (120, 100), [(0, 0), (80, 0)])


def dataset(*annotations, name="a.jpg", size=(200, 100)):
    return {
        "info": {"year": 2020},
        "images": [{"id": 42, "file_name": name, "width": size[0], "height": size[1], "license": 3}],
        "annotations": [
            {"id": n + 7, "image_id": 42, "category_id": 1} | each for n, each in enumerate(annotations)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }


@pytest.fixture
def remap(cli):
    def remap(content, *flags):
        save("in.json", content)
        result = cli("remap", "in.json", "--manifest", "m.jsonl", *flags)
        assert (result.code, "warning" in result.err) == (0, False), result.err
        return result.records[0]

    return remap


def test_a_dataset_through_a_letterbox_and_back(remap):
    write_manifest(LETTERBOX)
    shape = {"bbox": [20, 10, 40, 20], "area": 400, "segmentation": [[20, 10, 60, 10, 20, 30]], "iscrowd": 0}
    before = dataset(shape | {"keypoints": [30, 20, 2, 0, 0, 0, 200, 100, 1], "num_keypoints": 2})
    shape |= {"bbox": [10, 30, 20, 10], "area": 100, "segmentation": [[10, 30, 30, 30, 10, 40]]}
    shape |= {"keypoints": [15, 35, 2, 0, 0, 0, 100, 75, 1], "num_keypoints": 2}
    after = dataset(shape, name="a.png", size=(100, 100))
    assert remap(before) == after
    assert remap(after, "--back") == before


def test_tiles_make_a_valid_dataset(cli, remap):
    write_manifest(*TILES)
    content = dataset(
        {"bbox": [100, 0, 40, 10], "area": 400, "keypoints": [110, 5, 2, 130, 5, 2], "num_keypoints": 2},
        {"bbox": [0, 0, 81, 10], "area": 810},
        {"bbox": [200, 0, 5, 5], "area": 25},
    )
    tiled = remap(content)
    size = {"width": 120, "height": 100, "license": 3}
    assert tiled["images"] == [
        {"id": 1, "file_name": "a_0_0.png", **size},
        {"id": 2, "file_name": "a_80_0.png", **size},
    ]
    assert [
        [each.get(key) for key in ("id", "image_id", "bbox", "area", "keypoints", "num_keypoints")]
        for each in tiled["annotations"]
    ] == [
        [1, 1, [100, 0, 20, 10], 200, [110, 5, 2, 0, 0, 0], 1],
        [2, 1, [0, 0, 81, 10], 810, None, None],
        [3, 2, [20, 0, 40, 10], 400, [30, 5, 2, 50, 5, 2], 2],
    ]
    result = cli("remap", "in.json", "-o", "out.json", "--manifest", "m.jsonl", "--json")
    counts = {"read": 3, "written": 3, "clipped": 1, "dropped": 2, "lost": 1}
    assert counts.items() <= result.records[0].items()
    assert "2 dropped as less visible than --min-visible (1 now in no picture)" in result.err
    kept = [len(remap(content, "--min-visible", share)["annotations"]) for share in (0, 0.5, 0.51, 1)]
    assert kept == [4, 3, 2, 2]
    whole = remap(tiled, "--back")
    assert whole["images"] == [content["images"][0] | {"id": 1}]
    assert [(each["image_id"], each["bbox"][0]) for each in whole["annotations"]] == [
        (1, 100),
        (1, 0),
        (1, 100),
    ]


def test_ids_that_are_text_become_stems(remap):
    write_manifest(*TILES)
    tiled = remap({"images": [{"id": "a"}], "annotations": [{"image_id": "a", "bbox": [90, 0, 5, 5]}]})
    assert tiled["images"] == [{"id": stem, "file_name": f"{stem}.png"} for stem in ("a_0_0", "a_80_0")]
    assert [each["image_id"] for each in tiled["annotations"]] == ["a_0_0", "a_80_0"]
    assert [each["image_id"] for each in remap(tiled, "--back")["annotations"]] == ["a", "a"]


def test_an_area_that_cannot_be_scaled_gets_a_warning(cli):
    write_manifest(LETTERBOX)
    save("in.json", dataset({"bbox": [2, 2, 4, 4], "area": "16"}))
    assert '"area" that is not a number' in cli("remap", "in.json", "--manifest", "m.jsonl").err


def test_a_polygon_decides_its_box_and_what_is_visible(remap):
    write_manifest(line("a.jpg", "a.jpg", (200, 100), (50, 100)))
    horseshoe = [40, 0, 70, 0, 70, 30, 45, 30, 45, 20, 60, 20, 60, 10, 40, 10]
    corner = [0, 50, 100, 50, 100, 99, 98, 99, 98, 51, 0, 51]
    mostly_outside = [0, 60, 100, 60, 100, 100, 51, 100, 51, 61, 0, 61]
    content = dataset(
        {"bbox": [40, 0, 30, 30], "area": 650, "segmentation": [horseshoe]},
        {"bbox": [0, 50, 100, 49], "area": 196, "segmentation": [corner]},
        {"bbox": [0, 60, 100, 40], "area": 2011, "segmentation": [mostly_outside]},
    )
    first, second = remap(content)["annotations"]
    parts = [sorted(zip(ring[::2], ring[1::2], strict=True)) for ring in first["segmentation"]]
    assert sorted(parts) == [[(40, 0), (40, 10), (50, 0), (50, 10)], [(45, 20), (45, 30), (50, 20), (50, 30)]]
    assert (first["bbox"], first["area"], second["bbox"], second["area"]) == (
        [40, 0, 10, 30],
        150,
        [0, 50, 50, 1],
        50,
    )


def runs_of(pixels):
    flat = [0, *pixels.T.ravel().tolist()]
    runs = [len(list(run)) for _, run in itertools.groupby(flat)]
    return [runs[0] - 1, *runs[1:]]


def inside(ring, x, y):
    edges = zip(ring, np.roll(ring, 1, axis=0), strict=True)
    return (
        sum(
            (a[1] > y) != (b[1] > y) and x < a[0] + (y - a[1]) * (b[0] - a[0]) / (b[1] - a[1])
            for a, b in edges
        )
        % 2
    )


def moved_outline(value, size, output, scale, offset):
    target = Target("", "", Transform(size[::-1], output[::-1], scale, offset))
    shapes = Shapes(np.array([[0.0, 0, *size]]), [read_outline(value)])
    moved = move_shapes(shapes, np.zeros(1, np.int64), [Picture("", "", size[::-1], False, [target])], 0)
    return write_outline(moved.shapes.outlines[0], value) if len(moved.indices) else None


SIDES = st.tuples(st.integers(1, 9), st.integers(1, 9))
OFFSETS = st.tuples(st.integers(-4, 3), st.integers(-4, 3))


@given(SIDES, SIDES, SIDES, OFFSETS, st.integers(0, 999))
def test_masks_move_as_nearest_neighbour_pixels(size, resized, output, offset, seed):
    pixels = np.random.default_rng(seed).random(size[::-1]) < seed % 5 / 4
    expected = np.zeros(output[::-1], bool)
    for y, x in np.ndindex(expected.shape):
        u, v = x - offset[0], y - offset[1]
        if 0 <= u < resized[0] and 0 <= v < resized[1]:
            expected[y, x] = pixels[
                (2 * v + 1) * size[1] // (2 * resized[1]), (2 * u + 1) * size[0] // (2 * resized[0])
            ]
    scale = resized[0] / size[0], resized[1] / size[1]
    moved = moved_outline(
        {"size": [size[1], size[0]], "counts": runs_of(pixels)}, size, output, scale, offset
    )
    assert moved == {"size": [output[1], output[0]], "counts": runs_of(expected)} or not (
        moved or expected.any()
    )


@given(st.integers(0, 999), st.booleans())
def test_cut_polygons_cover_the_same_points_even_if_they_cross_themselves(seed, is_single):
    random = np.random.default_rng(seed)
    ring = random.uniform(0, 10, (random.integers(3, 9), 2))
    flat = ring.ravel().tolist()
    moved = moved_outline(flat if is_single else [flat], (10, 10), (12, 6), (2, 1), (-4, -2))
    rings = [np.reshape(each, (-1, 2)) for each in ([moved] if is_single and moved else moved or [])]
    for x, y in random.uniform(0, (12, 6), (20, 2)):
        assert sum(inside(each, x, y) for each in rings) == inside(ring, (x + 4) / 2, y + 2)


# Recorded from pycocotools.
COMPRESSED = [
    ([0, 4], "04"),
    ([4], "4"),
    ([15, 16, 17, 1, 600, 31, 32, 1000, 2], "?`0a0AWb0n0X^OYn0RO"),
    ([100000, 5, 70000, 900, 3, 29092], "PeQ35`[T2ok0cdkMPak0"),
]


@pytest.mark.parametrize(("counts", "text"), COMPRESSED)
def test_compressed_runs(counts, text):
    assert (rle.compress(np.array(counts)), rle.decompress(text).tolist()) == (text, counts)


@pytest.mark.parametrize("spell", [list, lambda counts: rle.compress(np.array(counts))], ids=["list", "text"])
def test_a_mask_keeps_its_kind_and_sets_its_box_and_area(remap, spell):
    write_manifest(line("a.jpg", "a.jpg", (200, 100), (50, 100), offset=(-10, 0)))
    pixels = np.zeros((100, 200), bool)
    pixels[5:10, 40:70] = pixels[10:20, 62:70] = True
    mask = {"size": [100, 200], "counts": spell(runs_of(pixels))}
    (moved,) = remap(dataset({"bbox": [40, 5, 30, 15], "area": 230, "segmentation": mask}))["annotations"]
    assert moved["segmentation"] == {"size": [100, 50], "counts": spell(runs_of(pixels[:, 10:60]))}
    assert (moved["bbox"], moved["area"]) == ([30, 5, 20, 5], 100)


NESTED = [
    line(name, name, (10, 10), (10 * scale, 10 * scale), (scale, scale))
    for scale, name in enumerate(
        ("x/a.jpg", "y/a.jpg", "y/caf\xe9.jpg", "000042.jpg", "b.jpg", "b.png"), start=1
    )
]


@pytest.mark.parametrize(
    ("names", "scale"),
    [
        ({"image_id": "y/a"}, 2),
        ({"image_id": "y/a.jpg"}, 2),
        ({"image_id": "cafe\u0301"}, 3),
        ({"image_id": 42}, 4),
        ({"image_id": "b.png"}, 6),
        ({"image_id": 42, "file_name": "y\\a.jpg"}, 2),
        ({"image_id": 1, "file_name": "../in/y/a.jpg"}, 2),
        ({"image_id": 1, "file_name": "gs://bucket/y/a.jpg"}, 2),
    ],
)
def test_the_names_that_find_a_picture(remap, names, scale):
    write_manifest(*NESTED)
    (moved,) = remap([names | {"bbox": [1, 1, 2, 2]}])
    assert moved["bbox"] == [scale, scale, 2 * scale, 2 * scale]


BOX = {"bbox": [1, 1, 2, 2]}
SMALL = {"name": "b.jpg", "size": (10, 10)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([BOX | {"image_id": "a"}], 'the picture "a" is ambiguous: the manifest has x/a.jpg and y/a.jpg'),
        ([BOX | {"image_id": "b"}], '"b" is ambiguous'),
        ([BOX | {"image_id": "ghost"}], 'the picture "ghost" (its "image_id") is not among'),
        ([BOX | {"image_id": 9}], "the picture 9"),
        (dataset(BOX, name="val/b.jpg"), '"val/b.jpg"'),
        (dataset(BOX, name="b.jpg"), 'the picture "b.jpg" the size 200x100, and in the manifest it is 10x10'),
        (dataset(BOX | {"image_id": 5}, **SMALL), '"image_id": 5, which no entry'),
        (
            dataset(BOX | {"segmentation": {"size": [2, 2], "counts": [4]}}, **SMALL),
            'a mask of 2x2, and in the manifest the picture "b.jpg"',
        ),
        (dataset(BOX | {"segmentation": {"size": [10, 10], "counts": [4]}}, **SMALL), "cover 4 pixels"),
        (
            dataset(BOX | {"segmentation": {"size": [10, 10], "counts": "~"}}, **SMALL),
            "not COCO's compressed",
        ),
        (
            dataset(BOX | {"segmentation": [[1, 2, 3, 4, 5]]}, **SMALL),
            'record 0 of "annotations" has "segmentation"',
        ),
        (dataset(BOX | {"keypoints": [1, None, 2]}, **SMALL), '"keypoints"'),
        (dataset(BOX | {"angle": 5}, **SMALL), "rotated"),
        (dataset({"bbox": [0, 0, 1e300, 1]}, **SMALL), "too large"),
        ({"boxes": [[1, 1, 3, 3]]}, """the picture "in" (the file's own name"""),
        ([{"boxes": [[1, 1, 3, 3]]}] * 2, "image 0 does not name its picture"),
    ],
)
def test_nothing_is_guessed(cli, content, message):
    write_manifest(*NESTED)
    save("in.json", content)
    result = cli("remap", "in.json", "-o", "out.json", "--manifest", "m.jsonl")
    assert (result.code, Path("out.json").exists()) == (1, False)
    assert message in result.err


def test_the_wrong_direction_is_pointed_out(cli):
    write_manifest(*TILES)
    for name, flags, advice in (("a_0_0", [], "give --back"), ("a", ["--back"], "leave out --back")):
        save("in.json", [BOX | {"image_id": name}])
        assert advice in cli("remap", "in.json", "--manifest", "m.jsonl", *flags).err


def test_a_files_name_and_its_id_must_not_disagree(cli):
    write_manifest(*NESTED)
    save("b.jpg.json", [BOX | {"image_id": 42}])
    assert 'named after "b.jpg", but its id 42' in cli("remap", "b.jpg.json", "--manifest", "m.jsonl").err


def test_a_listed_image_with_no_annotations_may_be_missing(cli):
    write_manifest(LETTERBOX)
    content = dataset()
    save("in.json", content | {"images": [{"id": 1, "file_name": "ghost.jpg"}, *content["images"]]})
    result = cli("remap", "in.json", "--manifest", "m.jsonl")
    assert result.records == [dataset(name="a.png", size=(100, 100))]
    assert 'warning: in.json: the picture "ghost.jpg"' in result.err


@pytest.mark.parametrize("rows", [1, 2])
def test_a_stacks_rows_are_found_by_their_sources(remap, rows):
    write_manifest(*(line(f"{n}.jpg", "all.npy", (10, 10), (20, 20), (2, 2), index=n) for n in range(rows)))
    before, after = (dataset({"bbox": [side / 10] * 4}, name="0.jpg", size=(side, side)) for side in (10, 20))
    assert remap(before) == after
    assert remap(after, "--back") == before


def test_datasets_of_tiles_are_joined(cli):
    write_manifest(*TILES)
    for name in ("a_0_0", "a_80_0"):
        save(f"found/{name}.json", dataset(BOX, name=f"{name}.png", size=(120, 100)))
    assert cli("remap", "found", "-o", "out", "--manifest", "m.jsonl", "--back").code == 0
    whole = json.loads(texts_in("out")["a.json"])
    assert [image["file_name"] for image in whole["images"]] == ["a.jpg"]
    assert [(each["id"], each["image_id"], each["bbox"][0]) for each in whole["annotations"]] == [
        (1, 1, 1),
        (2, 1, 81),
    ]
    save("found/a_80_0.json", [{"box": [1, 1, 3, 3]}])
    assert "differ in layout" in cli("remap", "found", "-o", "out", "--manifest", "m.jsonl", "--back").err


def test_no_input_is_replaced_and_a_manifest_among_the_inputs_is_passed_over(cli):
    write_manifest(*TILES)
    save("a.json", dataset(BOX))
    for flags in (["a.json", "-o", "m.jsonl"], ["a.json", "-o", "a.json"]):
        assert cli("remap", *flags, "--manifest", "m.jsonl").code == 2
    assert cli("remap", ".", "-o", "out", "--manifest", "m.jsonl").code == 0
    assert list(texts_in("out")) == ["a.json"]


def test_a_run_resumes_only_what_is_up_to_date(cli):
    write_manifest(*TILES)
    save("labels/a.txt", "0 0.5 0.5 0.1 0.1\n")

    def statuses(*flags):
        result = cli("remap", *flags, "--manifest", "m.jsonl", "--skip-existing", "--json")
        return [record["status"] for record in result.records]

    out, back = ("labels", "-o", "out"), ("out", "-o", "back", "--back")
    assert [statuses(*flags) for flags in (out, out, back, back)] == [
        ["ok"],
        ["skipped"],
        ["ok"],
        ["skipped"],
    ]
    os.utime("out/a_80_0.txt", (2**32, 2**32))
    os.remove("out/a_0_0.txt")
    assert statuses(*back) == statuses(*out) == ["ok"]


@pytest.mark.parametrize(
    ("flags", "lines", "message"),
    [
        ("--min-visible 1.5", [LETTERBOX], "--min-visible"),
        ("--min-visible nan", [LETTERBOX], "--min-visible"),
        ("--keypoints 17", [LETTERBOX], "--keypoints"),
        ("", [], "has no pictures"),
        ("", [LETTERBOX | {"version": 2}], "version 2"),
        ("", [LETTERBOX | {"offset": [float("nan"), 0]}], "line 1"),
        ("--back", [LETTERBOX, LETTERBOX | {"input": "b.jpg"}], "line 2 contradicts"),
    ],
)
def test_wrong_usage_writes_nothing(cli, flags, lines, message):
    write_manifest(*lines)
    save("in.json", dataset(BOX))
    result = cli("remap", "in.json", "-o", "out.json", "--manifest", "m.jsonl", *flags.split())
    assert (result.code, result.err.count("\n"), Path("out.json").exists()) == (2, 1, False)
    assert message in result.err
