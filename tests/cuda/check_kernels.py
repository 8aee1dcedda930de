"""Each kernel and each of its paths, against the numpy device. Every new set of types costs a compilation."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from preshape import frame, mirror_pad, nms, resize
from preshape.errors import ArgumentError
from tests.cuda.devices import Foreign, check, crowd, noise

PICTURES = noise((2, 16, 22, 3), np.uint8)


@pytest.fixture
def small_tiles(monkeypatch):
    module = importlib.import_module("preshape.backends.cuda.suppress")
    monkeypatch.setattr(module, "SIZES", module.Sizes(tile=64, bucket=32, least_to_sort=200))


@pytest.mark.parametrize("size", [(7, 9), (8, 11), (1, 1), (17, 45)])
def test_area(size):
    check(resize, PICTURES, size)


def test_area_over_several_tiles_of_odd_rows():
    check(resize, noise((67, 45, 3), np.uint8), (66, 44), crop=(65, 43))


@pytest.mark.parametrize("size", [(15, 48), (3, 7), (41, 50)])
def test_area_of_aligned_rows_which_are_staged(size, monkeypatch):
    monkeypatch.delattr(importlib.import_module("preshape.backends.cuda.resample"), "direct_ring")
    check(resize, noise((37, 112, 3), np.uint8)[::-1], size, crop=(size[0], size[1] - 2), resident=True)


@pytest.mark.parametrize(
    "view",
    [PICTURES[:, ::-1], PICTURES[::-1, 1:, ::-2, ::-1], np.broadcast_to(PICTURES[0, 0], (5, 22, 3))],
    ids=["rows reversed", "all strided", "broadcast"],
)
def test_area_of_strided_arrays(view):
    check(resize, view, (4, 7), resident=True)


def test_planes_of_a_channels_last_batch():
    check(resize, PICTURES.transpose(0, 3, 1, 2), (5, 6), layout="chw", resident=True)


def test_a_shrink_too_strong_for_shared_memory(monkeypatch):
    monkeypatch.setattr(importlib.import_module("preshape.backends.cuda.sweep"), "MOST_SHARED", 1024)
    check(resize, noise((2, 130, 9), np.uint8), (2, 2), layout="chw")


@pytest.mark.parametrize("size", [(7, 9), (3, 23)], ids=["x first", "y first"])
def test_fixed_point(size):
    check(resize, PICTURES, size, method="lanczos", like="pillow")


@pytest.mark.parametrize("size", [(9, 25), (3, 2)], ids=["every line", "lines skipped"])
def test_fixed_point_with_shifted_terms(size):
    check(resize, PICTURES, size, method="bilinear", like="opencv")


@pytest.mark.parametrize(("method", "like"), [("bilinear", "tf"), ("bicubic", "pillow")])
def test_floats_keep_infinities_local(method, like):
    picture = noise((9, 12), np.float32)
    picture[4, 5], picture[8, 0], picture[:2, 9:] = np.inf, np.nan, -0.0
    assert np.isfinite(check(resize, picture, (7, 10), method=method, like=like)).any()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_padding_of_each_element_size(dtype):
    check(mirror_pad, noise((7, 11), dtype), [(2, 9), (3, 1)], repeat=True)
    check(mirror_pad, noise((3, 4, 5), dtype).T[::-1], [(1, 0), (0, 0), (2, 2)], resident=True)


@pytest.mark.parametrize(
    ("dtype", "shape"), [("uint8", (14, 171, 3)), ("int16", (7, 255)), ("float32", (34, 127))]
)
def test_padding_of_rows_that_begin_inside_words(dtype, shape):
    check(mirror_pad, noise(shape, dtype), [(2, 3), (1, 1), (0, 0)][: len(shape)], mode="symmetric")


@pytest.mark.parametrize("channels", [3, 4])
def test_nearest_in_a_letterbox(channels):
    check(resize, noise((5, 9, channels), np.uint8), (8, 7), method="nearest", fit="pad", fill=114)


def test_frames():
    signal = noise((2, 50), np.float32)
    check(frame, signal, 12, 5, pad_end=True, pad_value=-2.5)
    check(frame, signal.T, 8, 11, axis=0, window="hann", resident=True)
    check(frame, signal.astype(np.float16), 9, 4, window="hamming")


def test_casts_round_half_to_even_and_clamp():
    from preshape.backends import cuda

    values = np.array([0.5, 1.5, -2.5, 2.0**63, -1e30, 2.0**62])
    found = cuda.convert(cuda.adopt(Foreign(values)), np.dtype(np.int64)).copy_to_host()
    assert found.tolist() == [0, 2, -2, 2**63 - 1, -(2**63), 2**62]


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iou_threshold": 0},
        {"iou_threshold": 1},
        {"metric": "ios", "like": "torch"},
        {"max_output_size": 70},
        {"max_output_size": 0},
        {"score_threshold": 0.3, "iou_threshold": 0.2},
        {"score_threshold": 2},
        {"classes": np.arange(150) % 3, "iou_threshold": 0.1},
        {"precision": "float64", "iou_threshold": 0.3},
    ],
    ids=lambda options: " ".join(options),
)
def test_nms_across_tiles(options):
    check(nms, *crowd(150), **options)


@pytest.mark.usefixtures("small_tiles")
def test_nms_in_buckets_with_huge_boxes():
    boxes, scores = crowd(400)
    boxes[::90, 2:] += 15
    check(nms, boxes, scores, iou_threshold=0.7, metric="ios", like="torch")


def test_nms_of_a_chain_in_which_each_box_suppresses_the_next():
    boxes = np.arange(40, dtype=np.float32)[:, None] * [1, 0, 1, 0] + [0, 0, 4, 1]
    assert check(nms, boxes, np.ones(40, np.float32)).tolist() == list(range(0, 40, 2))


def test_nms_of_strided_arrays_through_three_merges():
    boxes, scores = crowd(260, np.float64)
    rows = np.column_stack([boxes, scores])[::-1]
    check(nms, rows[:, :4], rows[:, 4], classes=(np.arange(520, dtype=np.int32) // 2 % 5)[::2], resident=True)


def test_overlaps_are_rounded_as_on_the_host():
    """Each threshold is a pair's own IoU, where a fused or widened product would tip the balance."""
    for pair in np.random.default_rng(0).uniform([0, 0, 2, 2], [1, 1, 3, 3], (6, 2, 4)).astype(np.float32):
        shared = np.prod(pair[:, 2:].min(0) - pair[:, :2].max(0))
        iou = shared / (np.prod(pair[:, 2:] - pair[:, :2], axis=1).sum() - shared)
        assert nms(pair, [1, 0], iou_threshold=iou, device="cuda").tolist() == [0, 1]
        assert nms(pair, [1, 0], iou_threshold=np.nextafter(iou, 0), device="cuda").tolist() == [0]


