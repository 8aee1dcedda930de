"""Find which of a manifest's pictures each box of a detection file is on. Nothing is guessed."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from preshape.errors import FileError, PreshapeError, Warn, option
from preshape.io.detections import Detections
from preshape.io.detections.columns import combined_codes
from preshape.io.detections.images import StatedSize, listed_names, stated_names, stated_size, value_at
from preshape.io.detections.layouts import FILE_NAME_KEYS, IMAGE_KEY, URL_KEY
from preshape.io.detections.model import as_text
from preshape.io.detections.shapes import Mask, Shapes
from preshape.io.detections.tables import MISSING, Table
from preshape.io.detections.verbatim import quoted
from preshape.labels.remapping.pictures import Item, NameIndex, Picture, Pictures, stem_of
from preshape.labels.shapes import has_column
from preshape.plans.geometry import Size
from preshape.transform import Transform

_OVERHANG = 2
"""The pixels by which a box may pass the edge of a picture that it fits."""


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


def list_images(found: Detections, on_strays: Warn | None = None) -> tuple[list[Image], NDArray[np.int64]]:
    """The file's images, table by table, and which of them each box is on.

    A box of an image that is not listed is an error. With `on_strays`, it is on one past the last.
    """
    listed = found.document.listed_images()
    return _listed_images(found, listed, on_strays) if listed else _images_of_tables(found)


def look_up(images: Sequence[Image], name: str, index: NameIndex[Item]) -> list[Item | None]:
    """Each image's picture. `name` is the file's own relative path, for a file that names none."""
    items = [_find(image, name if len(images) == 1 else None, index) for image in images]
    taken, claims = set(map(id, items)), defaultdict(list)
    for number, image in enumerate(images):
        key, value = best_name(image)
        if (
            items[number] is None
            and key in (*FILE_NAME_KEYS, URL_KEY)
            and (item := index.by_base_name(value))
        ):
            claims[id(item)].append((number, value, item))
    for claimed, rivals in claims.items():
        if claimed not in taken and len({value for _, value, _ in rivals}) == 1:
            for number, _, item in rivals:
                items[number] = item
    return items


def find_pictures(images: Sequence[Image], name: str, pictures: Pictures, warn: Warn) -> None:
    """Give each image its picture. Only one with no boxes may lack it."""
    for image, picture in zip(images, look_up(images, name, pictures), strict=True):
        if picture is None and image.has_boxes:
            raise _not_found(image, name, len(images), pictures)
        image.picture = picture
    if strays := [image for image in images if image.names and not image.picture]:
        error = _not_found(strays[0], name, len(images), pictures)
        warn(
            f"{error.message.template}; it has no annotations, and is left out ({len(strays):,} such in all)"
        )


def as_labelled(picture: Picture, stated: StatedSize | None, shapes: Shapes, name: object = None) -> Picture:
    """The picture as these shapes lie on it.

    Tools disagree about a photo with an EXIF turn: some state its stored size, and yet draw on it upright.
    So where the stated sides are swapped, the shapes decide. `name` is what the labels call it.
    """
    masks = {each.size for each in shapes.outlines if isinstance(each, Mask)}
    if stated is None or stated.agrees_with(picture.size):
        _check_masks(masks, picture)
        return picture
    (height, width), (true_height, true_width) = stated.size, picture.size
    sizes = f"{quoted(name if isinstance(name, str) else picture.name)} the size {width:g}x{height:g}"
    sizes += f", and in the manifest it is {true_width}x{true_height}"
    if stated.size != picture.size[::-1]:
        raise FileError(f"gives the picture {sizes}")

    def fits(size: Size) -> bool:
        return masks <= {size} and bool((shapes.boxes[:, 2:] <= np.add(size[::-1], _OVERHANG)).all())

    fits_picture, fits_stated = fits(picture.size), fits(picture.size[::-1])
    if fits_picture and not (fits_stated and len(shapes.boxes)):
        return picture
    if fits_stated and not fits_picture and (turn := _exif_turn(picture)):
        targets = [replace(each, transform=turn.then(each.transform)) for each in picture.targets]
        return replace(picture, size=turn.source_size, targets=targets)
    raise FileError(
        f"gives the picture {sizes}, as after an EXIF turn, and its boxes do not settle which is meant; "
        "if they were drawn on the upright picture, swap that width and height; "
        "if on the stored pixels, make the pictures with --no-orient"
    )


def _check_masks(sizes: Iterable[Size], picture: Picture) -> None:
    for height, width in sizes:
        if (height, width) != picture.size:
            raise FileError(
                f"has a mask of {width}x{height}, and in the manifest the picture {quoted(picture.name)} is "
                f"{picture.size[1]}x{picture.size[0]}"
            )


def _exif_turn(picture: Picture) -> Transform | None:
    """The quarter turn that leads to the picture as the manifest has it. Only its own file says which."""
    from preshape.io.picture import Picture as Decoded
    from preshape.io.picture import read_picture, turn_upright

    with contextlib.suppress(PreshapeError, OSError):
        frame = read_picture(picture.path, orient=False).frames[0]
        frame = replace(frame, metadata=replace(frame.metadata, placement=Transform(frame.size, frame.size)))
        turn = turn_upright(Decoded((frame,))).frames[0].metadata.placement
        if turn and turn.transposed:
            return next((each for each in (turn, turn.inverse()) if each.output_size == picture.size), None)
    return None


def _listed_images(
    found: Detections, listed: list[dict[str, Raw]], on_strays: Warn | None
) -> tuple[list[Image], NDArray[np.int64]]:
    images, numbers = [], dict[str, int]()
    for number, fields in enumerate(listed):
        image_id = value_at(fields, "id")
        if numbers.setdefault(as_text(image_id), number) != number:
            raise FileError(f'has two "images" with the id {quoted(image_id)}')
        names = listed_names(fields)
        names |= {} if names.keys() - {URL_KEY} else {"id": image_id}
        images.append(Image(found.document.tables[0], False, {}, names, stated_size([fields]), fields))
    ids, owners = found.columns.values(IMAGE_KEY), []
    for first in np.unique(found.groups.images, return_index=True)[1].tolist():
        if ids[first] is MISSING:
            raise FileError(f"{found.locate(first)} has no {quoted(IMAGE_KEY)}, so its picture is unknown")
        owners.append(owner := numbers.get(as_text(ids[first]), len(images)))
        if owner < len(images):
            images[owner].has_boxes = True
    of_boxes = np.array(owners, np.int64)[found.groups.images]
    if strays := np.flatnonzero(of_boxes == len(images)).tolist():
        cause = f"{found.locate(strays[0])} has {quoted(IMAGE_KEY)}: {quoted(ids[strays[0]])}"
        cause += ', which no entry of "images" has'
        if on_strays is None or len(strays) == len(of_boxes):
            raise FileError(cause)
        on_strays(f"{cause}, so it is left out ({len(strays):,} such in all)")
    return images, of_boxes


def _images_of_tables(found: Detections) -> tuple[list[Image], NDArray[np.int64]]:
    columns = found.columns
    keys = [
        key for key in FILE_NAME_KEYS if has_column(found, key) and isinstance(columns.values(key)[0], str)
    ]
    codes = combined_codes([found.groups.images, *(columns.codes(key, optional=True) for key in keys)])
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


def _find(image: Image, file_name: str | None, pictures: NameIndex[Item]) -> Item | None:
    """By a file name; else by a text id; else by a numeric id or the annotation file's own name."""
    key, value = best_name(image)
    if key in (*FILE_NAME_KEYS, URL_KEY):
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


def best_name(image: Image) -> tuple[str | None, Any]:
    names = image.names
    key = next(
        (key for key in (*FILE_NAME_KEYS, URL_KEY, IMAGE_KEY, "id") if names.get(key) is not None), None
    )
    value = None if key is None else names[key]
    return key, value[0] if isinstance(value, list) and len(value) == 1 else value


def _not_found(image: Image, name: str, images: int, pictures: Pictures) -> FileError:
    key, value = best_name(image)
    if key is not None:
        error = pictures.missing(value, f" (its {quoted(key)})")
        advice = f"give {option('images')} the COCO file that ties such ids to names"
        return error if isinstance(value, str) else FileError(f"{error.message.template}; {advice}")
    if images > 1:
        return FileError(f"{image.table.place} does not name its picture; give it an {quoted(IMAGE_KEY)}")
    return pictures.missing(stem_of(name), f" (the file's own name, as it has no {quoted(IMAGE_KEY)})")
