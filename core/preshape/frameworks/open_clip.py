"""OpenCLIP: it reads as timm does, but resizes a picture in its own mode and converts it to RGB last."""

import dataclasses
from functools import partial

from preshape.frameworks import timm
from preshape.frameworks.rows import Fit, Limits
from preshape.plans.geometry import Size


def _at_least_one(fit: Fit, source: Size, limits: Limits) -> Size:
    height, width = fit.choose(source, limits)
    return max(height, 1), max(width, 1)


FITS = {
    f"open_clip-{name}": Fit(partial(_at_least_one, timm.FITS[f"timm-{name}"]))
    for name in ("inside", "outside")
}
READER = dataclasses.replace(timm.READER, converts_last=True)
