"""A Dask cluster as a pool. It never waits without end, logs nothing, and fails with one clear line."""

import asyncio
import contextlib
import functools
import logging
import math
import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from typing import TYPE_CHECKING, Any

from preshape.errors import ArgumentError, UnavailableError, describe_error, option
from preshape.version import __version__
from preshape.workers.feeder import ChunkFunction, Reply, run_chunk
from preshape.workers.memory import reuse_freed_memory

if TYPE_CHECKING:
    from distributed import Client

_PATIENCE_VARIABLE = "PRESHAPE_CLUSTER_WAIT"
_DEFAULT_PATIENCE = 15
_SECONDS_TO_CLOSE = 1
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_COUNTS = 1
_SHORTEST_CHUNK_SECONDS = 0.5
_CHUNKS_PER_SECOND = 100
"""What the scheduler is asked to pass on, at most."""


class ClusterPool:
    """Made in the thread that runs the client, and used from another."""

    def __init__(self, client: "Client", function: ChunkFunction, address: str, patience: float) -> None:
        self._client, self._function, self._address, self._patience = client, function, address, patience
        self._loop = asyncio.get_running_loop()
        self._threads, self._next_count = 0, 0.0
        self.chunk_seconds = _SHORTEST_CHUNK_SECONDS

    def count_workers(self) -> int:
        if time.monotonic() >= self._next_count:
            self._threads, self._next_count = (
                self._count_threads(),
                time.monotonic() + _SECONDS_BETWEEN_COUNTS,
            )
            self.chunk_seconds = max(_SHORTEST_CHUNK_SECONDS, self._threads / _CHUNKS_PER_SECOND)
        return self._threads

    def describe_crash(self) -> str:
        return "kills every worker that tries it; see the workers' logs and their memory limit"

    def _count_threads(self) -> int:
        """The threads of all workers together. Waits a while if there are none: they may be restarting."""
        deadline = time.monotonic() + self._patience
        while not (threads := sum(self._ask(self._client.nthreads, "the scheduler").values())):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"the scheduler at {self._address} has had no workers for {self._patience:g} s; "
                    f"start one with: dask worker {self._address}"
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return int(threads)

    def call_on_every_worker(self, call: Callable[[], None]) -> None:
        answers = self._ask(
            lambda: self._client.run(pickle.loads, pack(call), on_error="return"), "a worker of the scheduler"
        )
        for worker, answer in sorted(answers.items()):
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # OSError: it just left
                raise _unfit(f"the worker at {worker}", answer)

    def submit(self, items: Sequence[Any]) -> Future[Reply]:
        """Dask itself sends a lost chunk to another worker, and gives it up only after several deaths."""
        call = functools.partial(_run_chunk, self._function, items, self.chunk_seconds)
        return asyncio.run_coroutine_threadsafe(self._run(pack(call)), self._loop)

    async def _run(self, packed: bytes) -> Any:
        from distributed import KilledWorker

        try:
            key = f"preshape-{os.urandom(16).hex()}"
            return pickle.loads(await self._client.submit(pickle.loads, packed, key=key))
        except KilledWorker as error:
            raise BrokenExecutor from error
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise self._lost() from error
            raise _unfit("a worker", error) from error

    def _ask(self, question: Callable[[], Any], whom: str) -> Any:
        async def answer() -> Any:
            return await question()

        try:
            return asyncio.run_coroutine_threadsafe(answer(), self._loop).result(self._patience)
        except TimeoutError as error:
            raise UnavailableError(
                f"{whom} at {self._address} has not answered for {self._patience:g} s"
            ) from error
        except Exception as error:
            raise self._lost() from error

    def _lost(self) -> UnavailableError:
        return UnavailableError(f"the scheduler at {self._address} went away or cancelled the run")


@contextlib.contextmanager
def connect(function: ChunkFunction, address: str) -> Iterator[ClusterPool]:
    """Leaving the block cancels whatever is still queued."""
    patience = _patience()
    try:
        import distributed  # noqa: F401 (here, so that the wait for the scheduler does not count it)
    except ImportError as error:
        raise UnavailableError(
            f"{option('scheduler')} needs Dask; install preshape with its dask extra"
        ) from error
    opened: Future[ClusterPool] = Future()
    closing: Future[None] = Future()
    # The blocking Client waits for ever on a port that accepts and then says nothing, so we run the loop.
    thread = threading.Thread(
        target=asyncio.run, args=[_hold(function, address, patience, opened, closing)], daemon=True
    )
    with _silence():
        thread.start()
        try:
            yield opened.result()
        finally:
            closing.set_result(None)
            thread.join(_SECONDS_TO_CLOSE)


async def _hold(
    function: ChunkFunction,
    address: str,
    patience: float,
    opened: Future[ClusterPool],
    closing: Future[None],
) -> None:
    """Keep a client open until `closing` is set."""
    from distributed import Client

    client = None
    try:
        client = Client(address, timeout=patience, set_as_default=False, asynchronous=True)
        await asyncio.wait_for(client, patience)
        opened.set_result(ClusterPool(client, function, address, patience))
        await asyncio.wrap_future(closing)
    except ValueError:
        opened.set_exception(
            ArgumentError(f"{option('scheduler', address)} is not an address like tcp://host:8786")
        )
    except Exception as error:
        cause = f"no answer in {patience:g} s" if isinstance(error, OSError) else describe_error(error)
        opened.set_exception(UnavailableError(f"cannot reach a Dask scheduler at {address}: {cause}"))
    if client:
        with contextlib.suppress(Exception):
            await client.close()


def pack(call: Callable[[], object]) -> bytes:
    """Bytes that make `call` when they are unpickled, giving its pickled result.

    The scheduler passes bytes on unread, so it needs no preshape of its own.
    """

    class Envelope:
        def __reduce__(self) -> tuple[object, ...]:
            return unpack, (__version__, pickle.dumps(call))

    return pickle.dumps(Envelope())


def unpack(version: str, call: bytes) -> bytes:
    """Other versions call this too: its name and arguments must not change."""
    if version != __version__:
        raise UnavailableError(f"it has preshape {__version__}; install {version} on every worker")
    return pickle.dumps(pickle.loads(call)())


def _run_chunk(function: ChunkFunction, items: Sequence[Any], chunk_seconds: float) -> Reply:
    reuse_freed_memory()
    return run_chunk(function, items, chunk_seconds)


def _unfit(worker: str, error: Exception) -> UnavailableError:
    if isinstance(error, ImportError) and (error.name or "").startswith("preshape"):
        return UnavailableError(f"{worker} lacks preshape {__version__}; install it on every worker")
    return UnavailableError(f"{worker} cannot take part: {describe_error(error)}")


def _patience() -> float:
    text = os.environ.get(_PATIENCE_VARIABLE) or _DEFAULT_PATIENCE
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentError(f"{_PATIENCE_VARIABLE} must be a positive number of seconds, not {text!r}")


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Dask, Tornado and asyncio log tracebacks, from their own threads, for what we report in one line."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
