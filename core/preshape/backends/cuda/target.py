"""Chooses what runs the kernels, a GPU or numba's simulator, and the instructions that go with it."""

import importlib.util
from typing import TYPE_CHECKING

import numba
import numpy as np

from preshape.errors import UnavailableError

_INSTALL = "install preshape[cuda12] or preshape[cuda13], whichever the NVIDIA driver supports"

if not TYPE_CHECKING and numba.config.ENABLE_CUDASIM:
    from preshape.backends.cuda import simulated_instructions as instructions
    from preshape.backends.cuda.simulator import Gpu, find_gpu
else:
    if importlib.util.find_spec("numba_cuda") is None:
        raise UnavailableError(f"cuda needs the numba-cuda package: {_INSTALL}")
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        raise UnavailableError(f"cuda needs NumPy below 2.5, and this is {np.__version__}: {_INSTALL}")
    try:
        from preshape.backends.cuda import instructions
        from preshape.backends.cuda.driver import Gpu, find_gpu
    except ImportError as error:
        raise UnavailableError(f"cuda lacks {error.name or 'a part of numba-cuda'}: {_INSTALL}") from error
    find_gpu()

# Last, so that a broken installation has had its one-line error.
from numba import cuda  # noqa: E402

__all__ = ["Gpu", "cuda", "find_gpu", "instructions"]
