import re

import numpy as np
import pytest

from preshape.errors import FileError, LimitError
from preshape.io.json_array import encode_json_array, read_json_array, to_numeric


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "a.json").write_text(text, encoding)
        return read_json_array(str(tmp_path / "a.json"))

    return read_text


@pytest.mark.parametrize(
    "text", ["[]", "[[],[]]", "[[1,2.0],[true,-0.0]]", f"[{10**40},{2**53 + 1},0.1]", "[NaN,-Infinity,1]"]
)
def test_values_come_back_as_written(read, text):
    assert encode_json_array(read(text)).decode() == text + "\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(read, encoding):
    assert read("[\r\n [1, 2]\r\n]\r\n\r\n", encoding).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1, -(2**63)], "int64"), ([0, 2**64 - 1], "uint64"), ([1, 0.5], "float64"), ([], "float64")],
)
def test_the_type_that_holds_every_value(read, values, dtype):
    array = to_numeric(read(str(values)))
    assert (array.dtype, array.tolist()) == (dtype, values)


@pytest.mark.parametrize("values", [[0.5, 2**53 + 1], [-1, 2**64 - 1], [1, 10**400]])
def test_no_integer_is_rounded_to_fit_an_array(read, values):
    with pytest.raises(FileError, match=r"item \[1\].*write .json"):
        to_numeric(read(str(values)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2], [3]]", "item [1] is a list of 1, but item [0] is a list of 2"),
        ("[[1, 2], 3]", "item [1] is a single value, but item [0] is a list of 2"),
        ("[[1, 2], [3, [4]]]", "item [1][1] is a list of 1, but item [0][0] is a single value"),
        ('[[1, "2"]]', "item [0][1] is the text '2', not a number"),
        ("[1, null]", "item [1] is null"),
        ('{"a": [1]}', "not an object"),
        ("7", "not a single value"),
    ],
)
def test_the_faulty_item_is_named(read, text, message):
    with pytest.raises(FileError, match=re.escape(message)):
        read(text)


def test_nesting_has_a_limit(read):
    assert read("[" * 32 + "1" + "]" * 32).ndim == 32
    for depth in (33, 1_000_000):
        with pytest.raises(LimitError, match="nested too deeply"):
            read("[" * depth + "]" * depth)


def test_what_json_cannot_hold():
    with pytest.raises(FileError, match="complex64"):
        encode_json_array(np.zeros(1, np.complex64))
    with pytest.raises(LimitError, match="memory"):
        encode_json_array(np.empty((10**15, 0)))
