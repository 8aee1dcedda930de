"""The stages of `plans.fourier`, in place, on a vector of transforms."""

from typing import Any

import numpy as np

from preshape.backends.cpu.kernels.declaring import Buffer, Input, helper
from preshape.backends.cpu.kernels.memory import at, load, store
from preshape.backends.cpu.kernels.vector import splat
from preshape.backends.cpu.sizes import BAND


@helper
def get(slots: Buffer, slot: int) -> Any:
    return load(slots, slot * BAND, BAND)


@helper
def put(slots: Buffer, slot: int, vector: Any) -> None:
    store(slots, slot * BAND, vector)


@helper
def _turned(points: Buffer, point: int, roots: Input, root: int) -> Any:
    """A point times a root."""
    re, im = get(points, 2 * point), get(points, 2 * point + 1)
    if root == 0:
        return re, im
    cos, sin = at(roots, 2 * root), at(roots, 2 * root + 1)
    return re * cos - im * sin, re * sin + im * cos


@helper
def _put_point(points: Buffer, point: int, re: Any, im: Any) -> None:
    put(points, 2 * point, re)
    put(points, 2 * point + 1, im)


@helper
def _join_two(points: Buffer, first: int, span: int, roots: Input, root: int) -> None:
    a_re, a_im = get(points, 2 * first), get(points, 2 * first + 1)
    b_re, b_im = _turned(points, first + span, roots, root)
    _put_point(points, first, a_re + b_re, a_im + b_im)
    _put_point(points, first + span, a_re - b_re, a_im - b_im)


@helper
def _join_four(points: Buffer, first: int, span: int, roots: Input, root: int) -> None:
    a_re, a_im = get(points, 2 * first), get(points, 2 * first + 1)
    c_re, c_im = _turned(points, first + 2 * span, roots, 2 * root)
    a_re, a_im, c_re, c_im = a_re + c_re, a_im + c_im, a_re - c_re, a_im - c_im
    b_re, b_im = _turned(points, first + span, roots, root)
    d_re, d_im = _turned(points, first + 3 * span, roots, 3 * root)
    b_re, b_im, d_re, d_im = b_re + d_re, b_im + d_im, b_re - d_re, b_im - d_im
    _put_point(points, first, a_re + b_re, a_im + b_im)
    _put_point(points, first + span, c_re + d_im, c_im - d_re)
    _put_point(points, first + 2 * span, a_re - b_re, a_im - b_im)
    _put_point(points, first + 3 * span, c_re - d_im, c_im + d_re)


@helper
def _join_odd(
    points: Buffer, first: int, span: int, roots: Input, root: int, radix: int, turn: int, spare: Buffer
) -> None:
    """Inputs `r` and `radix - r` meet conjugate roots, so their sum takes the cosine and their difference
    the sine. `turn` is the number of the root that goes round in `radix` steps.
    """
    zero_re, zero_im = total_re, total_im = get(points, 2 * first), get(points, 2 * first + 1)
    half = radix // 2
    for r in range(1, half + 1):
        a_re, a_im = _turned(points, first + r * span, roots, r * root)
        b_re, b_im = _turned(points, first + (radix - r) * span, roots, (radix - r) * root)
        _put_point(spare, r, a_re + b_re, a_im + b_im)
        _put_point(spare, half + r, a_re - b_re, a_im - b_im)
        total_re, total_im = total_re + (a_re + b_re), total_im + (a_im + b_im)
    _put_point(points, first, total_re, total_im)
    for q in range(1, half + 1):
        steps, even_re, even_im = 0, zero_re, zero_im
        odd_re = odd_im = splat(0.0, BAND)
        for r in range(1, half + 1):
            steps += q if steps + q < radix else q - radix
            cos, sin = at(roots, 2 * steps * turn), at(roots, 2 * steps * turn + 1)
            even_re, even_im = even_re + get(spare, 2 * r) * cos, even_im + get(spare, 2 * r + 1) * cos
            odd_re = odd_re + get(spare, 2 * (half + r)) * sin
            odd_im = odd_im + get(spare, 2 * (half + r) + 1) * sin
        _put_point(points, first + q * span, even_re - odd_im, even_im + odd_re)
        _put_point(points, first + (radix - q) * span, even_re + odd_im, even_im - odd_re)


@helper
def transform(points: Buffer, count: int, radices: Input, roots: Input, spare: Buffer) -> None:
    """`spare` holds as many points as the largest radix."""
    span: Any = np.intp(1)  # with a literal, numba would compile each helper a second time
    for stage in range(len(radices)):
        radix = at(radices, stage)
        turn = len(roots) // 2 // radix
        stride, base = turn // span, 0
        while base < count:
            for j in range(span):
                if radix == 4:
                    _join_four(points, base + j, span, roots, j * stride)
                elif radix == 2:
                    _join_two(points, base + j, span, roots, j * stride)
                else:
                    _join_odd(points, base + j, span, roots, j * stride, radix, turn, spare)
            base += radix * span
        span *= radix
