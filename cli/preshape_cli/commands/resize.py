"""`preshape resize`."""

import functools
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
import typer

from preshape.batch.jobs import Job
from preshape.batch.tasks.resize import ResizeTask
from preshape.errors import ArgumentError
from preshape.files.picture import READ_EXTENSIONS, WRITE_EXTENSIONS
from preshape.paths import extension_of
from preshape.plans.mirror import MODES
from preshape.plans.rules import find_rule, matching_rules
from preshape.recipes.letterbox import Fill
from preshape.recipes.resizing import ResizeSettings
from preshape.recipes.size import Target, place
from preshape_cli import runner
from preshape_cli.options import RunOptions, refuse_idle, with_run_options
from preshape_cli.picture_options import (
    MaxPixels,
    Quality,
    orient_option,
    picture_option,
    refuse_idle_quality,
)

_FORMATS = runner.Formats(reads={*READ_EXTENSIONS, "npy"}, writes={*WRITE_EXTENSIONS, "npy"})
_SIDES = re.compile(r"(\d{1,12})?\s*([x\N{MULTIPLICATION SIGN}])?\s*(?(2)(\d{1,12})?)", re.IGNORECASE)
_PERCENT = re.compile(r"(\d{1,12}\.?\d{0,20}|\.\d{1,20})\s*%")

_size_option = functools.partial(typer.Option, rich_help_panel="Size")
_rule_option = functools.partial(typer.Option, rich_help_panel="Rule")


@with_run_options
def resize(
    options: RunOptions,
    size: Annotated[
        str,
        _size_option(
            metavar="WxH",
            help="Width by height: 640x480, or 224 for a square. 640x, x480 and 50% keep the aspect.",
        ),
    ],
    fit: Annotated[
        Literal["stretch", "inside", "outside", "pad"] | None,
        _size_option(
            help="Keep the aspect and fit inside the size, cover it, or fit inside and pad to it.",
            show_default="stretch",
        ),
    ] = None,
    rounding: Annotated[
        Literal["nearest", "down"] | None,
        _size_option(help="How a derived side is rounded; torchvision rounds down.", show_default="nearest"),
    ] = None,
    fill: Annotated[
        str | None,
        _size_option(
            metavar="F",
            help="The border of --fit pad: a value, one per channel (255,128,0), reflect or symmetric.",
            show_default="0",
        ),
    ] = None,
    crop: Annotated[str | None, _size_option(metavar="WxH", help="Then cut out the centre.")] = None,
    no_enlarge: Annotated[bool, _size_option("--no-enlarge", help="Let no side grow.")] = False,
    method: Annotated[
        str | None,
        _rule_option(
            metavar="M",
            help="area, nearest, bilinear, bicubic or lanczos.",
            show_default="area; nearest for a palette",
        ),
    ] = None,
    like: Annotated[
        Literal["tf", "torch", "opencv", "pillow"] | None,
        _rule_option(
            help="The framework to match. Once given, only opencv turns pictures upright, and only pillow "
            "weights colour by alpha.",
            show_default="tf",
        ),
    ] = None,
    coords: Annotated[
        Literal["half-pixel", "align-corners", "asymmetric"] | None,
        _rule_option(help="How output pixels map to input pixels.", show_default="the framework's"),
    ] = None,
    antialias: Annotated[
        bool | None,
        _rule_option(
            "--antialias/--no-antialias",
            help="Widen the filter when shrinking. torch bilinear needs one of the two.",
            show_default="the framework's",
        ),
    ] = None,
    dtype: Annotated[
        Literal["float32"] | None,
        _rule_option(help="Convert first, without rescaling, and do not round. For .npy or TIFF output."),
    ] = None,
    layout: Annotated[
        Literal["hwc", "chw"] | None,
        _rule_option(help="The order of the axes in .npy files, in and out.", show_default="hwc"),
    ] = None,
    color: Annotated[
        Literal["keep", "rgb", "gray"], picture_option(help="Convert first, as Pillow's convert does.")
    ] = "keep",
    premultiply: Annotated[
        bool | None,
        picture_option(
            "--premultiply/--no-premultiply",
            help="Weight colour by alpha.",
            show_default="on; off with --like tf, torch or opencv",
        ),
    ] = None,
    orient: Annotated[
        bool | None, orient_option(show_default="on; off with --like tf, torch or pillow")
    ] = None,
    quality: Quality = None,
    max_pixels: MaxPixels = None,
    fast_decode: Annotated[
        bool, picture_option("--fast-decode", help="Decode large JPEGs at reduced size. This changes values.")
    ] = False,
) -> None:
    """Resize pictures and .npy arrays, with the bits of the framework you name.

    Profiles, EXIF, depth, palettes and frames are kept. What an output format cannot hold gets a warning.

    Examples:

    preshape resize samples/astronaut.jpg -o small.png --size 299x299

    preshape resize samples/astronaut.jpg -o boxed.npy --size 640x384 --fit pad --fill 114 --like opencv
    """
    target = _read_target(size, fit, rounding, crop, no_enlarge)
    refuse_idle("--fill", fill is not None and fit != "pad", "without --fit pad")
    settings = ResizeSettings(
        target,
        method=method,
        coords=coords,
        like=like,
        antialias=antialias,
        fill=_read_fill("0" if fill is None else fill),
        color=None if color == "keep" else color,
        dtype=dtype,
        premultiply=premultiply,
        orient=orient,
        max_pixels=max_pixels,
    )
    rule = like or "tf", "area" if method is None else method, coords, antialias
    matching_rules(*rule)
    if dtype:
        find_rule(*rule, np.dtype(dtype))
    refuse_idle("--premultiply", bool(premultiply) and not settings.averages, f"with --method {method}")
    refuse_idle("--premultiply", bool(premultiply and settings.color), "with --color, which drops alpha")
    refuse_idle_quality(quality, runner.output_format(options, _FORMATS))

    def check(jobs: Sequence[Job]) -> None:
        if any(map(os.path.isdir, options.inputs)):  # what a folder holds today is no usage error
            return
        inputs = {extension_of(job.input) for job in jobs}
        only_pictures = inputs <= READ_EXTENSIONS and extension_of(jobs[0].output or "") != "npy"
        refuse_idle("--layout", layout is not None and only_pictures, "without a .npy input or output")
        refuse_idle("--orient", bool(orient) and inputs == {"npy"}, "on .npy input")
        refuse_idle("--fast-decode", fast_decode and inputs == {"npy"}, "on .npy input")

    make_task = functools.partial(
        ResizeTask, settings, layout=layout or "hwc", quality=quality, fast_decode=fast_decode
    )
    runner.run(options, _FORMATS, make_task, check=check)


