"""The limits of nested control groups, and workers that keep within them."""

import functools
import itertools
import sys
import time

import pytest

from preshape import machine
from preshape.workers.feeder import feed
from preshape.workers.processes import ProcessPool
from preshape.workers.threads import ThreadPool

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs control groups"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
]
MB = 1 << 20


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def describe(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    for name in ("_cgroup_cores", "_cgroup_memory"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    return describe


def test_version_2_takes_the_least_limit_above_the_process(cgroups):
    files = {
        "memory.max": 900 * MB,
        "a/memory.max": 500 * MB,
        "a/b/memory.max": "max",
        "other/memory.max": MB,
        "a/cpu.max": "50000 100000",
        "a/b/cpu.max": "max 100000",
    }
    cgroups("0::/a/b", files)
    assert (machine.usable_memory(), machine.usable_cores()) == (500 * MB, 1)


def test_version_1_has_a_tree_for_each_controller(cgroups):
    files = {
        "memory/job/memory.limit_in_bytes": 400 * MB,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/x/cpu.cfs_quota_us": 100000,
        "cpu/x/cpu.cfs_period_us": 100000,
    }
    cgroups("4:memory:/job/step\n2:cpu,cpuacct:/x\n0::/", files)
    assert (machine.usable_memory(), machine.usable_cores()) == (400 * MB, 1)


def hold(size):
    machine.require_memory(size, "an item")
    start = time.monotonic()
    time.sleep(0.03)
    return start, time.monotonic()


def most_at_once(times):
    steps = sorted(step for start, end in times for step in ((start, 1), (end, -1)))
    return max(itertools.accumulate(change for _, change in steps))


@pytest.mark.parametrize("kind", ["threads", "processes"])
@pytest.mark.parametrize(("size", "least", "most"), [(MB, 2, 4), (120 * MB, 1, 1), (900 * MB, 1, 1)])
def test_items_in_flight_are_bounded_by_memory(cgroups, kind, size, least, most):
    cgroups("0::/", {"memory.max": 1000 * MB})
    each = functools.partial(map, hold)
    with ThreadPool(each, 200) if kind == "threads" else ProcessPool(each, 200, "fork") as pool:
        times = [result for _, result in feed(pool, [size] * 8)]
    assert least <= most_at_once(times) <= most
