"""Telling a mask, whose values are labels, from a picture. Only strong evidence counts.

A mask is flat regions with hard edges. So are scans, logos and test patterns, so it also needs a path that
says what it is, or values that nobody would choose to look at.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.io.picture.model import Picture

LOSSY_SOURCES = ("JPEG", "HEIC")
"""Their labels would be lost already."""
_LEAST_PIXELS = 256
_GLANCED_ROWS, _SAMPLED_PIXELS, _SAMPLED_FRAMES = 8, 1 << 15, 16
_FLAT, _VERY_FLAT, _THIN = 0.6, 0.85, 0.25
"""Shares of neighbours that are equal. Lines one pixel wide have half."""
_FEW_LEVELS, _SOME_LEVELS = 4, 16
_DARK, _NEARLY_BLACK, _IGNORE = 64, 32, 255
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MASK_WORD = re.compile(r"(?:seg)?(?:mask|label)(?:s|ids?|maps?)?")
_PICTURE_WORD = re.compile(r"(?:image|img|photo|picture|scan)s?")
_NAMING_FOLDERS, _WORDS_IN_A_FOLDER_NAME = 3, 3


def is_mask(content: Picture | NDArray[Any], path: str | None) -> bool:
    """An array is HW, HWC or NHWC. `path` is where it was read from, if anywhere."""
    if not isinstance(content, Picture):
        planes = content[:: len(content) // _SAMPLED_FRAMES + 1] if content.ndim == 4 else [content]
        return content.ndim in (2, 3, 4) and content.size > 0 and _hold_labels(list(planes), path)
    first = content.frames[0]
    if content.format in LOSSY_SOURCES:
        return False
    if first.mode == "palette" or first.full_scale == 1 == first.pixels.itemsize:  # made to be looked at
        return names_a_mask(path) and _hold_labels([first.pixels], path)
    frames = content.frames[:: len(content.frames) // _SAMPLED_FRAMES + 1]
    alike = [each.pixels for each in frames if (each.size, each.mode) == (first.size, first.mode)]
    return _hold_labels(alike, path, first.no_data, first.has_alpha)


def names_a_mask(path: str | None) -> bool:
    """By the file's name, or the nearest folder that says what it holds: not `face-masks/images/`."""
    *folders, name = os.path.abspath(path).split(os.sep) if path else [""]
    if any(map(_MASK_WORD.fullmatch, _words_of(name))):
        return True
    for words in map(_words_of, folders[: -_NAMING_FOLDERS - 1 : -1]):
        if len(words) <= _WORDS_IN_A_FOLDER_NAME and any(map(_MASK_WORD.fullmatch, words)):
            return True
        if any(map(_PICTURE_WORD.fullmatch, words)):
            break
    return False


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def _hold_labels(
    planes: Sequence[NDArray[Any]], path: str | None, no_data: Any = None, has_alpha: bool = False
) -> bool:
    middle = planes[len(planes) // 2]
    if middle.dtype.kind not in "iuf" or middle.shape[0] * middle.shape[1] < _LEAST_PIXELS:
        return False
    rows = middle[len(middle) // (2 * _GLANCED_ROWS) :: len(middle) // _GLANCED_ROWS + 1]
    if _are_textured(rows):
        return False
    is_named = names_a_mask(path)
    if not is_named and _has_bright_colors(rows[..., :-1] if has_alpha else rows):
        return False
    count = max(_SAMPLED_PIXELS // (middle.shape[1] * len(planes)), _GLANCED_ROWS)
    pairs = np.concatenate([_row_pairs(np.atleast_3d(plane), count) for plane in planes])
    if not pairs.size:
        return False
    levels, ranks = _ranked(pairs)
    values = levels[:, :-1] if has_alpha and levels[:, -1].min() == levels[:, -1].max() else levels
    values = values[~np.isnan(values).any(axis=1)]
    values = values[(values != no_data).any(axis=1)]
    is_whole = bool(len(values) and np.isfinite(values).all() and (values == np.rint(values)).all())
    return (
        is_whole and (is_named or not _are_for_viewing(values)) and _are_regions(ranks, len(levels), is_named)
    )


def _are_textured(rows: NDArray[Any]) -> bool:
    """Tells most pictures in microseconds, also those on an empty ground, such as handwriting."""
    edges = np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    if rows.dtype.kind == "f":
        edges -= np.count_nonzero(np.isnan(rows[:, 1:]))
    if edges > (1 - _FLAT) * rows.size:
        return True
    is_varied = rows.itemsize == 1 and rows.ndim == 2 and len(set(rows.tobytes())) > 2 * _FEW_LEVELS
    return bool(is_varied and edges > _VERY_FLAT * np.count_nonzero(rows != rows[0, 0]))


def _row_pairs(plane: NDArray[Any], count: int) -> NDArray[Any]:
    """(N, 2, W, C): about `count` rows that are not all background, each with the row below it."""
    background = np.tile(plane[0, 0], (plane.shape[1], 1))
    # Steps are odd, or they could miss every edge of a grid. A small object takes a look at every row.
    for step in len(plane) // count + 1 | 1, 1:
        busy = np.flatnonzero((plane[::step] != background).any(axis=(1, 2))) * step
        if step == 1 or 4 * len(busy) >= count:
            break
    busy = np.concatenate([busy[:1] - 1, busy[:: len(busy) // (count + 1) + 1 | 1]])
    busy = busy[(busy >= 0) & (busy < len(plane) - 1)]
    return plane.take(np.stack([busy, busy + 1], axis=1), axis=0)


def _ranked(pairs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct pixels, (K, C) in order, and each pixel's number among them."""
    pixels = np.ascontiguousarray(pairs).reshape(-1, pairs.shape[-1])
    starts = np.flatnonzero(_differ_from_previous(pixels))  # there are far fewer runs than pixels to sort
    order = np.lexsort(pixels[starts].T)
    is_new = _differ_from_previous(in_order := pixels[starts[order]])
    ranks = np.empty(len(starts), np.intp)
    ranks[order] = is_new.cumsum() - 1
    return in_order[is_new], ranks.repeat(np.diff(starts, append=len(pixels))).reshape(pairs.shape[:-1])


def _differ_from_previous(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    differs = np.zeros(len(pixels), bool)
    differs[0] = True
    for channel in pixels.view(f"u{min(pixels.itemsize, 8)}").T:  # by their bits, so that NaN equals NaN
        differs[1:] |= channel[1:] != channel[:-1]
    return differs


def _are_regions(ranks: NDArray[np.intp], count: int, is_named: bool) -> bool:
    here = ranks[:, 0, :-1]
    steps = abs(np.stack([ranks[:, 0, 1:], ranks[:, 1, :-1]]) - here)
    if count < 2 or not here.size:
        return False
    # An empty background says nothing: microscopes and scanners leave one too.
    foreground = steps[:, here != np.bincount(here.ravel()).argmax()]
    flatness = float(np.mean((foreground if foreground.size else steps) == 0))
    if count <= _FEW_LEVELS:
        return flatness >= _FLAT or (flatness >= _THIN and float(np.mean(steps == 0)) >= _VERY_FLAT)
    # Smoothed edges add levels that fill no area, and shading passes from each level to the next.
    is_smoothed = 2 * len(np.unique(here[~steps.any(axis=0)])) < count
    is_shaded = bool(np.count_nonzero(steps == 1) > _FLAT * np.count_nonzero(steps))
    may_be_bands = count <= _SOME_LEVELS * (2 if is_named else 1) and flatness >= _VERY_FLAT
    return flatness >= _FLAT and not is_smoothed and (may_be_bands or not is_shaded)


def _has_bright_colors(pixels: NDArray[Any]) -> bool:
    """Labels in three channels are all near black, or the same in each, or in one alone."""
    if pixels.ndim < 3 or pixels.dtype != np.uint8 or pixels.max() < _NEARLY_BLACK:
        return False
    used = pixels[..., pixels.any(axis=(0, 1))]
    return bool((used != used[..., :1]).any())


def _are_for_viewing(levels: NDArray[Any]) -> bool:
    """Whether someone could see what they show. `levels` is (K, C)."""
    low, high = levels.min(), levels.max()
    if _has_bright_colors(levels[None]) or (levels.dtype.kind == "f" and low >= -1 and high <= 1):
        return True
    values = np.unique(levels).astype(np.float64)
    if levels.dtype.name == "uint16":
        return bool(high >= _DARK << 8 and np.diff(values).min(initial=256) >= 256)
    if low < 0 or high > _IGNORE:
        return False
    if high < _DARK:
        return False
    # 255 is white, or a mask's "ignore". Beside it, shades of black that no eye tells apart are classes.
    dark = values[values < _NEARLY_BLACK]
    closest = 7 if values[values < _IGNORE].max(initial=0) < _DARK else 2
    return bool(np.diff(dark).min(initial=_IGNORE) > closest)
