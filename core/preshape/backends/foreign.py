"""Telling where another library's array is, without importing that library."""

from typing import Any

import numpy as np

from preshape.errors import ArgumentError

_DLPACK_GPUS = (2, 13)
"""CUDA's memory, plain and managed."""


def is_on_gpu(value: Any) -> bool:
    """Raises for a torch tensor that requires a gradient, wherever it is."""
    if isinstance(value, np.ndarray):
        return False
    if getattr(value, "requires_grad", None) is True:
        raise ArgumentError("the tensor requires a gradient, which preshape cannot give; pass its detach()")
    # The interface is slow to build, so torch's flag comes first.
    if getattr(value, "is_cuda", None) is True or hasattr(value, "__cuda_array_interface__"):
        return True
    try:
        return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPUS
    except (BufferError, ValueError):  # it is spread over several devices, or on one that DLPack lacks
        return False
