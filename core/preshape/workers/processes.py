"""A pool of processes that share a budget of memory, die with their parent, and start anew after a crash."""

import contextlib
import ctypes
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any, NamedTuple, Self, cast

from preshape.atomic import abandon_writes
from preshape.errors import UnavailableError, option
from preshape.machine import core_share, shared_memory_limit, usable_cores
from preshape.workers.feeder import ChunkFunction, Reply, run_chunk
from preshape.workers.memory import Ledger, affordable, reuse_freed_memory

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_PR_SET_PDEATHSIG = 1  # from prctl.h
_DESCRIPTORS_PER_WORKER = 4
_MOST_WORKERS_ON_WINDOWS = 60
_ADVICE = {
    "SIGKILL": f"memory may have run out, so try fewer {option('jobs')}",
    "SIGTERM": "it was stopped from outside",
    "SIGBUS": "the file may have been cut short while it was read",
}

_function: ChunkFunction
"""In a worker. It is sent once, and not with each chunk."""


class _Setup(NamedTuple):
    function: ChunkFunction
    reservations: Any
    memory: int
    cores: int
    warning_filters: list[Any]


class ProcessPool:
    """Leaving the block kills the workers. Raises `OSError` where the system allows no processes."""

    chunk_seconds = 0.04

    def __init__(self, function: ChunkFunction, workers: int, method: str) -> None:
        """`method` is one of multiprocessing's ways to start a process."""
        self._function, self._count, self._method = function, max(1, min(workers, _most_workers())), method
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def count_workers(self) -> int:
        # The executor itself waits for ever for a worker that died in the middle of its reply.
        if not all(process.is_alive() for process in self._context.processes):
            self._context.end(force=False)
        return self._count

    def submit(self, items: Sequence[Any]) -> Future[Reply]:
        try:
            return self._executor.submit(_run_chunk, items)
        except (BrokenExecutor, RuntimeError):
            self._stop()
            self._start()
            return self.submit(items)

    def describe_crash(self) -> str:
        self._executor.shutdown()  # which terminates the others
        codes = (process.exitcode for process in self._context.processes)
        code = next((each for each in codes if each != -signal.SIGTERM), -signal.SIGTERM)
        cause = next((each.name for each in signal.Signals if -each == code), f"exit code {code}")
        return (
            f"the process that worked on it died ({cause}); {_ADVICE.get(cause, 'the file may be damaged')}"
        )

    def _start(self) -> None:
        base, size = multiprocessing.get_context(self._method), Ledger.size(self._count)
        shared = mmap.mmap(-1, size) if self._method == "fork" else base.RawArray("B", size)
        cores = max(1, usable_cores() // self._count)
        setup = _Setup(self._function, shared, shared_memory_limit(), cores, list(warnings.filters))
        self._context = _Context(base, setup)
        self._executor: ProcessPoolExecutor = ProcessPoolExecutor(self._count, cast(Any, self._context))
        try:
            with _signals_held():
                greetings = [self._executor.submit(int) for _ in range(self._count)]
            greetings[0].result()
        except BaseException as error:
            self._stop()
            if isinstance(error, BrokenExecutor):
                raise UnavailableError("worker processes die before they do any work") from error
            raise

    def _stop(self) -> None:
        self._context.end(force=True)
        self._executor.shutdown()


class _Context:
    """multiprocessing's, but it sets each worker up, and remembers what the executor keeps private."""

    def __init__(self, base: Any, setup: _Setup) -> None:
        self._base, self._setup = base, setup
        self.processes: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)

    def Process(self, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
        process = self._base.Process(target=_serve, args=(self._setup, len(self.processes), target, args))
        self.processes.append(process)
        return process

    def SimpleQueue(self) -> Any:
        self._replies = self._base.SimpleQueue()
        return self._replies

    def end(self, force: bool) -> None:
        for process in self.processes:
            if process.pid:
                (process.kill if force else process.terminate)()
        self._replies._writer.close()  # so that half a reply ends in an error


def _serve(setup: _Setup, number: int, target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    global _function
    _function = setup.function
    _follow_parent()
    gc.freeze()  # or each collection would visit all that was inherited, and so copy its pages
    reuse_freed_memory()
    warnings.filters = setup.warning_filters  # a spawned process starts with the defaults
    core_share.set(setup.cores)
    Ledger(setup.reservations, setup.memory).join(number)
    target(*arguments)


def _run_chunk(items: Sequence[Any]) -> Reply:
    return run_chunk(_function, items, ProcessPool.chunk_seconds)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and die with it: on Linux even during a call that holds the GIL."""
    for number in _STOP_SIGNALS:
        ignored = number == signal.SIGINT or signal.getsignal(number) == signal.SIG_IGN
        signal.signal(number, signal.SIG_IGN if ignored and number != signal.SIGTERM else signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def watch(parent: Any) -> None:
        parent.join()
        abandon_writes()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def _most_workers() -> int:
    if sys.platform == "win32":
        return _MOST_WORKERS_ON_WINDOWS
    return min(affordable(shared_memory_limit()), os.sysconf("SC_OPEN_MAX") // _DESCRIPTORS_PER_WORKER - 4)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A new process inherits the hold, and ends it once it has its own handlers."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
