"""JSON text: from a path or standard input to values, and from values back to bytes.

The dialect is that of Python's `json`, which writes most of these files: NaN and Infinity are numbers.
"""

import contextlib
import gc
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from preshape.errors import FileError, LimitError
from preshape.machine import require_memory
from preshape.paths import STANDARD_INPUT

_Value = TypeVar("_Value")
_UNDECODABLE = (msgspec.DecodeError, ValueError, RecursionError)
_LEAST_MEMORY_PER_BYTE = 4
_WHITESPACE = re.compile(r"[ \t\r\n]*")


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Parsed JSON holds no cycles, and looking for them among millions of new objects is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read_json(path: str) -> Any:
    """The one value in a file; `-` is standard input."""
    values = parse_json_lines(read_json_text(path))
    if not values:
        raise FileError("is empty")
    if len(values) > 1:
        raise FileError(f"holds {len(values):,} JSON values, one after another; expected one")
    return values[0]


def read_json_text(path: str) -> bytes:
    """A file's text as UTF-8 without a byte-order mark; `-` is standard input."""
    if path == STANDARD_INPUT:
        data = sys.stdin.buffer.read()
    else:
        with open(path, "rb") as file:
            require_memory(os.fstat(file.fileno()).st_size * _LEAST_MEMORY_PER_BYTE, "parsing this JSON")
            data = file.read()
    encoding = json.detect_encoding(data)
    try:
        return data if encoding == "utf-8" and data.isascii() else data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        raise FileError(
            f"is not JSON in UTF-8: byte {error.start:,} is not valid; save it as UTF-8"
        ) from None


def parse_json_lines(text: bytes) -> list[Any]:
    """Every top-level value: one for JSON, one a line for JSON Lines, none for a blank file."""
    try:
        try:
            return msgspec.json.Decoder().decode_lines(text)
        except msgspec.DecodeError:
            return _parse_as_python_does(text.decode())
    except RecursionError:
        raise LimitError("is nested too deeply: hundreds of lists or objects inside each other") from None


def line_decoder(kind: type[_Value]) -> Callable[[bytes], _Value | None]:
    """For the lines of our own files. It gives None for one that is no `kind`."""
    decode_quickly = msgspec.json.Decoder(kind).decode

    def decode(line: bytes) -> _Value | None:
        try:
            return decode_quickly(line)
        except _UNDECODABLE:  # perhaps only for a file's name that is not valid UTF-8
            with contextlib.suppress(*_UNDECODABLE):
                return msgspec.convert(json.loads(line), kind)
        return None

    return decode


def encode_own_json(value: object) -> bytes:
    """What `line_decoder` reads, without a newline."""
    try:
        return msgspec.json.encode(value)
    except (UnicodeEncodeError, TypeError):  # such a name, or a NumPy float
        return json.dumps(value, separators=(",", ":")).encode()


def encode_json(value: object) -> bytes:
    """One line of UTF-8, with its newline."""
    text = msgspec.json.encode(value)
    if b"null" in text:  # msgspec writes that for NaN and Infinity too
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    return text + b"\n"


def escaped(text: str) -> str:
    """A piece of a file for a message, with what cannot be seen spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _parse_as_python_does(text: str) -> list[Any]:
    """Slower than msgspec, but it takes NaN, and gives the line and column of a fault."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while (gap := _WHITESPACE.match(text, position)) and gap.end() < len(text):
            value, position = decoder.raw_decode(text, gap.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise FileError(f"is not valid JSON: {_describe_fault(error)}") from None
    except ValueError:
        raise LimitError(f"holds an integer of over {sys.get_int_max_str_digits():,} digits") from None
    return values


def _describe_fault(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 20].strip().splitlines()
    if not found:
        return f"it is cut short at line {error.lineno}"
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return f"{cause} at line {error.lineno}, column {error.colno}: {escaped(found[0])}"
