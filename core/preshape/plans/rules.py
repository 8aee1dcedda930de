"""Every resize that preshape reproduces. What is not listed here is refused, never approximated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from preshape.errors import ArgumentError
from preshape.plans import opencv, pillow, tensorflow, torch
from preshape.plans.tables import Picks, Request, Resampling

_BYTES = ("uint8",)
_FLOATS = ("float32", "float64")
_PILLOW_TYPES = ("uint8", "float32")
_NUMBERS = (*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")), "float16", *_FLOATS)


@dataclass(frozen=True, eq=False)
class Rule:
    like: str
    method: str
    coords: str
    antialias: bool
    dtypes: tuple[str, ...] | None
    """The names of the dtypes it takes; None for any."""
    plan: Callable[[Request], Picks | Resampling]
    call: str
    """The framework call that it stands for."""

    def takes(self, dtype: np.dtype[Any]) -> bool:
        return self.dtypes is None or dtype.name in self.dtypes


def _tf_raw(op: str, coords: str) -> str:
    return f"tf.raw_ops.Resize{op}(images=x, size=(h, w), align_corners={coords == 'align-corners'})"


def _torch(mode: str, more: str = "") -> str:
    return f'torch.nn.functional.interpolate(x, (h, w), mode="{mode}"{more})'


def _cv2(flag: str) -> str:
    return f"cv2.resize(x, (w, h), interpolation=cv2.INTER_{flag})"


def _pil(flag: str) -> str:
    return f"image.resize((w, h), PIL.Image.{flag})"


_HALF, _CORNERS, _ASYMMETRIC = COORDS = ("half-pixel", "align-corners", "asymmetric")
_ANTIALIAS = ", antialias=True"

# Of a framework's rules for one method, the first has its default coords.
RULES = (
    *(
        Rule("tf", method, coords, False, dtypes, plan, call)
        for method, op, dtypes, plan in (
            ("area", "Area", _NUMBERS, tensorflow.area),
            ("nearest", "NearestNeighbor", None, tensorflow.nearest),
            ("bilinear", "Bilinear", _NUMBERS, tensorflow.bilinear),
        )
        for coords, call in (
            (_HALF, f'tf.image.resize(x, (h, w), method="{method}")'),
            (_CORNERS, _tf_raw(op, _CORNERS)),
            (_ASYMMETRIC, _tf_raw(op, _ASYMMETRIC)),
        )
    ),
    Rule("torch", "nearest", _ASYMMETRIC, False, None, torch.nearest, _torch("nearest")),
    Rule("torch", "nearest", _HALF, False, None, torch.nearest, _torch("nearest-exact")),
    Rule("torch", "area", _HALF, False, _FLOATS, torch.area, _torch("area")),
    Rule("torch", "bilinear", _HALF, False, _BYTES + _FLOATS, torch.bilinear, _torch("bilinear")),
    Rule(
        "torch",
        "bilinear",
        _CORNERS,
        False,
        _FLOATS,
        torch.bilinear,
        _torch("bilinear", ", align_corners=True"),
    ),
    *(
        Rule(
            "torch",
            method,
            _HALF,
            True,
            dtypes,
            partial(torch.antialiased, method),
            _torch(method, _ANTIALIAS),
        )
        for method, dtypes in (("bilinear", _BYTES + _FLOATS), ("bicubic", _BYTES))
    ),
    Rule("opencv", "nearest", _ASYMMETRIC, False, None, opencv.nearest, _cv2("NEAREST")),
    Rule("opencv", "area", _HALF, False, _BYTES, opencv.area, _cv2("AREA")),
    Rule("opencv", "bilinear", _HALF, False, _BYTES, opencv.bilinear, _cv2("LINEAR")),
    Rule("pillow", "nearest", _HALF, False, None, pillow.nearest, _pil("NEAREST")),
    *(
        Rule("pillow", method, _HALF, True, _PILLOW_TYPES, partial(pillow.convolve, method), _pil(flag))
        for method, flag in (
            ("area", "BOX"),
            ("bilinear", "BILINEAR"),
            ("bicubic", "BICUBIC"),
            ("lanczos", "LANCZOS"),
        )
    ),
)


def matching_rules(like: str, method: str, coords: str | None, antialias: bool | None) -> list[Rule]:
    """The rules that these arguments name, the default first. Raises if there is none for any dtype."""
    family = [rule for rule in RULES if rule.like == like]
    if not family:
        raise ArgumentError(f"`like` must be one of {_listed(rule.like for rule in RULES)}, not {like!r}")
    if coords not in (None, *COORDS):
        raise ArgumentError(f"`coords` must be one of {_listed(COORDS)}, not {coords!r}")
    if method == "nearest-exact" and like == "torch" and coords in (None, _HALF):
        method, coords = "nearest", _HALF
    if antialias is None and like == "torch" and method in ("bilinear", "bicubic"):
        raise ArgumentError(
            f"torch {method} needs `antialias=True` or `antialias=False`: torchvision's Resize antialiases "
            f"by default and interpolate does not; torch has {_describe(family)}"
        )
    found = [
        rule
        for rule in family
        if rule.method == method and coords in (None, rule.coords) and antialias in (None, rule.antialias)
    ]
    if not found:
        given = {"method": method, "coords": coords, "antialias": antialias}
        wanted = " ".join(_keyword(name, value) for name, value in given.items() if value is not None)
        others = _listed(rule.like for rule in RULES if rule.method == method and rule.like != like)
        elsewhere = f"; {method} exists in {others}: see `like`" if others else ""
        raise ArgumentError(f"{like} has no rule for {wanted}; it has {_describe(family)}{elsewhere}")
    return found


def find_rule(
    like: str, method: str, coords: str | None, antialias: bool | None, dtype: np.dtype[Any]
) -> Rule:
    rule = matching_rules(like, method, coords, antialias)[0]
    if not rule.takes(dtype):
        remedy = '; `dtype="float32"` converts first' if rule.takes(np.dtype(np.float32)) else ""
        usable = _describe([each for each in RULES if each.like == like and each.takes(dtype)])
        raise ArgumentError(
            f"{like} {method} does not take {dtype.name}{remedy}; for {dtype.name}, {like} has {usable}"
        )
    return rule


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _keyword(name: str, value: object) -> str:
    return f'`{name}="{value}"`' if isinstance(value, str) else f"`{name}={value}`"


def _describe(rules: list[Rule]) -> str:
    def variants(method: str) -> str:
        return _listed(
            rule.coords + " antialiased" * rule.antialias for rule in rules if rule.method == method
        )

    return _listed(f"{rule.method} ({variants(rule.method)})" for rule in rules)
