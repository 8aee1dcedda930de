"""The manifest: JSON Lines that say how each output lies on its source. Pairs are (x, y)."""

import json
import os
from typing import Annotated

import msgspec

from preshape.errors import FileError
from preshape.io.json_text import parse_json_lines, read_json_text

VERSION = 1

_Side = Annotated[int, msgspec.Meta(ge=1)]
_Scale = Annotated[float, msgspec.Meta(gt=0)]


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a task knows of one output file, stack row, clip, chunk or tile."""

    output: str
    index: int | None
    source_size: tuple[_Side, _Side] | None = None
    size: tuple[_Side, _Side] | None = None
    scale: tuple[_Scale, _Scale] | None = None
    offset: tuple[float, float] | None = None
    start: float | None = None
    end: float | None = None
    sample_rate: int | None = None


class Line(Entry, kw_only=True):
    """An entry as it is stored: `input` and `output` are relative to the manifest's folder."""

    version: int
    input: str
    input_name: str
    output_name: str


def encode_line(entry: Entry, source: str, input_name: str, output: str, output_name: str) -> bytes:
    """The entry as a `Line`. Unlike msgspec, `json` can write a file's name that is not valid UTF-8."""
    record = {
        "version": VERSION,
        "input": source,
        "output": output,
        "input_name": input_name.replace(os.sep, "/"),
        "output_name": output_name,
        "index": entry.index,
    }
    for key, value in msgspec.structs.asdict(entry).items():
        if value is not None:
            record.setdefault(key, value)
    return f"{json.dumps(record)}\n".encode()


def read_manifest(path: str) -> list[Line]:
    lines = []
    for number, record in enumerate(parse_json_lines(read_json_text(path)), start=1):
        if not isinstance(record, dict) or "version" not in record:
            raise FileError(f"is not a manifest: line {number} has no version")
        if record["version"] != VERSION:
            raise FileError(
                f"line {number} has version {record['version']!r}, and this preshape reads version {VERSION}"
            )
        try:
            lines.append(msgspec.convert(record, Line, strict=False))  # pandas writes 1 as 1.0
        except msgspec.ValidationError as error:
            raise FileError(f"line {number} is not valid: {error}") from error
    return lines
