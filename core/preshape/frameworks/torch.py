"""torch: `torch.nn.functional.interpolate`, on the CPU, for a contiguous NCHW tensor; and torchaudio."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import ALIGN_CORNERS, ASYMMETRIC, BYTES, FLOATS, HALF_PIXEL, Reader, Rule
from preshape.frameworks.tensorflow import axis_scale, nearest_axis
from preshape.plans.filterbank import FilterRule
from preshape.plans.filters import antialiased_taps, cubic_taps, fixed_point_pass
from preshape.plans.framing import FramingRule
from preshape.plans.mel import MelRule
from preshape.plans.tables import (
    X_AXIS,
    Y_AXIS,
    Axis,
    Picks,
    Real,
    Request,
    Resampling,
    Taps,
    float_resampling,
    make_taps,
    two_taps,
    window,
)

# Up to this output height + width, torch runs another kernel, which rounds as TensorFlow does.
_SMALL_OUTPUT = 128
_OUTPUTS_AT_ONCE = 4096


def nearest(request: Request) -> Picks:
    real: Real = np.float64 if request.dtype == np.float64 else np.float32

    def along(axis: Axis) -> NDArray[Any]:
        if request.y.m + request.x.m <= _SMALL_OUTPUT:
            return nearest_axis(axis, request.coords)
        position = _positions(axis, request.coords, real) + (0.5 if request.coords == HALF_PIXEL else 0)
        return np.asarray(np.floor(position.astype(np.float32)))

    return along(request.y), along(request.x)


def area(request: Request) -> Resampling:
    """Adaptive average pooling. torch's own sum is not separable, so the last bits differ."""

    def along(axis: Axis) -> Taps:
        first = axis.outputs * axis.n // axis.m
        count = -((axis.outputs + 1) * -axis.n // axis.m) - first
        positions = window(first, count)
        weights = np.broadcast_to(1 / count[:, None], positions.shape).astype(request.dtype)
        return make_taps(axis.n, positions, weights, count)

    return float_resampling("sum", along(request.x), along(request.y), request.dtype)


def bilinear(request: Request) -> Resampling:
    def along(axis: Axis) -> Taps:
        position = _positions(axis, request.coords, _real_for(request))
        first = np.minimum(np.floor(position.astype(np.float32)), axis.n - 1)
        fraction = np.clip(position - first, 0, 1)
        return two_taps(axis.n, first, first + 1, (1 - fraction, fraction))

    return _resampling(along, request)


def bicubic(request: Request) -> Resampling:
    """Keys' cubic with a = -0.75. For bytes, taps past an edge are added up before they are rounded."""

    def unfolded(axis: Axis) -> Taps:
        position = _positions(axis, request.coords, _real_for(request), least=-1)
        first = np.minimum(np.floor(position.astype(np.float32)), axis.n - 1)
        return cubic_taps(axis.n, first, np.clip(position - first, 0, 1))

    def running(axis: Axis) -> Taps:
        taps = unfolded(axis)
        for tap in range(1, 4):
            taps.weights[:, tap] += taps.weights[:, tap - 1] * (taps.index[:, tap] == taps.index[:, tap - 1])
        return taps

    def folded(axis: Axis) -> Taps:
        taps = running(axis)
        taps.weights[:, :-1] *= taps.index[:, :-1] != taps.index[:, 1:]
        return taps

    return _resampling(folded if request.dtype == np.uint8 else unfolded, request, running)


def antialiased(method: str, request: Request) -> Resampling:
    return _resampling(lambda axis: antialiased_taps(axis, method, _real_for(request)), request)


def _real_for(request: Request) -> Real:
    return np.float32 if request.dtype == np.float32 else np.float64


def _positions(axis: Axis, coords: str, real: Real, least: int = 0) -> NDArray[Any]:
    scale = axis_scale(axis, coords, real)
    if coords != HALF_PIXEL:
        return np.asarray(axis.outputs.astype(real) * scale)
    # In float64 and rounded once, this is float32's fused multiply-add, which torch is compiled to.
    return np.asarray(np.maximum(((axis.outputs + 0.5) * float(scale) - 0.5).astype(real), least))


def _resampling(
    along: Callable[[Axis], Taps], request: Request, measured: Callable[[Axis], Taps] | None = None
) -> Resampling:
    """`measured` gives the weights that set the precision, where those are not the final ones."""
    if request.dtype != np.uint8:
        return float_resampling("sum", along(request.x), along(request.y), request.dtype)

    def taps(axis: Axis) -> Taps:
        if axis.m > _OUTPUTS_AT_ONCE:
            return along(axis)
        # The whole axis is cached, and is needed anyway for the precision.
        return Taps(*(table[axis.start : axis.stop] for table in along(Axis(axis.n, axis.m, 0, axis.m))))

    return Resampling(
        fixed_point_pass(X_AXIS, taps(request.x), _fraction_bits(measured or along, request.x)),
        fixed_point_pass(Y_AXIS, taps(request.y), _fraction_bits(measured or along, request.y)),
    )


def _fraction_bits(along: Callable[[Axis], Taps], axis: Axis) -> int:
    """As many, up to 22, as keep the largest weight within int16. Outputs that a crop drops count too."""
    top = max(
        float(along(Axis(axis.n, axis.m, start, min(start + _OUTPUTS_AT_ONCE, axis.m))).weights.max())
        for start in range(0, axis.m, _OUTPUTS_AT_ONCE)
    )
    return next(bits for bits in range(22, -1, -1) if int(top * 2**bits + 0.5) < 2**15)


def _call(mode: str, more: str = "") -> str:
    return f'torch.nn.functional.interpolate(x, (h, w), mode="{mode}"{more})'


_rule = functools.partial(Rule, "torch")
_filter = functools.partial(
    _rule, needs_antialias="torchvision's Resize antialiases by default and interpolate does not"
)
RULES = (
    _rule("nearest", ASYMMETRIC, False, None, nearest, _call("nearest")),
    _rule("nearest", HALF_PIXEL, False, None, nearest, _call("nearest-exact"), alias="nearest-exact"),
    _rule("area", HALF_PIXEL, False, FLOATS, area, _call("area")),
    _filter("bilinear", HALF_PIXEL, False, BYTES + FLOATS, bilinear, _call("bilinear")),
    _filter(
        "bilinear", ALIGN_CORNERS, False, BYTES + FLOATS, bilinear, _call("bilinear", ", align_corners=True")
    ),
    _filter("bicubic", HALF_PIXEL, False, BYTES + FLOATS, bicubic, _call("bicubic")),
    _filter(
        "bicubic", ALIGN_CORNERS, False, BYTES + FLOATS, bicubic, _call("bicubic", ", align_corners=True")
    ),
    *(
        (_rule if method == "lanczos" else _filter)(
            method,
            HALF_PIXEL,
            True,
            BYTES + FLOATS,
            functools.partial(antialiased, method),
            _call(method, ", antialias=True"),
        )
        for method in ("bilinear", "bicubic", "lanczos")
    ),
)
READER = Reader()

# `torch.stft`, and `torchaudio.transforms.MelSpectrogram`.
FRAMING = FramingRule("torch", edge="reflect", mirrors_once=True)
MEL = MelRule(
    FRAMING,
    FilterRule("htk"),
    mels=128,
    n_fft=400,
    step=lambda rate, length: length // 2,
    top_bin=lambda rate: rate // 2,
    center=True,
)
