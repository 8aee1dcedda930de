"""What every step is: a few checked settings, which print and save without their defaults."""

import dataclasses
import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from preshape.errors import ArgumentError, option
from preshape.ops.arguments import real_number


@dataclasses.dataclass(frozen=True, repr=False)
class Step:
    def settings(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        fields = dataclasses.fields(self)
        return {each.name: value for each in fields if (value := getattr(self, each.name)) != each.default}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({listed})"

    def _check(self, check: Callable[..., Any], *names: str, **limits: Any) -> None:
        """Keep what `check` makes of these settings. Those that are None by default may stay so."""
        for name in names:
            value = getattr(self, name)
            if value is not None or self.__dataclass_fields__[name].default is not None:
                self._store(**{name: check(value, name, **limits)})

    def _store(self, **values: Any) -> None:
        """For `__post_init__`: a list becomes a tuple and a NumPy number a plain one, so that steps hash."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


class AudioStep(Step):
    """A recipe with one of these is for recordings."""


def per_channel(value: Any, name: str) -> tuple[Any, ...]:
    """One value, or one for each channel, as plain Python values."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    values = plain if isinstance(plain, list | tuple) else [plain]
    if not values:
        raise ArgumentError(f"{option(name)} needs a number, or one for each channel")
    return tuple(each.item() if isinstance(each, np.generic) else each for each in values)


def finite_number(value: Any, name: str) -> float:
    if not math.fabs(number := real_number(value, name)) <= float(np.finfo(np.float32).max):
        raise ArgumentError(f"{option(name)} must be a finite number, not {reprlib.repr(value)}")
    return number


def argument_name(value: Any, name: str) -> str:
    if not (isinstance(value, str) and value.isidentifier()):
        raise ArgumentError(f"{option(name)} must be the name of a model's argument, not {value!r}")
    return value


def one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values
