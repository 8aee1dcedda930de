"""The layouts that detectors write, as data, and how a set of keys picks one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]

WRAPPER_KEYS = ("annotations", "predictions", "detections", "outputs", "results")
"""An object may hold its detections under one of these, beside anything else."""

IMAGE_KEY = "image_id"

LIKELY_IMAGE_KEYS = ("frame", "frame_id", "frame_index", "image", "image_path", "file_name", "filename")
"""Too loose to group by unasked, but worth a warning when they vary within an image."""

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
class Layout:
    """Where several keys are listed for a score or a class, the first that the file has is used."""

    name: str
    box: tuple[str, ...]
    """One key that holds four numbers, or four keys. A dot steps into an object."""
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
    formats: tuple[BoxFormat, ...] = get_args(BoxFormat)
    """What the user may say the format is."""
    count: str | None = None
    """The key that says how many rows are detections; the rest are padding."""
    rotation: str | None = None
    """A key that only rotated boxes have."""

    def class_key(self, keys: Collection[object]) -> str | None:
        """Of several only the first counts: "classes" beside "labels" may be a table of their names."""
        return next((key for key in self.classes if key in keys), None)


_COCO_MARKS = (IMAGE_KEY, "category_id")
_COCO_CLASS = tuple(dict.fromkeys(("category_id", *_ANY_CLASS)))

# fmt: off
LAYOUTS = (
    Layout("plain arrays", ("boxes",), "xyxy", ("scores",), _ANY_CLASSES, parallel=True),
    Layout("MMDetection", ("bboxes",), "xyxy", ("scores",), _ANY_CLASSES, parallel=True),
    Layout("TensorFlow detection", ("detection_boxes",), "yxyx", ("detection_scores",),
           ("detection_classes",), parallel=True, count="num_detections"),
    Layout("COCO dataset", ("bbox",), "xywh", ("score",), _COCO_CLASS, marks=_COCO_MARKS,
           wrapper="annotations"),
    Layout("COCO results", ("bbox",), "xywh", ("score",), _COCO_CLASS, marks=_COCO_MARKS),
    Layout("plain records", ("box",), "xyxy", ("score",)),
    Layout("Ultralytics", ("box.x1", "box.y1", "box.x2", "box.y2"), "xyxy", formats=("xyxy",),
           rotation="box.x3"),
    Layout("Hugging Face", ("box.xmin", "box.ymin", "box.xmax", "box.ymax"), "xyxy", formats=("xyxy",)),
    Layout("YOLOv5 records", ("xmin", "ymin", "xmax", "ymax"), "xyxy", formats=("xyxy",)),
    Layout("Roboflow", ("x", "y", "width", "height"), "cxcywh", ("confidence",), marks=("class",),
           formats=_CENTRE_OR_CORNER),
    Layout("other records", ("bbox",), None),
    Layout("other records", ("box",), None),
    Layout("other records", ("x", "y", "width", "height"), None, formats=_CENTRE_OR_CORNER),
)
# fmt: on


def recognise(keys: Collection[str], *, parallel: bool, wrapper: str | None = None) -> Layout | None:
    """The first layout that has these keys; failing that, the first that lacks only its score."""
    boxed = [
        layout
        for layout in LAYOUTS
        if layout.parallel == parallel
        and all(key in keys for key in layout.box)
        and (not layout.marks or any(key in keys for key in layout.marks))
        and layout.wrapper in (None, wrapper)
    ]
    return next((layout for layout in boxed if has_score(layout, keys)), boxed[0] if boxed else None)


def has_score(layout: Layout | None, keys: Collection[str]) -> bool:
    return layout is not None and any(key in keys for key in layout.score)
