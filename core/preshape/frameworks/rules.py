"""Every resize that preshape reproduces. What is not listed here is refused, never approximated."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from preshape.errors import ArgumentError, option, suggestion
from preshape.frameworks import (
    onnx,
    open_clip,
    opencv,
    pillow,
    tensorflow,
    timm,
    torch,
    transformers,
    ultralytics,
)
from preshape.frameworks.rows import COORDS, Reader, Rule

RULES = (*tensorflow.RULES, *torch.RULES, *opencv.RULES, *pillow.RULES, *onnx.RULES)
READERS: dict[str | None, Reader] = {
    None: Reader(turns=True, weights_alpha=True),
    "tf": tensorflow.READER,
    "torch": torch.READER,
    "opencv": opencv.READER,
    "pillow": pillow.READER,
    "onnx": onnx.READER,
    "open_clip": open_clip.READER,
    "timm": timm.READER,
    "ultralytics": ultralytics.READER,
    **transformers.READERS,
}
FITS = {**open_clip.FITS, **timm.FITS, **transformers.FITS, **ultralytics.FITS}
"""The frameworks' own ways to choose a size."""
HEADS = {**ultralytics.HEADS, **transformers.HEADS}


def matching_rules(like: str, method: str, coords: str | None, antialias: bool | None) -> list[Rule]:
    """The rules that these arguments name, the default first. Raises if there is none for any dtype."""
    for name, value, known in (
        ("like", like, [rule.like for rule in RULES]),
        ("coords", COORDS[0] if coords is None else coords, COORDS),
        ("method", method, [each for rule in RULES for each in (rule.method, rule.alias) if each]),
    ):
        if value not in known:
            listed = _listed(rule.method for rule in RULES) if name == "method" else _listed(known)
            raise ArgumentError(
                f"{option(name)} must be one of {listed}, not {value!r}{suggestion(value, known)}"
            )
    family = [rule for rule in RULES if rule.like == like]
    named = [rule for rule in family if method in (rule.method, rule.alias)]
    if antialias is None and named and (reason := named[0].needs_antialias):
        raise ArgumentError(
            f"{like} {method} needs {option('antialias', True)} or {option('antialias', False)}: {reason}; "
            f"{like} has {_describe(family)}"
        )
    found = [rule for rule in named if coords in (None, rule.coords) and antialias in (None, rule.antialias)]
    if not found:
        given = {"method": method, "coords": coords, "antialias": antialias}
        wanted = " ".join(option(name, value) for name, value in given.items() if value is not None)
        others = _listed(rule.like for rule in RULES if rule.method == method and rule.like != like)
        elsewhere = f"; {method} exists in {others}: see {option('like')}" if others else ""
        raise ArgumentError(f"{like} has no rule for {wanted}; it has {_describe(family)}{elsewhere}")
    return found


@functools.lru_cache(256)
def rule_for(
    like: str, method: str, coords: str | None, antialias: bool | None, dtype: np.dtype[Any]
) -> Rule | None:
    """The dtype chooses among rules for one framework call. It never changes `coords` or `antialias`."""
    rules = matching_rules(like, method, coords, antialias)
    default = rules[0].coords, rules[0].antialias
    return next(
        (each for each in rules if (each.coords, each.antialias) == default and each.takes(dtype)), None
    )


def find_rule(
    like: str, method: str, coords: str | None, antialias: bool | None, dtype: np.dtype[Any]
) -> Rule:
    if (rule := rule_for(like, method, coords, antialias, dtype)) is None:
        takes_floats = rule_for(like, method, coords, antialias, np.dtype(np.float32))
        remedy = f"; {option('dtype', 'float32')} converts first" if takes_floats else ""
        usable = _describe([each for each in RULES if each.like == like and each.takes(dtype)])
        raise ArgumentError(
            f"{like} {method} does not take {dtype.name}{remedy}; for {dtype.name}, {like} has {usable}"
        )
    return rule


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _describe(rules: list[Rule]) -> str:
    def variants(method: str) -> str:
        return _listed(
            rule.coords + " antialiased" * rule.antialias for rule in rules if rule.method == method
        )

    return _listed(f"{rule.method} ({variants(rule.method)})" for rule in rules)
