"""From steps and a source's size to operations. Neighbouring steps are fused where they can be.

A stage is a resize, crops, one border and scalings. On bytes all of that is one `Composing`: a scaling is a
table of 256 values a channel, and a border that comes before it is filled with the table's value. For crops
and patches the table is a `Cutting` of its own, after the bytes are resized.
"""

import contextlib
import dataclasses
import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import Backend
from preshape.errors import ArgumentError, option
from preshape.frameworks.rules import find_rule
from preshape.io.picture import DEFAULT_MAX_PIXELS, require_pixels
from preshape.ops.resizing import apply_resize, fill_values, plan_resize, require_room
from preshape.plans.composition import Canvas, Placement, Scaling
from preshape.plans.cutting import Cutting, Patching
from preshape.plans.geometry import Geometry, Size
from preshape.plans.resizing import Border, ResizePlan, as_filter, needed_part, plan_border
from preshape.plans.scaling import plan_scaling, scaled
from preshape.plans.tables import Resampling, Selection
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.step import per_channel
from preshape.recipes.steps import Crop, Normalize, Pad, Resize

_BYTE, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


class Form(NamedTuple):
    """All that a plan depends on, of a source."""

    size: Size
    stored_size: Size
    """Less than `size` where a JPEG was decoded small."""
    channels: int
    dtype: np.dtype[Any]
    is_indexed: bool = False
    is_weighted: bool = False
    """Whether colour is weighted by alpha."""
    no_data: str | None = None
    """The value that stands for none, as text, since NaN is not equal to itself."""
    skips_no_data: bool = False
    by_nearest: bool = False
    """Whether the framework forces that method on this source."""


class Filtering(NamedTuple):
    """A resize or a crop, and a border, on any dtype."""

    resize: Resize | None
    source: Size
    geometry: Geometry
    edge: str
    plan: ResizePlan
    is_weighted: bool
    border: Border | None
    fill: NDArray[Any] | None
    no_data: Any = None
    """The value that is left out of averages."""

    def resized(self, values: NDArray[Any], dtype: np.dtype[Any], backend: Backend) -> NDArray[Any]:
        """Other values through the same resize, into another dtype, with no border."""
        assert self.resize
        rule, where = find_rule(*self.resize.rule_name, dtype), (self.source, self.geometry, self.edge)
        tables = plan_resize(rule, *where, values.shape[3], values.dtype, dtype)
        return np.asarray(apply_resize(values, tables, backend))


class Composing(NamedTuple):
    placement: Placement
    canvas: Canvas


class Storing(NamedTuple):
    dtype: np.dtype[Any]
    channels_first: bool
    truncates: bool = False


class Reordering(NamedTuple):
    channels: Selection


Operation = Filtering | Composing | Cutting | Scaling | Storing | Reordering
Ending = Literal["compose", "cut", "continue"] | None
"""Bytes end in a `Composing` or a `Cutting`, which a batch can share; or other steps follow."""


@functools.lru_cache(512)
def plan(pipeline: Pipeline, form: Form, ending: Ending = None) -> tuple[Operation, ...]:
    planner = _Planner(pipeline, form)
    for step in (pipeline.by_nearest if form.by_nearest else pipeline).middle:
        if isinstance(step, Resize):
            planner.resize(step)
        elif isinstance(step, Normalize):
            planner.normalize(step)
        else:
            assert isinstance(step, Crop | Pad)
            planner.frame(step)
    planner.finish(ending)
    return tuple(planner.operations)


