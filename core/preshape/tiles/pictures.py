"""Stitching results that are pictures: frame by frame, with their palette and the first one's metadata."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from preshape.errors import FileError, Warn, option
from preshape.io.picture import Frame, Picture
from preshape.io.picture.model import GEOREFERENCING
from preshape.io.picture.stacking import in_one_mode
from preshape.tiles.stitching import Stitcher


class PictureStitcher:
    """Takes pictures as `Stitcher` takes arrays. `start` makes one of those for a blend."""

    def __init__(self, start: Callable[[str], Stitcher], blend: str, warn: Warn) -> None:
        self._start, self._blend, self._warn = start, blend, warn
        self._model: Picture | None = None
        self.stitchers: list[Stitcher] = []
        """One for each frame."""
        self._masks: dict[int, Stitcher] = {}
        """For the frames that say which of their pixels are valid."""

    def add(self, tile: Picture) -> bool:
        """False if the tile needs a wider mode than those before it: all must then be added again.

        That is no fault. Codecs drop an alpha channel that is opaque, and give each file its own palette.
        """
        model = self._model or tile
        if len(tile.frames) != len(model.frames):
            raise FileError(f"has {len(tile.frames)} frames, and the first result has {len(model.frames)}")
        pairs = [_in_one_mode(*pair, self._warn) for pair in zip(model.frames, tile.frames, strict=True)]
        self._model = replace(model, frames=tuple(frame for frame, _ in pairs))
        if _modes(self._model) != _modes(model):
            self.stitchers = []
            return False
        if not self.stitchers:
            self.stitchers = [
                self._start("center" if has_labels(each) else self._blend) for each in model.frames
            ]
            self._masks = {
                n: self._start("center") for n, each in enumerate(model.frames) if each.valid is not None
            }
        for number, (stitcher, (_, frame)) in enumerate(zip(self.stitchers, pairs, strict=True)):
            stitcher.add(frame.pixels, frame.no_data)
            if number in self._masks:
                self._masks[number].add(np.ones(frame.size, bool) if frame.valid is None else frame.valid)
        return True

    def finish(self) -> Picture:
        assert self._model is not None
        if self._blend != "center" and any(map(has_labels, self._model.frames)):
            self._warn(
                "palette indices and transparent values cannot be averaged, "
                f"so {option('blend', 'center')} was used"
            )
        pairs = zip(self._model.frames, self.stitchers, strict=True)
        masks = {number: each.finish() for number, each in self._masks.items()}
        frames = (
            frame.placed(each.finish(), offset=each.first_origin[::-1], valid=masks.get(number))
            for number, (frame, each) in enumerate(pairs)
        )
        return replace(self._model, frames=tuple(frames))


def is_georeferenced(frame: Frame) -> bool:
    return bool(frame.metadata.world) or any(noun == GEOREFERENCING for noun, _ in frame.metadata.extras)


def _modes(picture: Picture) -> list[object]:
    return [(frame.mode, frame.key) for frame in picture.frames]


def has_labels(frame: Frame) -> bool:
    return frame.palette is not None or frame.key is not None


def _in_one_mode(model: Frame, frame: Frame, warn: Warn) -> tuple[Frame, ...]:
    if model.palette is not None and frame.palette is not None:
        # A file may leave out the end of the palette, where it has no use for it.
        shorter, longer = sorted((model.palette, frame.palette), key=len)
        if np.array_equal(shorter, longer[: len(shorter)]):
            return replace(model, palette=longer), frame
    if model.palette is not None or frame.palette is not None:
        warn("the results do not share one palette, so their indices became colours")
    elif model.mode.startswith("gray") != frame.mode.startswith("gray"):
        warn("some results are grey and others in colour")
    return in_one_mode((model, frame), warn)
