"""The layouts that detectors write, as data, and how a set of keys picks one."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from preshape.io.detections.formats import BOX_FORMATS, BoxFormat

Units = Literal["pixels", "fractions"]

WRAPPER_KEYS = ("annotations", "predictions", "detections", "outputs", "results")
"""An object may hold its detections under one of these, beside anything else."""

OTHER_WRAPPER_KEYS = ("prediction", "instances", "objects", "images")
"""Failing those, under the first of these. They come second because a COCO dataset has "images" too."""

FAILURE_KEYS = ("failure", "error")
"""MegaDetector and Vertex AI write one in place of the detections of an image that they could not read."""

IMAGE_KEY = "image_id"
URL_KEY = "coco_url"

FILE_NAME_KEYS = (
    *("file_name", "filename", "file", "file_path", "image_path", "img_path", "image_name", "img_name"),
    *("image", "instance.content"),
)
"""Where a picture's file is named: in each record, or beside its boxes."""

GEOMETRIC = re.compile(
    r"mask|point|polygon|segm|landmark|contour|cent(er|re|roid)|box|obb|xy|(image|img)_(width|height|size)"
    r"|kpt|kps|joint|vert(ex|ices)|coord|corner|(?<![a-z])(poly|quad|rect|rectangle|pts)s?(?![a-z])"
)
"""Found in the lower-case name of a key that may hold coordinates."""

MODE_KEYS = ("bbox_mode", "box_mode", "bbox_format", "box_format")
"""Where a file states the format of its boxes."""

MODES: dict[str, BoxFormat | None] = {
    **dict.fromkeys(("0", "2", "xyxy_abs", "xyxy_rel"), "xyxy"),
    **dict.fromkeys(("1", "3", "xywh_abs", "xywh_rel"), "xywh"),
    **dict.fromkeys(("4", "xywha_abs"), None),
    **{name: name for name in BOX_FORMATS},
}
"""detectron2's `BoxMode`, by number and by name, and our own names. None is a rotated box."""

CVAT_ANGLE_KEY = "attributes.rotation"
"""In degrees, clockwise about the box's centre. It is the one angle whose unit and pivot are known."""

ANGLE_KEYS = ("angle", "angles", "rotation", "rotations", "theta", "box.angle", CVAT_ANGLE_KEY)
"""A box with a number other than 0 under one of these is rotated."""

CLASS_WORDS = ("class", "label", "categor", "cls")
"""A key that contains one is probably about classes."""

_ANY_SCORE = ("score", "confidence", "conf")
_ANY_CLASS = ("class", "label", "category_id", "class_id", "class_name", "cls", "category", "pred_class")
_ANY_CLASSES = (
    "labels",
    "category_ids",
    "class_ids",
    "class_id",
    "pred_classes",
    "pred_labels",
    "cls",
    "classes",
)
_CENTRE_OR_CORNER: tuple[BoxFormat, ...] = ("xywh", "cxcywh")


@dataclass(frozen=True)
class BoxLayout:
    """Where several keys are listed for a score or a class, the first that the file has is used."""

    name: str
    box: tuple[str, ...]
    """One key of four numbers, four keys, or eight for an oriented box. A dot steps into an object."""
    box_format: BoxFormat | None
    """None where the keys do not settle it, and the user must."""
    score: tuple[str, ...] = _ANY_SCORE
    classes: tuple[str, ...] = _ANY_CLASS
    names: tuple[str, ...] = ("category_name", "class_name", "name")
    """What a preview calls a box, in place of its class."""
    parallel: bool = False
    """Whether each key holds an array with an entry per box, rather than each box being a record."""
    marks: tuple[str, ...] = ()
    """Keys of which one must be present, where the box and score keys do not tell the layout."""
    wrapper: str | None = None
    """The key that must hold the detections."""
    beside: str | None = None
    """A key that the object around the detections must have."""
    units: Units | None = None
    """Where the layout defines them."""
    formats: tuple[BoxFormat, ...] = BOX_FORMATS
    """What the user may say the format is."""
    count: str | None = None
    """The key that says how many rows are detections; the rest are padding."""
    rotation: str | None = None
    """A key that only rotated boxes have."""
    per_box: tuple[str, ...] = ()
    """Other parallel arrays that are known to have an entry per box."""

    @property
    def is_coco(self) -> bool:
        return self.marks == _COCO_MARKS

    def class_key(self, keys: Collection[object]) -> str | None:
        """Of several only the first counts: "classes" beside "labels" may be a table of their names."""
        return next((key for key in self.classes if key in keys), None)


