"""Which steps of a recipe that was found differ from those of a model's. Each is compared by its effect."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import ArgumentError
from preshape.identification.models import as_read, model_evidence, run_model
from preshape.identification.result import VERDICTS, Identification
from preshape.identification.views import Content, as_array
from preshape.plans.geometry import Geometry
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.running import size_of
from preshape.recipes.step import Step, per_channel
from preshape.recipes.steps import Crop, Normalize, Pad, Resize

# Of a level of 255. Dividing by 128 in place of 127.5 is half of one.
_SAME_LEVEL, _ROUGHLY_SAME_LEVEL = 0.05, 1


def compare_with_model(
    matches: list[Identification], model: Pipeline, source: Content, target: Content, mistaken: Sequence[str]
) -> list[Identification]:
    """Each with `differs` and `expected`. `mistaken` are the keys that a classic bug has touched."""
    expected = model_evidence(model)
    if (own := run_model(model, [], source, target)) is not None:
        if not matches or VERDICTS.index(own.verdict) < VERDICTS.index(matches[0].verdict):
            matches = [own, *(each for each in matches if each.call != own.call)]
        differs = [] if _has_layout(model, target) else ["layout"]
    elif not matches:
        return []
    else:
        same = _same_steps(matches, model, source, target)
        evidence = matches[0].evidence
        differs = [key for key in evidence if not (evidence[key] and same[key]) or key in mistaken]
        differs = differs or ["color"]  # all that is left is how the file was read, such as its alpha
    return [replace(each, differs=differs, expected=expected) for each in matches]


def _same_steps(
    matches: list[Identification], model: Pipeline, source: Content, target: Content
) -> dict[str, bool]:
    best = matches[0]
    found, evidence = best.recipe.pipeline, best.evidence
    slack = _SAME_LEVEL if evidence["filter"] else _ROUGHLY_SAME_LEVEL
    is_swapped = best.bgr != (model.read.color == "bgr")
    ours, theirs = (_source_levels(each.middle) for each in (found, model))
    # With red and blue swapped, the scaling may have come before the swap or after it.
    orders = [ours, ours[:, ::-1]] if is_swapped else [ours]
    call = model_evidence(model)["filter"]
    return {
        "layout": _has_layout(model, target) and found.channels_first == model.channels_first,
        "geometry": _same_placement(found, model, source)
        and _same_border(found, model, source, 2 * best.max_error),
        "color": not is_swapped and (evidence["color"] == "grey") == (model.read.color == "gray"),
        "scaling": any(_same_scaling(each, theirs, slack) for each in orders),
        "filter": evidence["filter"] == "none"
        or any(
            each.call == call
            and each.evidence["filter"]
            and (each.method == "nearest" or _is_unrounded(each.recipe.pipeline) == _is_unrounded(model))
            for each in matches
        ),
    }


def _has_layout(model: Pipeline, target: Content) -> bool:
    """By the dtype. NumPy code gives float64 in place of float32, and that counts as the same."""
    dtype = as_array(target).dtype.name.replace("float64", "float32")
    return dtype == (model_evidence(model)["layout"] or "").partition(",")[0]


def _same_placement(found: Pipeline, model: Pipeline, source: Content) -> bool:
    def placement(pipeline: Pipeline) -> list[float]:
        size = size_of(turned := as_read(pipeline, source))
        transform, first = pipeline.transform(size), next(iter(pipeline.middle), None)
        is_framed_first = isinstance(first, Crop | Pad) and first.place(Geometry.of(size)).output != size
        is_framed_first &= transform.resamples
        return [
            turned is source,
            is_framed_first,
            *transform.output_size,
            *transform.scale,
            *transform.offset,
        ]

    with contextlib.suppress(ArgumentError):  # the model cuts several crops, or refuses this picture
        return bool(np.allclose(placement(found), placement(model), rtol=0, atol=1e-9))
    return False


def _same_border(found: Pipeline, model: Pipeline, source: Content, doubt: float) -> bool:
    """A fill may agree as a level of the source, to within `doubt`, or as a value after the scaling."""

    def fill(pipeline: Pipeline) -> tuple[Any, Any]:
        steps = pipeline.middle
        placed = [(at, step) for at, step in enumerate(steps) if isinstance(step, Pad | Crop)]
        at, step = next((each for each in placed if isinstance(each[1], Pad)), placed[-1])
        if isinstance(step.fill, str):
            return step.fill, None
        value = np.resize(per_channel(step.fill or 0, "fill"), 3)
        zero, unit = _source_levels(steps[:at])
        return zero + value * unit, value if any(isinstance(each, Normalize) for each in steps[:at]) else None

    size = size_of(as_read(model, source))
    transform = model.transform(size)
    left, top, right, bottom = transform.boxes([0, 0, size[1], size[0]]).round()
    if max(left, top) <= 0 and right >= transform.output_size[1] and bottom >= transform.output_size[0]:
        return True
    (level, late), (other_level, other_late) = fill(found), fill(model)
    if isinstance(level, str) or isinstance(other_level, str):
        return str(level) == str(other_level)
    is_same_late = late is not None and other_late is not None and np.allclose(late, other_late)
    return bool(is_same_late or np.allclose(level, other_level, rtol=0, atol=_SAME_LEVEL + min(doubt, 3)))


def _source_levels(steps: Sequence[Step]) -> NDArray[np.float64]:
    """For three channels: the source's level that these steps scale to 0, and how many levels make 1."""
    zero, unit = np.zeros(3), np.ones(3)
    for step in steps:
        if isinstance(step, Normalize):
            mean, std = (np.resize(per_channel(getattr(step, name), name), 3) for name in ("mean", "std"))
            zero, unit = zero + mean * unit / step.factor, unit * std / step.factor
    return np.array([zero, unit])


def _same_scaling(ours: NDArray[np.float64], theirs: NDArray[np.float64], slack: float) -> bool:
    """Whether black and white, scaled by one and taken back by the other, stay within `slack`."""
    ends = np.array([[0], [255]])
    return bool(np.abs((ends - ours[0]) / ours[1] * theirs[1] + theirs[0] - ends).max() <= slack)


def _is_unrounded(pipeline: Pipeline) -> bool:
    """Whether the filter's result stays in floats."""
    for step in pipeline.middle:
        if isinstance(step, Normalize):
            return True
        if isinstance(step, Resize):
            return bool(step.dtype and not step.cast_back)
    return False
