"""Every filter on a strip of the result: enough to find the channel order, the scaling and its rounding."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.frameworks.rows import Rule
from preshape.frameworks.rules import READERS, RULES
from preshape.identification.candidates import Candidate, GeometryCandidate, run
from preshape.identification.scalings import Wanted, spellings
from preshape.identification.views import View, as_batch
from preshape.io.picture import Picture, expand, is_opaque, round_to

_ROWS = 32
_FLOAT32 = np.dtype(np.float32)
_CLOSE = 2e-3
"""Of the strip's peak: an rms error that rounding alone might leave."""


class Probe:
    def __init__(self, geometry: GeometryCandidate) -> None:
        self.geometry, after = geometry, geometry.placement.after
        height, width = (stop - start for start, stop in geometry.placement.picture)
        self._size = min(height, _ROWS), width
        top, left = (
            corner + (stop - start - side) // 2
            for corner, (start, stop), side in zip(after.corner, after.shown, self._size, strict=True)
        )
        self._strip = geometry.view.target[:, top : top + self._size[0], left : left + width]
        self._wanted = Wanted(self._strip, geometry.view.converted.dtype)
        self._trials = [trial for rule in RULES for trial in self._filtered(rule)]
        self.error, self.is_close = np.inf, False
        if not self._trials:
            return
        # Any filter shows the channel order, and only the right one shows the scaling to its last digit.
        orders = (False, True) if self._strip.shape[3] in (3, 4) else (False,)
        errors = {
            (self._wanted.error(in_order(values, swapped)), swapped, number)
            for number, (_, values) in enumerate(self._trials)
            for swapped in orders
        }
        _, self._swapped, best = min(errors)
        values = in_order(self._trials[best][1], self._swapped)
        self._scaling = self._wanted.scaling(values)
        self._close = _CLOSE * float(np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max())
        self.error = self._wanted.error(values, self._scaling)
        self.is_close = self.error <= self._close

    def candidates(self) -> Iterator[Candidate]:
        """For each rule, the way of running it that came closest, with alpha weighted and without."""
        by_rule: dict[tuple[Rule, bool | None], list[tuple[float, Candidate]]] = {}
        for candidate, values in self._trials:
            error = self._wanted.error(in_order(values, self._swapped), self._scaling)
            by_rule.setdefault((candidate.rule, candidate.premultiply), []).append((error, candidate))
        for trials in by_rule.values():
            error, candidate = min(trials, key=lambda trial: trial[0])
            candidate = replace(candidate, swapped=self._swapped, scaling=self._scaling)
            spelled = (
                replace(candidate, spelling=each) for each in spellings(self._scaling, candidate.in_floats)
            )
            may_be_exact = self._scaling.name and error <= min(
                self._close, 2 * self.error + self._close / 100
            )
            yield self._closest(spelled) if may_be_exact else next(spelled)

    def _closest(self, candidates: Iterator[Candidate]) -> Candidate:
        errors = []
        for candidate in candidates:
            values = run(candidate.probe_steps(self._size), self.geometry.view.source)
            if values is None:
                errors.append((np.inf, candidate))
                continue
            values = as_batch(values).astype(np.promote_types(self._strip.dtype, np.float16))
            errors.append((float(np.abs(values - self._strip).mean(dtype=np.float64)), candidate))
            if errors[-1][0] == 0:
                break
        return min(errors, key=lambda each: each[0])[1]

    def _filtered(self, rule: Rule) -> Iterator[tuple[Candidate, NDArray[Any]]]:
        view = self.geometry.view
        source = view.converted.dtype
        for candidate in _ways(self.geometry, rule):
            values = run(candidate.probe_steps(self._size), view.source)
            if values is None or (values := as_batch(values)).shape != self._strip.shape:
                continue
            if not candidate.dtype or view.target.dtype.kind == "f":
                yield candidate, values
            if candidate.dtype and source.kind in "iu":
                if rule.like != "tf":  # whose rules on integers are just that
                    yield replace(candidate, cast_back="round"), round_to(values, source)
                yield replace(candidate, cast_back="truncate"), round_to(np.trunc(values), source)


def in_order(values: NDArray[Any], swapped: bool) -> NDArray[Any]:
    return values[..., [2, 1, 0, 3][: values.shape[3]]] if swapped else values


def _ways(geometry: GeometryCandidate, rule: Rule) -> Iterator[Candidate]:
    view, averages = geometry.view, rule.method != "nearest"
    source = view.converted.dtype
    dtypes: list[str | None] = [None] if rule.takes(source) else []
    if averages and source != _FLOAT32 and source.kind != "c" and rule.takes(_FLOAT32):
        dtypes.append("float32")
    for dtype in dtypes:
        yield Candidate(geometry, rule, dtype)
        if averages and _may_weight_alpha(view):
            weights = isinstance(view.source, Picture) and READERS[rule.like].weights_alpha
            yield Candidate(geometry, rule, dtype, premultiply=not weights)


def _may_weight_alpha(view: View) -> bool:
    if view.color or view.converted.shape[2] not in (2, 4):
        return False
    return not isinstance(view.source, Picture) or not all(
        is_opaque(expand(each)) for each in view.source.frames
    )
