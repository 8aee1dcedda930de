"""A config's values, each checked for its type when it is used."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from preshape.errors import ArgumentError

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CLIP = {"mean": (0.48145466, 0.4578275, 0.40821073), "std": (0.26862954, 0.26130258, 0.27577711)}
HALF = {"mean": 0.5, "std": 0.5}


class Settings:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def refuse(self, key: str, reason: str = "which preshape does not implement") -> ArgumentError:
        return ArgumentError(f'its config has "{key}": {reprlib.repr(self.values.get(key))}, {reason}')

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


def refuse_own_code(config: Mapping[str, Any]) -> None:
    code = config.get("auto_map")
    if isinstance(code, dict) and {"AutoImageProcessor", "AutoFeatureExtractor"} & set(code):
        raise ArgumentError(
            f'is processed by code of its own ("auto_map": {code}), which preshape never runs'
        )


def is_count(value: object) -> bool:
    return type(value) is int and 0 < value < 2**53


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.ldexp(1, 127)
