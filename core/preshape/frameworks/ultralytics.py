"""Ultralytics: it reads and resizes with OpenCV, and rounds the sides of its letterbox in float64."""

import dataclasses

from preshape.frameworks import opencv
from preshape.frameworks.rows import Fit, Limits
from preshape.plans.geometry import Size


def _letterbox(source: Size, limits: Limits) -> Size:
    ratio = min(limits.size[0] / source[0], limits.size[1] / source[1])
    return max(round(source[0] * ratio), 1), max(round(source[1] * ratio), 1)


FITS = {"ultralytics": Fit(_letterbox)}
# It leaves AVIF to Pillow's `exif_transpose`.
READER = dataclasses.replace(opencv.READER, always_turns=("AVIF",), feeds_a_model=True)
