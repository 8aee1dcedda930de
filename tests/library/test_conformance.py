"""The cases of TensorFlow's own kernel tests; see tests/conformance/README.md."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest

import preshape
from tests.oracle import loops

AREA, FRAME, PAD, NEAREST, NMS = (
    json.loads((Path(__file__).parents[1] / f"conformance/{name}.json").read_text())
    for name in ("area", "frame", "mirror_pad", "nearest", "nms")
)


def pick(case, *names):
    return {name: case[name] for name in names if name in case}


def area_by_matrices(images, size):
    """The cells of `loops.area`, applied an axis at a time, as that loop is too slow for the whole grid."""
    result = images[0].astype(np.float64)
    for axis, m in enumerate(size):
        n = result.shape[axis]
        scale = np.float32(n) / np.float32(m)
        shares = np.zeros((m, n))
        for i in range(m):
            low, high = float(np.float32(i) * scale), float(np.float32(i + 1) * scale)
            for j in range(int(low), int(np.ceil(high))):
                inside = j < low and j + 1 > high
                shares[i, min(j, n - 1)] += 1 if inside else (min(high, j + 1) - max(low, j)) / float(scale)
        result = np.moveaxis(np.tensordot(shares, result, (1, axis)), 0, axis)
    return result[None]


def random_images(height, width, channels):
    return np.random.default_rng(height * width).random((1, height, width, channels), np.float32)


@pytest.mark.parametrize("case", AREA["cases"])
def test_area(case, device):
    images = random_images(case["in_height"], case["in_width"], case["channels"])
    size = case["out_height"], case["out_width"]
    result = preshape.resize(images, size, device=device)
    np.testing.assert_array_equal(result[0], loops.area(images[0], *size), strict=True)


@pytest.mark.parametrize("channels", AREA["grid"]["channels"])
def test_area_grid(channels, device):
    grid = AREA["grid"]
    for width, height, out in itertools.product(grid["in_width"], grid["in_height"], grid["out_height"]):
        images = random_images(height, width, channels)
        for size in ((out, out), (out, out // 2 + 1)):
            result = preshape.resize(images, size, device=device)
            np.testing.assert_allclose(result, area_by_matrices(images, size), 0, AREA["tolerance"])


@pytest.mark.parametrize("case", NEAREST["cases"])
def test_nearest(case, device):
    images = np.float32(case["images"])
    result = preshape.resize(images, case["size"], method="nearest", coords=case["coords"], device=device)
    np.testing.assert_array_equal(result, np.float32(case["expected"]), strict=True)


def test_mirror_pad_in_order(device):
    for case in PAD["cases"]:
        result = preshape.mirror_pad(
            np.int32(case["array"]), case["paddings"], mode=case["mode"], device=device
        )
        np.testing.assert_array_equal(result, np.int32(case["expected"]), strict=True)


FRAME_OPTIONS = ("frame_length", "frame_step", "pad_end", "pad_value", "axis")


@pytest.mark.parametrize("case", FRAME["cases"])
def test_frame(case, device):
    result = preshape.frame(
        np.array(case["signal"], case["dtype"]), **pick(case, *FRAME_OPTIONS), device=device
    )
    expected = np.array(case["expected"], case["dtype"]).reshape(case["expected_shape"])
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("case", FRAME["ramps"])
def test_frame_ramp(case, device):
    signal = np.arange(case["samples"], dtype=np.int32)[None]
    positions = np.arange(case["frames"])[:, None] * case["frame_step"] + np.arange(case["frame_length"])
    expected = np.where(positions < case["samples"], positions, 0).astype(np.int32)[None]
    result = preshape.frame(signal, **pick(case, *FRAME_OPTIONS), device=device)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("case", FRAME["shapes"])
def test_frame_shape(case):
    expected = None if case["expected"] is None else tuple(case["expected"])
    assert preshape.frame_shape(case["shape"], **pick(case, *FRAME_OPTIONS)) == expected


@pytest.mark.parametrize("case", FRAME["invalid"])
def test_frame_invalid(case, device):
    with pytest.raises(ValueError):
        preshape.frame(**case, device=device)


def test_overlap_add_is_the_gradient_of_frame(device):
    case, random = FRAME["gradient"], np.random.default_rng(0)
    signal, options = random.random(case["signal_shape"]), pick(case, "frame_length", "frame_step")
    upstream = random.random(preshape.frame_shape(signal.shape, **options))
    differences = np.empty_like(signal)
    for index in np.ndindex(signal.shape):
        nudge = np.zeros_like(signal)
        nudge[index] = 1e-3
        up, down = (
            (upstream * preshape.frame(signal + d, **options, device=device)).sum() for d in (nudge, -nudge)
        )
        differences[index] = (up - down) / 2e-3
    gradient = preshape.overlap_add(upstream, case["frame_step"], length=signal.shape[-1])
    np.testing.assert_allclose(gradient, differences, 0, case["tolerance"])


@pytest.mark.parametrize("case", NMS["cases"])
def test_nms(case, device):
    arguments = pick(case, "boxes", "scores", "iou_threshold", "max_output_size")
    if "error" in case:
        with pytest.raises(ValueError, match=re.escape(case["error"])):
            preshape.nms(**arguments, device=device)
    else:
        np.testing.assert_array_equal(
            preshape.nms(**arguments, device=device), np.int32(case["expected"]), strict=True
        )
