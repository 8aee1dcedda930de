"""A TIFF's pages to frames."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from preshape.errors import FileError, Warn
from preshape.io.picture.color import divide_by_alpha, judge_alpha, widen
from preshape.io.picture.limits import DecodeOptions
from preshape.io.picture.logs import capture_log
from preshape.io.picture.model import MASK, Frame, Metadata, Mode, Picture, in_dtype
from preshape.io.picture.tiff.checks import (
    check_jpeg_strips,
    check_tags,
    each_page,
    require_strips,
    require_whole,
    warn_of_complaints,
)
from preshape.io.picture.tiff.metadata import holds_data, read_metadata
from preshape.io.picture.tiff.ome import OmeStack
from preshape.io.picture.tiff.stacks import (
    is_one_page_stack,
    is_planar,
    planes_described,
    read_stack,
    rows_as_pages,
)
from preshape.io.picture.tiff.writing import COLOR_SAMPLES, most_threads
from preshape.transform import Transform

_GRAYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_FOR_PILLOW = (2, 3, 4, COMPRESSION.OJPEG)
"""The first three are the fax codes."""
_LARGEST_USUAL_TILE = 1024 * 1024
_RGB_FROM_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def decode(data: bytes, options: DecodeOptions) -> Picture:
    warn = options.warn
    with capture_log("tifffile") as complaints, _open(io.BytesIO(data)) as file:
        stored = list(each_page(file.pages))
        for page in stored:
            check_tags(page, data, warn)
        require_whole(file, stored, data)
        every = [each for page in stored for each in (page, *_children(page))]
        pages = list(filter(_is_picture, stored)) or _behind_preview(every, data, warn)
        masks = _masks_of(every, pages)
        _warn_of_unread(every, [*pages, *masks.values()], warn)
        counts = [
            max(planes_described(page), 1) if is_one_page_stack(page, len(stored)) else 1 for page in pages
        ]
        _require_room(pages, counts, options)
        ome, rows = _ome_stack(pages, stored), rows_as_pages(pages[0])
        frames: list[Frame] = []
        left, scratch = sum(counts), io.BytesIO(data)
        for page, count in zip(pages, counts, strict=True):
            stack = None
            if not rows and (not frames or page.is_shaped):
                if (described := planes_described(page)) > left:
                    warn(f"its description counts {described:,} planes, but it holds {left:,}")
                stack = ome if ome and not frames else read_stack(page)
            first, *others = _read_page(page, count, data, scratch, warn)
            if stack:
                extras = (*first.metadata.extras, stack)
                first = replace(first, metadata=replace(first.metadata, extras=extras))
            if (mask := masks.get(page.offset)) is not None:
                first = _with_mask(first, mask)
            frames += [first, *others]
            left -= count
        if rows:
            frames = list(_joined_rows(frames, rows))
    warn_of_complaints(complaints, warn)
    return Picture(tuple(frames))


def _open(file: BinaryIO) -> tifffile.TiffFile:
    # ScanImage's pages would be guessed from the first few, not read.
    return tifffile.TiffFile(file, is_scanimage=False)


def _is_picture(page: tifffile.TiffPage) -> bool:
    return not (page.is_reduced or page.is_mask)


def _children(page: tifffile.TiffPage) -> Iterator[tifffile.TiffPage]:
    return each_page((page.pages or ()) if page.subifds else ())


def _behind_preview(every: list[tifffile.TiffPage], data: bytes, warn: Warn) -> list[tifffile.TiffPage]:
    """Cameras and scanners put a preview first, and the picture in a sub-directory."""
    page = next(filter(_is_picture, every), every[0])
    check_tags(page, data, warn)
    require_strips(page, data)
    return [page]


def _masks_of(
    stored: list[tifffile.TiffPage], pages: list[tifffile.TiffPage]
) -> dict[int, tifffile.TiffPage]:
    """By its page's offset. A mask belongs to the last picture before it, as GDAL has it."""
    masks: dict[int, tifffile.TiffPage] = {}
    owner, offsets = pages[0], {page.offset for page in pages}
    for page in stored:
        if page.offset in offsets:
            owner = page
        elif page.is_mask and page is not owner and page.shaped[1:4] == (1, *owner.shaped[2:4]):
            masks.setdefault(owner.offset, page)
    return masks


