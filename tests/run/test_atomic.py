import os
from pathlib import Path

import pytest

from preshape.atomic import HeldBack, at_once, atomic_file, remove_leftovers, write_file, written_at


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_outputs_that_are_held_back_appear_together_or_not_at_all():
    with HeldBack("a") as held:
        write_file("a", b"1")
        write_file("deep/b", b"22")
        with at_once():
            write_file("cache", b"")
        assert [name for name in os.listdir() if name[0] != "."] == ["cache"]
        assert Path(written_at("deep/b")).read_bytes() == b"22"
        held.publish()
        write_file("a", b"never")
        write_file("other/c", b"never")
    held.discard()
    with pytest.raises(KeyError), HeldBack("a"):
        write_file("a", b"never")
        raise KeyError
    assert (sorted(os.listdir()), Path("a").read_bytes()) == (["a", "cache", "deep"], b"1")


def test_only_the_leftovers_of_the_named_outputs_are_removed():
    with atomic_file("a") as file:
        file.write(b"whole")
        remove_leftovers(["b"])
    with pytest.raises(FileNotFoundError), atomic_file("b"):
        remove_leftovers(["b"])
    assert (os.listdir(), Path("a").read_bytes()) == (["a"], b"whole")


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_replaced_output_keeps_its_permissions(mode):
    write_file("deep/a", b"old")
    os.chmod("deep/a", mode)
    write_file("deep/a", b"new")
    with atomic_file("deep/a") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
        file.write(b"newer")
    assert (os.stat("deep/a").st_mode & 0o777, Path("deep/a").read_bytes()) == (mode, b"newer")
