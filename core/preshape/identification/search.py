"""`identify`: run the step of `resize` with every rule, and see which gives the target."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.backends import load_backend
from preshape.batch.jobs import Job, Outcome
from preshape.comparison.values import Tally, is_numeric
from preshape.errors import FileError, PreshapeError, Warn
from preshape.files.array import read_array
from preshape.files.kinds import kind_of
from preshape.files.picture import Picture, expand, is_opaque, read_picture, round_to
from preshape.frameworks.rows import Rule
from preshape.frameworks.rules import READERS, RULES
from preshape.identification.geometry import Alignment, find_fill, possible_targets
from preshape.identification.jpeg import Compress, compress_like
from preshape.identification.settings import Fill, ResizeSettings, Target
from preshape.identification.views import Content, View, as_batch, possible_views
from preshape.machine import usable_cores
from preshape.plans.geometry import Geometry
from preshape.recipes.running import run_to_array
from preshape.workers.threads import map_on_threads

_MOST_GEOMETRIES = 8
_NEARLY_AS_ALIGNED = 1.5


@dataclass(frozen=True)
class Match:
    rule: Rule
    settings: ResizeSettings
    view: View
    swapped: bool
    """Whether the errors are those left once red and blue have changed places."""
    max_error: float
    rms_error: float
    same_jpeg: bool
    """Whether the result, compressed as the target was, has exactly the target's values."""

    @property
    def explains(self) -> bool:
        return self.max_error == 0 or self.same_jpeg

    @property
    def exact(self) -> bool:
        """Whether the flags alone give the target's values."""
        return self.max_error == 0 and not self.swapped and self.view.normalisation is None


class _Lead(NamedTuple):
    error: float
    view: View
    geometry: Geometry
    target: Target


def read_content(path: str, max_pixels: int, warn: Warn) -> Content:
    if kind_of(path) != "array":
        return read_picture(path, orient=False, max_pixels=max_pixels, warn=warn)
    array = read_array(path)
    if array.ndim not in (2, 3, 4) or not array.size or not is_numeric(array):
        raise FileError(f"holds {array.dtype} of shape {array.shape}, which is no picture or batch of them")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def find_matches(source: Content, target: Content, target_path: str, max_pixels: int) -> list[Match]:
    """Every rule under the geometry that fits best, closest first. Empty if the shapes rule a resize out."""
    is_jpeg = isinstance(target, Picture) and target.format == "JPEG" and target.frames[0].mode != "cmyk"
    compress = compress_like(target_path) if is_jpeg else None
    best: list[Match] = []
    for lead in _leads(source, target):
        trials = list(_trials(lead, isinstance(target, Picture), max_pixels))
        attempt = functools.partial(_try, lead.view, compress)
        with map_on_threads(attempt, trials, usable_cores(), ordered=True) as results:
            matches = list(filter(None, results))
        if any(match.explains for match in matches):
            best = matches
            break
        best = min(filter(None, (best, matches)), key=_least_rms_error, default=[])
    closest: dict[Rule, Match] = {}
    for match in sorted(best, key=lambda match: (not match.explains, match.rms_error, not match.exact)):
        closest.setdefault(match.rule, match)
    return sorted(closest.values(), key=lambda match: (match.max_error, match.rms_error, not match.exact))


def _least_rms_error(matches: list[Match]) -> float:
    return min(match.rms_error for match in matches)


def _leads(source: Content, target: Content) -> list[_Lead]:
    """The geometries worth every rule's time. A stretch always is, as is a letterbox whose border fits."""
    stretches, others = [], []
    for view in possible_views(source, target):
        alignment = Alignment(view.converted, view.target[0])
        targets = possible_targets(view.converted.shape[:2], view.target.shape[1:3])
        stretch, *rest = (_Lead(alignment.error(each), view, each, flags) for each, flags in targets.items())
        stretches.append(stretch)
        others += rest
    if not stretches:
        return []
    stretches.sort(key=lambda lead: lead.error)
    others.sort(key=lambda lead: lead.error)
    bound = min(lead.error for lead in stretches + others[:1]) * _NEARLY_AS_ALIGNED
    close = [lead for lead in stretches + others if lead.error <= bound][:_MOST_GEOMETRIES]
    bordered = [
        each for each in others if find_fill(each.view.target, each.geometry, each.view.target.dtype)[1]
    ]
    return list(dict.fromkeys([*close, *bordered, stretches[0]]))


def _trials(lead: _Lead, into_picture: bool, max_pixels: int) -> Iterator[tuple[Rule, ResizeSettings]]:
    view = lead.view
    dtype, floats = view.converted.dtype, np.dtype(np.float32)
    wants_floats = view.target.dtype.kind == "f"
    for rule, as_float in itertools.product(RULES, (False, True)):
        # A picture file rounds floats; TensorFlow's rules and nearest then give what they give without.
        rounded = into_picture and rule.like != "tf" and rule.method != "nearest" and dtype.kind in "iu"
        if as_float and (dtype == floats or not (wants_floats or rounded)):
            continue
        if not rule.takes(floats if as_float else dtype):
            continue
        settings = ResizeSettings(
            lead.target,
            method=rule.method,
            coords=rule.coords,
            like=rule.like,
            antialias=rule.antialias,
            fill=_fill(view, lead.geometry, floats if as_float else dtype),
            color=view.color,
            dtype="float32" if as_float else None,
            max_pixels=max_pixels,
        )
        if isinstance(view.source, Picture) and view.orient not in (None, _turns(rule, view.source)):
            settings = replace(settings, orient=view.orient)
        yield rule, settings
        if settings.averages and _may_weight_alpha(view):
            weights = isinstance(view.source, Picture) and settings.weights_alpha
            yield rule, replace(settings, premultiply=not weights)


def _turns(rule: Rule, source: Picture) -> bool:
    return READERS[rule.like].turns_by(source.format, source.frames[0].metadata.orientation_tag)


@functools.lru_cache(2)
def _fill(view: View, geometry: Geometry, dtype: np.dtype[Any]) -> Fill:
    return find_fill(view.target, geometry, dtype)[0]


def _may_weight_alpha(view: View) -> bool:
    if view.color or view.converted.shape[2] not in (2, 4):
        return False
    return not isinstance(view.source, Picture) or not all(
        is_opaque(expand(each)) for each in view.source.frames
    )


def _try(view: View, compress: Compress | None, trial: tuple[Rule, ResizeSettings]) -> Match | None:
    rule, settings = trial
    try:
        result = _resize(view.source, settings)
    except PreshapeError:  # such as align-corners area from one pixel
        return None
    if result.shape != view.target.shape:
        return None
    if settings.dtype and view.target.dtype.kind != "f":
        result = round_to(result, view.converted.dtype)
    orders = [result, result[..., [2, 1, 0, 3][: result.shape[3]]]] if result.shape[3] in (3, 4) else [result]
    matches = []
    for swapped, values in enumerate(orders):
        tally = Tally()
        tally.add_arrays(values, view.target)
        same_jpeg = bool(compress and values.dtype == np.uint8 and (compress(values) == view.target).all())
        matches.append(
            Match(rule, settings, view, bool(swapped), tally.max_error, tally.rms_error, same_jpeg)
        )
    return min(matches, key=lambda match: (not match.explains, match.rms_error))


def _resize(source: Content, settings: ResizeSettings) -> NDArray[Any]:
    # Never cpu: each rule runs once, and would wait longer for its kernel to compile.
    return as_batch(
        np.asarray(run_to_array(settings.pipeline(), source, load_backend("numpy"), Outcome(Job("", None))))
    )
