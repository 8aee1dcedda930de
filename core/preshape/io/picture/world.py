"""World files, which lie beside a picture of any format and give its place on the map."""

import contextlib
import math
import os
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from preshape.atomic import write_file
from preshape.errors import FileError, Warn
from preshape.io.picture.model import Frame, Picture, WorldFile
from preshape.paths import count_by_folder, split_name
from preshape.transform import Transform

_LEFT_BEHIND = (".msk", ".aux.xml")
"""GDAL's files for a mask, and for whatever the picture's format cannot hold."""
_ENDINGS = ("w", "W", ".wld", ".WLD", ".prj", ".PRJ", *_LEFT_BEHIND)
_LOOKED_UP_SINGLY = 64
"""For more pictures than this in one folder, it is quicker to list the folder."""
_LONGEST = 1 << 16


def sidecars_of(paths: Sequence[str], others: Mapping[str, Sequence[str]] = {}) -> list[tuple[str, ...]]:
    """For each picture, the files beside it that say more about it. Its world file comes first.

    `others` has the names of the files that are no pictures, for the folders that have been listed already.
    """
    tests: dict[str, Callable[[str], bool]] = {}
    for folder, count in count_by_folder(paths).items():
        names = others.get(folder)
        with contextlib.suppress(OSError):
            names = os.listdir(folder or os.curdir) if names is None and count > _LOOKED_UP_SINGLY else names
        if names is None:
            tests[folder] = os.path.isfile
        elif listed := {folder + name for name in names if name.endswith(_ENDINGS)}:
            tests[folder] = listed.__contains__
    if not tests:
        return [()] * len(paths)
    return [_sidecars(path, test) if (test := tests.get(split_name(path)[0])) else () for path in paths]


def with_sidecars(picture: Picture, sidecars: Sequence[str], warn: Warn) -> Picture:
    """The picture, which is not yet turned, at the place that its world file gives."""
    numbers = projection = None
    for path in sidecars:
        if ending := next(filter(path.endswith, _LEFT_BEHIND), None):
            warn(f"its {ending} file is not read, so the output lacks what that holds")
        elif numbers is None:
            numbers = _read_numbers(path)
        else:
            projection = path
    if numbers is None:
        return picture
    world = WorldFile(numbers, projection)
    return replace(picture, frames=tuple(_located(frame, world) for frame in picture.frames))


def write_world_file(path: str, picture: Picture) -> None:
    """Put the picture at `path` on the map, if a world file did that for its source."""
    first = picture.frames[0]
    if (world := first.metadata.world) is None or (placement := first.known_placement) is None:
        return
    stem, extension = os.path.splitext(path)
    text = "".join(f"{number!r}\n" for number in _moved(world.numbers, placement))
    write_file(stem + _world_extensions(extension)[0], text.encode())
    if world.projection and os.path.realpath(world.projection) != os.path.realpath(f"{stem}.prj"):
        write_file(f"{stem}.prj", Path(world.projection).read_bytes())


def warn_of_old_world_file(path: str, written: Container[str], warn: Warn) -> None:
    """For a picture that replaces another. The old one's world file is not ours to remove."""
    if not _world_file(path, written.__contains__) and (found := _world_file(path, os.path.isfile)):
        warn(f"{found} was left beside the output, and may give it the place of the picture that it replaced")


def _sidecars(path: str, exists: Callable[[str], bool]) -> tuple[str, ...]:
    world = _world_file(path, exists)
    projection = world and _beside(path, [".prj"], exists)
    return *filter(None, (world, projection)), *filter(exists, (path + each for each in _LEFT_BEHIND))


def _world_file(path: str, exists: Callable[[str], bool]) -> str | None:
    return _beside(path, _world_extensions(os.path.splitext(path)[1]), exists)


def _beside(path: str, extensions: Sequence[str], exists: Callable[[str], bool]) -> str | None:
    """The first file of the same stem with one of the extensions, in lower or upper case."""
    stem = os.path.splitext(path)[0]
    return next(
        filter(exists, (stem + spelled for each in extensions for spelled in (each, each.upper()))), None
    )


def _world_extensions(extension: str) -> list[str]:
    """In the order in which GDAL tries them: `.tfw`, `.tifw`, `.wld`."""
    own = [f".{extension[1]}{extension[-1]}w", f"{extension}w"] if len(extension) > 2 else []
    return [*map(str.lower, own), ".wld"]


def _read_numbers(path: str) -> tuple[float, ...]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        words = file.read(_LONGEST).split()[:6]
    try:
        numbers = tuple(float(word.replace(",", ".")) for word in words)
        if len(numbers) == 6 and all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise FileError(f"its world file {path} is not six numbers in plain text; correct or remove it")


def _located(frame: Frame, world: WorldFile) -> Frame:
    placement = frame.metadata.placement or Transform(frame.size, frame.size)
    return replace(frame, metadata=replace(frame.metadata, world=world, placement=placement))


def _moved(numbers: tuple[float, ...], placement: Transform) -> list[float]:
    """A world file holds the step to the next column, that to the next row, and the first pixel's centre."""
    steps, centre, back = np.reshape(numbers[:4], (2, 2)), np.array(numbers[4:]), placement.inverse()
    across, down = (np.array(back.point(step, as_length=True)) @ steps for step in ((1, 0), (0, 1)))
    centre += (np.array(back.point((0.5, 0.5))) - 0.5) @ steps
    return [float(number) + 0.0 for number in (*across, *down, *centre)]
