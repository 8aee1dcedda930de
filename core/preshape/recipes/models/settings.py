"""A config's values, each checked for its type when it is used."""

import math
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from preshape.errors import ArgumentError, option
from preshape.recipes.saving import with_whole_numbers
from preshape.recipes.step import Step

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CLIP = {"mean": (0.48145466, 0.4578275, 0.40821073), "std": (0.26862954, 0.26130258, 0.27577711)}
HALF = {"mean": 0.5, "std": 0.5}


class Choices(NamedTuple):
    """What the caller asks for beside the model."""

    backend: str | None = None
    settings: Mapping[str, Any] = {}

    def allow_only(self, what: str, backend: str | None = None, settings: Collection[str] = ()) -> None:
        if self.backend not in (None, backend):
            raise ArgumentError(
                f"{option('backend', self.backend)} is a choice of transformers' image processors, "
                f"not of {what}"
            )
        for key in self.settings:
            if key not in settings:
                known = f"; its settings are {', '.join(sorted(settings))}" if settings else ""
                raise ArgumentError(f"preshape has no setting {reprlib.repr(key)} for {what}{known}")


Builder = Callable[[Choices], list[Step]]


class Settings:
    """`call` holds the keywords of the framework's call, which win over its `config`."""

    def __init__(self, config: Mapping[str, Any], call: Mapping[str, Any] | None = None) -> None:
        self.config, self.call = config, call or {}
        self.values = {**config, **self.call}

    def refuse(self, key: str, reason: str = "which preshape does not implement") -> ArgumentError:
        where = "the call" if key in self.call else "its config"
        return ArgumentError(f'{where} has "{key}": {reprlib.repr(self.values.get(key))}, {reason}')

    def refuse_unknown(self, key: str) -> ArgumentError:
        return self.refuse(key, "a setting that preshape does not know; if it changes no value, take it out")

    def is_on(self, key: str) -> bool:
        if (value := self.values.get(key)) not in (None, True, False):
            raise self.refuse(key, "which must be true or false")
        return bool(value)

    def count(self, key: str, default: int | None = None) -> int:
        """A whole number above 0. With a `default`, null and 0 stand for that."""
        value = self.values.get(key)
        if default is not None and value in (None, 0):
            return default
        if not is_count(value):
            raise self.refuse(key, "which must be a whole number above 0")
        assert isinstance(value, int)
        return value

    def number(self, key: str) -> float:
        if not (isinstance(value := self.values.get(key), int | float) and _is_number(value)):
            raise self.refuse(key, "which must be a number")
        return value

    def positive(self, key: str) -> float:
        value = self.values.get(key)
        if not (isinstance(value, int | float) and _is_number(value) and 1e-30 < value < 1e30):
            raise self.refuse(key, "which must be a number above 0")
        return value

    def per_channel(self, key: str, channels: int = 3) -> tuple[float, ...]:
        value = self.values.get(key)
        numbers = tuple(value) if isinstance(value, list | tuple) else (value,)
        if len(numbers) not in (1, channels) or not all(map(_is_number, numbers)):
            raise self.refuse(key, f"which must be a number, or {channels} of them")
        return numbers[:1] if len(set(numbers)) == 1 else numbers


def plain_value(value: Any) -> Any:
    """A caller's setting as JSON would hold it: no NumPy number, tuple or enum."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(each) for each in value]
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else with_whole_numbers(value)


def is_count(value: object) -> bool:
    return type(value) is int and 0 < value < 2**53


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.ldexp(1, 127)
