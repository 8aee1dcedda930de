"""Spares Typer the values that are plainly valid. Any other still gets its verdict and its message.

Typer imports pydantic to validate the first value, even a missing one, which is a quarter of a small run.
"""

import functools
import math
import re
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

_NUMBERS = {int: r"-?[0-9]{1,18}", float: r"-?[0-9]{1,18}(\.[0-9]+)?"}


def accept_plain_values(command: Any, context: Any) -> None:
    hints = command.callback.__annotations__
    for parameter in command.get_params(context):
        parameter.process_value = functools.partial(_process, parameter, hints.get(parameter.name))


def _process(parameter: Any, annotated: Any, context: Any, value: Any) -> Any:
    if value is None and not parameter.required and parameter.nargs == 1:
        return [] if parameter.multiple else None
    if get_origin(annotated) is Annotated and parameter.callback is None:
        hint, declared = get_args(annotated)[:2]
        for kind in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
            if (plain := _as_plain(value, kind, declared)) is not None:
                return plain
    return type(parameter).process_value(parameter, context, value)


def _as_plain(value: Any, kind: Any, declared: Any) -> Any:
    """The value as `kind`, or None if there is any doubt."""
    if kind in (bool, str):
        return value if type(value) is kind else None
    if get_origin(kind) is Literal:
        return value if isinstance(value, str) else None  # the library judges it, and suggests another
    if kind == list[str]:
        return list(value) if value and isinstance(value, list | tuple) else None
    if kind in _NUMBERS and re.fullmatch(_NUMBERS[kind], str(value)):
        least = -math.inf if declared.min is None else declared.min
        most = math.inf if declared.max is None else declared.max
        return kind(value) if least <= kind(value) <= most else None
    return None
