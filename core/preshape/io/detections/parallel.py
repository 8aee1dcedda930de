"""Which of the lists beside parallel arrays have an entry per box, and so must be filtered with them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from preshape.errors import Warn
from preshape.io.detections.layouts import CLASS_WORDS
from preshape.io.detections.nesting import Key
from preshape.io.detections.tables import ParallelArrays, Table
from preshape.io.detections.verbatim import parse, quoted

_EXTENT = re.compile(r"(?!.*(box|mask)).*(size|shape|scale_factor)s?")
"""A list with such a name, as in "image_size": [480, 640], is as long as the boxes only by chance."""
_BARE_EXTENTS = ("sizes", "shapes")
_IDENTIFIER = re.compile(r".*(ids?|paths?|files?|file_?names?)")
_CLASS_NAMES = re.compile("|".join(("name", *CLASS_WORDS)))


def sort_other_lists(tables: Iterable[Table], warn: Warn) -> tuple[list[Key], list[Key]]:
    """The keys of the lists that the layout does not name: (those to filter, those to leave whole).

    A list can match one image's count of boxes by chance, so all the file's images are asked.
    """
    holders: dict[Key, list[ParallelArrays]] = defaultdict(list)
    for table in tables:
        if isinstance(table, ParallelArrays):
            for key, items in table.lists.items():
                if items and key not in table.own_keys and key != table.layout.count:
                    holders[key].append(table)
    filtered, whole = list[Key](), list[Key]()
    for key, having in holders.items():
        misfits = [table for table in having if len(table.lists[key]) != table.rows]
        varies = len({len(table.lists[key]) for table in having}) > 1
        if not misfits:
            (filtered if _is_per_box(key, having, warn) else whole).append(key)
        elif varies and 2 * len(misfits) < len(having) and not _EXTENT.fullmatch(str(key).lower()):
            raise misfits[0].length_fault(key)
        else:
            whole.append(key)
    return filtered, whole


def _is_per_box(key: Key, having: list[ParallelArrays], warn: Warn) -> bool:
    """For a list that is as long as the boxes in every image that has it."""
    name = str(key).lower()
    if _EXTENT.fullmatch(name):
        if name in _BARE_EXTENTS:
            warn(_doubt(key, "describe the image", per_box=False))
        return False
    if _IDENTIFIER.fullmatch(name) or not _could_name_classes(key, having):
        return True
    about_classes = bool(_CLASS_NAMES.search(name))
    # One entry per box would give two boxes of one class different names.
    if about_classes and any(len(set(table.labels())) < table.size for table in having):
        return False
    per_box = not (about_classes and name.endswith("s"))
    if len(having[0].lists[key]) > 1 or not per_box:
        warn(_doubt(key, "be a table of class names", per_box=per_box))
    return per_box


def _could_name_classes(key: Key, having: list[ParallelArrays]) -> bool:
    """Distinct strings, the same in every image, that the classes could index from 0 or from 1."""
    if memoryview(having[0].lists[key][0])[0] != ord('"'):  # spares parsing masks and the like
        return False
    names = parse(having[0].fields[key])
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return False
    if any(parse(table.fields[key]) != names for table in having[1:]):
        return False
    labels = [label for table in having for label in table.labels()]
    return bool(labels) and all(type(each) in (int, float) and 0 <= each <= len(names) for each in labels)


def _doubt(key: Key, alternative: str, *, per_box: bool) -> str:
    choice = "filtered with the boxes" if per_box else "left whole"
    return f"{quoted(str(key))} may have one entry per box, or {alternative}; it was {choice}, so check it"
