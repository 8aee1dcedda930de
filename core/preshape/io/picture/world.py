"""World files, which lie beside a picture of any format and give its place on the map."""

import math
import os
from dataclasses import replace

import numpy as np

from preshape.errors import FileError, Warn, option
from preshape.io.picture.model import Frame, Picture, WorldFile
from preshape.transform import Transform

_LEFT_BEHIND = (".msk", ".aux.xml")
"""GDAL's files for a mask, and for whatever the picture's format cannot hold."""
_LONGEST = 1 << 16


def with_world_file(picture: Picture, path: str, warn: Warn) -> Picture:
    """The picture, which is not yet turned, with the world file beside `path` if there is one."""
    for ending in _LEFT_BEHIND:
        if _exists(path + ending):
            warn(f"its {ending} file is not read, so the output lacks what that holds")
    stem, extension = os.path.splitext(path)
    for name in _names(extension):
        if _exists(stem + name):
            world = WorldFile(stem + name, _read_numbers(stem + name), _read_projection(stem, name))
            return replace(picture, frames=tuple(_located(frame, world) for frame in picture.frames))
    return picture


def world_files(path: str, picture: Picture) -> list[tuple[str, bytes]]:
    """The paths and contents of the files that put the picture at `path` on the map."""
    first = picture.frames[0]
    if (world := first.metadata.world) is None or (placement := first.known_placement) is None:
        return []
    stem, extension = os.path.splitext(path)
    name = stem + _names(extension.lower())[0]
    if _exists(name) and _exists(world.path) and os.path.samefile(name, world.path):
        raise FileError(f"the output's world file would replace {name}; choose another {option('output')}")
    text = "".join(f"{number!r}\n" for number in _moved(world.numbers, placement))
    files = [(name, text.encode())]
    return files if world.projection is None else [*files, (f"{stem}.prj", world.projection)]


def _names(extension: str) -> list[str]:
    """In the order in which GDAL tries them: `.tfw`, `.tifw`, `.wld`."""
    names = [f".{extension[1]}{extension[-1]}w", f"{extension}w"] if len(extension) > 2 else []
    names = [name.lower() for name in (*names, ".wld")]
    return names + [name.upper() for name in (names if extension.isupper() else names[:1])]


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK)  # a third of the time of `os.path.exists`, which raises inside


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


def _read_projection(stem: str, world_extension: str) -> bytes | None:
    for name in (".PRJ", ".prj") if world_extension.isupper() else (".prj",):
        if _exists(stem + name):
            with open(stem + name, "rb") as file:
                return file.read()
    return None


def _located(frame: Frame, world: WorldFile) -> Frame:
    placement = frame.metadata.placement or Transform(frame.size, frame.size)
    return replace(frame, metadata=replace(frame.metadata, world=world, placement=placement))


def _moved(numbers: tuple[float, ...], placement: Transform) -> list[float]:
    """A world file holds the step to the next column, that to the next row, and the first pixel's centre."""
    steps, centre, back = np.reshape(numbers[:4], (2, 2)), np.array(numbers[4:]), placement.inverse()
    across, down = (np.array(back.point(step, as_length=True)) @ steps for step in ((1, 0), (0, 1)))
    centre += (np.array(back.point((0.5, 0.5))) - 0.5) @ steps
    return [float(number) + 0.0 for number in (*across, *down, *centre)]
