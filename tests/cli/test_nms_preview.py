import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

GREY = 128


@pytest.fixture
def preview(cli):
    """Draws on a grey picture, and returns how far each pixel is from grey, the pixels, and the messages."""

    def preview(content, picture="photo.png", size=(600, 512)):
        Image.new("L", size, GREY).save(picture)
        result = cli("nms", "-", "--preview", "p.png", "--image", picture, stdin=json.dumps(content).encode())
        assert result.code == 0, result.err
        pixels = np.asarray(Image.open("p.png")).astype(int)
        return abs(pixels - GREY).max(axis=2), pixels, result.err

    return preview


def test_kept_is_bold_suppressed_is_faint_and_classes_differ(preview):
    boxes = [[100, 100, 200, 300], [110, 100, 210, 300], [300, 100, 400, 300]]
    ink, pixels, _ = preview({"boxes": boxes, "scores": [0.9, 0.8, 0.7], "labels": ["a", "a", "b"]})
    assert np.flatnonzero(ink[200, :250]).tolist() == [100, 101, 102, 110, 198, 199, 200, 210]
    assert ink[200, 100] > ink[200, 110]
    assert abs(pixels[200, 100] - pixels[200, 300]).max() > 100
    assert ink[90, 101:130].all(), "a caption stands above the box"


def test_normalised_tensorflow_boxes_are_scaled_to_the_picture(preview):
    ink, _, _ = preview({"detection_boxes": [[0.25, 0.1, 0.75, 0.5]], "detection_scores": [0.9]})
    assert np.flatnonzero(ink[250])[[0, -1]].tolist() == [60, 300]
    assert np.flatnonzero(ink[:, 250])[[0, -1]].tolist() == [128, 384]


def test_boxes_shrink_with_a_large_picture(preview):
    ink, _, _ = preview({"boxes": [[400, 20, 800, 380]], "scores": [0.9]}, size=(4096, 400))
    assert ink.shape == (200, 2048)
    assert np.flatnonzero(ink[100])[[0, -1]].tolist() == [200, 400]


@pytest.mark.parametrize(
    ("picture", "left", "warns"),
    [("COCO_val2014_000042.png", 200, False), ("cat.png", 300, False), ("x.png", 100, True)],
)
def test_the_pictures_name_chooses_the_image(preview, picture, left, warns):
    annotations = [
        {"image_id": image, "category_id": 1, "bbox": [x, 100, 50, 200], "score": 0.5}
        for image, x in ((7, 100), (42, 200), (9, 300))
    ]
    ink, _, said = preview(
        {"images": [{"id": 9, "file_name": "val/cat.png"}], "annotations": annotations}, picture
    )
    assert np.flatnonzero(ink[200])[[0, -1]].tolist() == [left, left + 50]
    assert ("warning" in said) == warns


@pytest.mark.parametrize("label", ["猫", "a\nb\x00", "x" * 10000, None, 1.5, ""], ids=range(6))
def test_any_label_and_far_boxes_are_drawn(preview, label):
    boxes = [[100, 100, 200, 300], [-1e30, -1e30, 1e30, 1e30]]
    ink, _, _ = preview({"boxes": boxes, "scores": [0.9, 0.1], "labels": [label] * 2})
    assert np.flatnonzero(ink[200])[[0, -1]].tolist() == [100, 200]


@pytest.mark.parametrize("boxes", [[], [[5e6, 5e6, 5e6 + 3, 5e6 + 2]], [[-0.2, -0.2, -0.1, -0.1]]])
def test_a_blank_canvas_frames_the_boxes(cli, boxes):
    text = json.dumps({"boxes": boxes, "scores": [1] * len(boxes)}).encode()
    assert cli("nms", "-", "--preview", "new/p.png", stdin=text).code == 0
    pixels = np.asarray(Image.open("new/p.png"))
    drawn = np.flatnonzero((pixels[len(pixels) // 2] != 255).any(axis=1))
    assert len(drawn) == 6 * len(boxes)
    assert not boxes or np.ptp(drawn) > 0.9 * pixels.shape[1]


def test_a_deep_picture_is_stretched(cli):
    Image.fromarray(np.uint16([[100, 300]]).repeat(256, axis=1)).save("deep.png")
    assert cli("nms", "-", "--preview", "p.png", "--image", "deep.png", stdin=b"[]").code == 0
    assert np.asarray(Image.open("p.png"))[0, [0, -1]].tolist() == [[0, 0, 0], [255, 255, 255]]


@pytest.mark.parametrize(
    "arguments",
    [
        "in.json --preview photo.png --image photo.png",
        "in.json --preview link.png --image ./photo.png",
        "in.json --preview input.png",
        "in.json --preview out.png -o out.png/",
        "in.json --preview p.png --image photo.json -o photo.json",
        ". --preview p.png -o out",
    ],
)
def test_nothing_of_the_users_is_replaced(cli, arguments):
    Path("in.json").write_text("[]")
    for name in ("photo.png", "photo.json"):
        Image.new("L", (4, 4)).save(name, "png")
    os.symlink("photo.png", "link.png")
    os.link("in.json", "input.png")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli("nms", *arguments.split()).code == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_bad_picture_is_named_and_nothing_is_written(cli):
    Path("photo.jpg").write_text("not a picture")
    result = cli("nms", "-", "-o", "out.json", "--preview", "p.png", "--image", "photo.jpg", stdin=b"[]")
    assert (result.code, os.listdir()) == (1, ["photo.jpg"])
    assert "photo.jpg" in result.err


def test_a_merged_box_is_bold_over_its_faint_parts(cli):
    Image.new("L", (600, 512), GREY).save("photo.png")
    content = json.dumps({"boxes": [[100, 100, 200, 300], [120, 100, 220, 300]], "scores": [0.9, 0.8]})
    cli("nms", "-", "--merge", "--preview", "p.png", "--image", "photo.png", stdin=content.encode())
    ink = abs(np.asarray(Image.open("p.png")).astype(int) - GREY).max(axis=2)
    assert np.flatnonzero(ink[200]).tolist() == [100, 101, 102, 120, 200, 218, 219, 220]