def test_extreme_boxes_and_scores():
    boxes = np.array(
        [[0, 0, 1e-30, 1e-30]] * 2 + [[-3e38, -3e38, 3e38, 3e38]] * 2 + [[0, 0, 1, 1]] * 2, np.float32
    )
    for like in ("tf", "torch"):
        check(nms, boxes, np.array([np.inf, 1, -np.inf, 2, -0.0, 0.0], np.float32), like=like)


def test_the_first_unusable_box_or_score_is_named():
    boxes, scores = crowd(40)
    scores[[30, 7]] = np.nan
    with pytest.raises(ArgumentError, match="score at index 7 "):
        nms(Foreign(boxes), Foreign(scores), device="cuda")
    boxes[33, 0], boxes[21, 3] = np.nan, -np.inf
    with pytest.raises(ArgumentError, match="box at index 21 "):
        nms(Foreign(boxes), Foreign(scores), max_output_size=0, device="cuda")


def test_empty_results_stay_on_the_gpu():
    check(nms, np.empty((0, 4), np.float32), np.empty(0, np.float32), resident=True)
    check(frame, noise((3,), np.float32), 5, 1, resident=True)
    check(mirror_pad, np.empty((0, 3), np.uint8), [(0, 0), (1, 1)], resident=True)


def test_a_result_is_an_input():
    padded = mirror_pad(Foreign(PICTURES), [(0, 0), (1, 1), (1, 1), (0, 0)], device="cuda")
    expected = resize(np.pad(PICTURES, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect"), (3, 4), device="numpy")
    assert np.array_equal(np.asarray(resize(padded, (3, 4), device="cuda")), expected)


def test_threads():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: check(resize, PICTURES[:, n:], (3, 4)), [0, 1, 2] * 2))