_COCO_MARKS = (IMAGE_KEY, "category_id")
_COCO_CLASS = tuple(dict.fromkeys(("category_id", *_ANY_CLASS)))
_HUB_CLASSES = ("detection_class_labels", "detection_class_entities", "detection_class_names")
_CORNERS = ("box.x1", "box.y1", "box.x2", "box.y2")
_FOUR_CORNERS = (*_CORNERS, "box.x3", "box.y3", "box.x4", "box.y4")
_DARKNET_BOX = tuple(f"relative_coordinates.{key}" for key in ("center_x", "center_y", "width", "height"))

# fmt: off
LAYOUTS = (
    BoxLayout("plain arrays", ("boxes",), "xyxy", ("scores",), _ANY_CLASSES, parallel=True),
    BoxLayout("MMDetection", ("bboxes",), "xyxy", ("scores",), _ANY_CLASSES, parallel=True),
    BoxLayout("Vertex AI", ("bboxes",), "xxyy", ("confidences",), ("ids", "displayNames"), ("displayNames",),
              parallel=True, marks=("displayNames",), per_box=("displayNames",)),
    BoxLayout("detectron2", ("pred_boxes",), "xyxy", ("scores",), _ANY_CLASSES, parallel=True),
    BoxLayout("TensorFlow Hub", ("detection_boxes",), "yxyx", ("detection_scores",),
              ("detection_classes", *_HUB_CLASSES), ("detection_class_entities",), parallel=True,
              marks=_HUB_CLASSES, count="num_detections", per_box=_HUB_CLASSES),
    BoxLayout("TensorFlow detection", ("detection_boxes",), "yxyx", ("detection_scores",),
              ("detection_classes",), parallel=True, count="num_detections"),
    BoxLayout("COCO dataset", ("bbox",), "xywh", ("score",), _COCO_CLASS, marks=_COCO_MARKS,
              wrapper="annotations", units="pixels"),
    BoxLayout("COCO results", ("bbox",), "xywh", ("score",), _COCO_CLASS, marks=_COCO_MARKS, units="pixels"),
    BoxLayout("plain records", ("box",), "xyxy", ("score",)),
    BoxLayout("MegaDetector", ("bbox",), "xywh", ("conf",), marks=("conf",), wrapper="detections",
              beside="file", units="fractions"),
    BoxLayout("Darknet", _DARKNET_BOX, "cxcywh", classes=("class_id", "name"), units="fractions",
              formats=("cxcywh",)),
    BoxLayout("Ultralytics, oriented", _FOUR_CORNERS, "xyxy", formats=("xyxy",)),
    BoxLayout("Ultralytics API", _CORNERS, "xyxy", wrapper="results", beside="shape", formats=("xyxy",),
              rotation="box.x3"),
    BoxLayout("Ultralytics", _CORNERS, "xyxy", formats=("xyxy",), rotation="box.x3"),
    BoxLayout("supervision", ("x_min", "y_min", "x_max", "y_max"), "xyxy", formats=("xyxy",)),
    BoxLayout("Hugging Face", ("box.xmin", "box.ymin", "box.xmax", "box.ymax"), "xyxy", formats=("xyxy",)),
    BoxLayout("YOLOv5 records", ("xmin", "ymin", "xmax", "ymax"), "xyxy", formats=("xyxy",)),
    BoxLayout("Roboflow", ("x", "y", "width", "height"), "cxcywh", ("confidence",), marks=("class",),
              formats=_CENTRE_OR_CORNER),
    BoxLayout("other records", ("bbox",), None),
    BoxLayout("other records", ("box",), None),
    BoxLayout("other records", ("x", "y", "width", "height"), None, formats=_CENTRE_OR_CORNER),
)
# fmt: on


def recognise(
    keys: Collection[str], *, parallel: bool, wrapper: str | None = None, beside: Collection[object] = ()
) -> BoxLayout | None:
    """The first layout that has these keys; failing that, the first that lacks only its score."""
    boxed = [
        layout
        for layout in LAYOUTS
        if layout.parallel == parallel
        and (all(key in keys for key in layout.box) or (layout.is_coco and "segmentation" in keys))
        and (not layout.marks or any(key in keys for key in layout.marks))
        and layout.wrapper in (None, wrapper)
        and (layout.beside is None or layout.beside in beside)
    ]
    return next((layout for layout in boxed if has_score(layout, keys)), boxed[0] if boxed else None)


def has_score(layout: BoxLayout | None, keys: Collection[str]) -> bool:
    return layout is not None and any(key in keys for key in layout.score)
