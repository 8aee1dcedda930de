"""The flags of `resize` that a trial stands for."""

from dataclasses import dataclass
from typing import Any

from preshape.frameworks.rules import READERS
from preshape.plans.geometry import Geometry, Size
from preshape.recipes.pipeline import Pipeline
from preshape.recipes.steps import Crop, Pad, Read, Resize

Fill = str | tuple[float, ...]


@dataclass(frozen=True)
class Target:
    height: int
    width: int
    fit: str = "stretch"
    rounding: str = "nearest"
    crop: Size | None = None
    enlarge: bool = True

    def steps(self, fill: Fill = (0,), **rule: Any) -> list[Resize | Pad | Crop]:
        size, fit = (self.height, self.width), "inside" if self.fit == "pad" else self.fit
        resize = Resize(size, fit=fit, rounding=self.rounding, enlarge=self.enlarge, **rule)
        return [
            resize,
            *[Pad(size, fill=fill)] * (self.fit == "pad"),
            *([Crop(self.crop)] if self.crop else []),
        ]


def place(target: Target, source: Size) -> Geometry:
    geometry = Geometry.of(source)
    for step in target.steps():
        geometry = step.place(geometry)
    return geometry


@dataclass(frozen=True)
class ResizeSettings:
    target: Target
    method: str
    coords: str
    like: str
    antialias: bool
    fill: Fill
    color: str | None
    dtype: str | None
    max_pixels: int
    premultiply: bool | None = None
    orient: bool | None = None

    @property
    def weights_alpha(self) -> bool:
        return READERS[self.like].weights_alpha

    @property
    def averages(self) -> bool:
        return self.method != "nearest"

    def pipeline(self) -> Pipeline:
        rule = {
            name: getattr(self, name)
            for name in ("method", "coords", "like", "antialias", "dtype", "premultiply")
        }
        return Pipeline(
            [
                Read(self.like, color=self.color, max_pixels=self.max_pixels),
                *self.target.steps(self.fill, **rule),
            ]
        )
