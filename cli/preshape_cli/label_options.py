"""The options for labels and datasets that several commands share, declared once."""

import dataclasses
import functools
from typing import Annotated, Any, Literal

import typer

from preshape_cli.options import RunOptions
from preshape_cli.values import read_keypoints, read_pad_value

label_option = functools.partial(typer.Option, rich_help_panel="Labels")
min_visible_option = functools.partial(
    label_option, metavar="SHARE", help="Drop a shape if less than this share of it is in view."
)

YoloTask = Annotated[
    Literal["detect", "segment", "pose", "obb"] | None,
    label_option(help="What YOLO lines are.", show_default="as data.yaml or the lines show"),
]
Keypoints = Annotated[
    str | None, label_option(metavar="NxD", help="YOLO lines are poses of N points, D numbers each: 17x3.")
]


@dataclasses.dataclass(frozen=True)
class DatasetOptions(RunOptions):
    """For the commands that take a dataset's labels and masks along."""

    labels: Annotated[
        str | None,
        label_option(metavar="PATH", help="A COCO file, or a folder of YOLO, Pascal VOC or labelme files."),
    ] = None
    masks: Annotated[
        str | None, label_option(metavar="DIR", help="A folder of masks, named as the pictures are.")
    ] = None
    mask_fill: Annotated[
        str | None, label_option(metavar="V", help="The value of a mask's constant border.", show_default="0")
    ] = None
    min_visible: Annotated[float | None, min_visible_option(show_default="0.1")] = None
    task: YoloTask = None
    keypoints: Keypoints = None
    preview: Annotated[
        str | None, label_option(metavar="FILE", help="Draw the first outputs with their labels and masks.")
    ] = None

    def for_library(self) -> dict[str, Any]:
        read = {
            "keypoints": read_keypoints(self.keypoints),
            "mask_fill": read_pad_value(self.mask_fill, "mask-fill"),
        }
        return super().for_library() | read
