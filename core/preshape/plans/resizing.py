"""A whole resize as tables: the rule's own, cut down to the crop, and then the letterbox."""

from typing import NamedTuple

import numpy as np

from preshape.plans.geometry import Geometry
from preshape.plans.mirror import extended
from preshape.plans.rules import Rule
from preshape.plans.tables import Request, Resampling, Selection

Selections = tuple[Selection | None, ...]
"""One per axis of an NHWC batch; None takes an axis whole."""


class ResizePlan(NamedTuple):
    resize: Resampling | Selections
    letterbox: Selections | None


def plan_resize(rule: Rule, request: Request, geometry: Geometry, edge: str) -> ResizePlan:
    """`edge` is how a letterbox is filled: "constant", "reflect" or "symmetric"."""
    spans = list(zip(geometry.resized, geometry.offset, geometry.output, strict=True))
    letterbox = None
    if any(offset > 0 or offset + n < output for n, offset, output in spans):
        letterbox = (
            None,
            *(extended(n, -offset, output - offset, edge) for n, offset, output in spans),
            None,
        )
        parts = [(0, n) for n in geometry.resized]
    else:
        parts = [(-offset, output) for _, offset, output in spans]

    tables = rule.plan(request)
    if isinstance(tables, Resampling):
        passes = (each.part(*parts[each.axis - 1]) for each in (tables.first, tables.second))
        return ResizePlan(Resampling(*passes), letterbox)
    picks = (
        Selection.of(np.minimum(indices[start : start + length].astype(np.int64), n - 1))
        for indices, (start, length), n in zip(tables, parts, request.source, strict=True)
    )
    return ResizePlan((None, *picks, None), letterbox)
