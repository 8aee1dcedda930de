"""`.npz` archives, array by array. A `.npy` counts as an archive of one array."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from preshape.atomic import atomic_file
from preshape.errors import FileError, PreshapeError, Warn, describe_error
from preshape.io.array.npy import Blocks, encode, open_array, read_header, write_npy
from preshape.io.array.stored import BLOCK_BYTES, Readable
from preshape.io.kinds import kind_of
from preshape.io.scratch import scratch_file
from preshape.io.sources import Source, open_source, read_at, size_of
from preshape.machine import require_disk
from preshape.paths import extension_of

if TYPE_CHECKING:
    import zipfile

UNNAMED = "arr_0"
"""What `numpy.savez` calls an array that has no name."""
_END_RECORD_SIZE = 22
_UNCOUNTED = 0xFFFF


class Member(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Readable]
    compressed: bool = False


@contextlib.contextmanager
def open_arrays(source: Source, warn: Warn | None = None) -> Iterator[list[Member]]:
    """The arrays of a `.npz` or a `.npy`, in order. Each is read, and its checksum checked, on request."""
    if kind_of(source, ("array", "archive")) == "array":
        with open_array(source, warn) as array:
            yield [Member(UNNAMED, array.shape, array.dtype, lambda: array)]
        return
    import zipfile

    with open_source(source) as file:
        with _reporting_damage():
            archive = zipfile.ZipFile(file)
            _check_directory(file, archive.namelist())
        with archive:
            yield [_describe(archive, entry, warn) for entry in archive.infolist()]


def read_rows(source: Source, names: Sequence[str]) -> Iterator[dict[str, NDArray[Any]]]:
    """Arrays of one length, side by side and a row at a time. A row keeps its first axis."""
    with contextlib.ExitStack() as files:
        if kind_of(source, ("array", "archive")) == "array":
            arrays = {UNNAMED: files.enter_context(open_array(source))}
        else:
            import zipfile

            files.enter_context(_reporting_damage())
            archive = files.enter_context(zipfile.ZipFile(files.enter_context(open_source(source))))
            entries = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            members = {
                name: cast(BinaryIO, files.enter_context(archive.open(entries[name]))) for name in names
            }
            arrays = {
                name: read_header(file, entries[name].file_size, None) for name, file in members.items()
            }
        # In Fortran order, a row is scattered over the whole file.
        arrays = {
            name: np.asarray(a) if getattr(a, "fortran_order", False) else a for name, a in arrays.items()
        }
        for row in range(min(map(len, arrays.values()))):
            yield {name: array[row : row + 1] for name, array in arrays.items()}


def write_array(path: str, array: NDArray[Any] | Blocks) -> None:
    """As a `.npy`, unless `path` names a `.npz`."""
    if extension_of(path) == "npz":
        write_arrays(path, [(UNNAMED, array)])
    else:
        write_npy(path, array)


def write_arrays(
    path: str, arrays: Iterable[tuple[str, NDArray[Any] | Blocks]], *, compressed: bool = False
) -> None:
    """Write named arrays, one at a time, as `numpy.savez` does. The same arrays give the same bytes."""
    import shutil
    import zipfile

    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            blocks, entry = Blocks.of(array), zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
            require_disk(blocks.nbytes, path)
            with archive.open(entry, "w", force_zip64=True) as member:
                if blocks.lanes == 1:
                    encode(cast(BinaryIO, member), blocks)
                else:
                    with scratch_file(path) as scratch:
                        encode(scratch, blocks)
                        scratch.seek(0)
                        shutil.copyfileobj(scratch, member)
            del array, blocks  # before the next is made


def map_arrays(
    source: Source,
    output: str,
    change: Callable[[Readable, str], NDArray[Any] | Blocks],
    warn: Warn,
    *,
    least_rank: int = 1,
) -> tuple[tuple[int, ...], np.dtype[Any], dict[str, Any] | None]:
    """Write `change(array, name)` for each array of a `.npy` or `.npz`. `np.asarray` loads a large one.

    Beside arrays that suit it, text and arrays of fewer than `least_rank` axes, such as a sample rate or
    labels, are copied unchanged, with a warning. Returns the shape and dtype of the first result and, for a
    `.npz`, those of all by name.
    """
    written: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {}
    with open_arrays(source, warn) as members:
        changed = dict.fromkeys(each.name for each in _suited_arrays(members, least_rank))

        def result_of(member: Member) -> Blocks:
            array = member.read()
            with naming_array(member.name if len(members) > 1 else None):
                result = Blocks.of(
                    change(array, member.name) if member.name in changed else np.asarray(array)
                )
            written[member.name] = result.shape, result.dtype
            return result

        if extension_of(output) != "npz" and (len(members) == 1 or kind_of(source) == "array"):
            write_npy(output, result_of(members[0]))
            return *written[members[0].name], None
        if extension_of(output) == "npy":
            raise FileError(f"holds {len(members)} arrays, and a .npy holds one; write .npz")
        if unchanged := [each.name for each in members if each.name not in changed]:
            warn(f"copied {', '.join(unchanged)} unchanged, for having too few axes or no numbers")
        results = ((member.name, result_of(member)) for member in members)
        write_arrays(output, results, compressed=any(member.compressed for member in members))
    described = {name: {"shape": shape, "dtype": dtype.name} for name, (shape, dtype) in written.items()}
    return *written[next(iter(changed))], described


def _suited_arrays(members: list[Member], least_rank: int) -> list[Member]:
    """Those that `map_arrays` changes. Where none suits, all count, so that the first fails with a reason."""
    return [
        each for each in members if len(each.shape) >= least_rank and each.dtype.kind in "biufc"
    ] or members


@contextlib.contextmanager
def naming_array(name: str | None) -> Iterator[None]:
    """Say in an error which array of an archive it is about."""
    try:
        yield
    except PreshapeError as error:
        if name is None:
            raise
        raise type(error)(
            f"array {name if name.isprintable() else ascii(name)}: {describe_error(error)}"
        ) from error


def _check_directory(file: BinaryIO, names: list[str]) -> None:
    """zipfile misses entries that a damaged length hides, and NumPy one of two with the same name."""
    end = read_at(file, size_of(file) - _END_RECORD_SIZE, _END_RECORD_SIZE)
    declared = int.from_bytes(end[10:12], "little")
    if end.startswith(b"PK\5\6") and declared not in (len(names), _UNCOUNTED):
        raise FileError(f"is damaged: its directory lists {len(names)} of {declared} arrays")
    if not names:
        raise FileError("holds no arrays")
    if len({name.removesuffix(".npy") for name in names}) < len(names):
        raise FileError("holds two arrays of the same name")


def _describe(archive: "zipfile.ZipFile", entry: "zipfile.ZipInfo", warn: Warn | None) -> Member:
    name = entry.filename.removesuffix(".npy")
    with naming_array(name), _reporting_damage(), archive.open(entry) as file:
        array = read_header(cast(BinaryIO, file), entry.file_size, warn)
    read = functools.partial(_read, archive, entry)
    return Member(name, array.shape, array.dtype, read, compressed=bool(entry.compress_type))


def _read(archive: "zipfile.ZipFile", entry: "zipfile.ZipInfo") -> NDArray[Any]:
    with naming_array(entry.filename.removesuffix(".npy")), _reporting_damage(), archive.open(entry) as file:
        array = np.asarray(read_header(cast(BinaryIO, file), entry.file_size, None))
        while file.read(BLOCK_BYTES):  # the checksum is checked at the end
            pass
    return array


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (PreshapeError, MemoryError):
        raise
    except Exception as error:  # zipfile and each decompressor have their own kinds
        raise FileError(
            f"cannot be read as a .npz archive: {str(error)[:150] or 'it is cut short'}"
        ) from error
