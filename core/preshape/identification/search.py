"""`identify`: follow the evidence to a few geometries, and try every filter on those."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from preshape.backends import load_backend
from preshape.comparison.values import is_numeric
from preshape.errors import ArgumentError, FileError, Warn, describe_error, naming, warn_caller
from preshape.identification.alignment import Alignment, find_fill
from preshape.identification.candidates import Candidate, Lead
from preshape.identification.framings import likeliest, possible_framings
from preshape.identification.jpeg import Compress, compress_like
from preshape.identification.measuring import measure
from preshape.identification.models import matching_models
from preshape.identification.probing import Probe
from preshape.identification.result import VERDICTS, Identification
from preshape.identification.views import Content, as_array, possible_views
from preshape.io.content import read
from preshape.io.picture import Picture, picture_of_image
from preshape.io.sources import Source, as_source
from preshape.machine import usable_cores
from preshape.ops.arguments import numeric_array
from preshape.ops.resizing import is_pil_image
from preshape.recipes.steps import Pad
from preshape.workers.threads import map_on_threads

_MOST_GEOMETRIES, _MOST_RUN_WHOLE = 10, 3
_NEARLY_AS_ALIGNED = 1.5
_PIXELS_WORTH_THREADS = 100_000


def identify(original: Any, result: Any) -> list[Identification]:
    """Find the preprocessing that made `result` from `original`. Each is a path, bytes, an image or an array.

    Returns each filter's best candidate, best first; none if the shapes rule a resize out. A candidate's
    `verdict` is "exact", "within rounding" or "no match", and its `recipe` replays it on other pictures.
    Raises `ValueError` for an input that is no picture.

    >>> from preshape import resize
    >>> picture = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    >>> best = identify(picture, resize(picture, 16, method="lanczos", like="pillow", device="numpy"))[0]
    >>> best.verdict, best.call
    ('exact', 'image.resize((w, h), PIL.Image.LANCZOS)')
    """
    given = [each if (file := as_source(each)) is None else file for each in (original, result)]
    contents = []
    for side, role in zip(given, ("the original", "the result"), strict=True):
        name = side if isinstance(side, str) else role
        try:
            contents.append(read_content(side, None, naming(name, warn_caller)))
        except FileError as error:
            raise ArgumentError(f"{name}: {describe_error(error)}") from error
    return find_matches(contents[0], contents[1], given[1], None)


def read_content(source: Any, max_pixels: int | None, warn: Warn) -> Content:
    """A picture is as stored, not turned."""
    if is_pil_image(source):
        return picture_of_image(source)
    if hasattr(source, "detach"):  # a torch tensor, as it comes out of a training loop
        source = source.detach().cpu()
        source = source.float() if "bfloat16" in str(source.dtype) else source
    if isinstance(source, Source):
        array = read(source, orient=False, max_pixels=max_pixels, warn=warn)
    else:
        array = np.asarray(numeric_array(source, "an input", load_backend("numpy")))
    if isinstance(array, Picture):
        as_array(array)  # refuses pages of different sizes
        return array
    if array.ndim not in (2, 3, 4) or not array.size or not is_numeric(array):
        raise FileError(f"holds {array.dtype} of shape {array.shape}, which is no picture or batch of them")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def find_matches(source: Content, target: Content, file: Any, max_pixels: int | None) -> list[Identification]:
    """`file` is what the target was read from."""
    is_jpeg = isinstance(target, Picture) and target.format == "JPEG" and target.frames[0].mode != "cmyk"
    compress = compress_like(file) if is_jpeg and isinstance(file, Source) else None
    with np.errstate(all="ignore"):
        models = list(matching_models(source, target))
        found = _search(_leads(source, target, max_pixels), compress)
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
    return replace(found, evidence=evidence, notes=(), **own)


def _search(leads: list[Lead], compress: Compress | None) -> list[Identification]:
    """The candidates under the first geometry that explains the target, or else under the closest."""
    tried, nearest = [], None
    for lead in leads:
        probe = Probe(lead)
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
    view = probe.lead.view
    framing = likeliest(probe.lead.framing, view.size)

    def attempt(candidate: Candidate) -> Identification | None:
        with np.errstate(all="ignore"):
            return measure(candidate, framing, compress)

    candidates = list(probe.candidates())
    results: Iterable[Identification | None] = map(attempt, candidates)
    with contextlib.ExitStack() as threads:
        if view.converted.size + view.target.size > _PIXELS_WORTH_THREADS:
            results = threads.enter_context(map_on_threads(attempt, candidates, usable_cores(), ordered=True))
        return [each for each in results if each is not None]


def _leads(source: Content, target: Content, max_pixels: int | None) -> list[Lead]:
    """The geometries worth every filter's time. A stretch always is, as is a letterbox whose border fits."""
    stretches, others = [], []
    for view in possible_views(source, target):
        alignment = Alignment(view.converted, view.target[0])
        stretch, *rest = (
            Lead(view, placement, framing, (0,), alignment.error(placement), max_pixels)
            for placement, framing in possible_framings(view.size, view.target.shape[1:3]).items()
        )
        stretches.append(stretch)
        others += rest
    if not stretches:
        return []
    stretches.sort(key=lambda lead: lead.misalignment)
    others.sort(key=lambda lead: lead.misalignment)
    bound = min(lead.misalignment for lead in stretches + others[:1]) * _NEARLY_AS_ALIGNED
    close = [lead for lead in stretches + others if lead.misalignment <= bound][:_MOST_GEOMETRIES]
    bordered = [
        lead
        for lead in others
        if isinstance(lead.framing.after, Pad) and find_fill(lead.view.target, lead.placement)[1]
    ]
    return [
        lead._replace(fill=find_fill(lead.view.target, lead.placement)[0])
        for lead in sorted(dict.fromkeys([*close, *bordered, stretches[0]]), key=_is_unusual)
    ]


def _is_unusual(lead: Lead) -> bool:
    return lead.framing.before is not None
