"""Sizes and values as people type them. They type the width first, and get the height first."""

import re

from preshape.batch import ArgumentError, option

_SIDES = re.compile(r"(\d{1,12})?\s*([x\N{MULTIPLICATION SIGN}])?\s*(?(2)(\d{1,12})?)", re.IGNORECASE)
_PERCENT = re.compile(r"(\d{1,12}\.?\d{0,20}|\.\d{1,20})\s*%")


def read_size(text: str) -> str | tuple[int | None, int | None]:
    """A percentage, or two sides, of which one may be left to follow from the other."""
    if (percent := _PERCENT.fullmatch(text.strip())) and float(percent[1]):
        return f"{percent[1]}%"
    if not any(sides := _read_sides(text)):
        raise ArgumentError(
            f"{option('size')} takes 640x480 (width by height), 224, 640x, x480 or 50%, all above 0; "
            f"not {text!r}"
        )
    return sides


def read_box(text: str, name: str) -> tuple[int, int]:
    height, width = _read_sides(text)
    if not (height and width):
        raise ArgumentError(
            f"{option(name)} takes 640x480 (width by height) or 224, all above 0; not {text!r}"
        )
    return height, width


def read_fill(text: str) -> str | tuple[float, ...]:
    """An integer stays one, because float64 cannot hold every int64."""
    if text in ("reflect", "symmetric"):
        return text
    try:
        return tuple(
            int(each) if each.strip().lstrip("+-").isdigit() else float(each) for each in text.split(",")
        )
    except ValueError:
        raise ArgumentError(
            f"{option('fill')} takes a number, one per channel (255,128,0), reflect or symmetric; "
            f"not {text!r}"
        ) from None


def read_numbers(text: str | None, name: str, default: float) -> tuple[float, ...]:
    """Brackets are allowed, as these are often pasted from Python."""
    try:
        return (default,) if text is None else tuple(map(float, text.strip(" []()").split(",")))
    except ValueError:
        raise ArgumentError(
            f"{option(name)} takes a number, or one per channel (0.5,0.5,0.5); not {text!r}"
        ) from None


def _read_sides(text: str) -> tuple[int | None, int | None]:
    """Both are None unless every number given is above 0."""
    if not (match := _SIDES.fullmatch(text.strip())):
        return None, None
    width, height = (int(side) if side else None for side in (match[1], match[3] if match[2] else match[1]))
    return (None, None) if 0 in (width, height) else (height, width)
