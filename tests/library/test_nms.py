from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import preshape
from tests.oracle import loops

metrics, precisions = st.sampled_from(["iou", "ios"]), st.sampled_from(["float32", "float64"])
thresholds = st.sampled_from([0, 0.2, 1 / 3, 0.5, 0.6, 1])
HOSTS = pytest.mark.parametrize("host", ["numpy", "cpu"])
# Small whole numbers make ties; the others overflow, underflow and cancel.
coordinates = st.one_of(
    st.integers(0, 6), st.integers(0, 6), st.sampled_from([-3e38, 3e38, 1e19, 1e-30, 5e6, 0.1])
)


@given(
    st.lists(
        st.tuples(st.tuples(*[coordinates] * 4), st.sampled_from([-1, -0.0, 0, 0.5, 1]), st.integers(0, 1)),
        max_size=50,
    ),
    thresholds,
    metrics,
    precisions,
)
def test_equals_a_plain_loop(device, records, threshold, metric, precision):
    boxes, scores, classes = ([record[field] for record in records] for field in range(3))
    expected = loops.nms(np.array(boxes, precision), scores, threshold, classes, metric)
    options = {"iou_threshold": threshold, "classes": classes, "metric": metric, "precision": precision}
    assert preshape.nms(boxes, scores, **options, device=device).tolist() == expected
    if device == "cpu":  # again through the tree, which so few boxes otherwise never reach
        with mock.patch("preshape.backends.cpu.scan.MOST_BOXES", 0):
            assert preshape.nms(boxes, scores, **options).tolist() == expected


def scene(kind, count):
    random = np.random.default_rng(len(kind))
    corner, side = random.uniform(0, 400, (count, 2)), random.uniform(-2, 30, (count, 2))
    if kind == "all sizes":
        side = 10 ** random.uniform(-3, 3, (count, 2))
    elif kind == "thin":
        side *= np.where(random.random((count, 1)) < 0.5, [20, 0.05], [0.05, 20])
    elif kind == "pile":
        corner /= 100
    elif kind == "outliers":
        corner[:3] = [[1e12, 0], [0, -1e25], [3e38, 3e38]]
    elif kind == "identical":
        corner[:], side[:] = 1, 0
    return np.hstack([corner, corner + side]), random.random(count).round(2), random


@pytest.mark.parametrize("kind", ["even", "all sizes", "thin", "pile", "outliers", "identical"])
@pytest.mark.parametrize("count", [700, 5000])
def test_a_spatial_index_changes_nothing(kind, count, request):
    boxes, scores, random = scene(kind, count)
    fast = request.config.getoption("--device") or "cpu"
    for options in (
        {},
        {"iou_threshold": 0, "like": "torch", "score_threshold": 0.1},
        {"score_threshold": 0.8, "max_output_size": 99},
        {"iou_threshold": 0.3, "metric": "ios", "classes": random.integers(0, 7, len(scores))},
        {"iou_threshold": 0.1, "precision": "float64", "classes": random.integers(0, 2000, len(scores))},
    ):
        expected = preshape.nms(boxes, scores, **options, device="numpy")
        np.testing.assert_array_equal(
            preshape.nms(boxes, scores, **options, device=fast), expected, strict=True
        )


@pytest.mark.parametrize("kind", ["even", "all sizes", "pile"])
def test_soft_nms_is_the_same_on_both_devices(kind):
    boxes, scores, random = scene(kind, 600)
    for options in ({}, {"score_threshold": 0.2, "sigma": 0.1}, {"classes": random.integers(0, 5, 600)}):
        both = (preshape.soft_nms(boxes, scores, **options, device=host) for host in ("numpy", "cpu"))
        for slow, fast in zip(*both, strict=True):
            np.testing.assert_array_equal(fast, slow, strict=True)


