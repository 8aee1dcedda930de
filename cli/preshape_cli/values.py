"""Sizes and values as people type them. They type the width first, and get the height first."""

import re
from typing import Literal

from preshape import PreshapeError

_SIDES = re.compile(r"(\d{1,12})?\s*([x\N{MULTIPLICATION SIGN}])?\s*(?(2)(\d{1,12})?)", re.IGNORECASE)
_PERCENT = re.compile(r"(\d{1,12}\.?\d{0,20}|\.\d{1,20})\s*%")
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh", "xxyy"]


def read_size(text: str) -> str | tuple[int | None, int | None]:
    """A percentage, or two sides, of which one may be left to follow from the other."""
    if (percent := _PERCENT.fullmatch(text.strip())) and float(percent[1]):
        return f"{percent[1]}%"
    if not any(sides := _read_sides(text)):
        raise PreshapeError(
            f"--size takes 640x480 (width by height), 224, 640x, x480 or 50%, all above 0; not {text!r}"
        )
    return sides


def read_box(text: str, name: str) -> tuple[int, int]:
    height, width = _read_sides(text)
    if not (height and width):
        raise PreshapeError(f"--{name} takes 640x480 (width by height) or 224, all above 0; not {text!r}")
    return height, width


def read_fill(text: str) -> str | tuple[float, ...]:
    if text in ("reflect", "symmetric"):
        return text
    try:
        return tuple(map(_number, text.split(",")))
    except ValueError:
        raise PreshapeError(
            f"--fill takes a number, one per channel (255,128,0), reflect or symmetric; not {text!r}"
        ) from None


def read_numbers(text: str | None, name: str) -> tuple[float, ...] | None:
    """Brackets are allowed, as these are often pasted from Python."""
    try:
        return None if text is None else tuple(map(float, text.strip(" []()").split(",")))
    except ValueError:
        raise PreshapeError(
            f"--{name} takes a number, or one per channel (0.5,0.5,0.5); not {text!r}"
        ) from None


def read_pad_value(text: str | None, flag: str = "pad-value") -> float | None:
    try:
        return None if text is None else _number(text)
    except ValueError:
        raise PreshapeError(f"--{flag} takes a number, not {text!r}") from None


def read_paddings(text: str) -> list[tuple[str, str]]:
    """The widths stay text, as they may be durations."""
    entries = [entry.split(":") for entry in text.split(",")]
    if any(len(sides) > 2 for sides in entries):
        raise PreshapeError(f"--pad takes before:after for each axis, as in 1:2,3:4, not {text!r}")
    return [(sides[0], sides[-1]) for sides in entries]


def read_axes(text: str) -> list[int]:
    if not all(re.fullmatch(r"-?[0-9]{1,9}", each.strip()) for each in text.split(",")):
        raise PreshapeError(f"--axes takes axis numbers, as in 0,1, not {text!r}")
    return list(map(int, text.split(",")))


def read_overlap(text: str) -> tuple[float, float]:
    """Pixels are integers, and parts of the side are floats."""
    amounts: list[float] = []
    for word in map(str.strip, re.split(r"[x\u00d7]", text.lower(), maxsplit=1)):
        if re.fullmatch(r"\d{1,10}", word):
            amounts.append(int(word))
        elif re.fullmatch(r"\d{1,2}(\.\d{1,20})?%|0?\.\d{1,20}", word):
            amounts.append(float(f"{word[:-1]}e-2" if word.endswith("%") else word))
        else:
            raise PreshapeError(f"--overlap must be pixels, as in 128, or a part below 100%, not {text!r}")
    return amounts[-1], amounts[0]


def read_keypoints(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\[?\s*([1-9]\d{0,5})\s*[xX,]\s*([23])\s*\]?", text)):
        raise PreshapeError(f"--keypoints must be like 17x3 or 12x2, as Ultralytics' kpt_shape, not {text!r}")
    return int(match[1]), int(match[2])


def _number(text: str) -> float:
    """An integer stays one, because float64 cannot hold every int64."""
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)


def _read_sides(text: str) -> tuple[int | None, int | None]:
    """Both are None unless every number given is above 0."""
    if not (match := _SIDES.fullmatch(text.strip())):
        return None, None
    width, height = (int(side) if side else None for side in (match[1], match[3] if match[2] else match[1]))
    return (None, None) if 0 in (width, height) else (height, width)