def _read_target(
    size: str, fit: str | None, rounding: str | None, crop: str | None, no_enlarge: bool
) -> Target:
    percent = _PERCENT.fullmatch(size.strip())
    scale = Fraction(percent[1]) / 100 if percent else None
    height, width = _read_sides(size)
    if not (scale or height or width):
        raise ArgumentError(
            f"--size takes 640x480 (width by height), 224, 640x, x480 or 50%, all above 0; not {size!r}"
        )
    cut = None
    if crop is not None:
        rows, columns = _read_sides(crop)
        if not (rows and columns):
            raise ArgumentError(f"--crop takes 640x480 (width by height) or 224, all above 0; not {crop!r}")
        cut = rows, columns
    target = Target(height, width, scale, fit or "stretch", rounding or "nearest", cut, not no_enlarge)

    refuse_idle("--fit", fit is not None and not target.box, f"with --size {size}, which keeps the aspect")
    derives = not target.box or target.fit != "stretch"
    refuse_idle("--rounding", rounding is not None and not derives, "when both sides are exact; see --fit")
    if scale and no_enlarge:
        refuse_idle("--no-enlarge", scale <= 1, f"with --size {size}")
        raise ArgumentError(f"--no-enlarge contradicts --size {size}")
    if target.box and target.fit != "outside":
        place(target, target.box)  # a crop that does not fit this source fits none
    return target


def _read_sides(text: str) -> tuple[int | None, int | None]:
    """Height and width. Both are None unless every number given is above 0."""
    if not (match := _SIDES.fullmatch(text.strip())):
        return None, None
    width, height = (int(side) if side else None for side in (match[1], match[3] if match[2] else match[1]))
    return (None, None) if 0 in (width, height) else (height, width)


def _read_fill(text: str) -> Fill:
    if text in MODES:
        return text
    try:
        return tuple(
            int(each) if each.strip().lstrip("+-").isdigit() else float(each) for each in text.split(",")
        )
    except ValueError:
        raise ArgumentError(
            f"--fill takes a number, one per channel (255,128,0), {' or '.join(MODES)}; not {text!r}"
        ) from None
