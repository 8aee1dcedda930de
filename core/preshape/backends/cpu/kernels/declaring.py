"""How kernels declare their arguments and their helpers."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Input = Annotated[NDArray[Any], "read-only"]
"""A kernel's argument that may be read-only. Every array must be contiguous, and arrives flat."""
Buffer = NDArray[Any]
Definition = Callable[..., int | None]
"""A kernel before it is compiled. It takes arrays, numbers and tuples of numbers."""

# Kernels allocate nothing, so reference counting is off. Division by zero gives infinity or NaN.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """A helper that is pasted into the kernels that call it, where its constant arguments stay constant."""
    return cast(_Function, numba.njit(function, inline="always", **OPTIONS))


def helper(function: _Function) -> _Function:
    """A helper that is compiled once for its argument types, which is quicker than pasting it."""
    return cast(_Function, numba.njit(function, forceinline=True, **NO_WRAPPERS, **OPTIONS))
