"""`decode`: the frameworks' recorded answers, plain cases, and outputs that do not fit."""

from pathlib import Path

import numpy as np
import pytest

from preshape import Crop, Pad, PreshapeWarning, Recipe, Resize, Transform, decode
from preshape.backends import host, load_backend
from tests.oracle.detectors import KINDS, assert_agree, case

RECORDED = np.load(Path(__file__).parents[1] / "golden/detections.npz")
WHOLE = [Transform((640, 640), (640, 640))]


def transforms_of(made):
    is_stretched = made.options["head"].endswith("detr")
    recipe = Recipe([Resize(made.side)]) if is_stretched else Recipe.from_model(f"yolo:{made.side}")
    return [recipe.transform(size) for size in made.sizes]


def anchors(*rows):
    return np.array(rows, np.float32).T[None]


@pytest.mark.parametrize("kind", KINDS)
def test_the_frameworks_recorded_answers(kind, device):
    count = 0
    for seed in range(3):
        made = case(kind, seed)
        for picture, found in enumerate(
            decode(made.outputs, transforms_of(made), **made.options, device=device)
        ):
            names = [name for name in RECORDED if name.startswith(f"{kind}/{seed}/{picture}/")]
            assert_agree(found, {name.rpartition("/")[2]: RECORDED[name] for name in names})
            count += len(found)
    assert count > 6


@pytest.mark.parametrize("kind", KINDS)
def test_other_dtypes_orders_and_containers_give_the_same(kind):
    made = case(kind, 0)
    halves = [each.astype(np.float16) for each in made.outputs]
    expected = decode([each.astype(np.float32) for each in halves], transforms_of(made), **made.options)
    forms = [
        halves,
        [np.asfortranarray(each, ">f8") for each in halves],
        dict(zip(("logits", "pred_boxes"), halves, strict=False)),
        [*halves, np.zeros((2, 3, 4, 4, 6))],  # as YOLOv5's older exports have
        (tuple(halves), {"feats": [np.zeros((2, 8, 4, 4))]}),  # as Ultralytics' own models return
    ]
    if halves[0].shape[2] != 4:
        forms.append(halves[::-1])
    for outputs in forms:
        for ours, theirs in zip(decode(outputs, transforms_of(made), **made.options), expected, strict=True):
            for name, array in vars(theirs).items():
                np.testing.assert_array_equal(getattr(ours, name), array)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_found_keeps_its_shapes_and_the_outputs_stay(kind):
    made = case(kind, 0)
    for each in made.outputs:
        each.flags.writeable = False
    for option in ({"score_threshold": 1}, {"max_output_size": 0}):
        found = decode(made.outputs, transforms_of(made), **made.options, **option)[0]
        assert (found.boxes.shape, found.scores.shape, found.classes.shape) == ((0, 4), (0,), (0,))
        assert found.masks is None or found.masks.shape == (0, *made.sizes[0])
        assert found.keypoints is None or found.keypoints.shape == (0, *made.options["keypoints"])
        assert (found.masks is None) != kind.endswith("masks")


def test_boxes_lose_the_border_and_are_clipped(device):
    outputs = anchors([320, 320, 100, 50, 0.1, 0.6], [321, 320, 100, 50, 0.1, 0.5], [10, 150, 40, 40, 0.9, 0])
    transform = Recipe.from_model("yolo").transform((720, 1280))
    (found,) = decode(outputs, [transform], head="yolo", device=device)
    assert found.boxes.tolist() == [[0, 0, 60, 60], [540, 310, 740, 410]]
    assert found.classes.tolist() == [0, 1]


