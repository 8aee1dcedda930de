"""timm, and torchvision's datasets: they read with Pillow, convert to RGB, and turn only a TIFF."""

from collections.abc import Callable
from functools import partial

from preshape.frameworks.rows import Fit, Limits, Reader
from preshape.plans.geometry import Size


def _keep_ratio(pick: Callable[[float, float], float], source: Size, limits: Limits) -> Size:
    ratio = pick(source[0] / limits.size[0], source[1] / limits.size[1])
    return round(source[0] / ratio), round(source[1] / ratio)


FITS = {"timm-inside": Fit(partial(_keep_ratio, max)), "timm-outside": Fit(partial(_keep_ratio, min))}
READER = Reader(always_turns=("TIFF",), feeds_a_model=True, clips_gray=True)
