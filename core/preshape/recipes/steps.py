"""The steps of a picture recipe. Sizes are (height, width), and one number stands for a square."""

import itertools
import math
import re
import reprlib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from preshape.errors import ArgumentError, LimitError, option
from preshape.frameworks import rules
from preshape.frameworks.rows import Limits
from preshape.frameworks.transformers_grids import GRID_RULES, Cropping, GridLimits, Sheet
from preshape.ops.arguments import choice, dtype_name, optional_count, switch, whole_number, whole_pair
from preshape.ops.resizing import whole_size
from preshape.plans.cutting import Window
from preshape.plans.geometry import (
    ANCHORS,
    CROP_ROUNDINGS,
    FITS,
    ROUNDINGS,
    Geometry,
    Size,
    fitted_size,
    round_up,
    scaled_size,
)
from preshape.plans.layouts import LAYOUTS
from preshape.plans.mirror import MODES
from preshape.plans.scaling import ARITHMETICS
from preshape.recipes.step import Step, argument_name, finite_number, one_or_many, per_channel

COLORS = ("rgb", "bgr", "gray")
PATCH_KEYS = (
    "spatial_shapes",
    "image_grid_thw",
    "image_merge_sizes",
    "image_position_ids",
    "num_soft_tokens_per_image",
)
GRID_KEYS = ("rows", "cols", "image_rows", "image_cols", "aspect_ratio_ids")
SINGLE_CROP_KEYS = ("pixel_mask", "reshaped_input_sizes")
BATCH_KEYS = (
    *("original_sizes", "image_sizes", "pixel_attention_mask", "aspect_ratio_mask"),
    *("batch_num_images", "num_crops", "num_patches", "num_tiles"),
    *(*SINGLE_CROP_KEYS, *PATCH_KEYS, *GRID_KEYS),
)
MOST_CROPS, MOST_REPEATS = 4096, 1024
_PERCENT = re.compile(r"(\d{1,12}\.?\d{0,20}|\.\d{1,20})\s*%")


