import os
import re
from pathlib import Path

import pytest

from preshape.atomic import atomic_file, atomic_folder, remove_leftovers, write_file
from preshape.errors import FileError

CLIPS = re.compile(r"\d+\.wav")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_clips(*names):
    with atomic_folder("clips", CLIPS) as folder:
        for name in names:
            Path(folder, name).touch()


def test_a_folder_is_replaced_whole_or_not_at_all():
    write_clips("0.wav", "1.wav")
    with pytest.raises(FileNotFoundError):
        write_clips("3.wav", "no/such.wav")
    assert (os.listdir(), sorted(os.listdir("clips"))) == (["clips"], ["0.wav", "1.wav"])
    write_clips("3.wav")
    assert (os.listdir(), os.listdir("clips")) == (["clips"], ["3.wav"])


def test_a_folder_with_the_users_files_is_not_replaced():
    write_clips("notes.txt")
    with pytest.raises(FileError, match=r"holds notes\.txt"):
        write_clips("1.wav")
    assert os.listdir("clips") == ["notes.txt"]


def test_only_the_leftovers_of_the_named_outputs_are_removed():
    with atomic_file("a") as file:
        file.write(b"whole")
        remove_leftovers(["b"])
    with pytest.raises(FileNotFoundError), atomic_file("b"):
        remove_leftovers(["b"])
    assert (os.listdir(), Path("a").read_bytes()) == (["a"], b"whole")


def test_a_folder_removed_under_its_writer_is_not_published():
    with pytest.raises(FileNotFoundError), atomic_folder("clips", CLIPS) as folder:
        Path(folder, "1.wav").touch()
        remove_leftovers(["clips"])
    assert os.listdir() == []


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_replaced_output_keeps_its_permissions(mode):
    write_file("deep/a", b"old")
    os.chmod("deep/a", mode)
    write_file("deep/a", b"new")
    with atomic_file("deep/a") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
        file.write(b"newer")
    assert (os.stat("deep/a").st_mode & 0o777, Path("deep/a").read_bytes()) == (mode, b"newer")


def test_a_replaced_folder_keeps_its_permissions_and_those_of_its_files():
    write_clips("0.wav")
    os.chmod("clips", 0o750)
    os.chmod("clips/0.wav", 0o600)
    write_clips("0.wav", "1.wav")
    modes = [os.stat(path).st_mode & 0o777 for path in ("clips", "clips/0.wav", "clips/1.wav")]
    assert modes == [0o750, 0o600, 0o600]
