import multiprocessing
import sys
import threading

import pytest

from preshape.run import Job
from preshape.run.pools import start_method


@pytest.mark.parametrize(
    ("system", "threads", "files", "size", "chosen", "expected"),
    [
        ("linux", 1, 1, 100, "auto", None),
        ("linux", 1, 1, 5 << 20, "auto", "fork"),
        ("linux", 1, 2, 100, "numpy", "fork"),
        ("linux", 1, 1000, 100, "cuda", None),
        ("linux", 2, 2, 100, "cpu", None),
        ("linux", 2, 1000, 100, "cpu", "spawn"),
        ("darwin", 1, 100, 100, "auto", None),
        ("win32", 1, 1000, 100, "auto", "spawn"),
    ],
)
def test_processes_are_used_where_they_are_safe_and_win(
    tmp_path, monkeypatch, system, threads, files, size, chosen, expected
):
    with open(tmp_path / "a", "wb") as file:
        file.truncate(size)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(threading, "active_count", lambda: threads)
        patch.setattr(multiprocessing, "get_start_method", lambda allow_none: None)
        assert start_method([Job(str(tmp_path / "a"), "b")] * files, chosen, True) == expected