@pytest.mark.parametrize(
    ("boxes", "options", "kept"),
    [
        ([[0, 0, 2, 2], [0, 0, 2, 1]], {}, [0, 1]),
        ([[0, 0, 10, 10], [5, 5, 5, 5], [5, 5, 5, 5]], {}, [0, 1, 2]),
        ([[0, 0, 10, 10], [-11, -11, -1, -1]], {"classes": [0, 1]}, [0, 1]),
        ([[0, 0, 100, 100], [0, 0, 30, 100]], {}, [0, 1]),
        ([[0, 0, 100, 100], [0, 0, 30, 100]], {"metric": "ios"}, [0]),
        ([[0, 0, 5, 1], [0, 0, 3, 1]], {"iou_threshold": 0.6}, [0, 1]),
        ([[0, 0, 5, 1], [0, 0, 3, 1]], {"iou_threshold": 0.6, "like": "torch"}, [0]),
        ([[0, 0, 1, 1], [1, 1, 0, 0]], {}, [0]),
        ([[0, 0, 1, 1], [1, 1, 0, 0]], {"like": "torch"}, [0, 1]),
        ([[0, 0, 1, 1]] * 4, {"classes": [1, "1", 1.0, None]}, [0, 1, 3]),
        ([[0, 0, 1, 1]] * 3, {"classes": [2**60, 2**60 + 1, 0.5]}, [0, 1, 2]),
        ([[0, 0, 1, 1]] * 3, {"classes": np.array(["cat", "dog", "cat"])}, [0, 1]),
        ([[0, 0, 1, 1]] * 3, {"classes": np.array([-5, 10**12, 7]), "max_output_size": 2}, [0, 1]),
        ([[0, 0, 1, 1]], {"max_output_size": 0}, []),
        ([[0, 0, 1, 1], [2, 2, 3, 3]], {"score_threshold": 0.8}, [0]),
        ([[0, 0, 1, 1]], {"score_threshold": np.inf}, []),
    ],
)
def test_known_answers(device, boxes, options, kept):
    assert preshape.nms(boxes, [0.9, 0.8, 0.7, 0.6][: len(boxes)], **options, device=device).tolist() == kept


def test_float64_tells_apart_what_float32_cannot(device):
    boxes, scores = [[0, 0, 1, 1]] * 2, [0.5, 0.5 + 1e-12]
    assert preshape.nms(boxes, scores, device=device).tolist() == [0]
    assert preshape.nms(boxes, scores, precision="float64", device=device).tolist() == [1]


@HOSTS
def test_soft_nms_rescores_within_a_class(host):
    boxes, scores = [[0, 0, 2, 2], [0, 0, 2, 1], [0, 0, 2, 2]], np.float32([0.9, 0.8, 0.7])
    indices, rescored = preshape.soft_nms(boxes, scores, classes=["a", "a", "b"], device=host)
    assert indices.tolist() == [0, 2, 1]
    np.testing.assert_allclose(rescored, [0.9, 0.7, 0.62304], atol=1e-6)
    assert scores[1] == np.float32(0.8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": [1, np.nan]}, "index 1 is NaN"),
        ({"boxes": [[0, 0, 1, 1], [0, 0, np.inf, 1]]}, "index 1 .* not finite"),
        ({"boxes": [[0, 0, 1e60, 1], [0, 0, 1, 1]]}, "index 0 .* not finite"),
        ({"boxes": [[0, 0, 1]] * 2}, r"\(N, 4\)"),
        ({"classes": [1]}, "classes has incompatible shape"),
        ({"classes": "ab"}, "one string"),
        ({"classes": [[1], [2]]}, "one number or string"),
        ({"iou_threshold": np.nan}, "must be a number"),
        ({"max_output_size": -1}, "at least 0"),
        ({"metric": "giou"}, "'giou'"),
    ],
)
def test_bad_arguments(device, options, message):
    with pytest.raises(preshape.PreshapeError, match=message):
        preshape.nms(**{"boxes": [[0, 0, 1, 1]] * 2, "scores": [1, 1], "device": device, **options})


@pytest.mark.parametrize(
    ("options", "message"), [({"sigma": 0}, "positive"), ({"device": "cuda"}, "no cuda kernel")]
)
def test_bad_soft_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        preshape.soft_nms([[0, 0, 1, 1]], [1], **options)


@HOSTS
def test_soft_scores_too_small_for_tensorflow_tie_at_zero(host):
    boxes = [[0, 0, 1, 1]] * 3
    indices, scores = preshape.soft_nms(boxes, [1, 1e-37, 2e-37], sigma=0.1, device=host)
    assert (indices.tolist(), scores.tolist()) == ([0, 1, 2], [1, 0, 0])
