"""Run a candidate's recipe on the whole source, and judge it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.comparison.values import Tally
from preshape.identification.candidates import Candidate, run
from preshape.identification.evidence import evidence_of, notes_on
from preshape.identification.flags import resize_flags
from preshape.identification.framings import Framing
from preshape.identification.jpeg import Compress
from preshape.identification.probing import in_order
from preshape.identification.result import EXACT, NO_MATCH, WITHIN_ROUNDING, Identification
from preshape.identification.scalings import Spelling, uses_own_statistics
from preshape.identification.views import as_batch
from preshape.recipes.recipe import Recipe
from preshape.recipes.step import Step
from preshape.recipes.steps import Layout

_FLOAT_ROUNDING = 2e-5
"""Of the peak. Frameworks' float32 filters differ from themselves by up to half as much."""
_BFLOAT16_ROUNDING = 2**-8
_UNDOING_ERROR = 1e-3


def measure(candidate: Candidate, framing: Framing, compress: Compress | None) -> Identification | None:
    view, rule, scaling = candidate.geometry.view, candidate.rule, candidate.scaling
    steps = candidate.steps(framing)
    if (made := _made(steps, candidate)) is None:
        return None
    max_error, rms_error = errors(made, view.target)
    recipe_error = max_error
    verdict = judge(made, view.target, recipe_error)
    # A recipe swaps only three channels, of bytes or float32.
    ordered = in_order(made, candidate.swapped and not candidate.is_rgb)
    if scaling.name or ordered is not made:
        max_error, rms_error = errors(ordered, view.target, np.array(scaling.std) * scaling.full)
    if scaling.name and max_error < _UNDOING_ERROR and not candidate.in_floats:
        max_error = rms_error = 0
    if verdict == NO_MATCH and ordered is made and max_error < 1.5 and _rounds_to_target(candidate):
        verdict = WITHIN_ROUNDING
    if (
        is_per_picture := scaling.is_fitted
        and verdict != NO_MATCH
        and uses_own_statistics(scaling, view.target)
    ):
        verdict = NO_MATCH
    same_jpeg = bool(compress and made.dtype == np.uint8 and (compress(ordered) == view.target).all())
    explains = verdict != NO_MATCH or same_jpeg or max_error == 0 or is_per_picture
    evidence = evidence_of(candidate, steps, explains, rms_error)
    return Identification(
        like=rule.like,
        method=rule.method,
        coords=rule.coords,
        antialias=rule.antialias,
        max_error=max_error,
        rms_error=rms_error,
        same_jpeg=same_jpeg,
        bgr=candidate.swapped,
        normalisation=scaling.name,
        recipe_flags=resize_flags(candidate),
        call=rule.call,
        verdict=verdict,
        recipe=Recipe(steps),
        recipe_error=recipe_error,
        evidence=evidence,
        notes=notes_on(candidate, bool(evidence["scaling"]), explains, is_per_picture),
    )


def errors(a: NDArray[Any], b: NDArray[Any], unit: Any = 1) -> tuple[float, float]:
    """The largest and the rms difference, times each channel's `unit`."""
    if np.can_cast(a.dtype, np.float32) and np.can_cast(b.dtype, np.float32):
        difference = np.subtract(a, b, dtype=np.float32) * np.float32(unit)
        if math.isfinite(largest := float(np.abs(difference).max())):
            return largest, math.sqrt(np.square(difference, dtype=np.float64).mean())
    tally = Tally()
    tally.add_arrays(*((a, b) if np.all(unit == 1) else (a * unit, b * unit)))
    return tally.max_error, tally.rms_error


def judge(made: NDArray[Any], target: NDArray[Any], error: float) -> str:
    if error == 0:
        return EXACT
    if target.dtype.kind != "f" or error == math.inf:
        return NO_MATCH
    precision = max(_FLOAT_ROUNDING, float(np.finfo(target.dtype).eps))
    # The span, since an offset of 1000 must not hide an error of 0.01.
    finite = target if np.isfinite(target).all() else target[np.isfinite(target)]
    span = float(finite.max()) - float(finite.min())
    if _was_bfloat16(target):
        error = float((np.abs(made - target) - np.abs(target) * _BFLOAT16_ROUNDING).max())
    return WITHIN_ROUNDING if error <= precision * span else NO_MATCH


def _was_bfloat16(values: NDArray[Any]) -> bool:
    """NumPy has no such type, so it comes as float32 whose low half is empty. So do whole bytes."""
    return (
        values.dtype == np.float32
        and not (values.view(np.uint32) & 0xFFFF).any()
        and bool((values % 1).any())
    )


def _made(steps: list[Step], candidate: Candidate) -> NDArray[Any] | None:
    view = candidate.geometry.view
    if (made := run(steps, view.source)) is None:
        return None
    made = as_batch(made, next((step.order for step in steps if isinstance(step, Layout)), "hwc"))
    return made if made.shape == view.target.shape else None


def _rounds_to_target(candidate: Candidate) -> bool:
    """Whether whole values differ only where the float that they were rounded from is on the very edge."""
    view, rule = candidate.geometry.view, candidate.rule
    if view.converted.dtype != np.uint8 or candidate.in_floats:
        return False
    if not (candidate.cast_back or (rule.like, rule.method) == ("opencv", "bicubic")):
        return False
    unrounded = replace(candidate, dtype="float32", cast_back=None, spelling=Spelling())
    (top, bottom), (left, right) = candidate.geometry.placement.after.shown
    steps = unrounded.probe_steps((bottom - top, right - left))
    if (floats := run(steps, view.source)) is None:
        return False
    row, column = candidate.geometry.placement.after.corner
    levels = candidate.scaling.undo(view.target[:, row:, column:][:, : bottom - top, : right - left])
    centre = np.clip(as_batch(floats), 0, 255) - 0.5 * (candidate.cast_back == "truncate")
    slack = 255 * _FLOAT_ROUNDING
    return bool(
        np.abs(levels - np.rint(levels)).max() <= slack and np.abs(levels - centre).max() <= 0.5 + slack
    )
