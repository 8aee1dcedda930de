"""What all the functions of `preshape.files` do with errors and advice."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar, get_args

from preshape.errors import PreshapeError
from preshape.run.results import as_own_error

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

called_keywords: ContextVar[frozenset[str]] = ContextVar("called_keywords")
"""Those of the function that was called. Advice that needs any other cannot be followed."""


def command(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Whatever stops the function is a `PreshapeError`, whose advice names only its own keywords."""
    names = keywords_of(function)

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        token = called_keywords.set(names)
        try:
            return function(*arguments, **keywords)
        except (OSError, MemoryError) as error:
            raise as_own_error(error) from error
        except PreshapeError as error:
            error.message = error.message.limited_to(names)
            error.args = (str(error.message),)
            raise
        finally:
            called_keywords.reset(token)

    return call


def keywords_of(function: Callable[..., object]) -> frozenset[str]:
    """With those of its `**options: Unpack[...]`."""
    shared = get_args(function.__annotations__.get("options"))
    return frozenset(inspect.signature(function).parameters).union(*(each.__annotations__ for each in shared))
