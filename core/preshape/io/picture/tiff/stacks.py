"""Descriptions that arrange a TIFF's pages along axes: OME's, ImageJ's and tifffile's own.

Each is kept as it came, but for what it says of the pixels, which is corrected.
"""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tifffile

from preshape.errors import FileError, Warn, option
from preshape.io.picture.model import Frame
from preshape.io.picture.tiff.geo import ExtraTag
from preshape.plans.layouts import is_channel_axis
from preshape.transform import Transform

_IMAGEJ_METADATA = 50839
_IMAGEJ_KEPT = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_SIZE_KEY = re.compile(r"(?i)(?!.*z(unit)?$).*(pixel|voxel|resolution|mpp|scale|size|width|height|origin)")
_PHYSICAL_SIZES = ("PhysicalSizeX", "PhysicalSizeY")


class StackError(ValueError):
    """Why a description cannot be kept."""


@dataclass(frozen=True)
class Stack(ABC):
    """Belongs to the first frame that it describes."""

    frames: int
    """How many it describes."""
    samples: int
    planar: bool
    """Whether a page's samples are stored one after another, which makes them an axis before the rows."""

    @abstractmethod
    def describe(self, frames: Sequence[Frame], warn: Warn) -> tuple[str, list[ExtraTag]]:
        """The description of these frames, each of which has a known placement, and any further tags."""

    def stays_planar(self, frame: Frame) -> bool:
        return self.planar and samples_of(frame) == self.samples


@dataclass(frozen=True)
class ImageJStack(Stack):
    text: str
    labels: dict[str, Any]

    def describe(self, frames: Sequence[Frame], warn: Warn) -> tuple[str, list[ExtraTag]]:
        fields = dict(line.split("=", 1) for line in self.text.splitlines() if "=" in line)
        fields["images"] = str(len(frames))
        if "xorigin" in fields or "yorigin" in fields:
            origin = placement_of(frames[0]).point(
                (float(fields.get("xorigin", 0)), float(fields.get("yorigin", 0)))
            )
            fields["xorigin"], fields["yorigin"] = map(str, origin)
        if placement_of(frames[0]).transposed and "yunit" in fields:
            fields["unit"], fields["yunit"] = fields["yunit"], fields.get("unit", "pixel")
        kept = {key: value for key, value in self.labels.items() if key in _IMAGEJ_KEPT}
        if len(kept) < len(self.labels):
            warn("ImageJ's selections and overlays were dropped, because they do not fit the new pixels")
        tags = [tag[:4] for tag in tifffile.imagej_metadata_tag(kept, "<")] if kept else []
        return "".join(f"{key}={value}\n" for key, value in fields.items()), tags


@dataclass(frozen=True)
class ShapedStack(Stack):
    """tifffile's: JSON with the shape of the array that was saved, and whatever its user added."""

    fields: dict[str, Any]
    rows_axis: int

    def describe(self, frames: Sequence[Frame], warn: Warn) -> tuple[str, list[ExtraTag]]:
        fields, first, at = dict(self.fields), frames[0], self.rows_axis
        shape, axes = list(fields["shape"]), fields.get("axes")
        shape[at : at + 2] = first.size
        if samples_of(first) != self.samples:
            kept = [axis for axis in range(at + 2) if not (self.planar and axis == at - 1)]
            shape = [*(shape[axis] for axis in kept), *first.pixels.shape[2:]]
            if isinstance(axes, str):
                fields["axes"] = "".join(axes[axis] for axis in kept) + "S" * (first.pixels.ndim - 2)
        placement = placement_of(first)
        unsure = [key for key in fields if _SIZE_KEY.match(key) and not key.startswith(_PHYSICAL_SIZES)]
        if unsure and (placement.resamples or placement.transposed or any(placement.offset)):
            warn(f"{', '.join(map(repr, unsure))} was dropped from the description, as it may be untrue now")
            fields = {key: value for key, value in fields.items() if key not in unsure}
        fields.pop("truncated", None)
        return json.dumps({**move_physical_size(fields, placement), "shape": shape}), []


def samples_of(frame: Frame) -> int:
    return math.prod(frame.pixels.shape[2:])


def placement_of(frame: Frame) -> Transform:
    assert frame.metadata.placement is not None
    return frame.metadata.placement


