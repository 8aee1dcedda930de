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
from preshape.errors import FileError, PreshapeError, Warn
from preshape.io.damage import refusing_damage
from preshape.io.picture import require_pixels
from preshape.io.picture.logs import capture_log
from preshape.io.picture.tiff.checks import check_jpeg_strips, check_tags, require_whole
from preshape.machine import require_memory

_IMAGEJ_COUNTS = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
_TAG_NOUNS = {
    274: "orientation",
    700: "XMP",
    33550: "georeferencing",
    33922: "georeferencing",
    34264: "georeferencing",
    34665: "EXIF",
    42112: "GDAL metadata",
}
_NO_DATA = 42113


class TiffArray(NamedTuple):
    array: NDArray[Any]
    axes: str = ""
    """tifffile's letter for each axis."""
    options: dict[str, Any] | None = None
    """The arguments with which tifffile writes the array's meaning back."""
    unwritten: tuple[str, ...] = ()
    """What else the file holds."""
    no_data: Any = None


def tiff_shape(path: str) -> tuple[int, ...]:
    with _open(path, lambda _: None) as file:
        return tuple(file.series[0].shape)


def read_tiff(path: str, max_pixels: int, warn: Warn, accept_damaged: bool = False) -> TiffArray:
    warn = refusing_damage(warn, accept_damaged)
    with _open(path, warn) as file:
        _check_pages(file, path, warn)
        series = file.series[0]
        if len(file.series) > 1:
            warn(f"holds {len(file.series)} series of pages; only the first was read, as tifffile does")
        pixels = math.prod(n for n, axis in zip(series.shape, series.axes, strict=True) if axis != "S")
        require_pixels(pixels, max_pixels, "the TIFF")
        require_memory(series.nbytes, f"an array of shape {series.shape}")
        if any(page is None for page in series.pages):  # tifffile would give zeros
            raise FileError("cannot be read as TIFF: some of the planes that it describes are missing")
        array = series.asarray(maxworkers=1)
        page = series.keyframe
        no_data = page.nodata if _NO_DATA in page.tags else None
        return TiffArray(array, series.axes, _options_of(file, series), _unwritten(file, page), no_data)


def write_tiff(path: str, array: NDArray[Any], source: TiffArray, warn: Warn) -> None:
    """`source` has the same axes, of any length."""
    if array.ndim < 2 or not array.size:
        raise FileError(f"an array of shape {array.shape} cannot be a TIFF; write .npy")
    options: dict[str, Any] = source.options or {}
    grown = {axis for axis, a, b in zip(source.axes, array.shape, source.array.shape, strict=False) if a != b}
    lost = list(source.unwritten)
    if "S" in grown:
        options, lost = {}, [*lost, "colour model and other tags"]
    elif grown - {"X", "Y"}:  # lists with an item for each channel or plane would now mislead
        named = {"Labels", "LUTs", "Ranges", "Channel"} if "C" in grown else {"Labels"}
        lost += ["channel or plane names"] * bool(named & options["metadata"].keys())
        options = options | {"metadata": {k: v for k, v in options["metadata"].items() if k not in named}}
    options = {"photometric": "minisblack", **options}
    if options.get("ome"):  # or tifffile would make one up, and equal values must give equal bytes
        checksum = zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(repr(options).encode()))
        options["metadata"] = options["metadata"] | {
            "UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, str(checksum)))
        }
    with atomic_file(path) as file:
        tifffile.imwrite(file, array, **options)
    if lost:
        warn(f"the output lacks the input's {', '.join(lost)}")


def _check_pages(file: Any, path: str, warn: Warn) -> None:
    require_memory(2 * file.filehandle.size, "reading the file")
    data, pages = Path(path).read_bytes(), [page.aspage() for page in file.pages]
    require_whole(file, pages, data)
    for page in pages:
        check_tags(page, data, warn)
        check_jpeg_strips(page, data, warn)


@contextlib.contextmanager
def _open(path: str, warn: Warn) -> Iterator[Any]:
    try:
        with capture_log("tifffile") as complaints, tifffile.TiffFile(path) as file:
            yield file
    except (PreshapeError, MemoryError):
        raise
    except Exception as error:  # damaged data raises any kind
        raise FileError(f"cannot be read as TIFF: {str(error) or 'it is damaged'}") from error
    if complaints:
        warn(f"may be damaged: {complaints[0].rpartition('> ')[2]}")


def _options_of(file: Any, series: Any) -> dict[str, Any]:
    page = series.keyframe
    options: dict[str, Any] = {"metadata": {"axes": series.axes}, "iccprofile": page.iccprofile}
    if "XResolution" in page.tags:
        options |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    if no_data := page.tags.valueof(_NO_DATA):
        options["extratags"] = [(_NO_DATA, "s", 0, no_data, True)]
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
    nouns = {noun for code, noun in _TAG_NOUNS.items() if page.tags.valueof(code, 1) != 1}
    if page.description and file.series[0].kind not in ("imagej", "ome", "shaped"):
        nouns.add("description")
    return tuple(sorted(nouns))
