"""JSON that is taken apart and put together unparsed, so that every value keeps its spelling."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from msgspec import Raw

from preshape.errors import FileError
from preshape.io.json_text import escaped, parse_json_lines

# msgspec refuses the NaN and Infinity that Python writes, so they travel as strings with this prefix.
_NON_FINITE_PREFIX = "\0preshape:"
_ESCAPED_PREFIX = json.dumps(_NON_FINITE_PREFIX)[1:-1].encode()
_STRING_OR_NON_FINITE = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|(NaN|-?Infinity)')
_NON_FINITE_STRING = re.compile(b'"%b(NaN|-?Infinity)"' % re.escape(_ESCAPED_PREFIX))
_QUOTED_LENGTH = 60
_KEYS_SHOWN = 8

_split_lines = msgspec.json.Decoder(Raw).decode_lines
items_of = msgspec.json.Decoder(list[Raw]).decode
fields_of = msgspec.json.Decoder(dict[str, Raw]).decode


class Source:
    """A file's text, cut into its top-level values."""

    def __init__(self, text: bytes) -> None:
        try:
            self.values: list[Raw] = _split_lines(text)
        except (msgspec.DecodeError, RecursionError):
            parse_json_lines(text)  # raises, with the line and column, unless Python would read it
            text = _STRING_OR_NON_FINITE.sub(_as_string, text)
            try:
                self.values = _split_lines(text)
            except msgspec.DecodeError:
                raise FileError(r"has text with half of a surrogate pair, such as a lone \ud800") from None
        self._text = text

    def line_of(self, position: int) -> int:
        """The line on which a top-level value starts."""
        start = end = 0
        for value in self.values[: position + 1]:
            start = self._text.index(value, end)
            end = start + len(value)
        return self._text.count(b"\n", 0, start) + 1

    def encode(self, values: Iterable[object]) -> bytes:
        """A line for each value, which may hold pieces of this or another source."""
        lines = [msgspec.json.format(msgspec.json.encode(value), indent=-1) for value in values]
        text = b"\n".join([*lines, b""])
        return _NON_FINITE_STRING.sub(rb"\1", text) if _ESCAPED_PREFIX in text else text


def is_list(raw: Raw) -> bool:
    return memoryview(raw)[0] == ord("[")


def is_object(raw: Raw) -> bool:
    return memoryview(raw)[0] == ord("{")


def parse(raw: Raw) -> Any:
    try:
        return msgspec.json.decode(raw)
    except msgspec.ValidationError:  # a number past float64, which Python reads as infinite
        return parse_json_lines(bytes(raw))[0]


def with_non_finite(value: object) -> object:
    """A parsed value, with NaN and Infinity as floats again."""
    if isinstance(value, str) and value.startswith(_NON_FINITE_PREFIX):
        return float(value.removeprefix(_NON_FINITE_PREFIX))
    return value


def quoted(value: object) -> str:
    """A parsed value as a message shows it."""
    text = _NON_FINITE_STRING.sub(
        rb"\1", json.dumps(value, ensure_ascii=False).encode(errors="replace")
    ).decode()
    return escaped(text[:_QUOTED_LENGTH]) + ("..." if len(text) > _QUOTED_LENGTH else "")


def quoted_keys(keys: Collection[object]) -> str:
    shown = [quoted(str(key)) for key in list(keys)[:_KEYS_SHOWN]]
    return ", ".join([*shown, "..."] if len(keys) > _KEYS_SHOWN else shown) or "none"


def _as_string(match: re.Match[bytes]) -> bytes:
    return b'"%b%b"' % (_ESCAPED_PREFIX, match[1]) if match[1] else match[0]
