"""Find which of a manifest's pictures each box of a detection file is on. Nothing is guessed."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError, Warn
from preshape.io.detections import Detections
from preshape.io.detections.columns import combined_codes
from preshape.io.detections.images import StatedSize, stated_names, stated_size, value_at
from preshape.io.detections.layouts import FILE_NAME_KEYS, IMAGE_KEY
from preshape.io.detections.model import as_text
from preshape.io.detections.tables import MISSING, Table
from preshape.io.detections.verbatim import quoted
from preshape.labels.remapping.pictures import Picture, Pictures, stem_of
from preshape.labels.shapes import has_column


@dataclass(eq=False)
class Image:
    """One picture's part of a file."""

    table: Table
    has_boxes: bool
    inner_names: dict[str, Any] = field(default_factory=dict)
    """The keys that name it in each of its records."""
    outer_names: dict[str, Any] = field(default_factory=dict)
    """Those in the objects that hold its table, or in its `listing`."""
    size: StatedSize | None = None
    listing: dict[str, Raw] | None = None
    """Its entry in a COCO dataset's "images"."""
    picture: Picture | None = None
    """None only if it has no boxes."""

    @property
    def names(self) -> dict[str, Any]:
        return self.outer_names | self.inner_names


def find_images(
    found: Detections, name: str, pictures: Pictures, warn: Warn
) -> tuple[list[Image], NDArray[np.int64]]:
    """The file's images, table by table, and which of them each box is on. `name` is the file's own."""
    listed = found.document.listed_images()
    images, owners = _listed_images(found, listed) if listed else _images_of_tables(found)
    for image in images:
        image.picture = _find(image, name if len(images) == 1 else None, pictures)
        if image.picture is None and image.has_boxes:
            raise _not_found(image, name, len(images), pictures)
        if image.picture and image.size and not image.size.agrees_with(image.picture.size):
            raise _size_fault(image.size, image.picture)
    if strays := [image for image in images if image.names and not image.picture]:
        error = _not_found(strays[0], name, len(images), pictures)
        warn(f"{error}; it has no annotations, and is left out ({len(strays):,} such in all)")
    return images, owners


def _listed_images(found: Detections, listed: list[dict[str, Raw]]) -> tuple[list[Image], NDArray[np.int64]]:
    images, numbers = [], dict[str, int]()
    for number, fields in enumerate(listed):
        image_id = value_at(fields, "id")
        if numbers.setdefault(as_text(image_id), number) != number:
            raise FileError(f'has two "images" with the id {quoted(image_id)}')
        names = stated_names([fields]) or {"id": image_id}
        images.append(Image(found.document.tables[0], False, {}, names, stated_size([fields]), fields))
    ids, owners = found.columns.values(IMAGE_KEY), []
    for first in np.unique(found.images, return_index=True)[1].tolist():
        if ids[first] is MISSING:
            raise FileError(f"{found.locate(first)} has no {quoted(IMAGE_KEY)}, so its picture is unknown")
        if (owner := numbers.get(as_text(ids[first]))) is None:
            raise FileError(
                f"{found.locate(first)} has {quoted(IMAGE_KEY)}: {quoted(ids[first])}, "
                'which no entry of "images" has'
            )
        images[owner].has_boxes = True
        owners.append(owner)
    return images, np.array(owners, np.int64)[found.images]


def _images_of_tables(found: Detections) -> tuple[list[Image], NDArray[np.int64]]:
    columns = found.columns
    keys = [
        key for key in FILE_NAME_KEYS if has_column(found, key) and isinstance(columns.values(key)[0], str)
    ]
    codes = combined_codes([found.images, *(columns.codes(key, optional=True) for key in keys)])
    keys += [IMAGE_KEY] if has_column(found, IMAGE_KEY) else []
    firsts = np.unique(codes, return_index=True)[1]
    ends = np.searchsorted(firsts, columns.starts).tolist()
    images: list[Image] = []
    positions = []
    for table, (start, stop) in zip(found.document.tables, itertools.pairwise(ends), strict=True):
        holders = found.document.holders[table] if stop - start <= 1 else ()
        outer = stated_names(holders), stated_size(holders)
        for first in firsts[start:stop].tolist():
            positions.append(len(images))
            names = {key: value for key in keys if (value := columns.values(key)[first]) is not MISSING}
            images.append(Image(table, True, names, *outer))
        if start == stop:
            images.append(Image(table, False, {}, *outer))
    return images, np.array(positions, np.int64)[codes]


def _find(image: Image, file_name: str | None, pictures: Pictures) -> Picture | None:
    """By a file name; else by a text id; else by a numeric id or the annotation file's own name."""
    key, value = _best_name(image)
    if key in FILE_NAME_KEYS:
        return pictures.by_file_name(value)
    if isinstance(value, str):
        return pictures.by_id(value)
    by_number = None if value is None else pictures.by_id(value)
    by_path = None if file_name is None else pictures.of_file(file_name)
    if by_number and by_path and by_number is not by_path:
        raise FileError(
            f"is named after {quoted(by_path.name)}, "
            f"but its id {quoted(value)} is that of {quoted(by_number.name)}"
        )
    return by_number or by_path


def _best_name(image: Image) -> tuple[str | None, Any]:
    names = image.names
    key = next((key for key in (*FILE_NAME_KEYS, IMAGE_KEY, "id") if names.get(key) is not None), None)
    value = None if key is None else names[key]
    return key, value[0] if isinstance(value, list) and len(value) == 1 else value


def _not_found(image: Image, name: str, images: int, pictures: Pictures) -> FileError:
    key, value = _best_name(image)
    if key is not None:
        error = pictures.missing(value, f" (its {quoted(key)})")
        advice = '; an id that is no name needs a COCO dataset\'s "images", which give its "file_name"'
        return error if isinstance(value, str) else FileError(f"{error}{advice}")
    if images > 1:
        return FileError(f"{image.table.place} does not name its picture; give it an {quoted(IMAGE_KEY)}")
    return pictures.missing(stem_of(name), f" (the file's own name, as it has no {quoted(IMAGE_KEY)})")


def _size_fault(stated: StatedSize, picture: Picture) -> FileError:
    (height, width), (true_height, true_width) = stated.size, picture.size
    is_turned = stated.size == picture.size[::-1]
    turned = "; if it was labelled without its EXIF turn, prepare it without that too" if is_turned else ""
    return FileError(
        f"gives the picture {quoted(picture.name)} the size {width:g}x{height:g}, and in the manifest it is "
        f"{true_width}x{true_height}{turned}"
    )
