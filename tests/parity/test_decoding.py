"""`decode` and `Transform.image` against the live frameworks. Run as a module, it records CI's answers."""

import os
from pathlib import Path
from types import SimpleNamespace

os.environ["YOLO_OFFLINE"] = "1"

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import interpolate
from ultralytics.models import yolo

import preshape
from preshape import Crop, Pad, Recipe, Resize
from tests.oracle.detectors import KINDS, assert_agree, case

FRESH = int.from_bytes(os.urandom(3))
RECORDED = range(3)


def framework_answers(made):
    return (_transformers if made.options["head"].endswith("detr") else _ultralytics)(made)


def _ultralytics(made):
    """What `predict` does after the model."""
    head, shape = made.options["head"], made.options.get("keypoints")
    main, *prototypes = (torch.tensor(each) for each in made.outputs)
    if head == "yolov5":  # its own repository is no package, and its NMS is the same once scores are products
        main[..., 5 : 5 + made.classes] *= main[..., 4:5]
        main = torch.cat([main[..., :4], main[..., 5:]], 2).transpose(1, 2)
    kind = yolo.pose.PosePredictor if shape else yolo.detect.DetectionPredictor
    names = {"score_threshold": "conf", "iou_threshold": "iou", "max_output_size": "max_det"}
    overrides = {"retina_masks": True} | ({"iou": 0.45} if head == "yolov5" else {})
    overrides |= {name: made.options[ours] for ours, name in names.items() if ours in made.options}
    predictor = (yolo.segment.SegmentationPredictor if prototypes else kind)(overrides=overrides)
    predictor.model = SimpleNamespace(
        names=dict.fromkeys(range(made.classes), ""), end2end=head == "yolo-end2end", kpt_shape=shape
    )
    predictor.batch = [[""] * len(made.sizes)]
    pictures = [np.empty((*size, 3), np.uint8) for size in made.sizes]
    inputs = torch.empty(len(pictures), 3, made.side, made.side)
    answers = []
    for result in predictor.postprocess([main, *prototypes] if prototypes else main, inputs, pictures):
        boxes = result.boxes.numpy()
        answer = {"boxes": boxes.xyxy, "scores": boxes.conf, "classes": boxes.cls.astype(int)}
        if prototypes:
            masks = np.zeros((0, *result.orig_shape)) if result.masks is None else result.masks.data.numpy()
            answer["masks"] = masks.astype(bool)
        answers.append(answer | ({"keypoints": result.keypoints.data.numpy()} if shape else {}))
    return answers


def _transformers(made, processor=None):
    kind = "Detr" if made.options["head"] == "detr" else "RTDetr"
    processor = processor or getattr(transformers, f"{kind}ImageProcessor")()
    outputs = SimpleNamespace(logits=torch.tensor(made.outputs[0]), pred_boxes=torch.tensor(made.outputs[1]))
    threshold = {"threshold": made.options["score_threshold"]} if "score_threshold" in made.options else {}
    answers = []
    results = processor.post_process_object_detection(outputs, target_sizes=made.sizes, **threshold)
    for result, size in zip(results, made.sizes, strict=True):
        order = result["scores"].argsort(descending=True, stable=True)
        boxes, scores, classes = (result[key][order].numpy() for key in ("boxes", "scores", "labels"))
        answers.append({"boxes": boxes.clip(0, size[::-1] * 2), "scores": scores, "classes": classes})
    return answers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(FRESH, FRESH + 6))
def test_heads(kind, seed):
    made = case(kind, seed, side=(320, 640)[seed % 2], count=25, largest=1000)
    recipe = Recipe([Resize(made.side)]) if kind.endswith("detr") else Recipe.from_model(f"yolo:{made.side}")
    found = preshape.decode(made.outputs, map(recipe.transform, made.sizes), **made.options)
    for ours, theirs in zip(found, framework_answers(made), strict=True):
        assert_agree(ours, theirs)
    assert sum(map(len, found))