class _Planner:
    def __init__(self, pipeline: Pipeline, form: Form) -> None:
        self.operations: list[Operation] = []
        self._pipeline, self._form, self._dtype, self._is_scaled = pipeline, form, form.dtype, False
        self._order = tuple(range(form.channels))[:: -1 if pipeline.read.color == "bgr" else 1]
        self._no_data = None if form.no_data is None else form.dtype.type(form.no_data)
        self._largest = 0
        """The most pixels that an operation makes."""
        self._begin(form.size, form.stored_size)

    def _begin(self, size: Size, stored_size: Size) -> None:
        self._source, self._geometry = stored_size, Geometry.of(size)
        self._resize: Resize | None = None
        self._scalings: tuple[Normalize, ...] = ()
        self._edge = "constant"
        self._fill: NDArray[Any] | None = None

    def resize(self, step: Resize) -> None:
        if step.method is None and (self._form.is_indexed or (self._filtered.kind == "b" and not step.dtype)):
            step = dataclasses.replace(step, method="nearest", antialias=None)
        geometry = step.place(self._geometry)
        if geometry.output == self._geometry.output and self._changes_nothing(step, geometry):
            return  # as Donut's second resize does, for most pictures
        self._flush()
        self._resize, self._geometry = step, geometry

    def _changes_nothing(self, step: Resize, geometry: Geometry) -> bool:
        """Of a resize to the same size. Only bytes are sure to pass through a filter's arithmetic whole."""
        is_reduced = not self._resize and self._source != self._geometry.resized
        if is_reduced or self._scalings or self._filtered != _BYTE or step.dtype:
            return False
        size, channels = geometry.output, self._form.channels
        require_room(size, geometry, (1, *size, channels), 1)
        rule = find_rule(*step.rule_name, _BYTE)
        return _is_identity(
            as_filter(plan_resize(rule, size, geometry, "constant", channels, _BYTE, _BYTE)[0])
        )

    def frame(self, step: Crop | Pad) -> None:
        """A crop or a border."""
        before, after = self._geometry, step.place(self._geometry)
        grows = after.output[0] > before.output[0] or after.output[1] > before.output[1]
        mirrors = isinstance(step.fill, str)
        if grows and (before.has_border or (mirrors and self._scalings)):
            self._flush()
            after = step.place(self._geometry)
        self._geometry = after
        if grows:
            self._edge = step.fill if mirrors else "constant"
            self._fill = None if mirrors else self._fill_of(step)
        elif self._fill is None and not (mirrors or before.has_border):
            # It shows nowhere, but pictures with and without a border can then share a batch's kernel.
            with contextlib.suppress(ArgumentError):
                self._fill = self._fill_of(step)

    def _fill_of(self, step: Crop | Pad) -> NDArray[Any]:
        default = 0 if self._no_data is None or self._is_scaled else self._no_data.item()
        dtype = _FLOAT32 if self._scalings else self._filtered
        return fill_values(default if step.fill is None else step.fill, self._form.channels, dtype)

    def normalize(self, step: Normalize) -> None:
        if self._form.dtype != _BYTE and step.factor != 1:
            raise ArgumentError(
                f"{option('mean')} and {option('std')} are for 8-bit pictures, and the full scale of "
                f"{self._form.dtype.name} is unknown"
            )
        if not self._can_compose:
            self._flush()
        scaling = _scaling(step, self._form.channels)
        if self._can_compose:
            self._scalings += (step,)
            self._fill = None if self._fill is None else scaled(self._fill, scaling)
        elif step.arithmetic.endswith("64") or self._dtype.kind == "c":
            raise ArgumentError(f"{option('arithmetic', step.arithmetic)} cannot scale {self._dtype.name}")
        else:
            self.operations.append(scaling)
            self._dtype = _FLOAT32
        self._is_scaled = True

    def finish(self, ending: Ending) -> None:
        layout, channels_first = self._pipeline.layout, self._pipeline.channels_first
        dtype = layout.dtype if layout else None
        if ending and not self._can_compose:
            self._flush()
        if ending == "continue":
            self._flush()
        elif ending == "cut" and self._can_compose and not (self._scalings and self._geometry.has_border):
            self._cut(channels_first, dtype)
        elif self._can_compose and (ending or channels_first or dtype or self._is_swapped):
            self._compose(channels_first, dtype)
        else:
            self._flush()
            if channels_first or dtype or not self.operations:  # the result is never the caller's own array
                self.operations.append(Storing(np.dtype(dtype or self._dtype), channels_first))
        # A source and a result have limits of their own.
        result = 0 if ending == "continue" else math.prod(self._source)
        if self._largest > max(math.prod(self._form.size), result):
            most = self._pipeline.read.max_pixels or DEFAULT_MAX_PIXELS
            require_pixels(self._largest, most, "the picture between two steps")

    @property
    def _filtered(self) -> np.dtype[Any]:
        return _FLOAT32 if self._resize and self._resize.dtype else self._dtype

    @property
    def _is_swapped(self) -> bool:
        return self._order[0] != 0

    @property
    def _averages_source(self) -> bool:
        """Whether this stage averages values that are still on the source's scale."""
        changes = self._resize and self._resize.averages and self._geometry.resized != self._source
        return bool(changes and (self._scalings or not self._is_scaled))

    @property
    def _is_weighted(self) -> bool:
        return self._form.is_weighted and self._averages_source

    @property
    def _skips_no_data(self) -> bool:
        return self._form.skips_no_data and self._averages_source

    @property
    def _can_compose(self) -> bool:
        is_plain = not (self._is_weighted or self._skips_no_data)
        return self._filtered == _BYTE and self._edge == "constant" and is_plain

    def _flush(self) -> None:
        if self._scalings:
            self._compose(False, None)
            return
        if self._is_swapped:
            self.operations.append(Reordering(Selection.of(np.array(self._order))))
            self._order = self._order[::-1]
        geometry = self._geometry
        if self._resize or geometry != Geometry.of(geometry.resized):
            tables, border = self._tables(self._filtered), plan_border(geometry, self._edge)
            self.operations.append(
                Filtering(
                    self._resize,
                    self._source,
                    geometry,
                    self._edge,
                    tables,
                    self._is_weighted,
                    border,
                    self._fill,
                    self._no_data if self._skips_no_data else None,
                )
            )
            if self._resize and self._resize.cast_back and self._dtype.kind in "iu":
                self.operations.append(Storing(self._dtype, False, self._resize.cast_back == "truncate"))
            else:
                self._dtype = self._filtered
            self._begin(geometry.output, geometry.output)

    def _compose(self, channels_first: bool, dtype: str | None) -> None:
        geometry, result = self._geometry, np.dtype(dtype or (_FLOAT32 if self._scalings else _BYTE))
        placement = Placement(as_filter(self._tables(result).tables), *geometry.corner)
        fill = (0,) if self._fill is None else tuple(self._fill.tolist())
        canvas = _canvas(geometry.output, self._order, self._scalings, fill, result, channels_first)
        self.operations.append(Composing(placement, canvas))
        self._dtype, self._order = result, tuple(sorted(self._order))
        self._begin(geometry.output, geometry.output)

    def _cut(self, channels_first: bool, dtype: str | None) -> None:
        scalings, self._scalings = self._scalings, ()
        self._flush()
        result, patching = np.dtype(dtype or (_FLOAT32 if scalings else _BYTE)), self._pipeline.patching
        self.operations.append(_cutting(scalings, self._form.channels, result, channels_first, patching))

    def _tables(self, result: np.dtype[Any]) -> ResizePlan:
        geometry, channels = self._geometry, self._form.channels
        self._largest = max(self._largest, math.prod(geometry.output))
        require_room(self._source, geometry, (1, *geometry.output, channels), result.itemsize)
        if self._resize is None:
            rows, columns = (
                Selection.run(start, stop - start) for start, stop in needed_part(geometry, self._edge)
            )
            return ResizePlan((None, rows, columns, None), self._dtype, self._dtype)
        rule = find_rule(*self._resize.rule_name, self._filtered)
        return plan_resize(rule, self._source, geometry, self._edge, channels, self._dtype, self._filtered)


