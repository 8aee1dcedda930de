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
                self._start("center" if _has_labels(each) else self._blend) for each in model.frames
            ]
        for stitcher, (_, frame) in zip(self.stitchers, pairs, strict=True):
            stitcher.add(frame.pixels, frame.no_data)
        return True

    def finish(self) -> Picture:
        assert self._model is not None
        if self._blend != "center" and any(map(_has_labels, self._model.frames)):
            self._warn(
                "palette indices and transparent values cannot be averaged, "
                f"so {option('blend', 'center')} was used"
            )
        pairs = zip(self._model.frames, self.stitchers, strict=True)
        frames = (frame.placed(each.finish(), offset=each.first_origin[::-1]) for frame, each in pairs)
        return replace(self._model, frames=tuple(frames))


def is_georeferenced(frame: Frame) -> bool:
    return any(noun == GEOREFERENCING for noun, _ in frame.metadata.extras)


def georeferenced(whole: Picture, tile: Frame, stitcher: Stitcher) -> Picture:
    """The stitched picture, as a TIFF that lies on the map where its first `tile` says."""
    scale = float(stitcher.factor)
    located = tile.placed(whole.frames[0].pixels, (scale, scale), stitcher.first_origin[::-1])
    return replace(whole, frames=tuple(frame.located_as(located) for frame in whole.frames), format="TIFF")


def _modes(picture: Picture) -> list[object]:
    return [(frame.mode, frame.key) for frame in picture.frames]


def _has_labels(frame: Frame) -> bool:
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
