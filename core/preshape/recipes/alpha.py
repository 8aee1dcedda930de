"""Resizing with colour weighted by alpha, so that what is invisible does not bleed into what is not."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend
from preshape.frameworks.rules import READERS
from preshape.io.picture import round_to
from preshape.machine import require_memory
from preshape.recipes.planning import Filtering

_Resizer = Callable[[NDArray[Any], np.dtype[Any]], NDArray[Any]]
"""Takes pixels and the dtype to give."""


def resize_weighted(pixels: NDArray[Any], operation: Filtering, backend: Backend) -> NDArray[Any]:
    step, result = operation.resize, operation.plan.result
    assert step

    resizer = functools.partial(operation.resized, backend=backend)
    if result == np.uint8 and READERS[step.like].weights_in_bytes:
        return _in_bytes(pixels, resizer)
    return _in_floats(pixels, resizer, result)


def _in_floats(pixels: NDArray[Any], resizer: _Resizer, result: np.dtype[Any]) -> NDArray[Any]:
    """Rounded once, at the end. Where the result is wholly transparent, its colour is 0."""
    real = np.promote_types(pixels.dtype, np.float32)
    working = np.dtype(np.uint16) if pixels.dtype == np.uint8 else real
    require_memory(pixels.size * working.itemsize, "weighting by alpha")
    weighted = np.multiply(pixels, pixels[..., -1:], dtype=working)
    weighted[..., -1] = pixels[..., -1]
    resized = resizer(weighted, real)
    alpha = resized[..., -1:]
    plain = np.divide(resized, alpha, out=np.zeros_like(resized), where=alpha > 0)
    plain[..., -1:] = alpha
    return round_to(plain, result)


def _in_bytes(pixels: NDArray[np.uint8], resizer: _Resizer) -> NDArray[np.uint8]:
    """Pillow's round trip through `RGBa`, for the rules that are defined on 8 bits."""
    product = np.multiply(pixels, pixels[..., -1:], dtype=np.uint16)
    product += 128
    product += product >> 8
    product >>= 8
    weighted = product.astype(np.uint8)
    weighted[..., -1] = pixels[..., -1]
    resized = resizer(weighted, weighted.dtype)
    alpha = resized[..., -1:]
    divisor = np.where(alpha == 0, np.uint8(255), alpha)
    plain: NDArray[np.uint8] = np.minimum(resized * np.uint16(255) // divisor, 255).astype(np.uint8)
    plain[..., -1:] = alpha
    return plain
