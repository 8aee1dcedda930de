"""Telling which of a model's outputs is which, and what they look like if they do not fit their head."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend, load_backend
from preshape.errors import ArgumentError, option
from preshape.frameworks.heads import Candidates, Floats, Head, Misfit, Raw
from preshape.frameworks.rules import HEADS
from preshape.frameworks.ultralytics import are_scores
from preshape.ops.arguments import numeric_array

Keypoints = tuple[int, int]
"""How many there are, and the values of each: x, y, and perhaps a confidence."""

_QUERY_KEYS = ("logits", "pred_boxes")
_COCO_KEYPOINTS = (17, 3)
_LARGEST_FRACTION = 2


class Outputs(NamedTuple):
    """Those that a head reads, each with a batch axis."""

    arrays: Sequence[NDArray[Any]]
    prototypes: NDArray[Any] | None


def listed(outputs: Any) -> Sequence[Any]:
    """From one array, a list, or what a model of transformers or Ultralytics itself returns."""
    if isinstance(outputs, list | tuple):
        # Ultralytics' are ((detections, prototypes), a mapping that is for training).
        kept = [each for each in outputs if not isinstance(each, Mapping)] or outputs
        return [array for each in kept for array in (each if _is_group(each) else [each])]
    if isinstance(outputs, Mapping):
        return [
            outputs[key] for key in (_QUERY_KEYS if all(key in outputs for key in _QUERY_KEYS) else outputs)
        ]
    return [outputs]


def _is_group(output: Any) -> bool:
    return isinstance(output, list | tuple) and all(getattr(each, "ndim", 0) > 2 for each in output)


def on_host(output: Any, backend: Backend) -> NDArray[Any]:
    if type(output) is not np.ndarray:
        output = output.detach() if getattr(output, "requires_grad", False) else output
        if str(getattr(output, "dtype", "")) == "torch.bfloat16":  # which NumPy lacks
            output = output.float()
    host: NDArray[Any] = backend.deliver(numeric_array(output, "an output", backend, "iuf"), None)
    return host


def select(arrays: Sequence[NDArray[Any]], head: Head, keypoints: Keypoints | None) -> Outputs:
    """By their ranks, since exporters differ in their order. Hidden states and feature maps are left."""
    tables, maps = ([each for each in arrays if each.ndim == rank] for rank in (3, 4))
    if head.has_queries:
        if len(tables) < 2:
            raise Misfit("it takes two arrays of three axes")
        tables, maps = tables[:2], []
        if tables[0].shape[2] == 4 != tables[1].shape[2]:
            tables.reverse()
    elif len(tables) != 1 or len(maps) > 1:
        raise Misfit("it takes one array of three axes, and for masks one of four")
    elif maps and keypoints:
        raise Misfit(f"with {option('keypoints')} it takes no prototypes")
    if len({len(each) for each in (*tables, *maps)}) > 1:
        raise Misfit("their batch axes differ")
    if maps and 0 in maps[0].shape[1:]:
        raise Misfit("the prototypes are empty")
    return Outputs(tables, maps[0] if maps else None)


def find_candidates(
    outputs: Outputs, index: int, head: Head, keypoints: Keypoints | None, threshold: float, backend: Backend
) -> Candidates:
    """Those of one picture of the batch."""
    extra = 0 if outputs.prototypes is None else outputs.prototypes.shape[1]
    if keypoints:
        extra = keypoints[0] * keypoints[1]
    arrays = [as_floats(each[index]) for each in outputs.arrays]
    found = head.candidates(Raw(arrays, extra, threshold, backend.column_maxima))
    if not len(found.scores):
        return found
    largest = float(abs(found.boxes).max())
    if not math.isfinite(largest) or (extra and not np.isfinite(found.extras).all()):
        raise Misfit("a detection has a value that is not finite")
    if not head.has_queries and largest <= _LARGEST_FRACTION:
        raise Misfit("its boxes are fractions, and must be in the pixels of the model's input")
    if keypoints and found.extras.min() >= 0 and 0 < found.extras.max() <= 1:
        raise Misfit(f"what {option('keypoints')} takes for coordinates are scores or fractions")
    if keypoints and keypoints[1] == 3 and not are_scores(found.extras[:, 2::3]):
        raise Misfit(f"what {option('keypoints')} takes for confidences are outside 0 to 1")
    return found


def as_floats(array: NDArray[Any]) -> Floats:
    if array.dtype == np.float32:
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def misfit_error(
    arrays: Sequence[NDArray[Any]], name: str, keypoints: Keypoints | None, reason: Misfit
) -> ArgumentError:
    shapes = " and ".join(str(each.shape) for each in arrays) or "none"
    cause = f"outputs of shape {shapes} do not fit {name}, which expects {HEADS[name].expects}: {reason}"
    return ArgumentError("; ".join([cause, *_advice(arrays, name, keypoints)]))


def _advice(arrays: Sequence[NDArray[Any]], name: str, keypoints: Keypoints | None) -> list[str]:
    advice = []
    if any(each.ndim == 2 for each in arrays):
        arrays = [each[None] for each in arrays]
        advice.append("each needs a batch axis")
    for points in dict.fromkeys([keypoints, None, _COCO_KEYPOINTS]):
        if heads := [other for other in HEADS if _fits(arrays, other, points)]:
            looks = " or ".join(option("head", other) for other in heads)
            if points != keypoints:
                looks += f" {'with' if points else 'without'} {option('keypoints')}"
            advice.append(f"they look like {looks}")
            break
    else:
        if not HEADS[name].has_queries and [each.ndim for each in arrays] == [3]:
            advice.append(
                f"a segmenter also needs its prototypes, and a pose model its {option('keypoints')}"
            )
    if _fits([each.swapaxes(1, 2) if each.ndim == 3 else each for each in arrays], name, keypoints):
        advice.append("if their last two axes were swapped, swap them back")
    return advice


def _fits(arrays: Sequence[NDArray[Any]], name: str, keypoints: Keypoints | None) -> bool:
    head = HEADS[name]
    try:
        outputs = select(arrays, head, keypoints)
        for index in range(len(outputs.arrays[0])):
            find_candidates(outputs, index, head, keypoints, head.score_threshold, load_backend("numpy"))
    except Misfit:
        return False
    return True
