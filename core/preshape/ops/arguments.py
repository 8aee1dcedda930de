"""Checks that turn whatever a caller passed into plain values, or into an error that quotes it."""

import math
import operator
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from preshape.backends import Array, Backend
from preshape.backends.foreign import is_on_gpu as is_on_gpu
from preshape.errors import ArgumentError, option, suggestion


def numeric_array(value: Any, name: str, backend: Backend, kinds: str = "biufc") -> Array:
    if type(value) is not np.ndarray and not is_on_gpu(value):
        try:
            value = np.asarray(value)
        except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's, for a list of tensors
            if "bfloat16" in str(getattr(value, "dtype", "")):
                raise ArgumentError(
                    f"{name} is bfloat16, which NumPy lacks; convert it to float32"
                ) from error
            raise ArgumentError(f"{name} is not a rectangular array of numbers: {error}") from error
    if isinstance(value, np.ndarray):
        _require_kind(value.dtype, name, kinds)
        return backend.adopt(value)
    array = backend.adopt(value)
    _require_kind(array.dtype, name, kinds)
    return array


def whole_number(value: Any, name: str, least: int | None = None) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or (least is not None and number < least):
        bound = "" if least is None else f" of at least {least}"
        raise ArgumentError(f"{option(name)} must be a whole number{bound}, not {reprlib.repr(value)}")
    return number


def whole_pair(value: Any, name: str, least: int, meaning: str) -> tuple[int, int]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise ArgumentError(f"{option(name)} needs a pair {meaning}, not {reprlib.repr(value)}") from None
    if type(first) is type(second) is int and first >= least <= second:  # small calls feel every microsecond
        return first, second
    return whole_number(first, name, least), whole_number(second, name, least)


def real_number(value: Any, name: str) -> float:
    if type(value) is float and value == value:  # small calls feel every microsecond
        return value
    try:
        number = math.nan if isinstance(value, str | bytes | bool) or np.ndim(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number):
        raise ArgumentError(f"{option(name)} must be a number, not {reprlib.repr(value)}")
    return number


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed, near = ", ".join(choices), suggestion(value, choices)
        raise ArgumentError(f"{option(name)} must be one of {listed}, not {reprlib.repr(value)}{near}")
    return value


def dtype_name(value: Any, name: str, choices: Collection[str]) -> str:
    """NumPy's own types count as their names."""
    is_type = isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number))
    return choice(np.dtype(value).name if is_type else value, name, choices)


def switch(value: Any, name: str) -> bool:
    if not isinstance(value, (int, np.bool_, np.integer)) or value not in (0, 1):
        raise ArgumentError(f"{option(name)} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def optional_count(value: Any, name: str, least: int = 1) -> int | None:
    return None if value is None else whole_number(value, name, least)


def optional_choice(value: Any, name: str, choices: Collection[str]) -> str | None:
    return None if value is None else choice(value, name, choices)


def optional_switch(value: Any, name: str) -> bool | None:
    return None if value is None else switch(value, name)


def element(value: Any, name: str, dtype: np.dtype[Any]) -> np.generic:
    """`value` as an element of `dtype`. Only floats may be rounded; nothing may wrap or overflow."""
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int | float) or (isinstance(value, complex) and dtype.kind == "c"):
        try:
            with np.errstate(over="raise"):
                cast: np.generic = dtype.type(value)
            if dtype.kind in "fc" or cast.item() == value:
                return cast
        except (ArithmeticError, ValueError):
            pass
    raise ArgumentError(
        f"{option(name)} must be one value that {dtype.name} can hold, not {reprlib.repr(value)}"
    )


def _require_kind(dtype: np.dtype[Any], name: str, kinds: str) -> None:
    if dtype.kind not in kinds:
        raise ArgumentError(f"{name} must hold {'' if 'c' in kinds else 'real '}numbers, not {dtype}")
