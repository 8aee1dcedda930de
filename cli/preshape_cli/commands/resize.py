"""`preshape resize`."""

import functools
from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.label_options import DatasetOptions
from preshape_cli.options import AcceptDamaged, with_run_options
from preshape_cli.picture_options import (
    MaxPixels,
    Metadata,
    Quality,
    SaveRecipe,
    orient_option,
    picture_option,
)
from preshape_cli.values import read_box, read_fill, read_numbers, read_size

_size_option = functools.partial(typer.Option, rich_help_panel="Choose the size")
_frame_option = functools.partial(typer.Option, rich_help_panel="Crop, or add a border")
_rule_option = functools.partial(typer.Option, rich_help_panel="Match a framework")
_model_option = functools.partial(typer.Option, rich_help_panel="Make a model's input")


@with_run_options
def resize(
    options: DatasetOptions,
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
            help="Stretch to the size; or keep the aspect, and fit inside it, cover it, or fit inside "
            "and pad.",
            show_default="stretch",
        ),
    ] = None,
    rounding: Annotated[
        Literal["nearest", "down"] | None,
        _size_option(
            help="How to round the side that follows from the aspect. torchvision rounds down.",
            show_default="nearest",
        ),
    ] = None,
    no_enlarge: Annotated[bool, _size_option("--no-enlarge", help="Never make a side longer.")] = False,
    crop: Annotated[
        str | None, _frame_option(metavar="WxH", help="After resizing, cut out this size.")
    ] = None,
    crop_rounding: Annotated[
        Literal["even", "down"] | None,
        _frame_option(
            help="How to round a centred crop's offset: to even as torchvision does, or down as "
            "transformers does.",
            show_default="even",
        ),
    ] = None,
    fill: Annotated[
        str | None,
        _frame_option(
            metavar="F",
            help="The border of --fit pad: a value, one per channel (255,128,0), reflect or symmetric.",
            show_default="0, or the no-data value",
        ),
    ] = None,
    anchor: Annotated[
        Literal["center", "top-left"] | None,
        _frame_option(
            help="Where the picture lies in its border, and where --crop cuts.", show_default="center"
        ),
    ] = None,
    like: Annotated[
        str | None,
        _rule_option(
            metavar="NAME",
            help="Give the same values as tf, torch, opencv, pillow or onnx. This also reads as they do: "
            "only opencv turns pictures upright, and only pillow weights colour by alpha.",
            show_default="tf's filters, on pictures that are upright and weighted by alpha",
        ),
    ] = None,
    method: Annotated[
        str | None,
        _rule_option(
            metavar="M",
            help="area, nearest, bilinear, bicubic or lanczos; tf also has lanczos5.",
            show_default="area; nearest for a palette",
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
            help="Widen the filter when shrinking. torch's bilinear and bicubic need one of the two.",
            show_default="the framework's",
        ),
    ] = None,
    color: Annotated[
        Literal["keep", "rgb", "bgr", "gray"],
        _model_option(help="Convert first, as Pillow's convert does. bgr needs an array as output."),
    ] = "keep",
    mean: Annotated[
        str | None,
        _model_option(metavar="M,M,M", help="Last, compute (x / 255 - mean) / std, as torchvision does."),
    ] = None,
    std: Annotated[
        str | None,
        _model_option(metavar="S,S,S", help="See --mean. For either, one value serves all channels."),
    ] = None,
    dtype: Annotated[
        Literal["float32"] | None,
        _model_option(help="Convert first, without rescaling, and do not round. For array or TIFF output."),
    ] = None,
    layout: Annotated[
        Literal["hwc", "chw"] | None,
        _model_option(help="The order of the axes in arrays, in and out.", show_default="hwc"),
    ] = None,
    save_recipe: SaveRecipe = None,
    premultiply: Annotated[
        bool | None,
        picture_option(
            "--premultiply/--no-premultiply",
            help="Weight colour by alpha, so that invisible pixels do not bleed.",
            show_default="on; off with --like tf, torch, opencv or onnx",
        ),
    ] = None,
    orient: Annotated[
        bool | None, orient_option(show_default="on; with --like, as that library does")
    ] = None,
    quality: Quality = None,
    metadata: Metadata = "safe",
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
    fast_decode: Annotated[
        bool, picture_option("--fast-decode", help="Decode large JPEGs at reduced size. This changes values.")
    ] = False,
) -> None:
    """Resize pictures and arrays, with the same values as the framework you name.

    Profiles, EXIF, depth, palettes and frames are kept. What an output format cannot hold gets a warning.

    Examples:

    preshape resize samples/astronaut.jpg -o small.png --size 299x299

    preshape resize samples/astronaut.jpg -o boxed.npy --size 640x384 --fit pad --fill 114 --like opencv

    preshape resize samples/astronaut.jpg -o input.npy --size 224 --mean 0.5 --std 0.5 --layout chw
    """
    del options.own["no_enlarge"]
    runner.run(
        files.resize,
        options,
        size=read_size(size),
        enlarge=not no_enlarge,
        crop=None if crop is None else read_box(crop, "crop"),
        fill=None if fill is None else read_fill(fill),
        mean=read_numbers(mean, "mean"),
        std=read_numbers(std, "std"),
    )
