"""The pictures of a manifest: find one by the name that an annotation gives it, and learn where it went."""

import functools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from msgspec import Raw

from preshape.errors import FileError, option
from preshape.io.detections.images import listed_names, stated_size, value_at
from preshape.io.detections.model import as_text
from preshape.io.detections.verbatim import quoted
from preshape.io.json_text import escaped
from preshape.io.manifest import Line, placed_pictures
from preshape.plans.geometry import Size
from preshape.transform import Transform

_ABSOLUTE = re.compile(r"/|[A-Za-z][\w+.-]*:/")
"""A path from a root, a drive or a URL's scheme."""
_SPLIT = re.compile(r"(?i)(?:^|/)(train|val|test)[^/]*/")


@dataclass(frozen=True, slots=True)
class Target:
    """A picture that annotations go to: an output or, going back, a source."""

    name: str
    path: str
    transform: Transform
    border: str | None = None
    """"reflect" or "symmetric", if its border mirrors the picture."""

    @property
    def stem(self) -> str:
        return stem_of(self.name)

    @property
    def size(self) -> Size:
        return self.transform.output_size


@dataclass(slots=True, eq=False)
class Picture:
    """One that annotations are on now: a source or, going back, an output."""

    name: str
    path: str
    size: Size
    is_tiled: bool
    """Whether it is cut into tiles or, going back, is a tile."""
    targets: list[Target] = field(default_factory=list)


class Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def path(self) -> str: ...


Item = TypeVar("Item", bound=Named)


class NameIndex(Generic[Item]):
    """Finds pictures by what annotations call them. A name that fits several raises `FileError`."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self._names = _Spellings(items, str)
        self._stems = _Spellings(items, stem_of)
        self._numbers: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            if (digits := posixpath.basename(stem_of(item.name))).isdecimal():
                self._numbers[digits.lstrip("0") or "0"].append(item)

    def by_file_name(self, name: str) -> Item | None:
        return _only(name, self._names.find(name))

    def by_base_name(self, name: str) -> Item | None:
        """For a name whose folders the export lacks. Those of two splits are different pictures."""
        name = _normalised(name)
        item = _only(name, self._names.ending_with(posixpath.basename(name)))
        splits = [set(_SPLIT.findall(each.lower())) for each in (name, item.name if item else "")]
        return None if all(splits) and splits[0].isdisjoint(splits[1]) else item

    def by_id(self, image_id: object) -> Item | None:
        """By name or stem. A number also finds a stem with zeros in front, as in COCO."""
        text = as_text(image_id)
        numbered = [] if isinstance(image_id, str) else self._numbers.get(text, [])
        return _only(text, self._names.find(text) or self._stems.find(text) or numbered)

    def of_file(self, name: str) -> Item | None:
        """The picture that an annotation file is named after, as a.txt or as a.jpg.txt."""
        return NameIndex.by_id(self, stem_of(name))


class Pictures(NameIndex[Picture]):
    def __init__(self, lines: Sequence[Line], folder: str = "", *, back: bool = False) -> None:
        """`folder` is the manifest's."""
        self.back = back
        super().__init__(_gather(lines, os.path.abspath(folder), back))
        self._by_listed_id: dict[str, list[Picture]] = {}
        self._target_ids: dict[tuple[str, str], object] = {}
        """The ids that COCO files give the targets, by name and path."""

    def take_ids(self, images: Sequence[Mapping[str, Raw]]) -> None:
        """Learn the ids in a COCO dataset's "images", which may list the pictures or their targets."""
        targets = {(each.name, each.path): each for picture in self.items for each in picture.targets}
        index, is_useful = NameIndex(list(targets.values())), False
        for fields in images:
            image_id, stated = value_at(fields, "id"), stated_size([fields])
            name = next((each for each in listed_names(fields).values() if isinstance(each, str)), None)
            if name is None or image_id is None:
                continue
            picture = self.by_file_name(name) or self.by_base_name(name)
            target = index.by_file_name(name) or index.by_base_name(name)
            if (
                picture
                and target
                and stated
                and stated.agrees_with(picture.size) != stated.agrees_with(target.size)
            ):
                picture, target = (picture, None) if stated.agrees_with(picture.size) else (None, target)
            if picture and picture not in (known := self._by_listed_id.setdefault(as_text(image_id), [])):
                known.append(picture)
            if target and self._target_ids.setdefault((target.name, target.path), image_id) != image_id:
                raise FileError(f"gives {quoted(target.name)} the id {quoted(image_id)}, but it has another")
            is_useful |= bool(picture or target)
        if not is_useful:
            raise FileError(
                'lists none of the manifest\'s pictures under "images", with an id and a file name'
            )

    def by_id(self, image_id: object) -> Picture | None:
        text = as_text(image_id)
        return _only(text, self._by_listed_id.get(text) or self._kept_ids.get(text, [])) or super().by_id(
            image_id
        )

    def id_of(self, target: Target) -> object:
        """None if no COCO file lists targets."""
        if self._target_ids and (target.name, target.path) not in self._target_ids:
            raise FileError(
                f"goes to the picture {quoted(target.name)}, which {option('images')} does not list"
            )
        return self._target_ids.get((target.name, target.path))

    @functools.cached_property
    def _kept_ids(self) -> dict[str, list[Picture]]:
        """A picture that is not tiled has its target's id."""
        pictures = defaultdict(list)
        for picture in (each for each in self.items if self._target_ids and not each.is_tiled):
            if (target := (picture.targets[0].name, picture.targets[0].path)) in self._target_ids:
                pictures[as_text(self._target_ids[target])].append(picture)
        return pictures

    def missing(self, name: object, source: str = "") -> FileError:
        """`source` says where the name was found."""
        side, advice = (
            ("outputs", f"leave out {option('back')}") if self.back else ("sources", f"give {option('back')}")
        )
        message = f"the picture {quoted(name)}{source} is not among the manifest's {side}"
        if as_text(name) in self._targets:
            return FileError(f"{message}, but on its other side; {advice}")
        return FileError(f"{message}, such as {quoted(self.items[0].name)}")

    @functools.cached_property
    def _targets(self) -> set[str]:
        targets = (target for picture in self.items for target in picture.targets)
        return {name for target in targets for name in (target.name, target.stem)}


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0]


