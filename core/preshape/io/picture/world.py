"""World files, which lie beside a picture of any format and give its place on the map."""

import contextlib
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from preshape.atomic import write_file
from preshape.errors import FileError, Warn
from preshape.io.picture.model import Frame, Picture, WorldFile
from preshape.paths import split_name
from preshape.transform import Transform

_LEFT_BEHIND = (".msk", ".aux.xml")
"""GDAL's files for a mask, and for whatever the picture's format cannot hold."""
_ENDINGS = ("w", "W", ".wld", ".WLD", ".prj", ".PRJ", *_LEFT_BEHIND)
_LOOKED_UP_SINGLY = 64
"""For more pictures than this in one folder, it is quicker to list the folder."""
_LONGEST = 1 << 16


def sidecars_of(paths: Sequence[str]) -> list[tuple[str, ...]]:
    """For each picture, the files beside it that say more about it. Its world file comes first."""
    folders: dict[str, list[int]] = defaultdict(list)
    for number, path in enumerate(paths):
        folders[split_name(path)[0]].append(number)
    found: list[tuple[str, ...]] = [()] * len(paths)
    for folder, numbers in folders.items():
        exists: Callable[[str], bool] = os.path.isfile
        if len(numbers) > _LOOKED_UP_SINGLY:
            with contextlib.suppress(OSError):
                names = os.listdir(folder or os.curdir)
                if not (listed := {folder + name for name in names if name.endswith(_ENDINGS)}):
                    continue
                exists = listed.__contains__
        for number in numbers:
            found[number] = _sidecars(paths[number], exists)
    return found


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
    stem, extension = os.path.splitext(path)
    names = [stem + each for each in _world_extensions(extension)]
    if names[0] not in written and (found := next(filter(os.path.isfile, names), None)):
        warn(f"{found} was left beside the output, and may give it the place of the picture that it replaced")


def _sidecars(path: str, exists: Callable[[str], bool]) -> tuple[str, ...]:
    stem, extension = os.path.splitext(path)

    def first_of(extensions: Sequence[str]) -> list[str]:
        names = (stem + spelling for each in extensions for spelling in (each, each.upper()))
        return list(itertools.islice(filter(exists, names), 1))

    world = first_of(_world_extensions(extension))
    return (*world, *(world and first_of([".prj"])), *filter(exists, (path + each for each in _LEFT_BEHIND)))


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
