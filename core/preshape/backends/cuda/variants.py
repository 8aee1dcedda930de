"""A kernel is written once and compiled for each set of types and switches that it meets."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

_Function = TypeVar("_Function", bound=Callable[..., None])
Trial = Callable[..., bool]
_trials: dict[str, Trial] = {}


@dataclass(frozen=True, eq=False)
class Kernel:
    """Every launch passes it arguments of the same types."""

    function: Callable[..., None]
    constants: tuple[Hashable, ...]

    @property
    def variant(self) -> str:
        return f"{self.function.__name__}{self.constants}"

    @property
    def trial(self) -> Trial:
        return _trials[self.function.__name__]

    @property
    def bounds(self) -> tuple[int, int] | None:
        return getattr(self.function, "bounds", None)


def variants(build: Callable[..., Callable[..., None]]) -> Callable[..., Kernel]:
    """For a function that returns a kernel, to which its own arguments are constants."""

    @functools.cache
    def kernel(*constants: Hashable) -> Kernel:
        return Kernel(build(*constants), constants)

    return kernel


def trial_of(*names: str) -> Callable[[Trial], Trial]:
    """For the function that checks the kernels of these names, given the constants of any of them."""

    def register(trial: Trial) -> Trial:
        _trials.update(dict.fromkeys(names, trial))
        return trial

    return register


def bounded(threads: int, blocks: int) -> Callable[[_Function], _Function]:
    """A kernel gets the registers that let a multiprocessor hold so many blocks of so many threads."""

    def mark(function: _Function) -> _Function:
        vars(function)["bounds"] = threads, blocks
        return function

    return mark
