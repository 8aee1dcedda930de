"""One `.npy`, `.npz` or `.json` of all inputs' results. Workers write the rows; the parent orders them."""

import functools
import io
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import at_once, new_partial, publish_partial
from preshape.errors import ArgumentError, option
from preshape.machine import require_disk
from preshape.paths import extension_of

_BEFORE_RECORD = b",\n"


class Stacking(NamedTuple):
    """What an operation says of its rows."""

    one_row_each: bool
    fills: Mapping[str, float] = {}
    """For the arrays of a `.npz` whose rows may differ in size: what pads them to the largest."""


class StackFiles(NamedTuple):
    output: str
    shared: str | None
    """The partial `.npy`, if each input's one row can go straight to its place there."""


class _Piece(NamedTuple):
    key: str
    file: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self) -> NDArray[Any]:
        return np.fromfile(self.file, self.dtype, math.prod(self.shape), offset=self.offset).reshape(
            self.shape
        )


class Rows:
    """One input's. Unless they have a place in the shared file, they wait in a partial file of their own."""

    def __init__(self, files: StackFiles, row: int) -> None:
        self._files, self._row = files, row
        self._held: NDArray[Any] | None = None
        self.pieces: list[_Piece] = []

    def add(self, rows: NDArray[Any], key: str = "") -> None:
        """The first axis is the one along which inputs are joined. A `.npz` has an array for each `key`."""
        if self._files.shared:
            self._held = rows
        elif self.pieces:
            self._write(rows, key, file := self.pieces[0].file, os.path.getsize(file))
        else:
            with at_once():
                self._write(rows, key, new_partial(self._files.output), 0)

    def add_records(self, records: Iterable[bytes]) -> None:
        """JSON values, for an output that is one list of them."""
        self.add(np.frombuffer(b"".join(_BEFORE_RECORD + each for each in records), np.uint8))

    def finish(self) -> None:
        """Only an input that has not failed may touch the shared file."""
        if self._files.shared and (row := self._held) is not None:
            offset = len(_header(row.shape, row.dtype)) + self._row * row.nbytes
            self._write(row, "", self._files.shared, offset)
            self._held = None

    def _write(self, rows: NDArray[Any], key: str, path: str, offset: int) -> None:
        try:
            with open(path, "r+b") as file:  # never made anew, once an interrupted run has removed it
                _write_at(file, offset, rows)
        except OSError as error:
            error.filename = self._files.output
            raise
        self.pieces.append(_Piece(key, path, offset, rows.shape, rows.dtype))


class Stack:
    """Takes the inputs' rows in order. Without a row, no file is written."""

    def __init__(self, output: str, partial: str, inputs: int, fills: Mapping[str, float]) -> None:
        self._output, self._partial, self._inputs = output, partial, inputs
        self._is_archive = extension_of(output) == "npz"
        self._fills = fills if self._is_archive else {}
        self._first: dict[str, tuple[_Piece, str]] = {}
        self._waiting: dict[str, list[_Piece]] = defaultdict(list)
        self._rows = self._end = 0

    def add(self, rows: Rows, source: str) -> None:
        for piece in rows.pieces:
            if not self._first:
                require_disk(math.prod(piece.shape) * piece.dtype.itemsize * self._inputs, self._output)
                self._end = len(_header(piece.shape, piece.dtype))
            self._require_like_first(piece, source)
            if self._is_archive:
                self._waiting[piece.key].append(piece)
                continue
            if (piece.file, piece.offset) != (self._partial, self._end):  # as after an input that failed
                with open(self._partial, "r+b") as file:
                    _write_at(file, self._end, piece.read())
            self._rows += piece.shape[0]
            self._end += math.prod(piece.shape) * piece.dtype.itemsize
        if rows.pieces and rows.pieces[0].file != self._partial and not self._is_archive:
            os.unlink(rows.pieces[0].file)

    def finish(self) -> tuple[tuple[int, ...], str] | None:
        """The shape and dtype of the first array."""
        if not self._first:
            return None
        first = next(iter(self._first.values()))[0]
        if self._is_archive:
            from preshape.io.array import Blocks, write_arrays

            shapes = {key: _joined_shape(pieces) for key, pieces in self._waiting.items()}
            dtypes = {key: pieces[0].dtype for key, pieces in self._waiting.items()}
            arrays = (
                (key, Blocks(shape, dtypes[key], self._padded(key, shape))) for key, shape in shapes.items()
            )
            write_arrays(self._output, arrays)
            return shapes[first.key], first.dtype.name
        shape = (self._rows, *first.shape[1:])
        with open(self._partial, "r+b") as file:
            file.write(_header(shape, first.dtype))
            file.truncate(self._end)
        publish_partial(self._partial, self._output)
        return shape, first.dtype.name

    def _require_like_first(self, piece: _Piece, source: str) -> None:
        first, first_source = self._first.setdefault(piece.key, (piece, source))
        fits = (
            len(piece.shape) == len(first.shape)
            if piece.key in self._fills
            else piece.shape[1:] == first.shape[1:]
        )
        if not fits or piece.dtype != first.dtype:
            raise ArgumentError(
                f"{option('stack')} needs results of one shape, but {first_source} gives {first.shape[1:]} "
                f"{first.dtype} and {source} gives {piece.shape[1:]} {piece.dtype}"
            )

    def _padded(self, key: str, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
        for piece in self._waiting[key]:
            widths = [
                (0, 0),
                *((0, most - own) for most, own in zip(shape[1:], piece.shape[1:], strict=True)),
            ]
            yield (
                np.pad(piece.read(), widths, constant_values=self._fills[key])
                if key in self._fills
                else piece.read()
            )


class RecordList:
    """A `Stack` for a `.json`: the inputs' records in order, one to a line."""

    def __init__(self, output: str, partial: str) -> None:
        self._output, self._partial, self._inputs = output, partial, 0

    def add(self, rows: Rows, source: str) -> None:
        self._inputs += 1
        with open(self._partial, "ab") as file:
            for piece in rows.pieces:
                file.write(piece.read().data)
        if rows.pieces:
            os.unlink(rows.pieces[0].file)

    def finish(self) -> bool:
        """Whether there was an input to write it for."""
        if self._inputs:
            with open(self._partial, "r+b") as file:
                file.write(b"[")  # over the first comma
                file.seek(0, os.SEEK_END)
                file.write(b"\n]\n")
            publish_partial(self._partial, self._output)
        return bool(self._inputs)


def _joined_shape(pieces: list[_Piece]) -> tuple[int, ...]:
    rows, *others = zip(*(piece.shape for piece in pieces), strict=True)
    return sum(rows), *map(max, others)


def _write_at(file: BinaryIO, offset: int, array: NDArray[Any]) -> None:
    file.seek(offset)
    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


@functools.lru_cache(8)
def _header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """NumPy pads it so that its length does not depend on the first axis."""
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()
