"""Fresh random cases against the live frameworks. PARITY_SEED repeats a run; PARITY_CASES sizes it."""

import os
import random

import cv2
import numpy as np
import onnx.reference
import pytest

import preshape
from tests.oracle.cases import COLOR_RESIZES, FAMILIES, draw, preshape_answer, tolerance, values
from tests.parity.frameworks import framework_answer, onnx_model, onnx_resize

SEED = os.environ.get("PARITY_SEED") or str(random.getrandbits(32))


@pytest.mark.parametrize("family", FAMILIES)
def test_equals_the_framework(family, device):
    if (family, device) == ("nms-soft", "cuda"):
        pytest.skip("soft NMS has no cuda kernel")
    count = int(os.environ.get("PARITY_CASES", 50 if FAMILIES[family][1] in COLOR_RESIZES else 200))
    for case in draw(family, random.Random(SEED + family), count):
        ours, theirs, where = preshape_answer(case, device), framework_answer(case), f"seed {SEED}: {case}"
        if case["op"] == "soft_nms":
            np.testing.assert_array_equal(ours[0], theirs[0], where, strict=True)
            ours, theirs = ours[1], theirs[1]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance(case), err_msg=where, strict=True)


NOISE = values(0, (480, 640, 3), "uint8")


def test_opencvs_cubic_on_bytes_is_rarely_a_level_off():
    ours = preshape.resize(NOISE, (224, 225), method="bicubic", like="opencv", device="numpy")
    assert (ours != cv2.resize(NOISE, (225, 224), interpolation=cv2.INTER_CUBIC)).mean() < 1e-4


@pytest.mark.parametrize(
    ("image", "flag", "least"),
    [
        (NOISE, cv2.INTER_CUBIC, 1),
        *((NOISE / np.float32(255), flag, 1e-5) for flag in (cv2.INTER_LINEAR, cv2.INTER_CUBIC)),
    ],
)
def test_opencv_differs_from_itself_without_ipp(image, flag, least):
    with_ipp = cv2.resize(image, (224, 224), interpolation=flag)
    cv2.ipp.setUseIPP(False)
    try:
        without = cv2.resize(image, (224, 224), interpolation=flag)
    finally:
        cv2.ipp.setUseIPP(True)
    assert cv2.absdiff(with_ipp, without).max() >= least


@pytest.mark.parametrize(("flag", "height"), [(cv2.INTER_LANCZOS4, 224), (cv2.INTER_AREA, 240)])
def test_opencvs_last_columns_differ_from_those_that_fill_a_vector(flag, height):
    stripes = np.tile(values(0, (480, 2), "float32"), 23)
    result = cv2.resize(stripes, (23, height), interpolation=flag)
    assert (result[:, 10] != result[:, 20]).any()


def test_onnxs_linear_differs_between_its_runtime_and_its_reference():
    image = values(0, (9, 11, 1), "float32")
    batch = image.transpose(2, 0, 1)[None]
    reference = onnx.reference.ReferenceEvaluator(onnx_model(batch, (5, 7), "bilinear"))
    runtime = onnx_resize(image, (5, 7), method="bilinear")
    assert 0 < np.abs(reference.run(None, {"x": batch})[0][0, 0] - runtime[..., 0]).max() < 1e-6
