"""`compare`: picks the way to compare two sides by what they hold."""

import contextlib
import filecmp
import math
import os
import stat
from typing import Any

import numpy as np

from preshape.comparison.arrays import compare_arrays
from preshape.comparison.heat import draw_heat
from preshape.comparison.json_values import tally_json
from preshape.comparison.pictures import compare_pictures
from preshape.comparison.result import Comparison, MismatchError, require_same
from preshape.comparison.sides import Side, UnreadableError
from preshape.comparison.sound import compare_sound
from preshape.comparison.values import Tally, Tolerance
from preshape.errors import ArgumentError, FileError, Message, UnsuitableFileError, describe_error, option
from preshape.io.kinds import KIND_OF_EXTENSION, Kind
from preshape.io.picture import picture_of_image
from preshape.ops.arguments import real_number
from preshape.ops.resizing import is_pil_image
from preshape.paths import extension_of


def compare(a: Any, b: Any, *, atol: float = 0, rtol: float = 0, accept_damaged: bool = False) -> Comparison:
    """Whether two files or arrays hold the same values. NaN equals NaN.

    a, b: arrays of any shape, or paths of pictures, `.npy`, `.npz`, audio or JSON. Other files are compared
        byte for byte, and a missing one raises `FileNotFoundError`.
    atol, rtol: two values agree if `|a - b| <= atol + rtol * |b|`.
    accept_damaged: read a file of which the decoder has to invent a part.

    Returns a `Comparison`, which is true when they agree. For other shapes or damage, it has a `reason`.

    >>> result = compare([1.0, 2.0, 3.0], [1.0, 2.5, 3.0], atol=0.1)
    >>> result.equal, result.differing, result.max_error, result.where
    (False, 1, 0.5, '[1]')
    """
    sides = _side_of(a, "a"), _side_of(b, "b")
    for side in sides:
        side.accept_damaged = accept_damaged
    return compare_sides(*sides, tolerance_of(atol, rtol))


def tolerance_of(atol: float, rtol: float) -> Tolerance:
    for name, value in (("atol", atol), ("rtol", rtol)):
        if value != value or not 0 <= real_number(value, name) < math.inf:
            raise ArgumentError(f"{option(name)} must be a finite number, 0 or more, not {value}")
    return Tolerance(float(atol), float(rtol))


def compare_sides(a: Side, b: Side, tolerance: Tolerance, *, draw: bool = False) -> Comparison:
    """A file that cannot be read is part of the result. `draw` adds a heat map of pictures and arrays."""
    result = Comparison(a.name, b.name, Tally(tolerance))
    try:
        with contextlib.ExitStack() as files:
            _compare(a, b, result, files)
            if draw and result.compared:
                with b.reading():
                    _draw(result, b)
    except MismatchError as mismatch:
        result.reason = str(mismatch)
    except UnreadableError as error:
        assert isinstance(error.__cause__, Exception)
        result.unreadable, result.reason = (
            error.side.name,
            Message(describe_error(error.__cause__, error.side.path)),
        )
    result.compared = None
    found = ((side.name or "", Message(message)) for side in (a, b) for message in side.warnings)
    result.warnings = list(dict.fromkeys(found))
    return result


def _side_of(value: Any, name: str) -> Side:
    if isinstance(value, str | os.PathLike):
        path = os.fsdecode(value)
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ArgumentError(f"{option(name)} must be an array or a regular file, which {path} is not")
        return Side(path, path)
    if is_pil_image(value) and value.mode == "P":  # whose array would be only the indices
        return Side(picture=picture_of_image(value))
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{option(name)} is not a path or a rectangular array: {error}") from error
    if array.dtype.hasobject:
        raise ArgumentError(
            f"{option(name)} must be a path or an array of values, not {type(value).__name__}"
        )
    return Side(array=array)


def _compare(a: Side, b: Side, result: Comparison, files: contextlib.ExitStack) -> None:
    kinds = a.kind(), b.kind()
    try:
        _compare_values(a, b, kinds, result, files)
    except UnreadableError as error:
        # A silent video, an archive of pickles, or text that only begins like JSON: no damage, and no values.
        says_json = any(KIND_OF_EXTENSION.get(extension_of(side.path)) == "JSON" for side in (a, b))
        only_text = set(kinds) <= {"JSON", None} and not says_json and (a.path, b.path) == (a.name, b.name)
        unsuitable = isinstance(error.__cause__, UnsuitableFileError) and kinds[0] == kinds[1] != "array"
        if not (unsuitable or (only_text and isinstance(error.__cause__, FileError))):
            raise
        _compare_bytes(a, b)


def _compare_values(
    a: Side, b: Side, kinds: tuple[Kind | None, Kind | None], result: Comparison, files: contextlib.ExitStack
) -> None:
    match kinds:
        case None, None:
            _compare_bytes(a, b)
        case "picture", "picture":
            compare_pictures(a, b, result)
        case "audio", "audio":
            compare_sound(a, b, result.tally)
        case "JSON" | None, "JSON" | None:
            tally_json(_read_json(a), _read_json(b), result.tally)
        case ("array" | "archive", _) | (_, "array" | "archive") if None not in kinds:
            compare_arrays(a, b, result, files)
        case _:
            for side in (a, b):
                side.require_supported()
            require_same("contents:", *(kind or "other" for kind in kinds))


def _compare_bytes(a: Side, b: Side) -> None:
    for side in (a, b):
        with side.reading():
            open(side.path, "rb").close()
    with b.reading():
        if filecmp.cmp(a.path, b.path, shallow=False):
            return
    for side in (a, b):
        if side.unsupported:
            side.warn(str(side.unsupported))
    raise MismatchError("their bytes are not the same")


def _read_json(side: Side) -> Any:
    from preshape.io.json_text import parse_json_lines, read_json, read_json_text

    side.require_supported()
    with side.reading():
        if extension_of(side.name or side.path) in ("jsonl", "ndjson"):
            return parse_json_lines(read_json_text(side.path))
        return read_json(side.path)


def _draw(result: Comparison, side: Side) -> None:
    assert result.compared
    left, right = map(np.asarray, result.compared)
    try:
        result.heat_map = draw_heat(result.tally.errors_beyond(left, right), left)
    except FileError as error:
        side.warn(describe_error(error))
