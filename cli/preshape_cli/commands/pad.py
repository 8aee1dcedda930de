"""`preshape pad`."""

from typing import Annotated, Literal

import typer

from preshape import files
from preshape_cli import runner
from preshape_cli.label_options import DatasetOptions
from preshape_cli.options import AcceptDamaged, with_run_options
from preshape_cli.picture_options import MaxPixels, Metadata, Orient, Quality, picture_option
from preshape_cli.values import read_axes, read_pad_value, read_paddings


@with_run_options
def pad(
    options: DatasetOptions,
    *,
    paddings: Annotated[
        str | None,
        typer.Option(
            "--pad",
            metavar="WIDTHS",
            help="before:after for each axis, as in 1:2,3:4 (a picture: top:bottom,left:right). "
            "3 is 3:3, and one entry serves both axes. Audio takes durations too, as in 0.5s:20ms.",
        ),
    ] = None,
    multiple_of: Annotated[
        str | None, typer.Option(metavar="N", help="Pad the ends until each length is a multiple of N.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The axes that the widths are for; the rest get 0.")
    ] = None,
    mode: Annotated[
        Literal["reflect", "symmetric", "constant"], typer.Option(help="What to pad with; see above.")
    ] = "reflect",
    pad_value: Annotated[
        str | None,
        typer.Option(
            metavar="V",
            help="The constant, in the stored units: up to 255 in an 8-bit picture, 32767 in 16-bit audio.",
            show_default="0",
        ),
    ] = None,
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Keep mirroring when a width is more than one mirror image.")
    ] = False,
    as_array: Annotated[
        bool,
        picture_option("--as-array", help="Take a TIFF as the array that tifffile gives, with all its axes."),
    ] = False,
    orient: Orient = None,
    quality: Quality = None,
    metadata: Metadata = "safe",
    max_pixels: MaxPixels = None,
    accept_damaged: AcceptDamaged = False,
) -> None:
    """Pad arrays, JSON lists, pictures or audio with their mirror image or a constant, as tf.pad does.

    Libraries disagree on the modes' names. Here, padding 1 2 3 by two gives:

    reflect:   3 2 | 1 2 3 | 2 1   (SciPy's "mirror", OpenCV's REFLECT_101)

    symmetric: 2 1 | 1 2 3 | 3 2   (SciPy's "reflect", OpenCV's REFLECT)

    constant:  0 0 | 1 2 3 | 0 0

    Examples:

    preshape pad samples/array.npy -o padded.npy --pad 1:1,2:2 --mode symmetric

    preshape pad samples/speech.wav -o padded.wav --multiple-of 1s --mode constant

    echo '[1, 2, 3]' | preshape pad - --pad 2
    """
    runner.run(
        files.pad,
        options,
        prints=True,
        paddings=None if paddings is None else read_paddings(paddings),
        axes=None if axes is None else read_axes(axes),
        pad_value=read_pad_value(pad_value),
    )
