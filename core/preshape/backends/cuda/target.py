"""Chooses what runs the kernels, a GPU or numba's simulator, and the instructions that go with it."""

import importlib.util
from typing import TYPE_CHECKING

import numba
import numpy as np

from preshape.errors import UnavailableError, describe_error

_INSTALL = "install the extra cuda12 or cuda13, whichever is torch's CUDA or else the driver's"


def _import_array_functions() -> None:
    """numba-cuda 0.30.4 overloads `np.row_stack` as it imports this module, and NumPy 2.5 has none."""
    if "row_stack" not in vars(np):
        vars(np)["row_stack"] = lambda tup: np.vstack(tup)
        try:
            importlib.import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(np)["row_stack"]


if not TYPE_CHECKING and numba.config.ENABLE_CUDASIM:
    from preshape.backends.cuda import simulated_instructions as instructions
    from preshape.backends.cuda.simulator import Gpu, find_gpu, numbered_gpu, start
else:
    if importlib.util.find_spec("numba_cuda") is None:
        raise UnavailableError(f"cuda needs the numba-cuda package: {_INSTALL}")
    try:
        _import_array_functions()
        from preshape.backends.cuda import instructions
        from preshape.backends.cuda.driver import Gpu, find_gpu, numbered_gpu, start
    except Exception as error:  # packages that do not fit each other fail in many ways
        raise UnavailableError(
            f"cuda's packages fail to import: {describe_error(error)}; {_INSTALL}"
        ) from error
start()

# Last, so that a broken installation has had its one-line error.
from numba import cuda  # noqa: E402

__all__ = ["Gpu", "cuda", "find_gpu", "instructions", "numbered_gpu"]
