"""A candidate as the arguments of `preshape resize`, leaving out those at their default."""

from typing import Any

from preshape.frameworks.rows import Rule
from preshape.identification.candidates import Candidate, rule_settings
from preshape.io.picture import Picture
from preshape.ops.resizing import whole_size
from preshape.plans.geometry import FITS
from preshape.recipes.step import per_channel
from preshape.recipes.steps import Crop, Pad


def flags_say_all(candidate: Candidate) -> bool:
    """Apart from a swap and a scaling, which they never say."""
    view, framing = candidate.lead.view, candidate.lead.framing
    # A picture file rounds floats.
    casts = candidate.cast_back and not (candidate.cast_back == "round" and isinstance(view.stored, Picture))
    has_one_layout = view.source_layout in (None, view.layout)
    return not (casts or framing.before) and framing.resize.fit in FITS and has_one_layout


def resize_flags(candidate: Candidate) -> list[str]:
    view, (resize, after, _) = candidate.lead.view, candidate.lead.framing
    fill = ",".join(map(str, per_channel(candidate.fill()[0], "fill")))
    values = {
        "size": sides(resize.size),
        "fit": "pad" if isinstance(after, Pad) else resize.fit != "stretch" and resize.fit,
        "rounding": resize.rounding != "nearest" and resize.rounding,
        "fill": isinstance(after, Pad) and fill != "0" and fill,
        "crop": isinstance(after, Crop) and sides(after.size),
        "crop-rounding": isinstance(after, Crop) and after.rounding != "even" and after.rounding,
        "anchor": after and after.anchor != "center" and after.anchor,
        "color": view.color,
        "dtype": candidate.dtype,
        "layout": view.layout != "hwc" and view.layout,
    }
    flags = rule_flags(candidate.rule)
    for name, value in values.items():
        flags += [f"--{name}", str(value)] if value else []
    flags += [] if resize.enlarge else ["--no-enlarge"]
    return [*flags, *_switch("premultiply", candidate.premultiply), *_switch("orient", candidate.orient)]


def rule_flags(rule: Rule) -> list[str]:
    settings = rule_settings(rule)
    coords = ["--coords", rule.coords] if settings["coords"] else []
    return [
        "--like",
        rule.like,
        "--method",
        rule.method,
        *coords,
        *_switch("antialias", settings["antialias"]),
    ]


def sides(size: Any) -> str:
    height, width = whole_size(size, "size")
    return f"{width}x{height}"


def _switch(name: str, value: bool | None) -> list[str]:
    return [] if value is None else [f"--{name}" if value else f"--no-{name}"]