@dataclass(frozen=True, repr=False)
class Read(Step):
    """Read the source. By default a picture is upright, in its own colours.

    like: the framework whose reader to follow.
    color: convert to "rgb", "bgr" or "gray", and drop alpha.
    orient: whether to turn a picture by its EXIF tag, where the framework would choose otherwise.
    blend: lay a transparent image or array in memory on white, as some of transformers' processors do.
    fast_decode: decode a large JPEG at reduced size, which changes its values.
    max_pixels: the limit on pixels in and out, in place of the default.
    accept_damaged: read a file of which the decoder has to invent a part.
    layout: an array's, "hwc" or "chw". Without it channels are last, and (3, 480, 640) is refused.
    """

    like: str | None = None
    _: KW_ONLY
    color: str | None = None
    orient: bool | None = None
    blend: bool = False
    fast_decode: bool = False
    max_pixels: int | None = None
    accept_damaged: bool = False
    layout: str | None = None

    def __post_init__(self) -> None:
        self._check(choice, "layout", choices=LAYOUTS)
        self._check(choice, "like", choices=[name for name in rules.READERS if name])
        self._check(choice, "color", choices=COLORS)
        self._check(switch, "orient", "blend", "fast_decode", "accept_damaged")
        self._check(whole_number, "max_pixels", least=1)


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """Resize, with the same bits as the framework you name.

    size: (height, width), a square's side, a pair with None for the side that follows, or "50%".
    fit: "stretch", "inside" or "outside"; or the name of a model family's own way to choose a size.
    max_size, pixels, frames: what such a way may need: the longest side, or the fewest and the most pixels in
        so many copies of the picture.
    multiple_of: last, round both sides up to a multiple of this.
    method: by default "area", but "nearest" for a palette or bool. What looks like a mask needs one.
    rounding, enlarge, like, coords, antialias, dtype: as for `preshape.resize`.
    premultiply: whether colour is weighted by alpha. By default, as the reader's framework does.
    cast_back: after `dtype="float32"`, return to the source's integers: by "round", or by "truncate" as
        `astype` and `tf.cast` do. Both clamp.
    """

    size: Any = None
    _: KW_ONLY
    fit: str = "stretch"
    rounding: str = "nearest"
    enlarge: bool = True
    max_size: int | None = None
    pixels: tuple[int, int] | None = None
    frames: int = 1
    multiple_of: int = 1
    method: str | None = None
    like: str = "tf"
    coords: str | None = None
    antialias: bool | None = None
    premultiply: bool | None = None
    dtype: str | None = None
    cast_back: str | None = None

    def __post_init__(self) -> None:
        choice(self.fit, "fit", (*FITS, *rules.FITS))
        choice(self.rounding, "rounding", ROUNDINGS)
        self._store(size=self._checked_size())
        self._check(switch, "enlarge", "antialias", "premultiply")
        self._check(whole_number, "max_size", "frames", "multiple_of", least=1)
        self._check(_range, "pixels")
        needs = rules.FITS[self.fit].needs if self.fit in rules.FITS else ("size",)
        for name in ("size", "max_size", "pixels"):
            if (getattr(self, name) is None) == (name in needs):
                raise ArgumentError(
                    f"{option('fit', self.fit)} {'needs' if name in needs else 'takes no'} {option(name)}"
                )
        rules.matching_rules(*self.rule_name)
        if self.dtype is not None:
            self._check(dtype_name, "dtype", choices=("float32",))
            rules.find_rule(*self.rule_name, np.dtype(self.dtype))
        self._check(choice, "cast_back", choices=("round", "truncate"))
        if self.cast_back and self.dtype is None:
            raise ArgumentError(f"{option('cast_back')} needs {option('dtype', 'float32')}")

    @property
    def rule_name(self) -> tuple[str, str, str | None, bool | None]:
        return self.like, "area" if self.method is None else self.method, self.coords, self.antialias

    @property
    def averages(self) -> bool:
        return not (self.method or "area").startswith("nearest")

    def place(self, geometry: Geometry) -> Geometry:
        source = geometry.output
        sides = (self.size, self.size) if isinstance(self.size, int) else self.size
        if isinstance(sides, str):
            size = scaled_size(source, *_fraction(sides).as_integer_ratio(), self.rounding)
        elif self.fit in FITS:
            size = fitted_size(source, sides, self.fit, self.rounding)
        else:
            pixels = self.pixels or (0, 0)
            limits = Limits(sides or source, self.max_size or 0, self.multiple_of, pixels, self.frames)
            size = rules.FITS[self.fit].choose(source, limits)
        if 0 in size:
            raise ArgumentError(
                f"a picture of {source[1]}x{source[0]} is too thin or too small for this model"
            )
        if not self.enlarge:
            size = min(size[0], source[0]), min(size[1], source[1])
        return Geometry.of(round_up(size, self.multiple_of))

    def _checked_size(self) -> Any:
        size = self.size
        if size is None:
            return None
        if isinstance(size, str):
            if not (_PERCENT.fullmatch(size) and _fraction(size)):
                raise ArgumentError(
                    f"{option('size')} must be numbers, or a percentage above 0, not {reprlib.repr(size)}"
                )
        elif isinstance(size, list | tuple) and len(size) == 2 and size.count(None) == 1:
            size = tuple(optional_count(side, "size") for side in size)
        else:
            return _short(whole_size(size, "size"))
        if self.fit != "stretch":
            raise ArgumentError(f"{option('size')} {size} keeps the aspect, so it takes no {option('fit')}")
        return size


@dataclass(frozen=True, repr=False)
class Crop(Step):
    """Cut out a part of the picture.

    size: (height, width), a square's side, or "square" for the largest.
    rounding: of the centre's offset: half to "even", as torchvision does, or "down", as transformers does.
        "floor" is "down", but gives an odd pixel of `fill` to the top and the left.
    anchor: "center" or "top-left".
    fill: what to centre a picture on that is too small. Without it, that is an error.
    """

    size: Any
    _: KW_ONLY
    rounding: str = "even"
    anchor: str = "center"
    fill: Any = None

    def __post_init__(self) -> None:
        choice(self.rounding, "rounding", (*CROP_ROUNDINGS, "floor"))
        choice(self.anchor, "anchor", ANCHORS)
        if not (isinstance(self.size, str) and self.size == "square"):
            self._store(size=_short(whole_size(self.size, "size")))
        self._store(fill=_fill(self.fill))

    def place(self, geometry: Geometry) -> Geometry:
        size = whole_size(min(geometry.output) if self.size == "square" else self.size, "size")
        return geometry.cropped(size, self.rounding, self.anchor, self.fill is not None)


