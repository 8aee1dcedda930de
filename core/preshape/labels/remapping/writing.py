"""Write moved detections in their own layout, with the names, sizes and ids of their new pictures."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from preshape.errors import FileError
from preshape.io.detections.document import Replacement
from preshape.io.detections.images import value_at
from preshape.io.detections.layouts import IMAGE_KEY, URL_KEY
from preshape.io.detections.model import as_text
from preshape.io.detections.nesting import put
from preshape.io.detections.tables import MISSING, ParallelArrays, Table
from preshape.io.json_text import gc_paused
from preshape.labels.remapping.annotations import ID_KEY
from preshape.labels.remapping.detections import MovedDetections
from preshape.labels.remapping.finding import Image
from preshape.labels.remapping.pictures import Picture, Pictures, Target, has_extension_of, stem_of
from preshape.labels.shapes import has_column


@dataclass
class _Part:
    """New boxes that stay together: those of a table, or those that it gives to one target."""

    file: MovedDetections
    table: Table
    boxes: Any
    target: Target | None = None
    changed: Mapping[str, object] = field(default_factory=dict)
    added: Mapping[str, object] = field(default_factory=dict)


@gc_paused()
def encode_together(files: Sequence[MovedDetections], output: str | None) -> bytes:
    """One file. Several `files` are those of one source's tiles, on their way back."""
    _check_alike(files)
    _make_ids_unique(files)
    listings, back = _new_listings(files), files[0].pictures.back
    groups: dict[Hashable, list[_Part]] = defaultdict(list)
    for file in files:
        for part in _parts(file, is_split=False):
            target = part.target and part.target.path
            groups[None if len(files) > 1 else target if back and target else (part.table, target)].append(
                part
            )
    replacements: dict[Table, list[Replacement]] = defaultdict(list)
    document = files[0].found.document
    for parts in groups.values():
        # The first that has boxes goes first, as an empty one may lack keys, or be a detector's failure.
        first, *others = sorted(parts, key=lambda part: not part.table.size)
        boxes: object
        if isinstance(first.table, ParallelArrays):
            boxes = first.table.join(
                [first.boxes, *(part.boxes for part in others if part.table.size)], but=first.changed
            )
        else:
            boxes = [record for part in (first, *others) if part.table.size for record in part.boxes]
        changed = first.changed if listings is None else {"images": listings}
        replacements[first.table].append(Replacement(boxes, changed, first.added))
        document = first.file.found.document
    return document.encode(replacements.__getitem__, output)


def encode_per_target(file: MovedDetections, output: str) -> Iterator[bytes]:
    """A file for each target of the one picture that `file` is about."""
    _make_ids_unique([file])
    for part in _parts(file, is_split=True):
        replacements = [Replacement(part.boxes, part.changed)]
        yield file.found.document.encode(lambda _: replacements, output)  # noqa: B023 (called at once)


def _parts(file: MovedDetections, is_split: bool) -> Iterator[_Part]:
    found = file.found
    rows, spans = found.by_table(file.indices)
    images_of, routes_of = defaultdict(list), defaultdict(list)
    for image in file.images:
        images_of[image.table].append(image)
    for number, (image, _) in enumerate(file.routes):
        routes_of[image.table].append(number)
    changes = file.changes | _name_changes(file, is_split)

    def select(table: Table, span: slice) -> Any:
        return found.select(table, rows[span], {key: column[span] for key, column in changes.items()})

    for table, span in spans.items():
        image, *others = images_of[table]
        if others or image.listing is not None or not (is_split or _is_entry(file, image)):
            yield _Part(file, table, select(table, span))
        elif image.picture is None:
            yield from () if image.names else [_Part(file, table, select(table, span))]
        else:
            numbers = routes_of[table]
            ends = span.start + np.searchsorted(file.route_numbers[span], [*numbers, numbers[-1] + 1])
            for target, pair in zip(image.picture.targets, itertools.pairwise(ends.tolist()), strict=True):
                needs_name = not image.names and not is_split and len(numbers) > 1
                added = {IMAGE_KEY: _id_or_stem(target, file.pictures)} if needs_name else {}
                changed = _outer_changes(image, image.picture, target, file.pictures)
                yield _Part(file, table, select(table, slice(*pair)), target, changed, added)


def _is_entry(file: MovedDetections, image: Image) -> bool:
    """Whether a table stands for its one picture, and so is repeated for tiles, and joined going back."""
    document = file.found.document
    if image.outer_names or image.size or isinstance(image.table, ParallelArrays):
        return True
    return bool(image.inner_names) and not document.is_one_list


