"""A TIFF as the array that tifffile gives, whose axes may be time, depth or channels as well."""

import contextlib
import math
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.errors import FileError, PreshapeError, Warn, option
from preshape.io.damage import refusing_damage
from preshape.io.picture import require_pixels
from preshape.io.picture.exif import ORIENTATION
from preshape.io.picture.logs import capture_log
from preshape.io.picture.model import in_dtype
from preshape.io.picture.tiff.checks import (
    check_jpeg_strips,
    check_tags,
    each_page,
    require_whole,
    warn_of_complaints,
)
from preshape.io.picture.tiff.geo import Geography, geography_tags
from preshape.io.picture.tiff.metadata import read_extras, read_no_data
from preshape.io.picture.tiff.reading import stored_values
from preshape.machine import require_memory
from preshape.transform import Transform

_IMAGEJ_COUNTS = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
_TAG_NOUNS = {700: "XMP", 34665: "EXIF"}
_NO_DATA = 42113
_BARE_OPTIONS = ("photometric", "colormap", "planarconfig", "extrasamples", "extratags")


class TiffArray(NamedTuple):
    array: NDArray[Any]
    axes: str = ""
    """tifffile's letter for each axis."""
    options: dict[str, Any] | None = None
    """The arguments with which tifffile writes the array's meaning back."""
    unwritten: tuple[str, ...] = ()
    """What else the file holds."""
    no_data: Any = None
    geography: tuple[Geography, ...] = ()
    corner: tuple[int, ...] = ()
    """The index of its first value in the array that is written."""

    def without_metadata(self) -> "TiffArray":
        """But for what the values cannot be read without."""
        options = {name: value for name, value in (self.options or {}).items() if name in _BARE_OPTIONS}
        return TiffArray(self.array, self.axes, options | {"metadata": {"axes": self.axes}})


def read_tiff(path: str, max_pixels: int, warn: Warn, accept_damaged: bool = False) -> TiffArray:
    warn = refusing_damage(warn, accept_damaged)
    with _open(path, warn) as file:
        data = _checked_bytes(file, path, warn)
        series, page = _only_series(file), file.series[0].keyframe
        pixels = math.prod(n for n, axis in zip(series.shape, series.axes, strict=True) if axis != "S")
        require_pixels(pixels, max_pixels, "the TIFF")
        require_memory(series.nbytes, f"an array of shape {series.shape}")
        if any(page is None for page in series.pages):  # tifffile would give zeros
            raise FileError("cannot be read as TIFF: some of the planes that it describes are missing")
        stated = read_no_data(page, warn)
        no_data = in_dtype(stated, series.dtype)
        page.nodata = no_data or 0
        if page.compression == tifffile.COMPRESSION.LERC:
            planes = [stored_values(each.aspage(), data, stated) for each in series.pages]
            array = np.reshape(planes, series.shape)
        else:
            array = series.asarray(maxworkers=1)
        geography = tuple(value for _, value in read_extras(page, data, warn) if isinstance(value, Geography))
        options, unwritten = _options_of(file, series), _unwritten(file, page)
        return TiffArray(array, series.axes, options, unwritten, no_data, geography)


def write_tiff(path: str, array: NDArray[Any], source: TiffArray, warn: Warn) -> None:
    """`source` has the same axes, of any length."""
    if array.ndim < 2 or not array.size:
        raise FileError(f"an array of shape {array.shape} cannot be a TIFF; write .npy")
    options: dict[str, Any] = source.options or {}
    grown = {axis for axis, a, b in zip(source.axes, array.shape, source.array.shape, strict=False) if a != b}
    lost = list(source.unwritten)
    if "S" in grown:
        options, lost = {"extratags": options["extratags"]}, [*lost, "colour model and other tags"]
    elif grown - {"X", "Y"}:  # lists with an item for each channel or plane would now mislead
        named = {"Labels", "LUTs", "Ranges", "Channel"} if "C" in grown else {"Labels"}
        lost += ["channel or plane names"] * bool(named & options["metadata"].keys())
        options = options | {"metadata": {k: v for k, v in options["metadata"].items() if k not in named}}
    options = {"photometric": "minisblack", **options}
    options["extratags"] = [*options.get("extratags", ()), *_geo_tags(array, source, warn)]
    if options.get("ome"):  # or tifffile would make one up, and equal values must give equal bytes
        checksum = zlib.crc32(np.ascontiguousarray(array).data)
        options["metadata"] = options["metadata"] | {
            "UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, str(checksum)))
        }
    with atomic_file(path) as file:
        tifffile.imwrite(file, array, **options)
    if lost:
        warn(f"the output lacks the input's {', '.join(lost)}")