def test_classes_stay_apart_in_a_very_large_input():
    outputs = anchors([7780, 7780, 50, 50, 0.9, 0], [100, 100, 50, 50, 0, 0.8])
    assert len(decode(outputs, [Transform((8192, 8192), (8192, 8192))], head="yolo")[0]) == 2


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([Resize(100, fit="inside"), Pad(100, anchor="top-left")], [100, 50, 300, 150]),
        ([Resize(100, fit="inside"), Pad(100)], [100, 0, 300, 200]),
        ([Resize(100, fit="outside"), Crop(100)], [150, 50, 250, 150]),
    ],
)
def test_fractions_leave_out_only_transformers_own_padding(steps, expected):
    outputs = [np.array([[[5.0, 0]]]), np.full((1, 1, 4), 0.5)]
    (found,) = decode(outputs, [Recipe(steps).transform((200, 400))], head="detr")
    assert found.boxes.tolist() == [expected]


def test_a_mask_ends_where_a_crop_did():
    transform = Recipe([Resize(32, fit="outside"), Crop(32)]).transform((64, 128))
    outputs = [anchors([16, 16, 60, 16, 0.9, 1]), np.ones((1, 1, 8, 8))]
    expected = np.zeros((1, 64, 128), bool)
    expected[0, 16:48, 32:96] = True
    np.testing.assert_array_equal(decode(outputs, [transform], head="yolo")[0].masks, expected)