def _with_mask(frame: Frame, mask: tifffile.TiffPage) -> Frame:
    """A mask for each band counts as one for all."""
    valid = np.asarray(mask.asarray(squeeze=False, maxworkers=1).all(axis=(0, 1, 4)))
    extras = (*frame.metadata.extras, (MASK, None))
    return replace(frame, valid=valid, metadata=replace(frame.metadata, extras=extras))


def _joined_rows(rows: list[Frame], height: int) -> Iterator[Frame]:
    if len(rows) % height:
        raise FileError("cannot be read as TIFF: the stack is truncated")
    for start in range(0, len(rows), height):
        pixels = np.stack([row.pixels for row in rows[start : start + height]])
        size = pixels.shape[0], pixels.shape[1]
        yield Frame(pixels, "bands", metadata=replace(rows[0].metadata, placement=Transform(size, size)))


def _warn_of_unread(stored: list[tifffile.TiffPage], pages: list[tifffile.TiffPage], warn: Warn) -> None:
    """Smaller copies of a picture are left out with no warning."""
    largest = max(page.imagewidth * page.imagelength for page in pages)
    read = {page.offset for page in pages}
    for page in stored:
        if page.is_mask and not page.is_reduced and page.offset not in read:
            warn("its transparency mask was not read")
        elif page.offset not in read and page.imagewidth * page.imagelength >= largest:
            warn("it holds further pictures, as previews or in sub-directories, which were not read")


def _ome_stack(pages: list[tifffile.TiffPage], stored: list[tifffile.TiffPage]) -> tuple[str, Any] | None:
    first = stored[0]
    if not first.is_ome:
        return None
    # Its planes are found by page number, so it is of no use once a page among them is left out.
    whole = all(page is other and page.imagedepth == 1 for page, other in zip(pages, stored, strict=False))
    stack = OmeStack(len(pages), first.samplesperpixel, is_planar(first), first.description)
    return "OME metadata", stack if whole else None


