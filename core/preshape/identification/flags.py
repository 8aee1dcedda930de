"""A match of `identify` as the arguments of `preshape resize`, leaving out those at their default."""

from preshape.errors import ArgumentError
from preshape.frameworks.rows import Rule
from preshape.frameworks.rules import matching_rules
from preshape.identification.search import Match


def resize_flags(match: Match) -> list[str]:
    settings, target = match.settings, match.settings.target
    fill = settings.fill if isinstance(settings.fill, str) else ",".join(map(str, settings.fill))
    values = {
        "size": f"{target.width}x{target.height}",
        "fit": target.fit != "stretch" and target.fit,
        "rounding": target.rounding != "nearest" and target.rounding,
        "fill": fill != "0" and fill,
        "crop": target.crop and f"{target.crop[1]}x{target.crop[0]}",
        "color": settings.color,
        "dtype": settings.dtype,
        "layout": match.view.layout != "hwc" and match.view.layout,
    }
    flags = _rule_flags(match.rule)
    for name, value in values.items():
        flags += [f"--{name}", value] if value else []
    flags += [] if target.enlarge else ["--no-enlarge"]
    return [*flags, *_switch("premultiply", settings.premultiply), *_switch("orient", settings.orient)]


def _rule_flags(rule: Rule) -> list[str]:
    try:
        default, antialias = matching_rules(rule.like, rule.method, None, None)[0], None
    except ArgumentError:  # the framework has no default for antialias
        default, antialias = matching_rules(rule.like, rule.method, None, rule.antialias)[0], rule.antialias
    antialias = antialias if default.antialias == rule.antialias else rule.antialias
    coords = [] if default.coords == rule.coords else ["--coords", rule.coords]
    return ["--like", rule.like, "--method", rule.method, *coords, *_switch("antialias", antialias)]


def _switch(name: str, value: bool | None) -> list[str]:
    return [] if value is None else [f"--{name}" if value else f"--no-{name}"]
