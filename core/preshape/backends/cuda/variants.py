"""A kernel is written once and compiled for each set of types and switches that it meets."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

_Function = TypeVar("_Function", bound=Callable[..., None])


@dataclass(frozen=True, eq=False)
class Kernel:
    """Every launch passes it arguments of the same types."""

    function: Callable[..., None]
    variant: str

    @property
    def bounds(self) -> tuple[int, int] | None:
        return getattr(self.function, "bounds", None)


def variants(build: Callable[..., Callable[..., None]]) -> Callable[..., Kernel]:
    """For a function that returns a kernel, to which its own arguments are constants."""

    @functools.cache
    def kernel(*constants: Hashable) -> Kernel:
        function = build(*constants)
        return Kernel(function, f"{function.__name__}{constants}")

    return kernel


def bounded(threads: int, blocks: int) -> Callable[[_Function], _Function]:
    """A kernel gets the registers that let a multiprocessor hold so many blocks of so many threads."""

    def mark(function: _Function) -> _Function:
        vars(function)["bounds"] = threads, blocks
        return function

    return mark
