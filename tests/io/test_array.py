import io

import numpy as np
import pytest

from preshape.errors import FileError, LimitError
from preshape.io.array import Blocks, read_array, write_array

VALUES = np.arange(24).reshape(2, 3, 4)


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize(
    "array", [np.asfortranarray(VALUES), VALUES.astype(">f2"), VALUES[:, ::-2] > 4, VALUES[:0], np.array(1j)]
)
def test_any_order_and_byte_order_goes_in_and_out(tmp_path, array, as_bytes):
    np.save(tmp_path / "in.npy", array)
    write_array(str(tmp_path / "out.npy"), read_array(saved(array) if as_bytes else str(tmp_path / "in.npy")))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), array, strict=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(np.array([{}])), "pickled"),
        (saved(VALUES)[:-1], "cut short"),
        (saved(VALUES).replace(b"(2, 3, 4), }" + b" " * 12, b"(2, 3, 4000000000000), }"), "cut short"),
        (saved(VALUES).replace(b"}", b"("), "cannot be read"),
        (saved(VALUES)[:20], "cannot be read"),
        (b"PK\3\4 an archive", "not a .npy"),
        (b"", "is empty"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused(tmp_path, data, message):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(FileError, match=message):
        read_array(str(tmp_path / "a.npy"))


def test_blocks_make_the_same_file_as_numpy_save(tmp_path):
    path = tmp_path / "a.npy"
    write_array(str(path), Blocks(VALUES.shape, VALUES.dtype, [VALUES[0, :1], VALUES[0, 1:], VALUES[1]]))
    assert path.read_bytes() == saved(VALUES)
    write_array(str(path), Blocks(VALUES.shape, VALUES.dtype, [VALUES[:, :2], VALUES[:, 2:]], lanes=2))
    assert path.read_bytes() == saved(VALUES)


def test_missing_blocks_or_room_leave_no_file(tmp_path):
    with pytest.raises(FileError):
        write_array(str(tmp_path / "a.npy"), Blocks(VALUES.shape, VALUES.dtype, [VALUES[0]]))
    with pytest.raises(LimitError, match="disk"):
        write_array(str(tmp_path / "a.npy"), Blocks((10**17,), VALUES.dtype, []))
    assert not list(tmp_path.iterdir())