@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Add a border.

    size: the (height, width) to reach, a square's side, or "square".
    multiple_of: round both sides up to a multiple of this.
    fill: a value, one for each channel, "reflect" or "symmetric". Before `Normalize` it is scaled with the
        picture, and after it it is not. The default is 0, or a TIFF's no-data value.
    anchor: where the picture lies: "center" or "top-left".
    """

    size: Any = None
    _: KW_ONLY
    multiple_of: int = 1
    fill: Any = None
    anchor: str = "center"

    def __post_init__(self) -> None:
        choice(self.anchor, "anchor", ANCHORS)
        if not (self.size is None or (isinstance(self.size, str) and self.size == "square")):
            self._store(size=_short(whole_size(self.size, "size")))
        self._store(multiple_of=whole_number(self.multiple_of, "multiple_of", 1), fill=_fill(self.fill))

    def place(self, geometry: Geometry) -> Geometry:
        size = max(geometry.output) if self.size == "square" else self.size or geometry.output
        return geometry.padded(round_up(whole_size(size, "size"), self.multiple_of), self.anchor)


@dataclass(frozen=True, repr=False)
class MultiCrop(Step):
    """Choose a grid for the picture, resize it to that, and cut it into crops, each for the later steps.

    size: a crop's (height, width), or a square's side.
    grid: the name of a model family's rule. Each needs some of the next six.
    counts: the fewest and the most crops in a grid.
    sizes: those that a grid may have.
    pixels, multiple_of: for a thumbnail that keeps its aspect.
    min_size, threshold: these decide whether a picture is cut at all.
    thumbnail: whether to add one of the whole picture; or its size, if that is not `size`.
    pad: add crops of zeros, up to the most.
    method, like, antialias: as for `Resize`.
    """

    size: Any = None
    _: KW_ONLY
    grid: str
    counts: tuple[int, int] | None = None
    sizes: Any = None
    pixels: tuple[int, int] | None = None
    multiple_of: int | None = None
    min_size: int | None = None
    threshold: float | None = None
    thumbnail: Any = True
    pad: bool = False
    method: str | None = None
    like: str = "tf"
    antialias: bool | None = None

    def __post_init__(self) -> None:
        needs = GRID_RULES[choice(self.grid, "grid", GRID_RULES)].needs
        for name in GridLimits._fields:
            if name != "thumbnail" and (getattr(self, name) is None) == (name in needs):
                raise ArgumentError(
                    f"{option('grid', self.grid)} {'needs' if name in needs else 'takes no'} {option(name)}"
                )
        if not (self.sizes is None or (isinstance(self.sizes, list | tuple) and self.sizes)):
            raise ArgumentError(f"{option('sizes')} must be a list of sizes, not {reprlib.repr(self.sizes)}")
        self._check(_range, "counts", "pixels")
        self._check(whole_number, "multiple_of", "min_size", least=1)
        self._check(finite_number, "threshold")
        self._check(switch, "pad")
        if not isinstance(self.thumbnail, bool):
            self._check(whole_size, "thumbnail")
        self._store(
            size=None if self.size is None else _short(whole_size(self.size, "size")),
            sizes=self.sizes and tuple(whole_size(size, "sizes") for size in self.sizes),
            antialias=self.resize(1).antialias,
        )
        if self.pad and not self.counts:
            raise ArgumentError(f"{option('pad')} needs {option('counts')}")
        if self.counts and self.grid != "gemma3" and self.counts[0] > self.counts[1]:
            raise ArgumentError(f"{option('counts')} is {self.counts}, and its fewest is above its most")
        if self.counts:
            _require_few(self.counts[1], MOST_CROPS, "the most crops")

    def resize(self, size: int | Size) -> Resize:
        return Resize(size, method=self.method, like=self.like, antialias=self.antialias)

    def cropping(self, source: Size) -> Cropping:
        size = whole_size(self.size or source, "size")
        limits = GridLimits(
            size,
            self.counts or (1, 1),
            self.sizes or (),
            size if self.thumbnail is True else self.thumbnail or None,
            self.pixels or (0, 0),
            self.multiple_of or 1,
            self.min_size or 1,
            self.threshold or 0,
        )
        cropping = GRID_RULES[self.grid].choose(source, limits)
        _require_few(max(math.prod(sheet.grid) for sheet in cropping.sheets), MOST_CROPS, "the grid's crops")
        return cropping

    def steps_for(self, sheet: Sheet, source: Size) -> "list[Resize | Pad]":
        resize = [self.resize(sheet.resized)] if sheet.resized != source else []
        return [*resize, *([Pad(sheet.size, anchor=sheet.anchor)] if sheet.size != sheet.resized else [])]

    @staticmethod
    def windows(sheet: Sheet) -> Iterator[Window]:
        """Row by row. Those at the far edges may be smaller."""
        (height, width), (down, across) = sheet.size, sheet.crop
        for top, left in itertools.product(range(0, height, down), range(0, width, across)):
            yield Window(top, left, min(down, height - top), min(across, width - left))


@dataclass(frozen=True, repr=False)
class Normalize(Step):
    """Compute `(x * factor - mean) / std` in float32: by default, torchvision's `ToTensor` and `Normalize`.

    mean, std: a value, or one for each channel.
    factor: unless it is 1, the source must have 8 bits.
    arithmetic: how a framework rounds it: "divide" (by `1 / factor`), "multiply", "multiply64" (in float64),
        "float64" (all of it, as NumPy code does, and rounded at the end), or "fused", which is
        `(x - mean / factor) / (std / factor)`.
    """

    mean: Any = 0.0
    std: Any = 1.0
    _: KW_ONLY
    factor: float = 1 / 255
    arithmetic: str = "divide"

    def __post_init__(self) -> None:
        choice(self.arithmetic, "arithmetic", ARITHMETICS)
        for name in ("mean", "std"):
            values = tuple(finite_number(each, name) for each in per_channel(getattr(self, name), name))
            self._store(**{name: one_or_many(values)})
        self._check(finite_number, "factor")
        for name in ("std", "factor"):
            if np.abs(getattr(self, name)).min() < np.finfo(np.float32).tiny:
                raise ArgumentError(f"{option(name)} cannot be 0")


@dataclass(frozen=True, repr=False)
class Layout(Step):
    """Choose the order of the result's axes, and how its values are stored.

    order: "chw" or "hwc".
    dtype: "float32" or "float16".
    squeeze: give a grey picture no axis for its one channel.
    """

    order: str
    _: KW_ONLY
    dtype: str | None = None
    squeeze: bool = False

    def __post_init__(self) -> None:
        choice(self.order, "order", LAYOUTS)
        self._check(dtype_name, "dtype", choices=("float32", "float16"))
        self._check(switch, "squeeze")


@dataclass(frozen=True, repr=False)
class Patches(Step):
    """Cut the picture into squares, and give each as a row, its values in the order of `Layout`.

    size: a patch's side.
    merge: patches go row by row, in groups of `merge` by `merge`.
    repeat: how often each channel of a patch is given, as video models take a still.
    count: add rows of zeros, up to this number.
    flat: with False, a patch keeps its three axes.
    pool: `pool` by `pool` patches count as a token, in `num_soft_tokens_per_image`.
    """

    size: int
    _: KW_ONLY
    merge: int = 1
    repeat: int = 1
    count: int | None = None
    flat: bool = True
    pool: int = 1

    def __post_init__(self) -> None:
        self._check(whole_number, "size", "merge", "repeat", "pool", "count", least=1)
        self._check(switch, "flat")
        _require_few(self.repeat, MOST_REPEATS, "the copies of a patch")


@dataclass(frozen=True, repr=False)
class Collate(Step):
    """How `Recipe.batch` joins pictures.

    keys: what it gives beside the main array, under transformers' names.
    pad: smaller pictures get zeros at the bottom and the right, up to the largest of the batch.
    nesting: with 0, crops, and patches with no `count`, follow each other along the first axis. With 1 each
        source has a row of its own, as long as the longest. 2 adds an axis for a sample's one picture.
    name: the main array's key.
    """

    keys: tuple[str, ...] = ()
    _: KW_ONLY
    pad: bool = False
    nesting: int = 0
    name: str = "pixel_values"

    def __post_init__(self) -> None:
        self._store(nesting=whole_number(self.nesting, "nesting", 0), name=argument_name(self.name, "name"))
        if self.nesting > 2:
            raise ArgumentError(f"{option('nesting')} must be 0, 1 or 2, not {self.nesting}")
        keys = self.keys if isinstance(self.keys, list | tuple) else [self.keys]
        self._store(keys=tuple(choice(key, "keys", BATCH_KEYS) for key in keys), pad=switch(self.pad, "pad"))


def _range(value: Any, name: str) -> tuple[int, int]:
    return whole_pair(value, name, 1, "(fewest, most)")


def _require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise LimitError(f"{what} are {count:,}, and the limit is {most:,}")


def _short(size: Size) -> int | Size:
    return size[0] if size[0] == size[1] else size


def _fraction(percentage: str) -> Fraction:
    return Fraction(percentage.rstrip("%").strip()) / 100


def _fill(fill: Any) -> Any:
    if fill is None:
        return None
    if isinstance(fill, str):
        return choice(fill, "fill", MODES)
    values = per_channel(fill, "fill")
    if not all(isinstance(each, int | float) for each in values):
        raise ArgumentError(
            f"{option('fill')} must be a number, or one for each channel, not {reprlib.repr(fill)}"
        )
    return one_or_many(values)
