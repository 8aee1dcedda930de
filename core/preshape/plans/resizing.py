"""A resize as tables: the rule's own for the part that is needed, and a mirrored border around it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from preshape.plans.geometry import Geometry, Span
from preshape.plans.mirror import extended
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Picks, Request, Resampling, Selection, make_taps

Selections = tuple[Selection | None, ...]
"""One per axis of an NHWC batch; None takes an axis whole."""


class ResizePlan(NamedTuple):
    tables: Resampling | Selections
    kernel_input: np.dtype[Any]
    result: np.dtype[Any]


class Border(NamedTuple):
    geometry: Geometry
    mirror: Selections | None
    """None for a constant."""


def needed_part(geometry: Geometry, edge: str) -> tuple[Span, Span]:
    """The rows and columns to compute. A mirror can show some that a later crop hides."""
    return geometry.kept if edge != "constant" and geometry.has_border else geometry.shown


def plan_tables(rule: Callable[[Request], Picks | Resampling], request: Request) -> Resampling | Selections:
    tables = rule(request)
    if isinstance(tables, Resampling):
        return tables
    picks = (
        Selection.of(np.minimum(indices.astype(np.int64), axis.n - 1))
        for indices, axis in zip(tables, (request.y, request.x), strict=True)
    )
    return None, *picks, None


def plan_border(geometry: Geometry, edge: str) -> Border | None:
    """`edge` is "constant", "reflect" or "symmetric"."""
    if not geometry.has_border:
        return None
    if edge == "constant":
        return Border(geometry, None)
    mirrors = (
        extended(stop - start, -offset - start, side - offset - start, edge)
        for (start, stop), offset, side in zip(geometry.kept, geometry.offset, geometry.output, strict=True)
    )
    return Border(geometry, (None, *mirrors, None))


def as_filter(tables: Resampling | Selections) -> Resampling:
    """Picking bytes as a filter of one tap, for the kernels that take only filters."""
    if isinstance(tables, Resampling):
        return tables

    def along(axis: int) -> Pass:
        selection = tables[axis]
        assert selection
        index = selection.indices()[:, None]
        taps = make_taps(int(index[-1, 0]) + 1, index, np.ones(index.shape, np.int32), 1)
        return Pass(axis, "fixed", taps, np.dtype(np.uint8))

    return Resampling(along(X_AXIS), along(Y_AXIS))
