"""Follow the evidence to a few geometries, and try every filter on those."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from preshape.identification.alignment import Alignment, find_fill
from preshape.identification.candidates import Candidate, GeometryCandidate
from preshape.identification.framings import likeliest, possible_framings
from preshape.identification.jpeg import Compress
from preshape.identification.measuring import measure
from preshape.identification.models import matching_models
from preshape.identification.probing import Probe
from preshape.identification.result import VERDICTS, Identification
from preshape.identification.views import Content, possible_views
from preshape.machine import usable_cores
from preshape.recipes.steps import Pad
from preshape.workers.threads import map_on_threads

_MOST_GEOMETRIES, _MOST_RUN_WHOLE = 10, 3
_NEARLY_AS_ALIGNED = 1.5
_PIXELS_WORTH_THREADS = 100_000


def is_explained(matches: list[Identification]) -> bool:
    return bool(matches and matches[0].evidence["filter"])


def best_matches(
    source: Content, target: Content, geometries: list[GeometryCandidate], compress: Compress | None
) -> list[Identification]:
    """Each filter's best, best first."""
    models, found = list(matching_models(source, target)), _search(geometries, compress)
    best: dict[str, Identification] = {}
    for match in sorted(found, key=lambda match: match.rank):
        best.setdefault(match.call, match)
    for model in sorted(models, key=lambda match: match.rank):
        best[model.call] = _with_model(best.get(model.call), model)
    return sorted(best.values(), key=lambda match: match.rank)


def _with_model(found: Identification | None, model: Identification) -> Identification:
    """A model's own recipe is preferred, as it also says what to do with pictures of other shapes."""
    if not found:
        return model
    if VERDICTS.index(found.verdict) < VERDICTS.index(model.verdict):
        return found
    if found.models:
        return replace(found, models=found.models + model.models)
    evidence = found.evidence | {"geometry": model.evidence["geometry"]}
    own = {name: getattr(model, name) for name in ("verdict", "recipe", "recipe_error", "models")}
    flags = found.recipe_flags if found.verdict == model.verdict else None
    return replace(found, evidence=evidence, notes=(), recipe_flags=flags, **own)


def _search(geometries: list[GeometryCandidate], compress: Compress | None) -> list[Identification]:
    """The candidates under the first geometry that explains the target, or else under the closest."""
    tried, nearest = [], None
    for geometry in geometries:
        probe = Probe(geometry)
        if probe.is_close or compress:
            tried.append(found := _run_whole(probe, compress))
            if any(match.evidence["filter"] for match in found):
                return found
            if len(tried) == _MOST_RUN_WHOLE and not compress:
                break
        elif nearest is None or probe.error < nearest.error:
            nearest = probe
    if nearest and not tried:
        return _run_whole(nearest, compress)
    return min(filter(None, tried), key=lambda found: min(match.rms_error for match in found), default=[])


def _run_whole(probe: Probe, compress: Compress | None) -> list[Identification]:
    view = probe.geometry.view
    framing = likeliest(probe.geometry.framing, view.size)

    def attempt(candidate: Candidate) -> Identification | None:
        with np.errstate(all="ignore"):
            return measure(candidate, framing, compress)

    candidates = list(probe.candidates())
    results: Iterable[Identification | None] = map(attempt, candidates)
    with contextlib.ExitStack() as threads:
        if view.converted.size + view.target.size > _PIXELS_WORTH_THREADS:
            results = threads.enter_context(map_on_threads(attempt, candidates, usable_cores(), ordered=True))
        return [each for each in results if each is not None]


def geometry_candidates(source: Content, target: Content, max_pixels: int | None) -> list[GeometryCandidate]:
    """Those that line up best; always a stretch; and any letterbox whose border fits."""
    stretches, others = [], []
    for view in possible_views(source, target):
        alignment = Alignment(view.converted, view.target[0])
        stretch, *rest = (
            GeometryCandidate(view, placement, framing, (0,), alignment.error(placement), max_pixels)
            for placement, framing in possible_framings(view.size, view.target.shape[1:3]).items()
        )
        stretches.append(stretch)
        # A result of one colour could be nothing but a border, whatever the source.
        is_flat = (view.target == view.target[0, 0, 0]).all()
        others += [each for each in rest if not (is_flat and each.placement.before.has_border)]
    if not stretches:
        return []
    stretches.sort(key=lambda geometry: geometry.misalignment)
    others.sort(key=lambda geometry: geometry.misalignment)
    bound = min(geometry.misalignment for geometry in stretches + others[:1]) * _NEARLY_AS_ALIGNED
    close = [geometry for geometry in stretches + others if geometry.misalignment <= bound][:_MOST_GEOMETRIES]
    bordered = [
        geometry
        for geometry in others
        if isinstance(geometry.framing.after, Pad) and find_fill(geometry.view.target, geometry.placement)[1]
    ]
    return [
        geometry._replace(fill=find_fill(geometry.view.target, geometry.placement)[0])
        for geometry in sorted(dict.fromkeys([*close, *bordered, stretches[0]]), key=_is_unusual)
    ]


def _is_unusual(geometry: GeometryCandidate) -> bool:
    return geometry.framing.before is not None