def _is_identity(tables: Resampling) -> bool:
    """Whether each output takes only the input in its own place."""
    both = tables.x.taps, tables.y.taps
    return not any(taps.weights[taps.index != np.arange(len(taps.index))[:, None]].any() for taps in both)


@functools.lru_cache(32)
def _scaling(step: Normalize, channels: int) -> Scaling:
    def for_each_channel(name: str) -> tuple[float, ...]:
        if len(values := per_channel(getattr(step, name), name)) not in (1, channels):
            advice = f"add {option('color', 'rgb')}" if len(values) == 3 else "one for each channel"
            raise ArgumentError(
                f"{option(name)} has {len(values)} values and a pixel has {channels}; give one, or {advice}"
            )
        return values * math.ceil(channels / len(values))

    return plan_scaling(for_each_channel("mean"), for_each_channel("std"), step.factor, step.arithmetic)


@functools.lru_cache(512)
def _canvas(
    size: Size,
    order: tuple[int, ...],
    scalings: tuple[Normalize, ...],
    fill: tuple[float, ...],
    dtype: np.dtype[Any],
    channels_first: bool,
) -> Canvas:
    """Sources of every size share it, as backends know it by its identity."""
    fills = np.resize(np.array(fill, np.float32), len(order))
    require_in_range(fills, dtype)
    return Canvas(size, order, _table(scalings, len(order), dtype), fills.astype(dtype), channels_first)


@functools.lru_cache(32)
def _cutting(
    scalings: tuple[Normalize, ...],
    channels: int,
    dtype: np.dtype[Any],
    channels_first: bool,
    patching: Patching | None,
) -> Cutting:
    """All the crops of a batch share it."""
    return Cutting(_table(scalings, channels, dtype), channels_first, patching)


@functools.lru_cache(32)
def _table(scalings: tuple[Normalize, ...], channels: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    values = np.repeat(np.arange(256, dtype=np.float32)[:, None], channels, 1)
    for step in scalings:
        values = scaled(values, _scaling(step, channels))
    require_in_range(values, dtype)
    return values.T.astype(dtype, order="C")


def require_in_range(values: NDArray[Any], dtype: np.dtype[Any]) -> None:
    """Refuse what would become infinite in float16."""
    if dtype == np.float16 and values.dtype.kind in "iuf":
        with np.errstate(over="ignore"):
            if (np.isinf(values.astype(dtype)) > np.isinf(values)).any():
                raise ArgumentError(
                    f"has values beyond 65,504, which float16 cannot hold; give {option('dtype', 'float32')}"
                )