def has_extension_of(name: str, picture: Named) -> bool:
    """Whether a name that found the picture was its whole name, and not its stem."""
    return posixpath.basename(_normalised(name)) == posixpath.basename(_normalised(picture.name))


class _Spellings(Generic[Item]):
    """Finds a name that is written with fewer folders than the manifest's, or with more of the true ones."""

    def __init__(self, items: Sequence[Item], shorten: Callable[[str], str]) -> None:
        self._shorten = shorten
        self._whole: dict[str, list[Item]] = defaultdict(list)
        self._ends: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            self._whole[name := shorten(_normalised(item.name))].append(item)
            for end in _ends_of(name):
                self._ends[end].append(item)

    def ending_with(self, name: str) -> list[Item]:
        return [*self._whole.get(name, ()), *self._ends.get(name, ())]

    def find(self, given: str) -> list[Item]:
        name = _normalised(given)
        if found := self._whole.get(name) or self._ends.get(name):
            return found
        found = next((self._whole[end] for end in _ends_of(name) if end in self._whole), [])
        if _ABSOLUTE.match(name):  # perhaps of another machine, so its first folders prove nothing
            return found
        return [each for each in found if self._shorten(_normalised(each.path)).endswith(f"/{name}")]


def _gather(lines: Sequence[Line], folder: str, back: bool) -> list[Picture]:
    pictures: dict[tuple[str, str], Picture] = {}
    seen: set[tuple[Picture, Target]] = set()
    for number, line, kind, transform in placed_pictures(lines):
        is_row, is_tiled = kind == "row", kind == "tile"
        source = line.input_name, os.path.normpath(os.path.join(folder, line.input))
        output = source if is_row else (line.output_name, os.path.normpath(os.path.join(folder, line.output)))
        if back:
            here, target = output, Target(*source, transform.inverse())
        else:
            here, target = source, Target(*output, transform, line.border)
        size = target.transform.source_size
        picture = pictures.setdefault(here, Picture(*here, size, is_tiled))
        if (picture, target) not in seen:  # a file may be listed twice for a stack
            if picture.size != size or (back and picture.targets):
                raise FileError(f"line {number} contradicts an earlier one about {quoted(picture.name)}")
            seen.add((picture, target))
            picture.targets.append(target)
    return list(pictures.values())


def _only(name: str, found: Sequence[Item]) -> Item | None:
    if len(found) > 1:
        first, second = found[:2]
        both = (first.name, second.name) if first.name != second.name else (first.path, second.path)
        raise FileError(
            f"the picture {quoted(name)} is ambiguous: the manifest has {escaped(' and '.join(both))}"
        )
    return found[0] if found else None


def _normalised(name: str) -> str:
    """With slashes, no leading dots for folders, and accents composed, which macOS may write apart."""
    return re.sub(r"^(\.\.?/)+", "", unicodedata.normalize("NFC", name.replace("\\", "/")))


def _ends_of(name: str) -> list[str]:
    """The name without its first folder, then without its first two, and so on."""
    return [name[slash.end() :] for slash in re.finditer("/", name)]