def _name_changes(file: MovedDetections, is_split: bool) -> dict[str, Any]:
    """New values for the keys that name a picture in each record."""
    columns: dict[str, Any] = defaultdict(lambda: np.full(len(file.routes), MISSING, object))
    for number, (image, target) in enumerate(file.routes):
        assert image.picture
        if image.listing is not None:
            continue
        for key, value in image.inner_names.items():
            if (new := _renamed(key, value, image.picture, target, file.pictures)) != value:
                columns[key][number] = new
        is_among_tiles = len(image.picture.targets) > 1 and not (is_split or _is_entry(file, image))
        needs_id = (file.pictures.back and image.picture.is_tiled) or file.pictures.id_of(target) is not None
        is_coco_result = needs_id and file.found.layout.is_coco
        if not image.names and (is_among_tiles or is_coco_result):
            columns[IMAGE_KEY][number] = _id_or_stem(target, file.pictures)
    return {key: column[file.route_numbers] for key, column in columns.items()}


def _outer_changes(image: Image, picture: Picture, target: Target, pictures: Pictures) -> dict[str, object]:
    names = {key: _renamed(key, value, picture, target, pictures) for key, value in image.outer_names.items()}
    return names | (image.size.changed(picture.size, target.size) if image.size else {})


def _id_or_stem(target: Target, pictures: Pictures) -> object:
    return target.stem if (listed := pictures.id_of(target)) is None else listed


def _renamed(key: str, value: Any, picture: Picture, target: Target, pictures: Pictures) -> object:
    """A file name becomes the target's, also as an id. Any other id becomes the target's, or its stem."""
    if isinstance(value, list):
        return [_renamed(key, each, picture, target, pictures) for each in value]
    if key == URL_KEY:
        return "".join([*value.rpartition("/")[:2], posixpath.basename(target.name)])
    if key not in (IMAGE_KEY, ID_KEY):
        return target.name
    if (listed := pictures.id_of(target)) is not None:
        return listed
    if (
        isinstance(value, str)
        and has_extension_of(value, picture)
        and not (pictures.back and picture.is_tiled)
    ):
        return target.name
    return value if stem_of(picture.name) == target.stem and not picture.is_tiled else target.stem


def _new_listings(files: Sequence[MovedDetections]) -> list[dict[str, Any]] | None:
    """A COCO dataset's new "images". Tiles get new ids, numbers or stems, and so do the files' changes."""
    if all(image.listing is None for file in files for image in file.images):
        return None
    pictures = files[0].pictures
    is_tiled = any(image.picture and image.picture.is_tiled for file in files for image in file.images)
    listings: dict[Hashable, dict[str, Any]] = {}
    for file in files:
        ids, has_new_ids = [], is_tiled
        for image, target in file.routes:
            assert image.picture
            if image.listing is None:
                continue
            key = target.path if pictures.back and is_tiled else (image, target.path)
            if key not in listings:
                listing = listings[key] = dict[str, Any](image.listing)
                for name, value in _outer_changes(image, image.picture, target, pictures).items():
                    if name != ID_KEY:
                        put(listing, name, value)
                if (listed := pictures.id_of(target)) is not None:
                    listing[ID_KEY], has_new_ids = listed, True
                elif is_tiled:
                    is_text = isinstance(value_at(image.listing, ID_KEY), str)
                    listing[ID_KEY] = target.stem if is_text else len(listings)
                if is_tiled and ID_KEY in image.outer_names:
                    listing["file_name"] = target.name
            ids.append(listings[key].get(ID_KEY))
        if has_new_ids and ids:
            file.changes[IMAGE_KEY] = np.array(ids, object)[file.route_numbers]
    return list(listings.values())


def _make_ids_unique(files: Sequence[MovedDetections]) -> None:
    """COCO's annotation ids stay while they are unique. In other layouts an id may follow an object."""
    having = [file for file in files if file.found.layout.is_coco and has_column(file.found, ID_KEY)]
    ids = [
        each
        for file in having
        for each in map(file.found.columns.values(ID_KEY).__getitem__, file.indices.tolist())
        if each is not MISSING
    ]
    try:
        if len(set(ids)) == len(ids):
            return
    except TypeError:  # lists or objects, which are no ids that we know
        return
    start = 1
    for file in having:
        file.changes[ID_KEY] = np.arange(start, start := start + len(file.indices))


def _check_alike(files: Sequence[MovedDetections]) -> None:
    def form(file: MovedDetections) -> str:
        found = file.found
        return f"{found.layout.name}, {found.box_format} in {'fractions' if file.in_fractions else 'pixels'}"

    if len(files) == 1:
        return
    filled = [file for file in files if len(file.found.boxes)]
    if len(forms := list(dict.fromkeys(map(form, filled)))) > 1:
        raise FileError(f"the files of its source's tiles differ in layout: {forms[0]}, and {forms[1]}")
    if len({as_text(file.found.document.field("categories")) for file in filled}) > 1:
        raise FileError('the files of its source\'s tiles differ in their "categories"')
