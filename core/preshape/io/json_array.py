"""Arrays as JSON nested lists. Values stay Python's own, so an integer of any size stays itself."""

import itertools
import math
import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preshape.errors import FileError, LimitError
from preshape.io.json_text import encode_json, read_json
from preshape.machine import require_memory

MAX_RANK = 32
_BYTES_PER_VALUE, _BYTES_PER_LIST = 64, 80  # as Python objects and as text


def read_json_array(path: str) -> NDArray[np.object_]:
    """The numbers and booleans in a file, as an array of objects; `-` is standard input."""
    level, shape = [read_json(path)], list[int]()
    if type(level[0]) is not list:
        raise FileError(f"must hold a list of numbers, or lists of those, not {_describe(level[0])}")
    while level and type(first := level[0]) is list:
        if len(shape) == MAX_RANK:
            raise LimitError(f"is nested too deeply: an array has at most {MAX_RANK} axes")
        for index, row in enumerate(level):
            if type(row) is not list or len(row) != len(first):
                raise _ragged(level, index, shape)
        shape.append(len(first))
        level = list(itertools.chain.from_iterable(level))
    if strangers := set(map(type, level)) - {int, float, bool}:
        index = next(index for index, value in enumerate(level) if type(value) in strangers)
        if type(level[index]) is list:
            raise _ragged(level, index, shape)
        raise FileError(f"{_position(index, shape)} is {_describe(level[index])}, not a number")
    return np.array(level, object).reshape(shape)


def natural_dtype(values: NDArray[np.object_]) -> np.dtype[Any]:
    """The first of bool, int64, uint64, float64 and object that holds every value exactly."""
    flat = values.ravel().tolist()
    kinds = set(map(type, flat))
    if kinds == {bool}:
        return np.dtype(bool)
    if kinds and float not in kinds:
        least, most = min(flat), max(flat)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
                return np.dtype(dtype)
    return np.dtype(object if int in kinds and any(map(_is_past_float64, flat)) else np.float64)


def to_numeric(values: NDArray[np.object_]) -> NDArray[Any]:
    if (dtype := natural_dtype(values)).hasobject:
        index = next(index for index, value in enumerate(values.flat) if _is_past_float64(value))
        raise FileError(
            f"no NumPy type holds {_position(index, values.shape)}, {reprlib.repr(values.flat[index])}, "
            "exactly beside the other values; write .json instead"
        )
    return values.astype(dtype)


def require_json_memory(shape: Sequence[int]) -> None:
    lists = sum(itertools.accumulate(shape[:-1], operator.mul))
    size = math.prod(shape) * _BYTES_PER_VALUE + lists * _BYTES_PER_LIST
    require_memory(size, f"a JSON array of shape {tuple(shape)}")


def encode_json_array(array: NDArray[Any]) -> bytes:
    if array.dtype.kind == "c" or array.dtype.type is np.longdouble:
        raise FileError(f"JSON cannot hold {array.dtype.name} values; write .npy instead")
    require_json_memory(array.shape)
    return encode_json(array.tolist())


def _is_past_float64(value: Any) -> bool:
    return type(value) is int and (value.bit_length() > 1023 or float(value) != value)


def _ragged(level: list[Any], index: int, shape: Sequence[int]) -> FileError:
    return FileError(
        f"is not rectangular: {_position(index, shape)} is {_describe(level[index])}, "
        f"but {_position(0, shape)} is {_describe(level[0])}"
    )


def _position(index: int, shape: Sequence[int]) -> str:
    return "item " + "".join(f"[{each}]" for each in np.unravel_index(index, shape))


def _describe(value: object) -> str:
    match value:
        case list():
            return f"a list of {len(value):,}"
        case dict():
            return "an object"
        case str():
            return f"the text {reprlib.repr(value)}"
        case None:
            return "null"
    return "a single value"
