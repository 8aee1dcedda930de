import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.loopback import wait_until
from preshape.errors import UnavailableError
from preshape.machine import usable_cores
from preshape.workers.processes import Death, map_on_processes

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
]

# Each worker prints its number, and then never lets go of the GIL.
BUSY_WORKERS = """
import itertools, os
from preshape.workers.processes import map_on_processes

def spin(item):
    os.write(1, b"%d\\n" % os.getpid())
    sum(itertools.repeat(0))

with map_on_processes(spin, range(2), 2, method="fork") as results:
    list(results)
"""


def run(function, items, workers=3, **options):
    with map_on_processes(function, items, workers, **{"method": "fork", **options}) as results:
        return list(results)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_every_item_gets_its_result_in_order(method):
    assert run(hex, range(3000), 2, method=method, ordered=True) == [(n, hex(n)) for n in range(3000)]


def test_the_work_is_shared_and_no_worker_outlives_the_block():
    results = run(lambda _: (os.getpid(), usable_cores()), range(500))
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

    cleaned = []
    results = run(double, range(2000), ordered=ordered, clean_up=cleaned.extend)
    expected = [(n, Death("SIGKILL") if n in fatal else 2 * n) for n in range(2000)]
    assert (results if ordered else sorted(results)) == expected
    assert sorted(cleaned) == sorted(fatal)


def test_workers_that_cannot_start_end_the_run(monkeypatch):
    monkeypatch.setattr("preshape.workers.processes.serve", lambda *_: os._exit(3))
    with pytest.raises(UnavailableError, match=r"keep dying .*exit code 3"):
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
        return bytes(1 << 20)

    with map_on_processes(work, range(200), 2, method="fork", ordered=True) as results:
        assert next(results)[1] <= 8


def test_no_worker_outlives_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", BUSY_WORKERS], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    try:
        wait_until(lambda: not any(map(is_running, workers)))
    finally:
        for pid in filter(is_running, workers):
            os.kill(pid, signal.SIGKILL)
