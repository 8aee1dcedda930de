"""A decoded picture, whatever file it came from."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from preshape.plans.geometry import Size as Size
from preshape.transform import Pair, Transform

Mode = Literal["gray", "gray+alpha", "rgb", "rgba", "cmyk", "palette", "bands"]
"""What the channels mean. `bands` are any number of measurements that are not a colour."""
OrientationTag = Literal["EXIF", "irregular EXIF", "APP1 text", "XMP"]
"""Where an orientation was found, as not every library looks everywhere.

EXIF is irregular in a PNG's text, in an animated WebP, and after JPEG's prefix in either format.
"""

GEOREFERENCING, NO_DATA, MASK = "georeferencing", "no-data value", "mask of valid pixels"
GDAL_ITEMS, TEXT = "GDAL metadata", "text"
"""Nouns among `Metadata.extras`."""
MODE_BY_CHANNELS: dict[int, Mode] = {1: "gray", 2: "gray+alpha", 3: "rgb", 4: "rgba"}


class Bands(NamedTuple):
    """Among `Metadata.extras`: TIFF's codes for what a page's first bands are, and each of the others."""

    photometric: int
    extra_samples: tuple[int, ...]


class WorldFile(NamedTuple):
    numbers: tuple[float, ...]
    projection: str | None
    """The path of the `.prj` file beside it."""


@dataclass(frozen=True)
class Metadata:
    orientation: int = 1
    """The EXIF turn that the pixels still need. The writer puts it into `exif` and `xmp`."""
    orientation_tag: OrientationTag = "EXIF"
    icc: bytes | None = None
    dpi: tuple[float, float] | None = None
    """Along x, then y."""
    exif: bytes | None = None
    """From the TIFF header on."""
    xmp: bytes | None = None
    color_chunks: tuple[tuple[bytes, bytes], ...] = ()
    """PNG's ways of naming a colour space without a profile, as (type, body)."""
    extras: tuple[tuple[str, Any], ...] = ()
    """Text and the like, which only the source's format writes back: a noun, and a value in its own terms.

    The noun is empty where the loss is not worth a warning.
    """
    bits: int | None = None
    """The stored depth, where it is less than the dtype's. The pixels are scaled to fill the dtype."""
    lossless: bool = False
    """Whether the source chose to be lossless in a format that need not be."""
    subsampled: bool = False
    """Whether the source held colour at less than full resolution."""
    used_bits: int | None = None
    """The depth of values that are as stored, and so do not fill their dtype: 9 to 15, or 1 in uint8."""
    zero_is_white: bool = False
    """For grey that is read as stored: data, or more than 8 bits."""
    last_is_alpha: bool | None = None
    """For a TIFF that marks its last band as alpha, whether it is. Programs mark infrared so too."""
    no_data: float | None = None
    """The value that stands where nothing was measured. It may be NaN, or one that the dtype cannot hold."""
    measured: bool = False
    """Whether the resolution is that of what was pictured, which follows a resize, or one to print at."""
    placement: Transform | None = None
    """Kept only for formats whose metadata says where pixels are or how large."""
    world: WorldFile | None = None


