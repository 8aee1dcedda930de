"""Masks are told from pictures on strong evidence only."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from preshape.io.picture import array_to_picture, is_mask
from preshape.io.picture.masks import names_a_mask
from tests.io.picture_makers import noise, photo

ASTRONAUT = Image.open(Path(__file__).parents[2] / "samples/astronaut.jpg")
GRAY = np.asarray(ASTRONAUT.convert("L"))


def regions(values, dtype=np.uint8, size=(120, 160)):
    """Each pixel has the value of the nearest of some points."""
    points = np.random.default_rng(0).random((max(len(values), 12), 2)) * size
    distances = np.linalg.norm(np.indices(size).transpose(1, 2, 0)[:, :, None] - points, axis=3)
    return np.array(values, dtype)[distances.argmin(axis=2) % len(values)]


def drawn(mode, paper, ink, smooth=True, size=(320, 200)):
    image = Image.new(mode, size, paper)
    draw = ImageDraw.Draw(image)
    draw.fontmode = "L" if smooth else "1"
    draw.rectangle((200, 20, 300, 120), ink)
    for line in range(8):
        draw.text((10, 10 + 20 * line), "The quick brown fox 0123", ink, font_size=14)
    return np.asarray(image)


def spot(value, where, size=(600, 800), dtype=np.uint8):
    mask = np.zeros(size, dtype)
    mask[where] = value
    return mask


LABELS = {
    "classes": regions([0, 7, 26]),
    "0 and 1": regions([0, 1]),
    "ignore": regions([0, 7, 26, 255]),
    "one class and ignore": regions([0, 1, 255]),
    "many classes": regions(range(40)),
    "classes of 150": regions([0, 2, 3, 12, 87, 126]),
    "bands": np.arange(8, dtype=np.uint8).repeat(8)[:, None].repeat(64, 1),
    "instances": regions([7, 11, *range(26_000, 26_020), 33_000], np.uint16),
    "sparse instances": regions([0, 1000, 2000, 3000], np.uint16),
    "random instances": regions(noise(60, dtype=np.uint16), np.uint16),
    "a grid of instances": np.arange(100, dtype=np.uint16).reshape(10, 10).repeat(16, 0).repeat(16, 1),
    "int64": regions([0, 7, 26], np.int64),
    "panoptic": regions([0, 2_035_955, 7_000_123], np.int32),
    "negative ignore": regions([-1, 0, 100], np.int16),
    "floats": regions([0, 7, 26], np.float32),
    "floats with NaN": regions([np.nan, 7, 26], np.float32),
    "as RGB": regions([0, 7, 26])[..., None].repeat(3, 2),
    "as RGBA": np.dstack([regions([0, 7, 26])] * 3 + [regions([255])]),
    "one small object": spot(3, np.s_[301:306, 20:26]),
    "one line": spot(1, np.s_[100:500, 7]),
    "a volume with empty ends": spot(2, np.s_[8:14, 10:30, 10:30], (20, 48, 48, 1)),
}
FLAT_PICTURES = {
    "black and white": regions([0, 255]),
    "greys": regions([0, 85, 170, 255]),
    "colours": regions([(128, 64, 128), (70, 70, 70), (0, 0, 142), (220, 20, 60), (0, 0, 0)]),
    "dark colours": regions([(0, 0, 0), (0, 0, 50), (40, 10, 0)]),
    "16 bits": regions([0, 16_384, 32_768, 65_535], np.uint16),
    "int64": regions([0, 128, 255], np.int64),
    "floats": regions([0, 1], np.float32),
    "a logo": regions([255, 255, 40, 0]),
    "a transparent logo": regions([(0, 0, 0, 0), (0, 0, 0, 255)]),
    "a scan": drawn("1", 1, 0).astype(np.uint8) * 255,
}
PICTURES = {
    "a photograph": np.asarray(ASTRONAUT),
    "a dark photograph": GRAY // 8,
    "a very dark photograph": GRAY // 24,
    "a dark, soft photograph": np.asarray(ASTRONAUT.convert("L").filter(ImageFilter.BLUR)) // 8,
    "12 bits": GRAY.astype(np.uint16) * 16,
    "a gradient": photo(240, 320),
    "a dark gradient": photo(240, 640)[..., 0] // 5,
    "a depth map": (np.hypot(*np.indices((200, 300))) / 4 + 900).astype(np.uint16),
    "cells on black": (noise(120, 160) // 8) * regions([0, 0, 0, 1]),
    "photon counts": (noise(120, 160) < 9).astype(np.uint8),
    "a screenshot": drawn("RGB", (250, 250, 250), (20, 20, 20)),
    "a dark screenshot": drawn("L", 30, 60),
    "a 16-bit logo": drawn("L", 255, 0).astype(np.uint16) * 50,
    "blank": regions([3]),
    "a tiny array": np.uint8([[0, 0, 1, 1]] * 4),
    "a count": np.arange(1024).reshape(32, 32),
    "probabilities": regions([0.1, 0.9], np.float32),
}


@pytest.mark.parametrize("name", LABELS)
def test_values_that_cannot_be_meant_for_viewing_are_labels(name):
    assert is_mask(array_to_picture(LABELS[name]), None)
    assert is_mask(LABELS[name], "in.npy") or name == "as RGBA"  # an array's channels are all alike


@pytest.mark.parametrize("name", FLAT_PICTURES)
def test_flat_regions_are_a_mask_only_if_their_path_says_so(name):
    for content in FLAT_PICTURES[name], array_to_picture(FLAT_PICTURES[name]):
        assert (is_mask(content, "/in/a.png"), is_mask(content, "/masks/a.png")) == (False, True)


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_are_no_masks_wherever_they_lie(name):
    for content in PICTURES[name], array_to_picture(PICTURES[name]):
        assert (is_mask(content, "/in/a.png"), is_mask(content, "/labels/a.png")) == (False, False)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/d/masks/a.png", True),
        ("/d/train_labels/city/day/a.png", True),
        ("/d/images/001_MASK.png", True),
        ("/d/a_gtFine_labelIds.png", True),
        ("/d/GroundTruthMasks/a.png", True),
        ("/face-masks/images/a.png", False),
        ("/masks/a/b/c/d.png", False),
        ("/d/unlabeled/damask.png", False),
        ("/my_work_on_the_mask_detector/a.png", False),
    ],
)
def test_what_a_path_says(path, expected):
    assert names_a_mask(path) == expected
