"""TIFF, through tifffile, which keeps any depth. Pillow converts the rare colour models."""

import io
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from preshape.errors import FileError, Warn
from preshape.files.picture.color import narrow, round_to, widen
from preshape.files.picture.exif import ORIENTATION
from preshape.files.picture.limits import DecodeOptions
from preshape.files.picture.logs import capture_log
from preshape.files.picture.model import Frame, Metadata, Mode, Picture, Size
from preshape.files.picture.orientation import turn_back
from preshape.files.picture.pillow import frame_of, open_image
from preshape.files.picture.tiff.tags import attach_directories, orientation_of, read_metadata, tags_to_write

_PHOTOMETRICS: dict[Mode, PHOTOMETRIC] = {
    "rgb": PHOTOMETRIC.RGB,
    "rgba": PHOTOMETRIC.RGB,
    "cmyk": PHOTOMETRIC.SEPARATED,
    "palette": PHOTOMETRIC.PALETTE,
}
_COLOR_SAMPLES = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_GRAYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_LARGEST_CLASSIC_FILE = 2**32 - 2**26


def read_size(file: BinaryIO) -> tuple[Size, int]:
    with capture_log("tifffile"), tifffile.TiffFile(file) as tiff:
        pages = (page.aspage() for page in tiff.pages)
        page = next((page for page in pages if not (page.is_reduced or page.is_mask)), tiff.pages.first)
        return (page.imagelength, page.imagewidth), orientation_of(page)


