"""Compile each variant of a kernel once, and cache it safely."""

import contextlib
import functools
import importlib
import zlib
from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from preshape.backends.cpu.cache import KernelCache
from preshape.errors import UnavailableError, option
from preshape.loading import loading

if numba.config.DISABLE_JIT:
    raise UnavailableError(
        f"NUMBA_DISABLE_JIT is set, so no kernel can be compiled; use {option('device', 'numpy')}"
    )

Input = Annotated[NDArray[Any], "read-only"]
"""A kernel's argument that may be read-only. Like every array a kernel takes, it is flat and contiguous."""
Buffer = NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Kernels allocate nothing, so reference counting is off. Division by zero gives infinity or NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def inlined(function: _Function) -> _Function:
    """A helper that is pasted into the kernels that call it, where its constant arguments stay constant."""
    return cast(_Function, numba.njit(function, inline="always", **_OPTIONS))


def helper(function: _Function) -> _Function:
    """A helper that is compiled once for its argument types, which is quicker than pasting it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(function, **options, **_OPTIONS))


class Kernel:
    """A function, compiled for the types of its first call's arguments. `variant` must tell those apart."""

    def __init__(self, function: Callable[..., Any], *variant: Hashable) -> None:
        self._function, self._variant = function, variant
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            with loading:
                self._compiled = self._compiled or self._compile(arguments)
        return self._compiled(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        original = self._function
        hints = [hint for name, hint in original.__annotations__.items() if name != "return"]
        signature = tuple(_type(argument, hint) for argument, hint in zip(arguments, hints, strict=True))
        # numba names cache files after the function. A name per variant stops processes that compile two
        # variants at once from mixing them up. It also covers what numba's own key misses: edits to helpers
        # in other files, and bounds checking. Unlike processors that share a folder each get a file.
        build = (
            _source_checksum(),
            numba.config.BOUNDSCHECK,
            cpu_target.target_context.codegen().magic_tuple(),
        )
        identity = repr((self._variant, str(signature), build))
        function = FunctionType(original.__code__, original.__globals__, closure=original.__closure__)
        function.__qualname__ = f"{original.__name__}_{zlib.crc32(identity.encode()):08x}"
        dispatcher = numba.njit(function, no_cfunc_wrapper=True, **_OPTIONS)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(RuntimeError):  # nowhere to write: compile in every process instead
                dispatcher._cache = KernelCache(function)
                stack.enter_context(dispatcher._cache.locked())
            entry = dispatcher.compile(signature)
        dispatcher.disable_compile()
        self._dispatcher = dispatcher  # it owns the machine code
        if not numba.config.BOUNDSCHECK:
            return cast(Callable[..., Any], entry)
        # The dispatcher checks every argument's type, which small calls feel. Like bounds, tests check them.
        importlib.import_module("numpy.ma")  # as it would on the first call, when a fork no longer waits
        return cast(Callable[..., Any], dispatcher)


def _type(argument: Any, hint: Any) -> Any:
    if isinstance(argument, np.ndarray):  # numba's own way imports numpy.ma, which adds a sixth to start-up
        return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C", readonly=hint is Input)
    return numba.typeof(argument)


@functools.cache
def kernel_for(function: Callable[..., Any], dtype: Hashable) -> Kernel:
    """The kernel of a function whose variants differ only in one dtype."""
    return Kernel(function)


@functools.cache
def _source_checksum() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
