"""Resizing with colour weighted by alpha, so that what is invisible does not bleed into what is not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.files.picture import round_to
from preshape.machine import require_memory

Resizer = Callable[[NDArray[Any], str | None], NDArray[Any]]
"""Takes pixels and the library's `dtype`."""


def resize_weighted(pixels: NDArray[Any], resizer: Resizer, result: np.dtype[Any]) -> NDArray[Any]:
    """Rounded once, at the end. Where the result is wholly transparent, its colour is 0."""
    working = np.dtype(np.uint16) if pixels.dtype == np.uint8 else np.promote_types(pixels.dtype, np.float32)
    require_memory(pixels.size * working.itemsize, "weighting by alpha")
    weighted = np.multiply(pixels, pixels[..., -1:], dtype=working)
    weighted[..., -1] = pixels[..., -1]
    resized = resizer(weighted, None if working.kind == "f" else "float32")
    alpha = resized[..., -1:]
    plain = np.divide(resized, alpha, out=np.zeros_like(resized), where=alpha > 0)
    plain[..., -1:] = alpha
    return round_to(plain, result)


def resize_weighted_in_bytes(pixels: NDArray[np.uint8], resizer: Resizer) -> NDArray[np.uint8]:
    """Pillow's round trip through `RGBa`, for the rules that are defined on 8 bits."""
    product = np.multiply(pixels, pixels[..., -1:], dtype=np.uint16)
    product += 128
    product += product >> 8
    product >>= 8
    weighted = product.astype(np.uint8)
    weighted[..., -1] = pixels[..., -1]
    resized = resizer(weighted, None)
    alpha = resized[..., -1:]
    divisor = np.where(alpha == 0, np.uint8(255), alpha)
    plain: NDArray[np.uint8] = np.minimum(resized * np.uint16(255) // divisor, 255).astype(np.uint8)
    plain[..., -1:] = alpha
    return plain