def decode(data: bytes, options: DecodeOptions) -> Picture:
    with capture_log("tifffile"), tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = [page.aspage() for page in file.pages]
        _require_whole(file, pages, data)
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        pixels = sum(page.imagewidth * page.imagelength * page.imagedepth for page in pages)
        options.require_room(
            pixels, 2 * max(page.samplesperpixel * -(-np.max(page.bitspersample) // 8) for page in pages)
        )
        return Picture(tuple(frame for page in pages for frame in _read_page(page, data, options)))


def encode(picture: Picture, quality: int | None, warn: Warn) -> bytes:
    buffer = io.BytesIO()
    big = sum(frame.pixels.nbytes for frame in picture.frames) > _LARGEST_CLASSIC_FILE
    with tifffile.TiffWriter(buffer, bigtiff=big, byteorder="<") as writer:
        for frame in picture.frames:
            _write_page(writer, frame, big, warn)
    attach_directories(buffer, [frame.metadata for frame in picture.frames])
    return buffer.getvalue()


def _require_whole(file: tifffile.TiffFile, pages: list[tifffile.TiffPage], data: bytes) -> None:
    """tifffile passes over missing pages and strips."""
    ends = [sum(span) for page in pages for span in zip(page.dataoffsets, page.databytecounts, strict=True)]
    link = file.pages.next_page_offset if pages else None
    if not link or not ends or max(ends) > len(data) or any(data[link : link + file.tiff.offsetsize]):
        raise FileError("cannot be read as TIFF: it is damaged or truncated")
    if (file.imagej_metadata or {}).get("images", 1) > sum(page.samplesperpixel for page in pages):
        raise FileError("is an ImageJ stack without a page for each picture; save it as a plain TIFF")


def _read_page(page: tifffile.TiffPage, data: bytes, options: DecodeOptions) -> list[Frame]:
    metadata = read_metadata(page, data)
    if (mode := _mode_of(page)) is None:
        return [_read_with_pillow(page, metadata, data, options)]
    # The axes are planes, depth, height, width and samples; either planes or samples has length 1.
    stored = page.asarray(squeeze=False)
    volume = np.moveaxis(stored[..., 0], 0, -1) if len(stored) > 1 else stored[0]
    if volume.dtype.kind not in "buif":
        raise FileError(f"holds {volume.dtype} values, which cannot be a picture")
    volume = volume.astype(np.uint8 if volume.dtype == bool else volume.dtype.newbyteorder("="), copy=False)
    palette = None
    if mode == "palette":
        assert page.colormap is not None
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    elif metadata.bits:
        volume = widen(volume, metadata.bits)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        volume[..., 0] = 1 - volume[..., 0] if volume.dtype.kind == "f" else ~volume[..., 0]
    planes = volume[..., 0] if mode in ("gray", "palette") else volume
    frames = [Frame(pixels, mode, palette, metadata=metadata) for pixels in planes]
    if frames[0].has_alpha and page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        _divide_by_alpha(volume, frames[0].full_scale)
    return frames


def _mode_of(page: tifffile.TiffPage) -> Mode | None:
    """None where the stored samples are not the picture's values."""
    samples, photometric = page.samplesperpixel, page.photometric
    if photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        photometric = PHOTOMETRIC.RGB
    alpha = page.extrasamples != (EXTRASAMPLE.UNSPECIFIED,)
    if page.compression == COMPRESSION.OJPEG or samples < _COLOR_SAMPLES.get(PHOTOMETRIC(photometric), 1):
        return None
    if photometric in _GRAYS:
        return "gray" if samples == 1 else "gray+alpha" if samples == 2 and alpha else "bands"
    if photometric == PHOTOMETRIC.RGB:
        return "rgb" if samples == 3 else "rgba" if samples == 4 and alpha else "bands"
    if photometric == PHOTOMETRIC.SEPARATED:
        return "cmyk" if samples == 4 else "bands"
    return "palette" if photometric == PHOTOMETRIC.PALETTE and samples == 1 else None


def _read_with_pillow(
    page: tifffile.TiffPage, metadata: Metadata, data: bytes, options: DecodeOptions
) -> Frame:
    from preshape.files.picture.tiff.libtiff import warn_of_errors

    image = open_image(data, "TIFF", options)
    image.seek(page.treeindex[0])
    turned = image.getexif().get(ORIENTATION, 1)  # as Pillow loads it
    # With its memory in place, Pillow does not apply the pixel limit of the process.
    image.im = Image.new(image.mode, (page.imagewidth, page.imagelength), None).im
    with warn_of_errors(options.warn):
        image.load()
    if page.photometric != PHOTOMETRIC.YCBCR:
        options.warn(f"the {image.mode} colours were converted to RGB")
    # A profile of the old colour model would mislead.
    icc = metadata.icc if metadata.icc and metadata.icc[16:20] == b"RGB " else None
    frame = frame_of(image, replace(metadata, icc=icc))
    return replace(frame, pixels=turn_back(frame.pixels, turned))


def _divide_by_alpha(pixels: NDArray[Any], opaque: int) -> None:
    colors, alpha = pixels[..., :-1], pixels[..., -1:] / opaque
    colors[:] = round_to(np.divide(colors, alpha, out=np.zeros(colors.shape), where=alpha > 0), pixels.dtype)


def _write_page(writer: tifffile.TiffWriter, frame: Frame, big: bool, warn: Warn) -> None:
    pixels, metadata, colormap = frame.pixels, frame.metadata, None
    photometric = _PHOTOMETRICS.get(frame.mode, PHOTOMETRIC.MINISBLACK)
    extra_samples = [EXTRASAMPLE.UNASSALPHA] * frame.has_alpha
    if frame.mode == "bands":
        photometric = next((each for each in _COLOR_SAMPLES if ("", each) in metadata.extras), photometric)
        extra_samples = [EXTRASAMPLE.UNSPECIFIED] * (pixels.shape[2] - _COLOR_SAMPLES.get(photometric, 1))
    elif frame.palette is not None:
        colormap = frame.padded_palette(256**pixels.itemsize).T.astype(np.uint16) * 257
    elif metadata.bits == 1 and (levels := narrow(frame)) is not None:
        pixels = levels.astype(bool)
    writer.write(
        pixels,
        photometric=photometric,
        planarconfig="contig" if pixels.ndim == 3 else None,
        extrasamples=extra_samples or None,
        colormap=colormap,
        compression="zlib",
        iccprofile=metadata.icc,
        resolution=metadata.dpi,
        metadata=None,
        **tags_to_write(metadata, big, warn),
    )
