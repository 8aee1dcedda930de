"""A candidate as the arguments of `preshape resize`, leaving out those at their default."""

from typing import Any

import numpy as np

from preshape.frameworks.rows import Rule
from preshape.identification.candidates import Candidate, rule_settings
from preshape.io.picture import Picture
from preshape.ops.resizing import whole_size
from preshape.plans.geometry import FITS
from preshape.recipes.step import per_channel
from preshape.recipes.steps import Crop, Normalize, Pad


def resize_flags(candidate: Candidate) -> list[str] | None:
    """None where no flags do all that the candidate does."""
    if not _has_flags(candidate):
        return None
    view, (resize, after, _) = candidate.geometry.view, candidate.geometry.framing
    fill, scaling = _listed(candidate.fill()[0]), next(iter(candidate.spelling.late), None)
    values = {
        "size": _sides(resize.size),
        "fit": "pad" if isinstance(after, Pad) else resize.fit != "stretch" and resize.fit,
        "rounding": resize.rounding != "nearest" and resize.rounding,
        "fill": isinstance(after, Pad) and fill != "0" and fill,
        "crop": isinstance(after, Crop) and _sides(after.size),
        "crop-rounding": isinstance(after, Crop) and after.rounding != "even" and after.rounding,
        "anchor": after and after.anchor != "center" and after.anchor,
        "color": "bgr" if candidate.swapped else view.color,
        "mean": scaling and _listed(scaling.mean),
        "std": scaling and scaling.std != 1 and _listed(scaling.std),
        "dtype": candidate.dtype,
        "layout": view.layout != "hwc" and view.layout,
    }
    flags = _rule_flags(candidate.rule)
    for name, value in values.items():
        flags += [f"--{name}", str(value)] if value else []
    flags += [] if resize.enlarge else ["--no-enlarge"]
    return [*flags, *_switch("premultiply", candidate.premultiply), *_switch("orient", candidate.orient)]


def _has_flags(candidate: Candidate) -> bool:
    view, framing, (early, late) = candidate.geometry.view, candidate.geometry.framing, candidate.spelling
    is_picture = isinstance(view.stored, Picture)
    obstacles = (
        candidate.cast_back and not (candidate.cast_back == "round" and is_picture),  # which rounds floats
        candidate.swapped and (is_picture or not candidate.is_rgb),
        framing.before or framing.resize.fit not in FITS,
        view.source_layout not in (None, view.layout),
        view.target.dtype == np.float16 != view.converted.dtype,
        early or len(late) > 1 or (late and late[0] != Normalize(late[0].mean, late[0].std)),
        isinstance(framing.after, Pad) and candidate.fill()[1],  # a border after the scaling
    )
    return not any(obstacles)


def _listed(values: Any) -> str:
    return ",".join(map(str, per_channel(values, "values")))


def _rule_flags(rule: Rule) -> list[str]:
    settings = rule_settings(rule)
    coords = ["--coords", rule.coords] if settings["coords"] else []
    antialias = _switch("antialias", settings["antialias"])
    return ["--like", rule.like, "--method", rule.method, *coords, *antialias]


def _sides(size: Any) -> str:
    height, width = whole_size(size, "size")
    return f"{width}x{height}"


def _switch(name: str, value: bool | None) -> list[str]:
    return [] if value is None else [f"--{name}" if value else f"--no-{name}"]
