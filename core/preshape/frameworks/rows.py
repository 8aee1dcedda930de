"""The kinds of row that a framework's file fills in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.plans.geometry import Size
from preshape.plans.tables import Picks, Request, Resampling

HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC = COORDS = ("half-pixel", "align-corners", "asymmetric")
BYTES = ("uint8",)
FLOATS = ("float32", "float64")


@dataclass(frozen=True, eq=False)
class Rule:
    """One way to resize. Of a framework's rules for a method, the first has its default `coords`."""

    like: str
    method: str
    coords: str
    antialias: bool
    dtypes: tuple[str, ...] | None
    """The names of the dtypes it takes; None for any."""
    plan: Callable[[Request], Picks | Resampling]
    call: str
    """The framework call that it stands for."""
    alias: str | None = None
    """The framework's own name for this method with these coords."""
    needs_antialias: str | None = None
    """Why `antialias` has no default, if it has none."""

    def takes(self, dtype: np.dtype[Any]) -> bool:
        return self.dtypes is None or dtype.name in self.dtypes


@dataclass(frozen=True)
class Reader:
    """What a framework does to a picture before it resizes it."""

    turns: bool = False
    """Whether a picture is turned upright by its EXIF tag."""
    always_turns: tuple[str, ...] = ()
    """The formats that are turned all the same."""
    never_turns: tuple[str, ...] = ()
    """The formats that are left, and the places of the tag (`OrientationTag`) that are not read."""
    turns_only_files: bool = False
    """Whether a PIL image is left as it is."""
    weights_alpha: bool = False
    weights_in_bytes: bool = True
    """Whether bytes that are weighted by alpha are rounded to bytes again before they are filtered."""
    averages_key: bool = False
    """Whether a value that stands for transparent is averaged like any other."""
    forces_nearest: bool = False
    """Whether a palette or 1-bit picture is resized by nearest, whatever method is asked for."""
    rounds_depth: tuple[tuple[str, str], ...] = ()
    """The (format, mode) pairs whose 16 bits are rounded to 8. The others keep their high byte."""
    cautions: Mapping[str, str] = field(default_factory=dict)
    """By mode, such as "cmyk" or "gray16": how our conversion differs from the framework's."""
    feeds_a_model: bool = False
    """Whether it takes only the first frame, and only as 8 bits."""
    clips_gray: bool = False
    """Whether 16-bit grey is clipped at 255 on the way to 8 bits."""
    converts_last: bool = False
    """Whether a picture is resized and cropped in its own mode, by Pillow, and only then made RGB."""
    blend: Callable[[NDArray[np.uint8]], NDArray[np.uint8]] | None = None
    """How an RGBA array is laid on white, if not as Pillow does it."""
    blends_keys: bool = False
    """Whether blending also reaches a file's one transparent colour, which outlives Pillow's `convert`."""

    def turns_by(self, source_format: str | None, tag: str) -> bool:
        ignored = source_format in self.never_turns or tag in self.never_turns
        return source_format in self.always_turns or (self.turns and not ignored)


class Limits(NamedTuple):
    """The settings of a `Resize` step that a framework's way of choosing a size may use."""

    size: Size
    max_size: int
    multiple_of: int
    pixels: tuple[int, int]
    """The fewest and the most."""
    frames: int = 1
    """How many copies of the picture `pixels` counts."""


class Fit(NamedTuple):
    """A framework's own way to choose a size. Its float64 roundings are part of it."""

    choose: Callable[[Size, Limits], Size]
    needs: tuple[str, ...] = ("size",)
    """The limits that must be given."""
