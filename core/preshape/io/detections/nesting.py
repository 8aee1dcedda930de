"""Lifts the lists inside an object's objects up beside its own, and puts the changed ones back."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Raw

from preshape.io.detections.verbatim import fields_of, is_list, is_object


class InnerKey(tuple[str, ...]):
    """The keys that lead to a value, from the outside in."""

    def __str__(self) -> str:
        return ".".join(self)


Key = str | InnerKey


def unfolded(fields: Mapping[Any, Raw]) -> dict[Key, Raw]:
    """The fields, then the lists and objects inside their objects, each after its parent."""
    entries = list(fields.items())
    for key, value in entries:  # which grows on the way
        if is_object(value):
            path = key if isinstance(key, InnerKey) else (key,)
            inside = ((InnerKey((*path, name)), raw) for name, raw in fields_of(value).items())
            entries += [(inner, raw) for inner, raw in inside if is_list(raw) or is_object(raw)]
    return dict(entries)


def folded(fields: dict[Key, Any], but: Collection[Key] = ()) -> dict[Key, Any]:
    """Undoes `unfolded` in place. An object in which nothing has changed stays as it was written."""
    for key in reversed([key for key in fields if isinstance(key, InnerKey) and key not in but]):
        if not isinstance(value := fields.pop(key), Raw):
            parent = key[0] if len(key) == 2 else InnerKey(key[:-1])
            if isinstance(fields[parent], Raw):
                fields[parent] = fields_of(fields[parent])
            fields[parent][key[-1]] = value
    return fields


def put(fields: dict[Any, Any], key: str, value: object) -> None:
    """Set a field. A dot steps into an object, whose other values keep their spelling."""
    outer, _, inner = key.partition(".")
    if inner:
        around = fields[outer]
        value = (fields_of(around) if isinstance(around, Raw) else around) | {inner: value}
    fields[outer] = value