@pytest.mark.parametrize("shape", [(1, 8), (3, 21), (8, 64), (9, 7), (80, 525)])
def test_the_kernel_finds_what_numpy_does(shape):
    random = np.random.default_rng(shape)
    table = (random.integers(0, 20, shape) / 20).astype(np.float32)  # with ties
    kernel = load_backend("cpu").column_maxima
    for threshold in (0, 0.5, 0.9, 1):
        best = table.max(axis=0)
        columns = np.flatnonzero(best > np.float32(threshold))
        for search in (kernel, host.column_maxima):
            found = search(table, threshold, (0, 1))
            assert [each.tolist() for each in found] == [
                columns.tolist(),
                best[columns].tolist(),
                table.argmax(axis=0)[columns].tolist(),
            ]
    for value in (np.nan, np.inf, -np.inf, -0.1, 1.1):
        for place in (0, table.size // 2, table.size - 1):
            damaged = table.copy()
            damaged.flat[place] = value
            assert kernel(damaged, 0.5, (0, 1)) is host.column_maxima(damaged, 0.5, (0, 1)) is None


@pytest.mark.parametrize(
    "kind", ["yolo", "yolo masks", "yolo poses", "end2end", "end2end masks", "yolov5", "detr"]
)
@pytest.mark.parametrize("head", ["yolo", "yolo-end2end", "yolov5", "detr"])
def test_outputs_of_another_head_are_refused_by_its_name(kind, head):
    made = case(kind, 1, side=320, count=75)
    if head != made.options["head"]:
        with pytest.raises(
            ValueError, match=rf'fit {head}, which expects .*\(B, .* like `head="{made.options["head"]}"`'
        ):
            decode(made.outputs, transforms_of(made), head=head)


@pytest.mark.parametrize(
    ("shape", "head", "likeness"),
    [
        ((1, 25200, 85), "yolo", "yolov5"),
        ((1, 300, 6), "yolo", "yolo-end2end"),
        ((1, 300, 6), "yolov5", "yolo-end2end"),
        ((1, 84, 8400), "yolov5", "yolo"),
        ((1, 84, 8400), "yolo-end2end", "yolo"),
        ((1, 84, 8400), "rt-detr", "yolo"),
    ],
)
def test_the_shape_alone_tells_real_models_apart(shape, head, likeness):
    with pytest.raises(ValueError, match=f'look like `head="{likeness}"`'):
        decode(np.zeros(shape, np.float32), WHOLE, head=head)


@pytest.mark.parametrize(
    ("kind", "change", "options", "message"),
    [
        ("yolo masks", lambda outputs: outputs[0], {}, "needs its prototypes"),
        ("end2end masks", lambda outputs: outputs[0], {}, "14 values, not 6; a segmenter"),
        ("yolo poses", list, {"keypoints": None}, "with `keypoints`"),
        ("yolo poses", list, {"keypoints": (17, 2)}, "outside 0 to 1"),
        ("end2end poses", list, {"keypoints": None}, "a pose model its `keypoints`"),
        ("yolo masks", list, {"keypoints": (4, 2)}, "without `keypoints`"),
        ("yolo", lambda outputs: outputs[0][0], {}, "needs a batch axis"),
        ("yolo", lambda outputs: outputs[0].swapaxes(1, 2), {}, "swap them back"),
        ("yolo", lambda outputs: outputs[0] / 64, {"score_threshold": 0.005}, "boxes are fractions"),
        ("yolo", lambda outputs: outputs[0] * np.nan, {}, "a score is nan"),
        ("yolo", lambda outputs: outputs[0][:1], {}, "a batch of 1, and there are 2 transforms"),
        ("yolo", lambda outputs: [], {}, "shape none"),
        ("yolo", lambda outputs: "raw.npy", {}, "must hold real numbers"),
        ("yolo masks", lambda outputs: [outputs[0], outputs[1][:1]], {}, "batch axes differ"),
        ("yolo masks", lambda outputs: [outputs[0], outputs[1] * np.nan], {}, "prototypes .* not finite"),
        ("detr", lambda outputs: [outputs[0], outputs[1] * 640], {}, "no fraction"),
        ("detr", lambda outputs: [outputs[0] * np.nan, outputs[1]], {}, "logit is not finite"),
        ("rt-detr", lambda outputs: [outputs[0], outputs[1] * np.nan], {}, "not finite"),
        ("detr", list, {"keypoints": (17, 3)}, "gives no `keypoints`"),
        ("yolo", list, {"keypoints": (17, 4)}, "2 or 3 values"),
        ("yolo", list, {"head": "ssd"}, "one of yolo, yolo-end2end"),
        ("yolo", list, {"head": "yolov8"}, r"did you mean yolo\?"),
        ("yolo", list, {"score_threshold": 25}, "from 0 to 1"),
        ("yolo", list, {"iou_threshold": -1}, "from 0 to 1"),
        ("yolo", list, {"max_output_size": -1}, "at least 0"),
    ],
)
def test_refusals(kind, change, options, message):
    made = case(kind, 1)
    with pytest.raises(ValueError, match=message):
        decode(change(made.outputs), transforms_of(made), **made.options | options)


def test_a_detector_is_not_taken_for_a_pose_model():
    outputs = anchors([50, 50, 20, 20, 0.9, *[0.01] * 79])
    with pytest.raises(ValueError, match="without `keypoints`"):
        decode(outputs, WHOLE, head="yolo", keypoints=(17, 3))


@pytest.mark.parametrize(("keypoints", "message"), [(None, "needs its prototypes"), ((17, 3), "confidences")])
def test_a_segmenter_is_not_taken_for_a_pose_model(keypoints, message):
    outputs = anchors([50, 50, 20, 20, 0.9, *[0.01] * 79, *np.linspace(-3, 3, 32)])
    with pytest.raises(ValueError, match=message):
        decode(outputs, WHOLE, head="yolo", keypoints=keypoints)


def test_transforms_are_a_list():
    with pytest.raises(ValueError, match="`transforms` must be a list"):
        decode(np.zeros((1, 84, 8400)), WHOLE[0], head="yolo")


def test_a_head_without_nms_keeps_boxes_that_overlap():
    outputs = np.array([[[0, 0, 9, 9, 0.8, 0], [0, 0, 9, 9, 0.9, 0]]])
    with pytest.warns(PreshapeWarning, match="has no NMS"):
        (found,) = decode(outputs, WHOLE, head="yolo-end2end", iou_threshold=0.5)
    assert found.scores.tolist() == pytest.approx([0.9, 0.8])


def test_a_dense_result_in_bfloat16_is_named():
    class Tensor:
        dtype = "torch.bfloat16"

        def __array__(self, dtype=None, copy=None):
            raise TypeError("Got unsupported ScalarType BFloat16")

    with pytest.raises(ValueError, match="is bfloat16, which NumPy lacks"):
        WHOLE[0].inverse().image(Tensor(), device="numpy")