def test_more_candidates_than_nms_takes():
    made = case("yolo", FRESH // 3 * 3, side=1280, count=40_000, largest=2000)
    made.options["max_output_size"] = 40_000
    main = made.outputs[0][:1]
    main[0, 2:4] /= 40
    main[0, 4:] = 0
    main[0, 4] = np.random.default_rng(FRESH).permutation(np.linspace(0.3, 1, main.shape[2]))  # with no ties
    made = made._replace(outputs=[main], sizes=made.sizes[:1])
    (found,) = preshape.decode(
        main, [Recipe.from_model("yolo:1280").transform(made.sizes[0])], **made.options
    )
    assert found.scores.min() > 0.37
    assert_agree(found, framework_answers(made)[0])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Detr", {}), ("Yolos", {}), ("Detr", {"do_pad": True, "pad_size": {"height": 1400, "width": 1400}})],
)
def test_the_processors_own_geometry(name, settings, tmp_path):
    processor = getattr(transformers, f"{name}ImageProcessor")(**settings)
    processor.save_pretrained(tmp_path)
    made = case("detr", FRESH, count=30, largest=2000)
    found = preshape.decode(
        made.outputs, map(Recipe.from_model(tmp_path).transform, made.sizes), **made.options
    )
    for ours, theirs in zip(found, _transformers(made, processor), strict=True):
        assert_agree(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_and_the_models_own_output_class(dtype):
    made = case("rt-detr", FRESH, count=30)
    logits, boxes = (torch.tensor(each, dtype=dtype, requires_grad=True) for each in made.outputs)
    outputs = transformers.models.rt_detr.modeling_rt_detr.RTDetrObjectDetectionOutput(
        logits=logits,
        pred_boxes=boxes,
        last_hidden_state=torch.zeros(2, 90, 4),
        encoder_hidden_states=(boxes,),
    )
    transforms = [Recipe([Resize(640)]).transform(size) for size in made.sizes]
    plain = preshape.decode(
        [each.detach().float().numpy() for each in (logits, boxes)], transforms, head="rt-detr"
    )
    for ours, expected in zip(preshape.decode(outputs, transforms, head="rt-detr"), plain, strict=True):
        assert len(ours) and np.array_equal(ours.boxes, expected.boxes)


def assert_labels(labels, resized):
    """Each label's own score is torch's best, but for rounding."""
    chosen = np.take_along_axis(resized, labels[None], 0)[0]
    assert (resized.max(axis=0) - chosen).max() < 2e-4
    assert (labels != resized.argmax(axis=0)).mean() < 1e-3


@pytest.mark.parametrize("seed", range(FRESH, FRESH + 12))
def test_dense_results(seed):
    random = np.random.default_rng(seed)
    source, own = (tuple(random.integers(20, most, 2).tolist()) for most in (500, 130))
    logits = random.normal(size=(int(random.choice([2, 19, 150])), *own)).astype(np.float32)
    back = Recipe([Resize(own)]).transform(source).inverse()
    resized = interpolate(torch.tensor(logits)[None], source, mode="bilinear")[0].numpy()
    np.testing.assert_allclose(
        back.image(logits, method="bilinear", layout="chw"), resized, rtol=0, atol=2e-4
    )
    assert_labels(back.image(torch.tensor(logits), method="bilinear", layout="chw", argmax=True), resized)

    nearest = interpolate(torch.tensor(logits[:1])[None], source, mode="nearest-exact")[0, 0].numpy()
    # Where a centre lies exactly on an edge, torch's float32 falls on either side.
    clear = np.ix_(*((2 * np.arange(m) + 1) * n % (2 * m) != 0 for n, m in zip(own, source, strict=True)))
    np.testing.assert_array_equal(back.image(logits[0])[clear], nearest[clear])


@pytest.mark.parametrize("seed", range(FRESH, FRESH + 6))
def test_a_border_is_cut_off_before_resizing(seed):
    random = np.random.default_rng(seed)
    source = tuple(random.integers(20, 400, 2).tolist())
    transform = Recipe([Resize(96, fit="inside"), Pad(128)]).transform(source)
    logits = random.normal(size=(5, 128, 128)).astype(np.float32)
    left, top, right, bottom = transform.boxes([0, 0, *source[::-1]]).round().astype(int)
    resized = interpolate(torch.tensor(logits[None, :, top:bottom, left:right]), source, mode="bilinear")[0]
    assert_labels(
        transform.inverse().image(logits, method="bilinear", layout="chw", argmax=True), resized.numpy()
    )


def test_what_a_crop_left_out_is_filled():
    depth = np.random.default_rng(FRESH).random((14, 14), np.float32)
    back = Recipe([Resize(60, fit="outside"), Crop(56)]).transform((300, 500)).inverse()
    expected = np.full((300, 500), np.nan, np.float32)
    expected[10:290, 110:390] = interpolate(torch.tensor(depth)[None, None], (280, 280), mode="bilinear")[
        0, 0
    ]
    np.testing.assert_allclose(back.image(depth, method="bilinear", fill=np.nan), expected, rtol=0, atol=1e-5)


if __name__ == "__main__":
    recorded = {
        f"{kind}/{seed}/{picture}/{name}": array
        for kind in KINDS
        for seed in RECORDED
        for picture, answer in enumerate(framework_answers(case(kind, seed)))
        for name, array in answer.items()
    }
    np.savez_compressed(Path(__file__).parents[1] / "golden/detections.npz", **recorded)
