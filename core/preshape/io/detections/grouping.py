"""Which keys tell a file's pictures and classes apart, so that only boxes of one of each interact."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import Warn, option
from preshape.io.detections.columns import Columns, codes_of, combined_codes
from preshape.io.detections.document import Document
from preshape.io.detections.layouts import CLASS_WORDS, GEOMETRIC, IMAGE_KEY, MODE_KEYS, BoxLayout
from preshape.io.detections.nesting import Key
from preshape.io.detections.tables import MISSING, ParallelArrays
from preshape.io.detections.verbatim import is_list, quoted

Codes = NDArray[np.int64]
"""A number for each box, equal for equal values, counted from 0 in order of first appearance."""

NO_KEY = "none"
"""As `group_by`: no key but those with ordinary names tells pictures apart."""

# These match a key in lower case, without underscores.
_PICTURE = re.compile(
    r"(source|src)?(image|img|picture|photo|file|frame|page|video)"
    r"(id|idx|index|name|number|num|no|url|path|file|filename)?s?|paths?"
)
_CLASS = re.compile(
    r"(pred|predicted|object|obj)?(class|classe|cls|label|category|categorie|cat)(id|idx|index|name)?s?|names?"
)
_OF_ONE_BOX = re.compile(
    r"((track|tracker|tracking|detection|det|object|obj|instance|ann|annotation)?(id|idx|index)|track|uuid|rank"
    r"|iscrowd|ignore|difficult|occluded|truncated|angle|rotation|theta|[xywh]\d?|num.*"
    r"|.*(score|conf|confidence|prob|probability|logit|area|width|height|size|shape|ratio|iou|count))s?"
)


@dataclass(frozen=True)
class Groups:
    images: Codes
    classes: Codes | None
    """None where the file has none, or they are ignored."""
    image_keys: list[str]
    class_keys: list[str]
    doubtful: dict[str, Codes]
    """Unknown keys that part the boxes of one picture and class, as a picture's or a class's key would."""


def possible_group_keys(document: Document, arrays: Collection[Key], layout: BoxLayout) -> list[Key]:
    """Those that may tell pictures or classes apart, or hold one that does. `arrays` are per box."""
    firsts = dict[Key, Raw](document.record_keys.items())
    for table in document.tables if arrays else ():
        if isinstance(table, ParallelArrays):
            firsts |= {key: table.lists[key][0] for key in arrays if table.lists.get(key)}
    own = {key.partition(".")[0] for key in (*layout.box, *layout.score, *MODE_KEYS)}
    named = [key for key, first in firsts.items() if not is_list(first) and _may_name_a_group(str(key))]
    return [key for key in named if key not in own]


def find_groups(
    document: Document,
    columns: Columns,
    layout: BoxLayout,
    others: Iterable[Key],
    warn: Warn,
    *,
    group_by: str | None,
    class_key: str | None,
    by_class: bool,
) -> Groups:
    """The layout's keys and those that are given must be on every box. The `others` are followed by name."""
    rest = dict(_codes_by_key(columns, others))

    def required(key: str, advice: str) -> Codes:
        return rest[key] if key in rest and not columns.first_present([key]) else columns.codes(key, advice)

    images, image_keys = columns.tables(), list[str]()
    given = [] if group_by in (None, NO_KEY) else [str(group_by)]
    for key in dict.fromkeys([IMAGE_KEY, *given]):
        # A key that stands beside each list of boxes has nothing left to split.
        if columns.first_present([key]) or (key in given and key not in document.wrapper_keys):
            advice = f"{option('group_by')} needs it in every record" if key in given else ""
            images = combined_codes([images, required(key, advice)])
            image_keys.append(key)

    classes, class_keys = np.zeros(columns.size, np.int64), list[str]()
    if by_class and (main := class_key or columns.first_present(layout.classes)):
        advice = f"{option('class_key')} needs it in every record" if class_key else ""
        classes = required(main, advice or f"{option('class_agnostic', True)} ignores classes")
        class_keys.append(main)

    unknown, ignored_classes = dict[str, Codes](), list[Codes]()
    for key, codes in rest.items():
        name = _plain(key)
        if key in image_keys or key in class_keys:
            continue
        if _PICTURE.fullmatch(name):
            if _splits(images, codes):
                images = combined_codes([images, codes])
                image_keys.append(key)
        elif not (_CLASS.fullmatch(name) or key in layout.classes or key in layout.names):
            unknown[key] = codes
        elif not by_class:
            ignored_classes.append(codes)
        elif class_key is None and _splits(classes, codes):
            classes = combined_codes([classes, codes])
            class_keys.append(key)
    for key in (*class_keys, *image_keys):
        if pair := columns.near_duplicates(key):
            warn(f"{quoted(key)} has both {' and '.join(map(quoted, pair))}, whose boxes never interact")

    doubtful = {}
    if group_by is None and unknown:
        groups = combined_codes([images, classes, *ignored_classes])
        for key, codes in unknown.items():
            is_settled = (class_key or not by_class) and any(word in key.lower() for word in CLASS_WORDS)
            differs_on_every_box = combined_codes([images, codes]).max() == columns.size - 1
            if not is_settled and not differs_on_every_box and _splits(groups, codes):
                doubtful[key] = codes
    return Groups(images, classes if class_keys else None, image_keys, class_keys, doubtful)


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.rpartition(".")[2].lower())


def _may_name_a_group(key: str) -> bool:
    name = _plain(key)
    if _PICTURE.fullmatch(name) or _CLASS.fullmatch(name):
        return True
    return not (_OF_ONE_BOX.fullmatch(name) or GEOMETRIC.search(key.lower()))


def _splits(groups: Codes, codes: Codes) -> bool:
    return bool(codes.any() and combined_codes([groups, codes]).max() > groups.max())


def _codes_by_key(columns: Columns, keys: Iterable[Key]) -> Iterator[tuple[str, Codes]]:
    """For the keys whose values are names or numbers, also one level inside an object."""
    for key in keys:
        values = columns.values(key)
        by_key = {str(key): values}
        if dict in map(type, values):
            objects: list[dict[str, Any]] = [each if type(each) is dict else {} for each in values]
            inner = filter(_may_name_a_group, next(filter(None, objects), ()))
            by_key = {f"{key}.{name}": [each.get(name, MISSING) for each in objects] for name in inner}
        for name, column in by_key.items():
            types = set(map(type, column))
            if not types.isdisjoint((list, dict, bool)):
                continue
            codes, distinct = codes_of(column)
            # Fractions that seldom repeat are measurements, where a video's times repeat for every box.
            is_measured = 2 * len(distinct) > len(column) and any(
                type(v) is float and v % 1 for v in distinct
            )
            if not is_measured or _PICTURE.fullmatch(_plain(name)):
                yield name, codes
