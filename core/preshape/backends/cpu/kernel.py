"""A kernel by its name: loaded from the cache, or else compiled on first use."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from preshape.backends.cpu import loader, target
from preshape.backends.cpu.cache import CacheEntry
from preshape.errors import UnavailableError, option
from preshape.loading import loading

if target.JIT_DISABLED:
    raise UnavailableError(
        f"NUMBA_DISABLE_JIT is set, so no kernel can be compiled; use {option('device', 'numpy')}"
    )

_Entry = Callable[[tuple[Any, ...]], int]
# What another version of numba or llvmlite might raise where we lean on it.
_MISMATCHES = (AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class Kernel:
    """A function in `kernels/`, for the types of its first call's arguments."""

    def __init__(self, name: str, constants: tuple[Hashable, ...]) -> None:
        self._name, self._constants = name, constants
        self._entry: _Entry | None = None

    def __call__(self, *arguments: Any) -> int:
        if self._entry is None:
            with loading:
                self._entry = self._entry or self._load(arguments)
        return self._entry(arguments)

    def _load(self, arguments: tuple[Any, ...]) -> _Entry:
        types = _types_of(arguments)
        try:
            entry = loader.load(self._machine_code(arguments, types))
        except _MISMATCHES:
            entry = self._source(arguments).in_process()
        if not target.CHECKS_BOUNDS:
            return entry

        def checked(later: tuple[Any, ...]) -> int:
            if _types_of(later) != types:
                raise TypeError(f"{self._name} takes {types}, not {_types_of(later)}")
            return entry(later)

        return checked

    def _machine_code(self, arguments: tuple[Any, ...], types: Hashable) -> bytes:
        cached = CacheEntry(self._name, repr((self._constants, types)))
        if code := cached.load():
            return code
        with cached.locked():
            if not (code := cached.load()):
                cached.save(code := self._source(arguments).machine_code())
        return code

    def _source(self, arguments: tuple[Any, ...]) -> Any:
        from preshape.backends.cpu.compiler import Source

        return Source(self._name, self._constants, arguments)


@functools.cache
def kernel_for(name: str, *constants: Hashable, dtype: Hashable = None) -> Kernel:
    """`name` is "module.function". With `constants`, that function takes them and returns the kernel.

    They and `dtype` must tell apart all calls whose arguments differ in type.
    """
    return Kernel(name, constants)


def _types_of(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_types_of, value))
    if isinstance(value, np.ndarray):
        return "array", value.dtype.str
    return np.dtype(type(value)).str
