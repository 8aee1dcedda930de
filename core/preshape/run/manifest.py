"""Keeps a manifest true to the disk, through failures, interruptions and other runs at the same time.

Before any work, the lines of the outputs that may be replaced are taken out. At the end, those whose files
were not touched go back in, beside the new ones.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from preshape.atomic import HeldBack, atomic_file, new_partial, remove_leftovers, write_file
from preshape.errors import FileError
from preshape.io.json_text import line_decoder, read_json_text
from preshape.io.manifest import encode_line
from preshape.paths import STANDARD_INPUT, RelativePaths
from preshape.run.locks import locked_folder
from preshape.run.record import Entry, Record

_Signature = tuple[int, int, int] | None


class _Output(msgspec.Struct):
    output: str
    output_name: str


class Manifest:
    def __init__(self, path: str, folder: str, record: Record, subfolder: str = "") -> None:
        """`folder` is that of the outputs, and of their `record`. Names start at `subfolder`."""
        self._below = f"{subfolder}/" if subfolder else ""
        self._path, self._folder, self._record = path, folder, record
        self._own_folder = os.path.dirname(path)
        self._from_manifest = RelativePaths(self._own_folder)
        self._real_folder = os.path.join(os.path.realpath(folder), "")
        self._name = RelativePaths(folder)(path)
        self._new: dict[int, bytes] = {}
        self._described: set[str] = set()
        self._withdrawn: dict[int, list[tuple[str, _Signature, bytes]]] = defaultdict(list)
        self._place: int | None = None
        """How many lines of other runs came before this run's."""
        self._original: tuple[str, _Signature] | None = None
        """The manifest as it was, and what was left of it."""

    def withdraw(self, job_of: Callable[[str], int | None]) -> None:
        """`job_of` gives the position of the job that may replace an output of some name."""
        with locked_folder(self._own_folder):
            kept: list[bytes] = []
            for name, line in self._read():
                if name is None or (position := job_of(name)) is None:
                    kept.append(line)
                else:
                    self._place = len(kept) if self._place is None else self._place
                    self._withdrawn[position].append((name, _signature(self._folder + name), line))
            if self._withdrawn:
                original = new_partial(self._path)
                with HeldBack(self._path) as held:
                    write_file(self._path, b"".join(kept))
                    os.replace(self._path, original)
                    held.publish()
                self._original = original, _signature(self._path)

    def add(self, position: int, entry: Entry) -> None:
        self._new[position] = b"".join(self._encode(entry, line) for line in entry.lines)
        self._described.update(entry.outputs)

    def finish(self) -> None:
        untouched = {
            position: b"".join(
                line
                for name, signature, line in lines
                if signature and name not in self._described and _signature(self._folder + name) == signature
            )
            for position, lines in self._withdrawn.items()
        }
        if self._new:
            os.makedirs(self._own_folder or os.curdir, exist_ok=True)
        with locked_folder(self._own_folder):
            if self._new or (self._withdrawn and not self._put_back(untouched)):
                others, positions = self._others(), sorted({*self._new, *untouched})
                place = len(others) if self._place is None else self._place
                with atomic_file(self._path) as file:
                    file.writelines(others[:place])
                    file.writelines(untouched.get(each, b"") + self._new.get(each, b"") for each in positions)
                    file.writelines(others[place:])
            remove_leftovers([self._path])

    def _put_back(self, untouched: Mapping[int, bytes]) -> bool:
        """If nothing has changed. That needs no room on the disk, which may be why nothing has."""
        is_whole = all(untouched[each].count(b"\n") == len(lines) for each, lines in self._withdrawn.items())
        if is_whole and self._original and _signature(self._path) == self._original[1]:
            with contextlib.suppress(FileNotFoundError):  # another run took it for a leftover
                os.replace(self._original[0], self._path)
                return True
        return False

    def _others(self) -> list[bytes]:
        """The lines of other runs' outputs that are still in this folder."""
        lines: list[bytes] = []
        remade: dict[int, dict[str, list[bytes]] | None] = {}
        for name, line in self._read():
            if name in self._described:
                self._place = len(lines) if self._place is None else min(self._place, len(lines))
            elif name is None or not os.access(self._folder + name, os.F_OK):
                continue
            elif (maker := self._record.maker_of(name)) is None:
                lines.append(line)
            else:
                if maker not in remade:
                    remade[maker] = self._remade_lines(self._record.entry(maker))
                lines += [line] if (own := remade[maker]) is None else own.pop(name, ())
        return lines

    def _remade_lines(self, entry: Entry) -> dict[str, list[bytes]] | None:
        """By output, if it was made by a run that did not keep this manifest."""
        if entry.manifest == self._name:
            return None
        lines = defaultdict(list)
        for line in entry.lines:
            lines[line.get("output", entry.whole)].append(self._encode(entry, line))
        return lines

    def _read(self) -> Iterator[tuple[str | None, bytes]]:
        """Each line, with its output's name if that lies in this run's folder."""
        try:
            text = read_json_text(self._path)
        except (FileNotFoundError, FileError):
            return
        decode = line_decoder(_Output)
        for line in text.splitlines():
            if (found := decode(line)) and "\0" not in found.output_name:
                name = self._below + found.output_name
                is_here = self._from_manifest(self._folder + name) == found.output
                yield name if is_here else None, line + b"\n"

    def _encode(self, entry: Entry, line: dict[str, Any]) -> bytes:
        source, name = line.get("input", entry.input), line.get("output", entry.whole)
        paths = {
            "input": source if source == STANDARD_INPUT else self._from_manifest(self._real_folder + source),
            "output": self._from_manifest(self._folder + name),
            "input_name": line.get("input_name", entry.input_name).replace(os.sep, "/"),
            "output_name": name.removeprefix(self._below),
        }
        return encode_line(line | paths)


def _signature(path: str) -> _Signature:
    """Changes whenever the file is replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
