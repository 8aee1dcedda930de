"""Which of the lists beside parallel arrays have an entry per box, and so must be filtered with them."""

from collections import defaultdict
from collections.abc import Iterable

from preshape.files.detections.layouts import WHOLE_IMAGE_ENDINGS
from preshape.files.detections.nesting import Key
from preshape.files.detections.tables import ParallelArrays, Table


def sort_other_lists(tables: Iterable[Table]) -> tuple[list[Key], list[Key]]:
    """The keys of the lists that the layout does not name: (those to filter, those to leave whole).

    A list can match one image's count of boxes by chance, so all the file's images are asked.
    """
    holders: dict[Key, list[ParallelArrays]] = defaultdict(list)
    for table in tables:
        if isinstance(table, ParallelArrays):
            for key, items in table.lists.items():
                if items and key not in table.own_keys and key != table.layout.count:
                    holders[key].append(table)
    filtered, whole = [], []
    for key, having in holders.items():
        misfits = [table for table in having if len(table.lists[key]) != table.rows]
        varies = len({len(table.lists[key]) for table in having}) > 1
        if str(key).lower().endswith(WHOLE_IMAGE_ENDINGS):
            whole.append(key)
        elif not misfits:
            filtered.append(key)
        elif varies and 2 * len(misfits) < len(having):
            raise misfits[0].length_fault(key)
        else:
            whole.append(key)
    return filtered, whole
