"""For a result that no recipe explains: search again, with each classic mistake undone."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from preshape.identification.candidates import run
from preshape.identification.evidence import ROUGHLY
from preshape.identification.matching import best_matches, geometry_candidates, is_explained
from preshape.identification.measuring import errors
from preshape.identification.mistakes import QUANTISED, Mistake, possible_mistakes, quantisation_step
from preshape.identification.models import as_read
from preshape.identification.result import NO_MATCH, Identification
from preshape.identification.views import Content, as_array

_FEWEST_VALUES = 256
_ROUNDING_RMS = 0.35
"""Of a step. Rounding alone leaves 0.29, and a fitted scaling adds a little."""


_SATURATED = 0.05
"""A share of values at the ends of int8 that a well-chosen scale does not give."""

Diagnosis = tuple[list[Identification], Mistake]


def diagnose(
    plain: list[Identification], source: Content, target: Content, max_pixels: int | None
) -> Diagnosis | None:
    """`plain` are the matches for the target as it is."""
    for search in (_undo_rearranging, _undo_quantising):
        if found := search(plain, source, target, max_pixels):
            matches, mistake = found
            return [_with_mistake(each, mistake, source, target) for each in matches], mistake
    return None


def _undo_rearranging(
    plain: list[Identification], source: Content, target: Content, max_pixels: int | None
) -> Diagnosis | None:
    """The matches once the mistake is undone that best lines the target up with the source."""
    was_aligned = bool(plain[0].evidence["geometry"])
    possible = [
        each for each in possible_mistakes(target) if each.mistake.key == "scaling" or not was_aligned
    ]
    if not (tried := [(each, geometry_candidates(source, each.target, max_pixels)) for each in possible]):
        return None
    suspicion, geometries = min(
        tried, key=lambda pair: min((each.misalignment for each in pair[1]), default=np.inf)
    )
    matches = best_matches(source, suspicion.target, geometries, None)
    if suspicion.on_source and not is_explained(matches):
        changed = suspicion.on_source(source)
        earlier = best_matches(changed, target, geometry_candidates(changed, target, max_pixels), None)
        matches = earlier if is_explained(earlier) else matches
    # A few pixels line up with something by chance.
    is_aligned = matches and matches[0].evidence["geometry"] and suspicion.target.size >= _FEWEST_VALUES
    is_better = is_explained(matches) or (is_aligned and not was_aligned)
    return (matches, suspicion.mistake) if is_better else None


def _undo_quantising(
    plain: list[Identification], source: Content, target: Content, max_pixels: int | None
) -> Diagnosis | None:
    """The matches for a quantised target. A filter explains it if rounding to its steps is all the error."""
    if (step := quantisation_step(target)) is None:
        return None
    values, matches = as_array(target), plain
    if is_int8 := values.dtype == np.int8:
        floats = _unsaturated(values, plain[0], source)
        matches = best_matches(source, floats, geometry_candidates(source, floats, max_pixels), None)
    least = min(each.rms_error for each in matches)

    def judged(match: Identification) -> Identification:
        levels = step * match.max_error / (match.recipe_error or step)  # a step, on the source's scale
        is_rounding = match.recipe_error <= step and match.rms_error <= min(
            _ROUNDING_RMS * levels, 1.02 * least
        )
        # Floats whose steps are the source's own levels were not quantised.
        if not (is_rounding and match.evidence["scaling"] and (is_int8 or abs(levels - 1) > 0.01)):
            return match
        evidence = {key: words and words.removesuffix(ROUGHLY) for key, words in match.evidence.items()}
        return replace(match, evidence=evidence | {"filter": match.call})

    matches = sorted(map(judged, matches), key=lambda match: not match.evidence["filter"])
    return (matches, QUANTISED) if is_int8 or is_explained(matches) else None


def _unsaturated(values: NDArray[np.int8], nearest: Identification, source: Content) -> NDArray[np.float32]:
    """As floats, with what was cut off at either end guessed from the nearest recipe, so that a line fits."""
    floats, pipeline = values.astype(np.float32), nearest.recipe.pipeline
    made = run(pipeline.steps, as_read(pipeline, source))
    if made is None or made.size != values.size:
        return floats
    axis = -3 if pipeline.channels_first else -1
    planes = (np.moveaxis(np.atleast_3d(each), axis, 0) for each in (floats, made.reshape(values.shape)))
    for own, guide in zip(*planes, strict=True):
        is_cut = (own == -128) | (own == 127)
        if is_cut.mean() > _SATURATED and len(np.unique(guide[~is_cut])) > 1:
            own[is_cut] = np.polyval(np.polyfit(guide[~is_cut].astype(float), own[~is_cut], 1), guide[is_cut])
    return floats


def _with_mistake(
    match: Identification, mistake: Mistake, source: Content, target: Content
) -> Identification:
    """No recipe makes the mistake, so this one is no match for the target as it was given."""
    wanted, made = as_array(target), run(match.recipe.steps, as_read(match.recipe.pipeline, source))
    error = math.inf
    if made is not None and made.squeeze().shape == wanted.squeeze().shape:
        error, _ = errors(made.reshape(wanted.shape), wanted)
    evidence = dict(match.evidence)
    evidence["layout"] = f"{wanted.dtype.name},{(evidence['layout'] or '').partition(',')[2]}"
    evidence[mistake.key] = "; ".join(filter(None, [evidence[mistake.key], mistake.words]))
    return replace(
        match,
        verdict=NO_MATCH,
        recipe_error=error,
        evidence=evidence,
        notes=(mistake.note, *match.notes),
    )