def _require_room(pages: list[tifffile.TiffPage], counts: list[int], options: DecodeOptions) -> None:
    planes = zip(pages, counts, strict=True)
    pixels = sum(page.imagewidth * page.imagelength * page.imagedepth * count for page, count in planes)
    size = max(page.samplesperpixel * -(-int(np.max(page.bitspersample)) // 8) for page in pages)
    options.require_room(pixels, 2 * size)
    tile = max(page.tilewidth * page.tilelength * page.tiledepth for page in pages)
    if tile > max(pixels, _LARGEST_USUAL_TILE):  # a tile is decoded whole, however little of it is used
        options.require_room(tile, 2 * size)


def _read_page(
    page: tifffile.TiffPage, count: int, data: bytes, scratch: io.BytesIO, warn: Warn
) -> Iterator[Frame]:
    """`count` is the planes that are stored at this page. `scratch` is a copy of `data`."""
    metadata = read_metadata(page, data, warn)
    if (mode := _mode_of(page)) is None:
        from preshape.io.picture.tiff.libtiff import read_with_pillow

        frame = read_with_pillow(page, metadata, scratch, warn)
        yield _as_stored(frame, page) if metadata.used_bits == 1 else frame
        return
    if count == 1:
        check_jpeg_strips(page, data, warn)
        blocks = stored_values(page, data, metadata.no_data)[None]
    elif page.dataoffsets[0] + count * page.nbytes > len(data):
        raise FileError("cannot be read as TIFF: the stack is truncated")
    else:
        assert page.dtype is not None
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        blocks = np.frombuffer(data, dtype, count * page.size, page.dataoffsets[0]).reshape(
            count, *page.shaped
        )
        blocks = blocks.astype(page.dtype)
    for stored in blocks:
        # The axes are planes, depth, height, width and samples; either planes or samples has length 1.
        yield from _frames_of(
            np.moveaxis(stored[..., 0], 0, -1) if len(stored) > 1 else stored[0], page, mode, metadata
        )


def stored_values(page: tifffile.TiffPage, data: bytes, no_data: float | None) -> NDArray[Any]:
    """What a sparse file leaves out is no-data, which tifffile misreads near the ends of a dtype's range."""
    assert page.dtype is not None
    page.nodata = in_dtype(no_data, page.dtype) or 0  # type: ignore[assignment]
    if page.compression != COMPRESSION.LERC:
        return page.asarray(squeeze=False, maxworkers=most_threads())
    from preshape.io.picture.tiff.lerc import read_lerc

    return read_lerc(page, data)


def _as_stored(frame: Frame, page: tifffile.TiffPage) -> Frame:
    """Bits that Pillow gave as black and white."""
    zero_is_white = page.photometric == PHOTOMETRIC.MINISWHITE
    bits = ((frame.pixels != 0) != zero_is_white).view(np.uint8)
    return replace(frame, pixels=bits, metadata=replace(frame.metadata, zero_is_white=zero_is_white))


def _frames_of(volume: NDArray[Any], page: tifffile.TiffPage, mode: Mode, metadata: Metadata) -> list[Frame]:
    if volume.dtype.kind not in "buif":
        raise FileError(f"holds {volume.dtype} values, which cannot be a picture")
    volume = volume.astype(np.uint8 if volume.dtype == bool else volume.dtype.newbyteorder("="), copy=False)
    palette = None
    if mode == "palette":
        if (
            page.colormap is None
            or page.colormap.shape[:-1] != (3,)
            or volume.dtype not in (np.uint8, np.uint16)
        ):
            raise FileError("cannot be read as TIFF: its palette is damaged")
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    elif metadata.bits:
        volume = widen(volume, metadata.bits)
    if metadata.used_bits and volume.max() >> metadata.used_bits:  # the stated maximum is not true
        metadata = replace(metadata, used_bits=None)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        if volume.itemsize == 1 and not holds_data(page):
            volume[..., 0] = ~volume[..., 0]
        else:
            metadata = replace(metadata, zero_is_white=True)
    elif page.photometric == PHOTOMETRIC.YCBCR and is_planar(page):  # each plane is a grey JPEG
        colors = (volume[..., :3] - np.array([0, 128, 128], np.float32)) @ _RGB_FROM_YCBCR
        volume[..., :3] = np.floor(colors + 0.5).clip(0, 255)
    planes = volume[..., 0] if mode in ("gray", "palette") else volume
    frames = [Frame(pixels, mode, palette, metadata=metadata) for pixels in planes]
    if frames[0].has_alpha and page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        divide_by_alpha(volume, frames[0].full_scale)
    elif frames[0].has_alpha or (mode == "bands" and page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,)):
        return list(map(judge_alpha, frames))
    return frames


def _mode_of(page: tifffile.TiffPage) -> Mode | None:
    """None where tifffile does not give the picture's values."""
    samples, photometric = page.samplesperpixel, page.photometric
    if photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        if is_planar(page) and (page.bitspersample != 8 or page.subsampling not in (None, (1, 1))):
            return None
        photometric = PHOTOMETRIC.RGB
    alpha = page.extrasamples != (EXTRASAMPLE.UNSPECIFIED,)
    if page.compression in _FOR_PILLOW or samples < COLOR_SAMPLES.get(PHOTOMETRIC(photometric), 1):
        return None
    if photometric in _GRAYS:
        return "gray" if samples == 1 else "gray+alpha" if samples == 2 and alpha else "bands"
    if photometric == PHOTOMETRIC.RGB:
        return "rgb" if samples == 3 else "rgba" if samples == 4 and alpha else "bands"
    if photometric == PHOTOMETRIC.SEPARATED:
        return "cmyk" if samples == 4 else "bands"
    return "palette" if photometric == PHOTOMETRIC.PALETTE and samples == 1 else None