def move_physical_size(fields: dict[str, Any], placement: Transform) -> dict[str, Any]:
    """`fields` with OME's `PhysicalSizeX` and `PhysicalSizeY`, and their units, for the new pixels."""
    moved = {key: value for key, value in fields.items() if not key.startswith(_PHYSICAL_SIZES)}
    sources = _PHYSICAL_SIZES[::-1] if placement.transposed else _PHYSICAL_SIZES
    for name, source, scale in zip(_PHYSICAL_SIZES, sources, placement.scale, strict=True):
        if source in fields:
            moved[name] = float(fields[source]) / abs(scale)
        if f"{source}Unit" in fields:
            moved[f"{name}Unit"] = fields[f"{source}Unit"]
    return moved


def planes_described(page: tifffile.TiffPage) -> int:
    """How many pages like this one its description or tags count."""
    if page.is_imagej and (match := re.search(r"^images=(\d{1,12})$", page.description, re.MULTILINE)):
        return int(match[1]) // (page.samplesperpixel if is_planar(page) else 1)
    if page.is_stk:
        return int(page.tags["UIC2tag"].count) if "UIC2tag" in page.tags else 1
    fields = _shaped_fields(page)
    return math.prod(fields["shape"]) // page.size if fields else 1


def is_one_page_stack(page: tifffile.TiffPage, pages: int) -> bool:
    """Whether further planes follow the page's own pixels, with no pages to point at them."""
    if not page.is_final:
        return False
    if (fields := _shaped_fields(page)) is not None:
        return bool(fields.get("truncated"))
    return pages == 1 and (page.is_imagej or page.is_stk)


def is_planar(page: tifffile.TiffPage) -> bool:
    return page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and page.samplesperpixel > 1


def rows_as_pages(page: tifffile.TiffPage) -> int:
    """The picture's height, if each page is only one row of it, or else 0.

    tifffile saves an HWC array so unless it is RGB or RGBA: a page's rows are then pixels, of several bands.
    """
    fields = _shaped_fields(page) or {}
    shape, axes = fields.get("shape", []), fields.get("axes")
    if (
        len(shape) < 3
        or shape[-2:] != list(page.shape)
        or page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
    ):
        return 0
    if isinstance(axes, str) and {"X", "Y"} <= set(axes):
        return shape[-3] if axes[-3:-1] == "YX" else 0
    return shape[-3] if is_channel_axis(shape[-1], *shape[-3:-1]) else 0


def read_stack(page: tifffile.TiffPage) -> tuple[str, Stack] | None:
    """A noun for the page's description, empty if it says little, and the stack that it describes."""
    samples, planar = page.samplesperpixel, is_planar(page)
    if page.is_imagej:
        labels = page.tags.valueof(_IMAGEJ_METADATA)
        count = max(planes_described(page), 1)
        return "ImageJ metadata", ImageJStack(count, samples, planar, page.description, dict(labels or {}))
    if (fields := _shaped_fields(page)) is None:
        return None
    shape, rows = fields["shape"], [page.imagelength, page.imagewidth]
    last = 1 if planar else samples
    places = [
        at for at in range(len(shape)) if shape[at : at + 2] == rows and math.prod(shape[at + 2 :]) == last
    ]
    plain = fields.keys() <= {"shape", "truncated"}
    if not places or (plain and places[0] == 0 and shape == list(page.shape)):
        return None
    axes = fields.get("axes")
    at = axes.find("YX") if isinstance(axes, str) and axes.find("YX") in places else places[-1]
    if isinstance(axes, str) and {"X", "Y"} <= set(axes) and set(axes[at : at + 2]) != {"X", "Y"}:
        raise FileError(
            f"its axes are {axes[:20]!r}, so its pages are not pictures; save it with Y and X last; "
            f"or give {option('as_array', True)}"
        )
    planar = planar and shape[at - 1 : at] == [samples]
    count = planes_described(page) * page.imagedepth
    return "" if plain else "description of its axes", ShapedStack(count, samples, planar, fields, at)


def _shaped_fields(page: tifffile.TiffPage) -> dict[str, Any] | None:
    try:
        fields = json.loads(page.shaped_description or "")
        sides = fields["shape"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return fields if isinstance(sides, list) and all(isinstance(side, int) for side in sides) else None
