"""A kernel is written once and compiled for each set of types and switches that it meets."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Kernel:
    """Every launch passes it arguments of the same types."""

    function: Callable[..., None]
    variant: str


def variants(build: Callable[..., Callable[..., None]]) -> Callable[..., Kernel]:
    """For a function that returns a kernel, to which its own arguments are constants."""

    @functools.cache
    def kernel(*constants: Hashable) -> Kernel:
        function = build(*constants)
        return Kernel(function, f"{function.__name__}{constants}")

    return kernel