def _only_series(file: Any) -> Any:
    """Previews and smaller copies do not count."""
    first, *others = file.series
    if full := [each.keyframe for each in others if not each.keyframe.is_reduced]:
        held = "a mask beside its values" if full[0].is_mask else f"{len(full) + 1} series of pages"
        raise FileError(f"holds {held}, so it is not one array; leave out {option('as_array')}")
    return first


def _geo_tags(array: NDArray[Any], source: TiffArray, warn: Warn) -> Iterator[Any]:
    starts, lengths = (
        dict(zip(source.axes, source.corner, strict=False)),
        dict(zip(source.axes, array.shape, strict=False)),
    )
    size = lengths.get("Y", 1), lengths.get("X", 1)
    placement = Transform(size, size, offset=(starts.get("X", 0), starts.get("Y", 0)))
    for each in source.geography:
        yield from ((*tag, True) for tag in geography_tags(each, placement, lengths.get("S", 1), warn))


def _checked_bytes(file: Any, path: str, warn: Warn) -> bytes:
    require_memory(2 * file.filehandle.size, "reading the file")
    data, pages = Path(path).read_bytes(), list(each_page(file.pages))
    require_whole(file, pages, data)
    for page in pages:
        check_tags(page, data, warn)
        check_jpeg_strips(page, data, warn)
    return data


@contextlib.contextmanager
def _open(path: str, warn: Warn) -> Iterator[Any]:
    try:
        with capture_log("tifffile") as complaints, tifffile.TiffFile(path) as file:
            yield file
    except (PreshapeError, MemoryError):
        raise
    except Exception as error:  # damaged data raises any kind
        raise FileError(f"cannot be read as TIFF: {str(error) or 'it is damaged'}") from error
    warn_of_complaints(complaints, warn)


def _options_of(file: Any, series: Any) -> dict[str, Any]:
    page = series.keyframe
    options: dict[str, Any] = {"metadata": {"axes": series.axes}, "iccprofile": page.iccprofile}
    if "XResolution" in page.tags:
        options |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    kept = (_NO_DATA, "s", 0), (ORIENTATION, "H", 1)
    options["extratags"] = [(*tag, value, True) for tag in kept if (value := page.tags.valueof(tag[0]))]
    if page.photometric == tifffile.PHOTOMETRIC.YCBCR:  # decoded from JPEG as RGB
        options["photometric"] = "rgb"
    elif page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.bitspersample == 8 * page.dtype.itemsize:
        options |= {"photometric": page.photometric, "colormap": page.colormap}
    if "S" in series.axes:
        options |= {"planarconfig": page.planarconfig, "extrasamples": page.extrasamples or None}
    if series.kind == "imagej":
        options["imagej"] = True
        options["metadata"] |= {k: v for k, v in file.imagej_metadata.items() if k not in _IMAGEJ_COUNTS}
    elif series.kind == "ome":
        options["ome"] = True
        options["metadata"] |= _ome_metadata(file.ome_metadata)
    elif series.kind == "shaped":
        options["metadata"] |= {
            k: v for k, v in file.shaped_metadata[0].items() if k not in ("shape", "truncated")
        }
    return options


def _ome_metadata(xml: str) -> dict[str, Any]:
    from xml.etree import ElementTree

    pixels = ElementTree.fromstring(xml).find(".//{*}Pixels")
    assert pixels is not None
    metadata: dict[str, Any] = {k: v for k, v in pixels.items() if k.startswith(("PhysicalSize", "TimeInc"))}
    if all(names := [channel.get("Name") for channel in pixels.findall("{*}Channel")]) and names:
        metadata["Channel"] = {"Name": names}
    return metadata


def _unwritten(file: Any, page: Any) -> tuple[str, ...]:
    nouns = {noun for code, noun in _TAG_NOUNS.items() if code in page.tags}
    if page.description and file.series[0].kind not in ("imagej", "ome", "shaped"):
        nouns.add("description")
    return tuple(sorted(nouns))