@dataclass(frozen=True)
class Frame:
    """A still picture, one frame of an animation as it is shown, or one page."""

    pixels: NDArray[Any]
    """HW for `gray` and `palette`, else HWC. Alpha is never premultiplied. May be read-only."""
    mode: Mode
    palette: NDArray[np.uint8] | None = None
    """(N, 3), or (N, 4) with alpha."""
    key: tuple[int, ...] | None = None
    """The one `gray` or `rgb` value that stands for transparent."""
    duration: float | None = None
    """In milliseconds."""
    metadata: Metadata = Metadata()
    unrounded: np.dtype[Any] | None = None
    """For floats on an integer dtype's scale, such as 0 to 255, that dtype. Other floats run from 0 to 1."""
    valid: NDArray[np.bool_] | None = None
    """HW: a TIFF's mask, which is false where nothing was measured."""

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is alpha."""
        return self.mode in ("gray+alpha", "rgba")

    @property
    def has_true_alpha(self) -> bool:
        """Whether the last channel says how much of the others is seen."""
        found = self.metadata.last_is_alpha
        return self.has_alpha if found is None else found and (self.has_alpha or self.mode == "bands")

    @property
    def full_scale(self) -> int:
        """The value of white, and of opaque."""
        dtype = self.pixels.dtype if self.unrounded is None else self.unrounded
        if (bits := self.metadata.used_bits) and dtype == (np.uint16 if bits > 8 else np.uint8):
            return (1 << bits) - 1
        return (1 << 8 * dtype.itemsize - (dtype.kind == "i")) - 1 if dtype.kind in "iu" else 1

    @property
    def no_data(self) -> np.generic | None:
        """The no-data value in the pixels' dtype, if there is one and the dtype can hold it."""
        return in_dtype(self.metadata.no_data, self.pixels.dtype)

    @property
    def known_placement(self) -> Transform | None:
        """None also if the size was changed without `placed`."""
        placement = self.metadata.placement
        return placement if placement and placement.output_size == self.size else None

    def placed(
        self,
        pixels: NDArray[Any],
        scale: Pair = (1, 1),
        offset: Pair = (0, 0),
        valid: NDArray[np.bool_] | None = None,
    ) -> Self:
        """The frame with new pixels, in which its point (x, y) lies at `(x, y) * scale + offset`.

        A physical size, a place on the map and a stack's description follow. A crop has a negative offset.
        `valid` is the frame's mask, moved as the pixels were.
        """
        metadata = self.metadata
        if metadata.placement and (placement := self.known_placement):
            step = Transform(self.size, (pixels.shape[0], pixels.shape[1]), scale, offset)
            dpi = step.density(metadata.dpi) if metadata.dpi and metadata.measured else metadata.dpi
            metadata = replace(metadata, placement=placement.then(step), dpi=dpi)
        return type(self)(
            pixels, self.mode, self.palette, self.key, self.duration, metadata, self.unrounded, valid
        )

    def converted(self, pixels: NDArray[Any], **changes: Any) -> Self:
        """The frame with its values on another scale, where its no-data value and GDAL's scale are untrue."""
        metadata = self.metadata
        if metadata.no_data is not None or metadata.extras:
            extras = tuple((noun, None if noun == GDAL_ITEMS else value) for noun, value in metadata.extras)
            metadata = replace(metadata, no_data=None, extras=extras)
        return replace(self, pixels=pixels, metadata=metadata, **changes)

    def located_as(self, other: "Frame") -> Self:
        """The frame with the georeferencing, if any, of another that covers the same ground.

        Metadata that depends on its own placement is left out.
        """
        geo = tuple(extra for extra in other.metadata.extras if extra[0] == GEOREFERENCING)
        if not (geo or other.metadata.world) or other.known_placement is None:
            return self
        scale = self.size[1] / other.size[1], self.size[0] / other.size[0]
        placement = other.placed(self.pixels, scale).metadata.placement
        extras = (*(extra for extra in self.metadata.extras if extra[0] in (NO_DATA, MASK)), *geo)
        changes: dict[str, Any] = {"extras": extras, "placement": placement, "world": other.metadata.world}
        return replace(self, metadata=replace(self.metadata, measured=False, **changes))

    def narrow_levels(self) -> NDArray[np.uint8] | None:
        """Grey at the 1, 2 or 4 bits it was stored in, if every value is still one of those levels."""
        bits = self.metadata.bits
        if self.mode != "gray" or self.pixels.dtype != np.uint8 or bits not in (1, 2, 4):
            return None
        step = 255 // (2**bits - 1)
        levels = self.pixels // step
        return levels if np.array_equal(levels * step, self.pixels) else None

    def padded_palette(self, length: int = 0) -> NDArray[np.uint8]:
        """The palette with opaque black added: it has `length` entries, and one for every index in use."""
        assert self.palette is not None
        count, channels = self.palette.shape
        palette = np.zeros((max(count, length, int(self.pixels.max()) + 1), channels), np.uint8)
        palette[:, 3:] = 255
        palette[:count] = self.palette
        return palette


@dataclass(frozen=True)
class Picture:
    frames: tuple[Frame, ...]
    """At least one. The pages of a TIFF may differ in size and mode."""
    format: str | None = None
    """The name of the format it was read from."""
    plays: int = 0
    """How often an animation is shown; 0 is for ever."""
    full_size: Size | None = None
    """The size in the file, where it was decoded at less."""
    turned: bool = False
    """Whether it was turned upright by its EXIF tag."""


def in_dtype(value: float | None, dtype: np.dtype[Any]) -> np.generic | None:
    """A no-data value as an element of `dtype`, if there is one and the dtype can hold it."""
    if value is None or dtype.kind not in "iuf":
        return None
    if dtype.kind == "f":  # the least float32 is often written rounded, to just beyond it
        top = float(np.finfo(dtype).max)
        fits = not top * 1.00001 < abs(value) < math.inf
        value = math.copysign(top, value) if top * 0.99999 < abs(value) < math.inf else value
    else:
        fits = np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    return dtype.type(value) if fits else None
