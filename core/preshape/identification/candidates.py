"""A guess at the whole preprocessing, and the steps that it stands for."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.errors import ArgumentError, PreshapeError, ignore
from preshape.frameworks.rows import Rule
from preshape.frameworks.rules import READERS, matching_rules
from preshape.identification.alignment import Fill
from preshape.identification.framings import FramedSource, Framing
from preshape.identification.scalings import Scaling, Spelling
from preshape.identification.views import Content, View
from preshape.io.picture import Picture
from preshape.plans.geometry import CROP_ROUNDINGS
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.running import run_to_array
from preshape.recipes.step import Step, one_or_many
from preshape.recipes.steps import Crop, Layout, Pad, Read, Resize

_NEARLY_WHOLE = 0.2


class GeometryCandidate(NamedTuple):
    """A geometry on which all filters are tried."""

    view: View
    placement: FramedSource
    framing: Framing
    fill: Fill
    """On the target's scale."""
    misalignment: float
    max_pixels: int | None


@dataclass(frozen=True)
class Candidate:
    geometry: GeometryCandidate
    rule: Rule
    dtype: str | None = None
    cast_back: str | None = None
    premultiply: bool | None = None
    swapped: bool = False
    scaling: Scaling = field(default_factory=Scaling)
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def in_floats(self) -> bool:
        """Whether the filter's result is left unrounded."""
        return bool(self.dtype and not self.cast_back) or self.geometry.view.converted.dtype.kind in "fc"

    @property
    def orient(self) -> bool | None:
        """None where the framework's reader does as the view did."""
        source, turned = self.geometry.view.source, self.geometry.view.orient
        if not isinstance(source, Picture):
            return None
        tag = source.frames[0].metadata.orientation_tag
        return None if turned == READERS[self.rule.like].turns_by(source.format, tag) else turned

    @property
    def is_rgb(self) -> bool:
        """Whether a recipe can name its colours, so that it also serves a folder's grey pictures."""
        view = self.geometry.view
        is_colour = not isinstance(view.source, Picture) or view.color or view.source.frames[0].mode == "rgb"
        return (
            bool(is_colour)
            and view.converted.shape[2] == 3
            and view.converted.dtype in (np.uint8, np.float32)
        )

    @property
    def hides_crop_rounding(self) -> bool:
        """Whether a centred crop lands in the same place under either rounding."""
        return _hides_crop_rounding(self.geometry.framing, self.geometry.view.size)

    @property
    def _may_be_torchvision(self) -> bool:
        """Only it rounds a crop's offset to even. transformers is told from it by its scaling."""
        is_transformers = any(step.arithmetic in ("fused", "multiply64") for step in self.spelling.late)
        return self.rule.like in ("torch", "pillow") and not is_transformers

    def fill(self) -> tuple[Any, bool]:
        """The border's fill as a step takes it, and whether it comes after the scaling."""
        if isinstance(fill := self.geometry.fill, str):
            return fill, False
        levels = self.scaling.undo(np.array(fill))
        whole = np.rint(levels)
        is_level = ((np.abs(levels - whole) < _NEARLY_WHOLE) & (whole >= 0) & (whole <= 255)).all()
        is_late = bool(self.scaling.name) and not (is_level and (any(fill) or not whole.any()))
        if is_late and not self.geometry.framing.before:
            return _plain(fill), True
        is_whole = self.scaling.name or not self.in_floats
        return _plain((whole if is_whole else levels).tolist()), False

    def steps(self, framing: Framing) -> list[Step]:
        (fill, is_late), (early, late) = self.fill(), self.spelling
        before, after = (
            replace(step, fill=fill) if isinstance(step, Pad) else step
            for step in (framing.before, framing.after)
        )
        if isinstance(after, Crop) and self.hides_crop_rounding and not self._may_be_torchvision:
            after = replace(after, rounding="down")
        if early and isinstance(after, Pad) and not isinstance(self.geometry.fill, str):
            after, is_late = replace(after, fill=_plain(self.geometry.fill)), True
        ending = (*late, after) if is_late else (after, *late)
        steps = (self._read(), before, *early, self._resize(framing.resize), *ending, self._layout())
        return [step for step in steps if step]

    def probe_steps(self, size: tuple[int, int]) -> list[Step]:
        """For the middle of the picture alone, channels last."""
        resize, after, before = self.geometry.framing
        crops = (after if isinstance(after, Crop) else None, Crop(size, rounding="down"))
        steps = (
            self._read(),
            before,
            *self.spelling.early,
            self._resize(resize),
            *crops,
            *self.spelling.late,
        )
        return [step for step in steps if step]

    def _read(self) -> Read:
        color = ("bgr" if self.swapped else "rgb") if self.is_rgb else self.geometry.view.color
        return Read(self.rule.like, color=color, orient=self.orient, max_pixels=self.geometry.max_pixels)

    def _resize(self, sized: Resize) -> Resize | None:
        dtype = None if self.spelling.early else self.dtype
        if sized.size == "100%" and not self.dtype:
            return None
        return _with_rule(
            sized, self.rule, dtype=dtype, cast_back=self.cast_back, premultiply=self.premultiply
        )

    def _layout(self) -> Layout | None:
        view = self.geometry.view
        if isinstance(view.stored, Picture):
            return None
        is_float32 = (self.dtype and not self.cast_back) or self.scaling.name
        made, wanted = "float32" if is_float32 else view.converted.dtype.name, view.target.dtype.name
        dtype = wanted if wanted != made and wanted in ("float16", "float32") else None
        is_flat = view.stored.ndim == 2
        if dtype or (not is_flat and (view.layout == "chw" or view.target.shape[3] == 1)):
            return Layout("hwc" if is_flat else view.layout, dtype=dtype, squeeze=is_flat)
        return None


@functools.lru_cache(256)
def _with_rule(sized: Resize, rule: Rule, **settings: Any) -> Resize:
    return replace(sized, **settings, **rule_settings(rule))


@functools.lru_cache(16)
def _hides_crop_rounding(framing: Framing, size: tuple[int, int]) -> bool:
    if not isinstance(crop := framing.after, Crop) or crop.anchor != "center":
        return False
    either = (framing._replace(after=replace(crop, rounding=each)) for each in CROP_ROUNDINGS)
    return len({each.place(size) for each in either}) == 1


@functools.cache
def rule_settings(rule: Rule) -> dict[str, Any]:
    """The arguments that name a rule; None for those at the framework's default."""
    antialias: bool | None = rule.antialias
    with contextlib.suppress(ArgumentError):  # the framework has no default for antialias
        if matching_rules(rule.like, rule.method, None, None)[0].antialias == antialias:
            antialias = None
    is_default = matching_rules(rule.like, rule.method, None, antialias)[0].coords == rule.coords
    coords = None if is_default else rule.coords
    return {"like": rule.like, "method": rule.method, "coords": coords, "antialias": antialias}


def run(steps: Sequence[Step], source: Content) -> NDArray[Any] | None:
    """None where the steps cannot serve this source, as align-corners area cannot serve one pixel."""
    try:
        # Never cpu: each rule runs once, and would wait longer for its kernel to compile.
        return np.asarray(run_to_array(Pipeline(steps), source, load_backend("numpy"), ignore))
    except PreshapeError:
        return None


def _plain(values: Sequence[float]) -> Any:
    numbers = tuple(int(each) if math.isfinite(each) and each % 1 == 0 else each for each in values)
    return one_or_many(numbers[:1] if len(set(numbers)) == 1 else numbers)
