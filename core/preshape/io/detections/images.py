"""What the objects around a list of boxes say of its picture: its name and its size."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from preshape.io.detections.layouts import FILE_NAME_KEYS, IMAGE_KEY, URL_KEY
from preshape.io.detections.verbatim import fields_of, is_object, parse
from preshape.plans.geometry import Size

Holders = Sequence[Mapping[Any, Raw]]
"""The fields of the objects that hold one picture's boxes, from the inside out."""

_SIDE_KEYS = (
    ("width", "height"),
    ("image.width", "image.height"),
    ("image_width", "image_height"),
)
_SHAPE_KEYS = ("shape", "orig_shape", "image_shape", "image_size")
"""Each holds both sides. Most producers put the height first, but not all."""
SIZE_KEYS = frozenset(key.partition(".")[0] for keys in (*_SIDE_KEYS, _SHAPE_KEYS) for key in keys)


@dataclass(frozen=True)
class StatedSize:
    size: tuple[float, float]
    """Height and width."""
    values: dict[str, Any]
    """As the file has it: two keys, or one with a list."""

    @property
    def is_ordered(self) -> bool:
        """Whether the keys say which side is which."""
        return len(self.values) == 2

    def agrees_with(self, size: Size) -> bool:
        """A size of 0 is how some tools say that they do not know it."""
        return self.size in (size, (0, 0)) or (not self.is_ordered and self.size == size[::-1])

    def changed(self, old: Size, new: Size) -> dict[str, object]:
        """The same keys, once a picture of size `old` has become one of size `new`."""
        if self.is_ordered:
            pairs = zip(self.values.items(), new[::-1], strict=True)
            return {key: type(value)(side) for (key, value), side in pairs}
        sides = new[::-1] if self.size == old[::-1] != old else new
        return {key: [*sides, *value[2:]] for key, value in self.values.items()}


def stated_size(holders: Holders) -> StatedSize | None:
    for fields in holders:
        if SIZE_KEYS.isdisjoint(fields):
            continue
        for keys in _SIDE_KEYS:
            width, height = sides = [value_at(fields, key) for key in keys]
            if {type(width), type(height)} <= {int, float, str}:
                with contextlib.suppress(ValueError, OverflowError):
                    size = float(height), float(width)
                    return StatedSize(size, dict(zip(keys, sides, strict=True)))
        for key in _SHAPE_KEYS:
            match shape := value_at(fields, key):
                case [int() | float() as height, int() | float() as width, *rest] if rest in ([], [1], [3]):
                    with contextlib.suppress(OverflowError):
                        return StatedSize((float(height), float(width)), {key: shape})
    return None


def stated_names(holders: Holders) -> dict[str, Any]:
    """The keys that name the picture, with their values: file names, then the id, which may be in a list."""
    names: dict[str, Any] = {}
    for key in (*FILE_NAME_KEYS, IMAGE_KEY):
        for fields in holders:
            value = value_at(fields, key)
            single = value[0] if isinstance(value, list) and len(value) == 1 else value
            if isinstance(single, str) or (key == IMAGE_KEY and type(single) in (int, float)):
                names.setdefault(key, value)
    return names


def listed_names(fields: Mapping[Any, Raw]) -> dict[str, Any]:
    """Those of an entry in a COCO dataset's "images". LVIS has only a URL, whose end its loaders open."""
    url = value_at(fields, URL_KEY)
    return stated_names([fields]) | ({URL_KEY: url} if isinstance(url, str) and url else {})


def value_at(fields: Mapping[Any, Raw], key: str) -> Any:
    """The parsed value, or None. A dot steps into an object."""
    outer, _, inner = key.partition(".")
    raw = fields.get(outer)
    if raw is not None and inner:
        raw = fields_of(raw).get(inner) if is_object(raw) else None
    return None if raw is None else parse(raw)
