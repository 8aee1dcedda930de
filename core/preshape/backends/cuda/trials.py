"""The check that each variant of a kernel passes before its first use on a model of GPU.

A trial takes the variant's constants, runs it on a small input, and tells whether the `numpy` device agrees.
Inputs are random, span several blocks, and have values that a fused multiply-add would change.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preshape.backends import numpy as reference
from preshape.backends.cuda.arrays import Operand, gather, queued
from preshape.backends.cuda.cast import cast
from preshape.backends.cuda.compose import compose
from preshape.backends.cuda.exchange import resident
from preshape.backends.cuda.filters import Arithmetic
from preshape.backends.cuda.frames import frames
from preshape.backends.cuda.mel import mel
from preshape.backends.cuda.merge import merge
from preshape.backends.cuda.paste import paste
from preshape.backends.cuda.ranking import rank
from preshape.backends.cuda.resample import resample
from preshape.backends.cuda.scale import scale
from preshape.backends.cuda.suppress import Sizes, suppress
from preshape.backends.cuda.sweep import Variant
from preshape.backends.cuda.target import find_gpu
from preshape.backends.cuda.variants import trial_of
from preshape.plans.composition import Canvas, Placement, Scaling
from preshape.plans.filterbank import FilterRule
from preshape.plans.framing import FramingRule
from preshape.plans.mel import LOGS, MelRule, plan_mel
from preshape.plans.merging import plan_merging
from preshape.plans.suppression import plan_suppression
from preshape.plans.tables import FILL, X_AXIS, Y_AXIS, Pass, Resampling, Selection, make_taps

_OVERLAP = 0.3
_FIXED_BITS = 13


def describe() -> str:
    """The GPU that host arrays go to, once a kernel has been assembled for it and has run there."""
    scale(np.ones(1, np.float32), Scaling(*np.ones((4, 1), np.float32)))
    return find_gpu().name


def _noise(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Integers of their whole range, and floats of a byte's."""
    random, dtype = np.random.default_rng(shape), np.dtype(dtype)
    if dtype.kind == "f":
        return random.uniform(0, 255, shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    return np.frombuffer(random.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()


def _same(found: Operand, expected: NDArray[Any]) -> bool:
    return found.shape == expected.shape and np.asarray(found).tobytes() == expected.tobytes()


@trial_of("gather_kernel")
def _gathers(unit: int, fills: bool) -> bool:
    per_word = max(4 // unit, 1)
    source, fill = _noise((7, 50, unit), np.uint8), np.uint8(201) if fills else None
    picks = [_noise((size * per_word + 1,), np.uint8).astype(np.int64) % n for size, n in ((4, 7), (129, 50))]
    if fills:
        picks[0][1] = picks[1][::7] = FILL
    selections = [*map(Selection.of, picks), None]
    return _same(gather(source, selections, fill), reference.gather(source, selections, fill))


@trial_of("copy_kernel")
def _pastes(unit: int, rank: int) -> bool:
    """With its axes reversed, none of the part's can be merged with another."""
    sizes = (7, 6, 5) if rank == 4 else (3, *[2] * (rank - 2))
    part, axes = _noise((*sizes, unit), np.uint8), (*reversed(range(rank - 1)), rank - 1)
    turned = resident(part).transpose(axes)
    return _same(paste(turned.shape, np.zeros((), np.uint8), [(turned, (0,) * rank)]), part.transpose(axes))


@trial_of("cast_kernel")
def _casts(source: type, result: type, windowed: bool) -> bool:
    values = _noise((2, 150), source)
    if windowed:
        arguments = values, 1, 3, 7, (10, 16), _noise((16,), source)
        return _same(frames(*arguments), reference.frames(*arguments))
    if values.dtype.kind == "f":
        # Ties, values past an integer's range, and one that two roundings would take to another float16.
        values[0, :8] = 0, 0.5, 1.5, -2.5, 60_000, -60_000, np.finfo(values.dtype).max, 1 + 2**-11 + 2**-30
    else:
        values[0] = _noise((150,), np.uint8).astype(source)
    return _same(
        cast(resident(values).transpose((1, 0)), np.dtype(result)),
        reference.convert(values.T, np.dtype(result)),
    )


@trial_of("scale_kernel")
def _scales() -> bool:
    values, plan = _noise((100, 3), np.float32), Scaling(*_noise((4, 3), np.float32))
    return _same(scale(values, plan), reference.scale(values, plan))


def _pass(arithmetic: Arithmetic, axis: int, inputs: int, outputs: int, gain: int) -> Pass:
    """A filter that overshoots. `gain` is the bits that a sum loses in two large terms that cancel."""
    random, kind, scheme = np.random.default_rng(outputs), arithmetic.total, arithmetic.scheme
    positions = np.linspace(0, inputs - 3, outputs).astype(np.int64)[:, None] + [0, 1, 1, 1, 2]
    weights, counts = random.uniform(-0.2, 0.7, positions.shape), random.integers(4, 6, outputs)
    factor, result = arithmetic.scale(0.9 if arithmetic.scales else 1), np.dtype(arithmetic.result)
    if scheme == "fixed":
        term_shift = 3 * arithmetic.shifts_terms
        taps = make_taps(inputs, positions, (weights * 2**_FIXED_BITS).astype(kind), counts)
        shift = _FIXED_BITS - term_shift
        return Pass(axis, scheme, taps, result, factor, 1 << shift - 1, shift, term_shift)
    if scheme == "lerp":  # tenths bring many results near a tie
        weights, positions, counts = random.integers(1, 10, (outputs, 2)) / 10, positions[:, :2], np.array(2)
        factor = factor if result.kind == "f" or axis == X_AXIS else arithmetic.scale(1)
    else:
        large = random.uniform(0.5, 0.99, outputs) * 2.0 ** (np.finfo(kind).nmant - gain)
        weights[:, 1], weights[:, 2], weights[:, 3] = large, -large, weights[:, 3] + 0.4
    return Pass(axis, scheme, make_taps(inputs, positions, weights.astype(kind), counts), result, factor)


def _filtering(variant: Variant) -> tuple[NDArray[Any], Resampling]:
    """A picture and a plan for it. Only rows a multiple of 16 bytes apart are staged."""
    along, across = 80 if variant.staged else 81, 19
    picture = _noise((across, along, 3), variant.kind)
    if np.dtype(variant.second.result).itemsize == 1 < picture.itemsize and picture.dtype.kind != "f":
        picture >>= 8
    return picture, Resampling(
        _pass(variant.first, X_AXIS, along, 46, 16), _pass(variant.second, Y_AXIS, across, 11, 12)
    )


@trial_of("resample_kernel")
def _resamples(variant: Variant) -> bool:
    picture, plan = _filtering(variant)
    return _same(resample(picture[None], plan, variant.spills), reference.resample(picture[None], plan))


@trial_of("compose_kernel")
def _composes(variant: Variant) -> bool:
    picture, plan = _filtering(variant)
    table, fill = _noise((3, 256), variant.looked_up), _noise((3,), variant.looked_up)
    arguments = [(picture, Placement(plan, 1, 2))], 1, Canvas((12, 49), (2, 0, 1), table, fill, True)
    return _same(compose(*arguments, variant.spills), reference.compose(*arguments))


@trial_of("rank_kernel")
def _ranks(real: type) -> bool:
    keys = _noise((140,), real).round() - 100
    with queued() as queue:
        found = rank(queue, queue.resident(keys))
    return _same(found, np.argsort(-keys, kind="stable").astype(np.int32))


def _scene(real: type, label: type | None) -> tuple[Any, ...]:
    """Boxes, scores, groups, and the groups as the host takes them.

    Boxes come in pairs whose overlap is the threshold but for rounding, and some pairs meet others.
    """
    count = 66
    left, width, height = _noise((3, count), real) * np.array([[30], [1], [1]], real)
    tall = np.column_stack([left, np.zeros(count, real), left + width, height])
    boxes = np.vstack([tall, tall * np.array([1, 1, 1, _OVERLAP], real)])
    groups = None if label is None else np.arange(2 * count, dtype=np.int32) % 2
    return boxes, _noise((2 * count,), real), None if groups is None else groups.astype(label), groups


@trial_of("arrange_kernel", "select_kernel", "compare_kernel", "settle_kernel", "drop_kernel", "bound_kernel")
def _suppresses(real: type, label: type | None = None) -> bool:
    boxes, scores, labels, groups = _scene(real, label)
    plan = plan_suppression(_OVERLAP, 5, len(boxes), "iou", "tf", np.dtype(real).name)
    found = suppress(boxes, scores, labels, plan, Sizes(tile=64, bucket=32, least_to_sort=1))
    return _same(found, reference.suppress(boxes, scores, groups, plan))


@trial_of("keys_kernel", "round_kernel", "owner_kernel", "grow_kernel")
def _merges(label: type | None = None) -> bool:
    boxes, scores, labels, groups = _scene(np.float64, label)
    plan = plan_merging(_OVERLAP, "iou")
    expected: tuple[NDArray[Any], ...] = reference.merge(boxes, scores, groups, plan)
    return all(map(_same, merge(boxes, scores, labels, plan), expected))


@trial_of("bands_kernel", "log_kernel")
def _transforms() -> bool:
    """Mel features promise a tolerance."""
    rule = MelRule(
        FramingRule("tf"), FilterRule("htk"), 4, 24, remove_dc=True, preemphasis=0.9, log=LOGS["ln"]
    )
    arguments = _noise((2, 40), np.float32), plan_mel(rule, 8000, 24, 16, 24, 4000), 2, 15
    return np.allclose(np.asarray(mel(*arguments)), reference.mel(*arguments), rtol=1e-6, atol=2e-5)
