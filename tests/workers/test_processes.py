import contextlib
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks.loopback import wait_until
from preshape.errors import UnavailableError
from preshape.machine import usable_cores
from preshape.workers.feeder import WorkerCrashed, feed
from preshape.workers.processes import ProcessPool

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
]

# Each worker prints its number, and then never lets go of the GIL.
BUSY_WORKERS = """
import itertools, os
from preshape.workers.feeder import feed
from preshape.workers.processes import ProcessPool

def spin(item):
    os.write(1, b"%d\\n" % os.getpid())
    sum(itertools.repeat(0))

with ProcessPool(lambda items: map(spin, items), 2, "fork") as pool:
    list(feed(pool, range(2)))
"""


def run(function, items, workers=3, method="fork", ordered=False):
    with ProcessPool(partial(map, function), workers, method) as pool:
        return list(feed(pool, items, ordered=ordered))


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_every_item_gets_its_result_in_order(method):
    assert run(hex, range(3000), 2, method=method, ordered=True) == [(n, hex(n)) for n in range(3000)]


def test_the_work_is_shared_and_no_worker_outlives_the_block():
    results = run(lambda _: time.sleep(0.001) or (os.getpid(), usable_cores()), range(500))
    assert sorted(item for item, _ in results) == list(range(500))
    workers = {result for _, result in results}
    assert len(workers) == 3
    assert {cores for _, cores in workers} == {max(1, usable_cores() // 3)}
    assert not any(is_running(pid) for pid, _ in workers)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_death_costs_only_the_item_that_caused_it(ordered):
    fatal = {0, 1, 700, 701, 1500, 1999}

    def double(number):
        if number in fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return 2 * number

    results = run(double, range(2000), ordered=ordered)
    found = [
        (n, "(SIGKILL)" in each.cause if isinstance(each, WorkerCrashed) else each) for n, each in results
    ]
    assert (found if ordered else sorted(found)) == [(n, n in fatal or 2 * n) for n in range(2000)]


def test_a_worker_that_dies_in_the_middle_of_its_reply_costs_nothing(tmp_path):
    def work(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()

            def send_half(connection, data):
                os.write(connection.fileno(), (1000).to_bytes(4, "big") + b"half")
                os.kill(os.getpid(), signal.SIGKILL)

            multiprocessing.connection.Connection._send_bytes = send_half
        return number

    assert run(work, range(6), ordered=True) == [(n, n) for n in range(6)]


def test_workers_that_cannot_start_end_the_run(monkeypatch):
    monkeypatch.setattr("preshape.workers.processes._serve", lambda *_: os._exit(3))
    with pytest.raises(UnavailableError, match=r"die before they do any work"):
        run(hex, range(10))


def test_an_exception_reaches_the_caller():
    with pytest.raises(ValueError, match="'x'"):
        run(int, "12x4")


def test_slow_items_among_quick_ones_are_shared_out():
    def work(number):
        time.sleep(0.11 if 1000 <= number < 1006 else 0)
        return os.getpid()

    assert len({pid for number, pid in run(work, range(2000)) if 1000 <= number < 1006}) > 1


def test_workers_do_not_run_far_ahead_of_a_slow_item(tmp_path):
    def work(number):
        (tmp_path / str(number)).touch()
        if number == 0:
            time.sleep(0.3)
            return len(os.listdir(tmp_path))
        return time.sleep(0.03)

    with ProcessPool(partial(map, work), 2, "fork") as pool:
        assert next(feed(pool, range(200), ordered=True))[1] <= 8


def test_no_worker_outlives_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", BUSY_WORKERS], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    try:
        wait_until(lambda: not any(map(is_running, workers)))
    finally:
        for pid in filter(is_running, workers):
            os.kill(pid, signal.SIGKILL)
