"""The manifest: JSON Lines that say how each output lies on its source. Pairs are (x, y)."""

import json
import os
import re
import reprlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from preshape.errors import FileError
from preshape.io.json_text import parse_json_lines, read_json_text
from preshape.transform import Transform

VERSION = 1

_TILE_NAME = re.compile(r"_\d+_\d+\.\w+$")
_EXTREME = 1e9

_Side = Annotated[int, msgspec.Meta(ge=1)]
_Scale = Annotated[float, msgspec.Meta(gt=0)]


class Line(msgspec.Struct, kw_only=True):
    """One output file, stack row, clip, chunk or tile. `input` and `output` are relative to the manifest."""

    version: int
    input: str
    output: str
    input_name: str
    output_name: str
    index: int | None
    source_size: tuple[_Side, _Side] | None = None
    size: tuple[_Side, _Side] | None = None
    scale: tuple[_Scale, _Scale] | None = None
    offset: tuple[float, float] | None = None
    start: float | None = None
    end: float | None = None
    sample_rate: int | None = None
    kind: str | None = None
    """picture, tile, row, clip or chunk."""
    border: str | None = None
    """reflect or symmetric, where the output shows the source again beyond its edge."""
    turned: bool | None = None
    """Whether the source was turned upright by its EXIF tag."""
    window: tuple[float, float, float, float] | None = None
    """The part of the source that is shown, xyxy, where a crop came before a border."""


class Placed(NamedTuple):
    """A line that says where a picture lies on its source."""

    number: int
    line: Line
    kind: str
    """picture, tile or row."""
    transform: Transform


_FIELDS = msgspec.structs.fields(Line)
_REQUIRED = {field.name: None for field in _FIELDS if field.required} | {"version": VERSION}


def encode_line(values: dict[str, Any]) -> bytes:
    """The keys of a `Line`. Unlike msgspec, `json` can write a file's name that is not valid UTF-8."""
    return f"{json.dumps(_REQUIRED | values)}\n".encode()


def read_manifest(path: str) -> list[Line]:
    lines = []
    for number, record in enumerate(parse_json_lines(read_json_text(path)), start=1):
        if not isinstance(record, dict) or "version" not in record:
            raise FileError(f"is not a manifest: line {number} has no version")
        if record["version"] != VERSION:
            found = reprlib.repr(record["version"])
            raise FileError(f"line {number} has version {found}, and this preshape reads version {VERSION}")
        try:
            line = msgspec.convert(record, Line, strict=False)  # pandas writes 1 as 1.0
            _require_path(line.input + line.output + line.input_name + line.output_name)
        except (msgspec.ValidationError, ValueError) as error:
            raise FileError(f"line {number} is not valid: {_describe_fault(record)}") from error
        lines.append(line)
    return lines


def placed_pictures(lines: Sequence[Line]) -> Iterator[Placed]:
    lines_of_input, lines_of_output = Counter(e.input for e in lines), Counter(e.output for e in lines)

    def likely_kind(line: Line) -> str:
        """For a line without `kind`, which is optional."""
        is_alone = lines_of_input[line.input] == 1 and not _TILE_NAME.search(line.output)
        if line.index is None:
            return "tile" if lines_of_input[line.input] > 1 else "picture"
        is_row = lines_of_output[line.output] > 1 or (is_alone and line.output.lower().endswith(".npy"))
        return "row" if is_row else "tile"

    for number, line in enumerate(lines, start=1):
        if not (line.source_size and line.size and line.scale and line.offset):
            continue
        numbers = (
            *line.source_size,
            *line.size,
            *line.scale,
            *(1 / each for each in line.scale),
            *line.offset,
        )
        if not all(abs(each) <= _EXTREME for each in (*numbers, *(line.window or ()))):
            raise FileError(f"line {number} has a size, a scale or an offset that no picture can have")
        sizes = line.source_size[::-1], line.size[::-1]
        transform = Transform(*sizes, line.scale, line.offset, window=line.window)
        yield Placed(number, line, line.kind or likely_kind(line), transform)


def _require_path(text: str) -> None:
    if b"\0" in os.fsencode(text):
        raise ValueError


def _describe_fault(record: dict[str, Any]) -> str:
    for field in _FIELDS:
        if field.name not in record and field.required:
            return f'it lacks "{field.name}"'
        try:
            value = msgspec.convert(record.get(field.name), field.type, strict=False)
            _require_path(value if isinstance(value, str) else "")
        except (msgspec.ValidationError, ValueError):
            return f'"{field.name}" cannot be {json.dumps(record[field.name])[:80]}'
    return "it has a key that is not text"
