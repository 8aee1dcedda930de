import io
import json
import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preshape.errors import FileError, LimitError
from preshape.io import json_text
from preshape.io.json_text import encode_json, parse_json_lines, read_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "in.json").write_bytes(data)
        return read_json(str(tmp_path / "in.json"))

    return read


@given(VALUES)
def test_values_go_both_ways_as_in_pythons_json(value):
    assert repr(json.loads(encode_json(value))) == repr(value)
    assert repr(parse_json_lines(json.dumps(value).encode())) == repr([value])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_windows_files_read_like_clean_ones(read, encoding):
    assert read('\r\n{"é":\r\n [1, 2]}\r\n\r\n'.encode(encoding)) == {"é": [1, 2]}


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbf[1, -Infinity]")))
    assert read_json("-") == [1, -math.inf]


def test_lines():
    assert parse_json_lines(b'{"a": 1}\r\n\r\n[Infinity]\n') == [{"a": 1}, [math.inf]]
    assert parse_json_lines(b" \n") == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"[1]\n[2]\n", "holds 2 JSON values"),
        (b"[1,\n2,\n", "cut short at line 3"),
        (b'{"a": 1,\n b: 2}', "line 2, column 2: b: 2}"),
        ('["café"]'.encode("cp1252"), "byte 5 is not valid; save it as UTF-8"),
    ],
)
def test_faults_are_named(read, data, message):
    with pytest.raises(FileError, match=message):
        read(data)


@pytest.mark.parametrize(
    "data",
    [b"[" * 10**6, b'{"a":' * 10**6, b"[NaN," * 10**6, b"1" * 10**6],
    ids=["lists", "objects", "after NaN", "digits"],
)
def test_absurd_files_are_refused(read, data):
    with pytest.raises(LimitError, match=r"nested too deeply|digits"):
        read(data)


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("preshape.machine.usable_memory", lambda: 10**8)
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(10**8)
    with pytest.raises(LimitError, match="memory"):
        json_text.read_json(str(tmp_path / "huge.json"))
