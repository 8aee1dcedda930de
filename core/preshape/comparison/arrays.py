"""An array beside another, or beside the picture, recording or JSON that it was made from."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.comparison.pictures import ONLY_AS_STORED, ONLY_UPRIGHT
from preshape.comparison.result import Comparison, MismatchError, describe_difference, require_same
from preshape.comparison.sides import Side, UnreadableError
from preshape.comparison.values import Tally, Tolerance, is_numeric
from preshape.io.array import Readable, StoredArray, open_arrays
from preshape.io.array.npz import UNNAMED, Member
from preshape.io.audio.reading import read_audio
from preshape.io.audio.samples import convert_samples
from preshape.io.kinds import is_tiff
from preshape.io.picture import Picture, expand, picture_to_array, turn_upright
from preshape.plans.blocks import Block, consecutive_blocks, square_blocks

BLOCK_VALUES = 1 << 20
_View = tuple[NDArray[Any], str | None]
"""One way to see a file as an array, and what to say if that is the one that agrees."""


def compare_arrays(a: Side, b: Side, result: Comparison, files: contextlib.ExitStack) -> None:
    """At least one side is a `.npy`, a `.npz` or an array. `files` keeps them open."""
    left, right = _open(a, files), _open(b, files)
    if len(left) > 1 or len(right) > 1 or a.kind() == b.kind() == "archive":
        _compare_archives(a, left, b, right, result.tally)
        return
    first, second, remark = _read(a, left[0]) if left else None, _read(b, right[0]) if right else None, None
    if first is None:
        assert second is not None
        first, remark = _view_like(a, second, b, result)
    elif second is None:
        second, remark = _view_like(b, first, a, result)
    _compare(a, first, b, second, result.tally)
    result.compared = first, second
    if remark and result.equal:
        (b if left else a).warn(remark)


def _open(side: Side, files: contextlib.ExitStack) -> list[Member]:
    """Nothing for a picture, audio or JSON."""
    if (array := side.array) is not None:
        return [Member(UNNAMED, array.shape, array.dtype, lambda: array)]
    if side.kind() not in ("array", "archive"):
        return []
    with side.reading():
        return files.enter_context(open_arrays(side.path, side.warn))


def _read(side: Side, member: Member) -> Readable:
    with side.reading():
        return member.read()


def _compare_archives(a: Side, left: list[Member], b: Side, right: list[Member], tally: Tally) -> None:
    require_same("contents:", a.kind(), b.kind())
    others = {member.name: member for member in right}
    if unmatched := others.keys() ^ {member.name for member in left}:
        name = min(unmatched)
        raise MismatchError(f"only {(b if name in others else a).name} has the array {name}")
    for member in left:
        try:
            _compare(a, _read(a, member), b, _read(b, others[member.name]), tally, member.name)
        except MismatchError as mismatch:
            raise MismatchError(f"array {member.name}: {mismatch}") from None


def _compare(a: Side, left: Readable, b: Side, right: Readable, tally: Tally, name: str = "") -> None:
    batched = left.shape == (1, *right.shape) or right.shape == (1, *left.shape)
    if not batched:
        require_same("shape", left.shape, right.shape)
    alike = (left.dtype.kind, left.dtype.names) == (right.dtype.kind, right.dtype.names)
    if not (alike or (is_numeric(left) and is_numeric(right))):
        require_same("dtype", left.dtype, right.dtype)
    if not batched:
        _tally_blocks(a, left, b, right, tally, name)
        return
    rest, rank = Tally(tally.tolerance), min(left.ndim, right.ndim)
    _tally_blocks(
        a, left[0] if left.ndim > rank else left, b, right[0] if right.ndim > rank else right, rest, name
    )
    verdict = "only the batch axis differs"
    if rest.differing:
        verdict = f"and without the batch axis, {describe_difference(rest)}"
    raise MismatchError(f"shape {left.shape} against {right.shape}; {verdict}")


def _tally_blocks(a: Side, left: Readable, b: Side, right: Readable, tally: Tally, name: str) -> None:
    transposed = any(isinstance(each, StoredArray) and each.fortran_order for each in (left, right))
    for block in (square_blocks if transposed else consecutive_blocks)(left.shape, BLOCK_VALUES):
        with a.reading():
            first = np.asarray(left[block] if block else left)
        with b.reading():
            second = np.asarray(right[block] if block else right)
            tally.add_arrays(first, second, functools.partial(_locate, name, block))


def _locate(name: str, block: Block, index: tuple[int, ...]) -> str:
    return name + str([each.start + at for each, at in zip(block, index, strict=True)])


def _view_like(side: Side, array: Readable, other: Side, result: Comparison) -> _View:
    """Of the usual ways to hold the file in an array, the one nearest to `array`."""
    views = _picture_views(side, array, result) if side.kind() == "picture" else _other_views(side, array)

    measured = []
    for values, remark in views:
        # The unturned picture counts only if it is the array exactly.
        tally = Tally(Tolerance() if remark == ONLY_AS_STORED else result.tally.tolerance)
        if (fits := values.shape == array.shape) and is_numeric(array):
            _tally_blocks(side, values, other, array, tally, "")
            if not tally.differing:
                return values, remark
        if remark != ONLY_AS_STORED:
            distance = not fits, array.shape != (1, *values.shape), tally.differing, tally.max_error
            measured.append((distance, (values, remark)))
    return min(measured, key=lambda each: each[0])[1]


def _other_views(side: Side, array: Readable) -> Iterable[_View]:
    with side.reading():
        if side.kind() == "JSON":
            from preshape.io.json_array import read_json_array, to_numeric

            return [(to_numeric(read_json_array(side.path)), None)]
        samples, _ = read_audio(side.path, side.warn, side.accept_damaged)
        if array.dtype.kind != "i":
            samples = convert_samples(samples, np.float64, side.warn)
    if array.ndim == 1 and samples.shape[1] == 1:
        return [(samples[:, 0], None)]
    return [(samples, None), (samples.T, None)]


def _picture_views(side: Side, array: Readable, result: Comparison) -> Iterator[_View]:
    with side.reading():
        as_tiff = not side.picture and is_tiff(side.path)
    try:
        picture = side.read_picture()
        with side.reading():
            upright = turn_upright(picture)
            stored, turned = picture_to_array(picture), picture_to_array(upright)
    except UnreadableError:
        if not as_tiff:  # a TIFF also holds arrays that are no picture, such as complex ones
            raise
    else:
        result.full_scale = picture.frames[0].full_scale
        remark = None if upright is picture else ONLY_UPRIGHT
        if remark:
            yield stored, ONLY_AS_STORED
        if turned.ndim != array.ndim:
            yield picture_to_array(Picture(tuple(map(expand, upright.frames)))), remark
        yield turned, remark
    if as_tiff:
        from preshape.io.array.tiff import read_tiff

        with side.reading():
            values = read_tiff(side.path, side.max_pixels, side.warn, side.accept_damaged).array
        yield values, None
