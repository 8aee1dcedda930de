"""The files that a run writes from all its outcomes together: a stack and a manifest. Memory stays flat."""

import array
import contextlib
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file, remove_leftovers
from preshape.batch.jobs import Job, Outcome
from preshape.errors import ArgumentError, option
from preshape.io.manifest import encode_line
from preshape.io.scratch import scratch_file
from preshape.machine import require_disk
from preshape.paths import STANDARD_INPUT, split_name


class Stack:
    """One `.npy` of the outcomes' rows, which must come in order. Without a row, no file is written."""

    def __init__(self, path: str, inputs: int, files: contextlib.ExitStack) -> None:
        """The array takes its place when `files` closes."""
        self._path, self._inputs, self._files = path, inputs, files
        self._file: BinaryIO | None = None
        self._first_input = ""
        self._row_shape: tuple[int, ...] = ()
        self.dtype = np.dtype(np.void)
        self.rows = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, *self._row_shape

    def add(self, outcome: Outcome) -> None:
        """Write its rows, and give their numbers to its entries."""
        for index, entry in enumerate(outcome.entries or (), self.rows):
            entry.output, entry.index = self._path, index
        for row in outcome.rows or ():
            file = self._file or self._begin(row, outcome.job.input)
            if (row.shape, row.dtype) != (self._row_shape, self.dtype):
                raise ArgumentError(
                    f"{option('stack')} needs results of one shape, "
                    f"but {self._first_input} gives {self._row_shape} "
                    f"{self.dtype} and {outcome.job.input} gives {row.shape} {row.dtype}"
                )
            file.write(np.ascontiguousarray(row).reshape(-1).view(np.uint8).data)
            self.rows += 1
        outcome.rows = None

    def finish(self) -> None:
        if self._file:
            self._write_header(self._file)

    def _begin(self, row: NDArray[Any], source: str) -> BinaryIO:
        require_disk(row.nbytes * self._inputs, self._path)
        self._row_shape, self.dtype, self._first_input = row.shape, row.dtype, source
        self._file = self._files.enter_context(atomic_file(self._path))
        self._write_header(self._file)
        return self._file

    def _write_header(self, file: BinaryIO) -> None:
        """NumPy pads a header so that the first axis can grow without moving the data."""
        file.seek(0)
        header = {"descr": np.lib.format.dtype_to_descr(self.dtype), "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, {**header, "shape": self.shape})


class Manifest:
    """Lines wait in a nameless file as outcomes come, and are then copied out in input order."""

    def __init__(
        self, path: str, output_folder: str, jobs: Sequence[Job], files: contextlib.ExitStack
    ) -> None:
        self.path, self._output_folder = path, output_folder
        self._folder = os.path.realpath(os.path.dirname(path))
        self._waiting = files.enter_context(scratch_file(path))
        self._starts, self._sizes = (array.array("q", bytes(8 * (jobs[-1].number + 1))) for _ in range(2))
        self._end = 0
        self._from_manifest: dict[str, str] = {}
        self._below_output: dict[str, str] = {}

    def add(self, outcome: Outcome) -> None:
        job = outcome.job
        source = job.input if job.input == STANDARD_INPUT else self._relative(job.input)
        lines = b"".join(
            encode_line(
                entry, source, job.name, self._relative(entry.output), self._output_name(entry.output)
            )
            for entry in outcome.entries or ()
        )
        self._waiting.write(lines)
        self._starts[job.number], self._sizes[job.number] = self._end, len(lines)
        self._end += len(lines)

    def finish(self) -> None:
        remove_leftovers([self.path])
        with atomic_file(self.path) as file:
            for start, size in zip(self._starts, self._sizes, strict=True):
                self._waiting.seek(start)
                file.write(self._waiting.read(size))

    def _relative(self, path: str) -> str:
        """Between real folders, as that is where `..` leads."""
        folder, name = split_name(path)
        if folder not in self._from_manifest:
            self._from_manifest[folder] = _prefix(os.path.realpath(folder), self._folder)
        return self._from_manifest[folder] + name

    def _output_name(self, path: str) -> str:
        folder, name = split_name(path)
        if folder not in self._below_output:
            self._below_output[folder] = _prefix(folder or os.curdir, self._output_folder or os.curdir)
        return self._below_output[folder] + name


def _prefix(folder: str, start: str) -> str:
    try:
        relative = os.path.relpath(folder, start)
    except ValueError:  # on another drive
        relative = folder
    return "" if relative == os.curdir else f"{relative.replace(os.sep, '/')}/"
