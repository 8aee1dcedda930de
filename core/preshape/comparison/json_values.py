"""JSON values, leaf by leaf. The order of keys and the spelling of numbers do not count."""

import json
import math
import sys
from functools import partial
from typing import Any

from preshape.comparison.values import Tally

_Path = tuple["_Path", str | int] | None
_NUMBERS = (int, float)
_SHOWN_CHARACTERS = 40
_ABSENT = object()


def tally_json(a: Any, b: Any, tally: Tally) -> None:
    """A key or an item that one side lacks counts as one value."""
    pending: list[tuple[Any, Any, _Path]] = [(a, b, None)]
    while pending:
        a, b, path = pending.pop()
        if type(a) is type(b) is dict:
            pending += [(a.get(key, _ABSENT), b.get(key, _ABSENT), (path, key)) for key in reversed(a | b)]
        elif type(a) is type(b) is list:
            length = max(len(a), len(b))
            a, b = a + [_ABSENT] * (length - len(a)), b + [_ABSENT] * (length - len(b))
            pending += [(a[index], b[index], (path, index)) for index in reversed(range(length))]
        else:
            tally.total += 1
            if type(a) in _NUMBERS and type(b) in _NUMBERS:
                if a != b and (a == a or b == b):
                    tally.add_unequal(a, b, _distance(a, b), partial(_place, path))
            elif type(a) is not type(b) or a != b:
                tally.add_unequal(_shown(a), _shown(b), math.inf, partial(_place, path))


def _distance(a: float, b: float) -> float:
    if not (abs(a) <= sys.float_info.max and abs(b) <= sys.float_info.max):
        return math.inf
    return abs(a - b) if type(a) is type(b) else abs(float(a) - float(b))


def _place(path: _Path) -> str:
    steps = []
    while path:
        path, key = path
        steps.append(f"[{json.dumps(key, ensure_ascii=False)}]")
    return "".join(reversed(steps)) or "the top"


def _shown(value: object) -> str:
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
