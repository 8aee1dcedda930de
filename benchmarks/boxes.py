"""NMS through the public function."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import preshape
from benchmarks.measure import OURS, Row, Table, check, race, use_one_core
from benchmarks.process import run_measured

# Past this, the peers that compare all pairs are far behind the others, and need minutes.
_MOST_FOR_ALL_PAIRS = 20_000
_MILLION = (
    "import preshape, numpy as np, sys; scene = np.load(sys.argv[1]); preshape.nms(scene['b'], scene['s'])"
)


def scene(
    count: int, huge: int = 0, sides: tuple[float, float] = (40, 40), extent: float | None = None
) -> Any:
    """About ten jittered boxes for each object, at a constant density unless `extent` is given."""
    random = np.random.default_rng(count)
    objects = count // 10
    extent = extent or (objects * sides[0] * sides[1]) ** 0.5 * 2
    owner = random.integers(0, objects, count)
    size = (random.uniform(0.5, 1.5, (objects, 2)) * sides)[owner]
    centre = random.uniform(0, extent, (objects, 2))[owner] + random.normal(0, 0.06, (count, 2)) * size
    size *= random.uniform(0.9, 1.1, (count, 2))
    size[:huge] = random.uniform(0.3, 1, (huge, 2)) * extent
    boxes = np.hstack([centre - size / 2, centre + size / 2]) + 2 * extent
    return boxes.astype(np.float32), ((random.permutation(count) + 1) / count).astype(np.float32)


def nms() -> Iterator[Table]:
    use_one_core()
    rows = [
        _race(f"{count:,} boxes{f', {huge} huge' if huge else ''}", *scene(count, huge))
        for huge in (0, 8)
        for count in (1_000, 8_400, 100_000, 1_000_000)
    ]
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **dict(zip("bs", scene(1_000_000), strict=True)))
        peak = run_measured([sys.executable, "-c", _MILLION, file.name])
    note = f"a process that suppresses a million boxes peaks at {peak:.0f} MB."
    yield Table("NMS of 1,000 to 1,000,000 boxes", rows, 5, 2, note)


def hard_nms() -> Iterator[Table]:
    use_one_core()
    thin, scores = scene(20_000, sides=(2000, 3), extent=4000)
    thin[::2] = thin[::2, [1, 0, 3, 2]]
    cases = {
        "one dense pile of 20,000": (*scene(20_000, extent=10), 0.5),
        "the pile at threshold 0.9": (*scene(20_000, extent=10), 0.9),
        "20,000 long thin boxes, crossing": (thin, scores, 0.5),
        "20,000 at threshold 0": (*scene(20_000), 0.0),
        "20,000 at threshold 1": (*scene(20_000), 1.0),
    }
    rows = [_race(case, *arguments, only_torchvision=True) for case, arguments in cases.items()]
    yield Table("NMS, hard scenes", rows, None, 1)


def _race(case: str, boxes: Any, scores: Any, threshold: float = 0.5, only_torchvision: bool = False) -> Row:
    import torch
    import torchvision

    runners: dict[str, Callable[[], Any]] = {
        OURS: partial(preshape.nms, boxes, scores, iou_threshold=threshold)
    }
    if len(boxes) <= _MOST_FOR_ALL_PAIRS:
        tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
        runners["torchvision"] = partial(torchvision.ops.nms, *tensors, threshold)
        ours = preshape.nms(boxes, scores, iou_threshold=threshold, like="torch")
        check(np.array_equal(ours, runners["torchvision"]()), case)
    if not only_torchvision:
        runners |= _other_peers(boxes, scores, threshold)
        # lsnms computes in float64.
        exact = preshape.nms(boxes, scores, iou_threshold=threshold, precision="float64")
        check(np.array_equal(exact, runners["lsnms"]()), case)
    return race(case, runners, rounds=3)


def _other_peers(boxes: Any, scores: Any, threshold: float) -> dict[str, Callable[[], Any]]:
    import lsnms
    import powerboxes
    import tensorflow as tf

    wide = boxes.astype(np.float64), scores.astype(np.float64)
    peers: dict[str, Callable[[], Any]] = {
        "lsnms": partial(lsnms.nms, *wide, threshold),
        "powerboxes": partial(powerboxes.rtree_nms, boxes, wide[1], threshold, 0.0),
    }
    if len(boxes) <= _MOST_FOR_ALL_PAIRS:
        tensors = tf.constant(boxes), tf.constant(scores)
        peers["TensorFlow"] = partial(tf.image.non_max_suppression, *tensors, len(boxes), threshold)
        peers["onnxruntime"] = _onnx_runner(boxes, scores, threshold)
    return peers


def _onnx_runner(boxes: Any, scores: Any, threshold: float) -> Callable[[], Any]:
    import onnxruntime
    from onnx import TensorProto, helper

    feed = {"boxes": boxes[None], "scores": scores[None, None], "most": np.array([len(boxes)])}
    feed["iou"] = np.array([threshold], np.float32)
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for k, v in feed.items()
    ]
    node = helper.make_node("NonMaxSuppression", list(feed), ["kept"])
    graph = helper.make_graph(
        [node], "nms", inputs, [helper.make_tensor_value_info("kept", TensorProto.INT64, None)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return partial(onnxruntime.InferenceSession(model.SerializeToString(), options).run, None, feed)
