import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from preshape.errors import FileError
from preshape.io.kinds import kind_of
from tests.io.audio_files import libsndfile_bytes, noise


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def checkpoint(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))


CONTENTS = {
    "picture": written(lambda file: Image.new("L", (4, 4)).save(file, "PNG")),
    "array": written(lambda file: np.save(file, np.zeros((4, 4), np.uint8))),
    "archive": written(lambda file: np.savez(file, x=np.zeros((4, 4)))),
    "audio": libsndfile_bytes(noise(9), "FLAC"),
    "JSON": json.dumps([[1, 2], [3, 4]], indent=1).encode("utf-16"),
}
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(100)


@pytest.mark.parametrize("kind", CONTENTS)
def test_content_counts_before_the_name(tmp_path, kind):
    assert kind_of(CONTENTS[kind]) == kind
    for name in ("a", "a.png", "a.npy", "a.npz", "a.mp3", "a.json"):
        (tmp_path / name).write_bytes(CONTENTS[kind])
        assert kind_of(str(tmp_path / name)) == kind


def test_what_content_does_not_tell_goes_by_name_or_by_what_is_wanted(tmp_path):
    for name in ("a.WAV", "a.log"):
        (tmp_path / name).write_text("[INFO] started")
    assert kind_of(str(tmp_path / "a.WAV")) == "audio"
    assert kind_of(str(tmp_path / "a.WAV"), ("picture", "array")) == "picture"
    with pytest.raises(FileError, match="is not a picture"):
        kind_of(str(tmp_path / "a.log"))
    with pytest.raises(FileError, match=r"is audio, not a picture or a \.npy array"):
        kind_of(CONTENTS["audio"], ("picture", "array"))


@pytest.mark.parametrize(
    "line",
    [
        "pad a.npy -o out --pad 1",
        "frame a.npy -o out --length 2",
        "resize a.npy -o out --size 2",
        "compare a.npy b.npy",
    ],
)
@pytest.mark.parametrize(
    ("data", "name"), [(HDF5, "HDF5"), (written(checkpoint), "PyTorch")], ids=["h5", "pt"]
)
def test_every_command_names_a_format_that_it_cannot_read(cli, line, data, name):
    Path("a.npy").write_bytes(data)
    Path("b.npy").write_bytes(CONTENTS["array"])
    result = cli(*line.split())
    assert result.code == 1
    assert name in result.err


def test_commands_agree_on_misnamed_files(cli):
    Path("array.png").write_bytes(CONTENTS["array"])
    Path("picture.json").write_bytes(CONTENTS["picture"])
    assert cli("compare", "array.png", "picture.json").code == 0
    for name in ("array.png", "picture.json"):
        assert cli("pad", name, "-o", "a.npy", "--pad", 1, "--json").records[0]["shape"] == [6, 6]
        assert cli("resize", name, "-o", "a.npy", "--size", 2, "--json").records[0]["shape"] == [2, 2]
