"""A real GPU, through NVIDIA's driver API.

numba compiles the kernels but does not run them: its allocator waits for the whole GPU whenever it frees,
and its launches warn about small grids. Either takes longer than a kernel does.
"""

import array
import contextlib
import ctypes
import os
import re
import struct
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numpy.typing import NDArray

from preshape.backends.cuda import compiler
from preshape.backends.cuda.variants import Kernel, Trial
from preshape.errors import ArgumentError, LimitError, UnavailableError, option
from preshape.loading import loading
from preshape.machine import describe_size

_LEAST_CAPABILITY = (7, 5)
_MOST_BLOCKS = 2**31 - 1
_MOST_PARAMETERS = 64
_DEFAULT_STREAM = 1
_SHARE_KEPT_FOR_REUSE = 8
_PINNED_SIZE = 8 << 20
_SUCCESS, _OUT_OF_MEMORY = driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
_NOT_STARTED = driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
_FORKED = (
    "cuda cannot run in a process that was forked after its parent used CUDA; "
    'start processes by "spawn", as with multiprocessing_context="spawn" for a DataLoader'
)
_gpus: dict[int, "Gpu"] = {}


def _checked(returned: tuple[Any, ...]) -> Any:
    """The value that a driver call returned after its status, if any."""
    if returned[0] == _SUCCESS:
        return returned[-1]
    if returned[0] == _OUT_OF_MEMORY:
        raise LimitError("the GPU is out of memory; free some, or pass less at a time")
    # The driver is started on import, so only a fork can have undone that.
    raise UnavailableError(
        _FORKED if returned[0] == _NOT_STARTED else f"the GPU failed with {returned[0].name}"
    )


class _Active:
    """The thread gets its own context back afterwards: that is how other libraries choose their GPU."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __enter__(self) -> None:
        _checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()


class _Parameters(threading.local):
    """A slot for each parameter of a launch, and the address of the list of their addresses."""

    def __init__(self) -> None:
        slots = array.array("Q", bytes(8 * _MOST_PARAMETERS))
        first = slots.buffer_info()[0]
        self._pointers = array.array("Q", range(first, first + 8 * _MOST_PARAMETERS, 8))
        self.places = slots, self._pointers.buffer_info()[0]


_parameters = _Parameters()


class _PinnedBuffers:
    """The host fills one of two buffers while the GPU reads the other."""

    def __init__(self) -> None:
        start = int(_checked(driver.cuMemHostAlloc(2 * _PINNED_SIZE, 0)))
        self._buffers = [(start + n * _PINNED_SIZE, _create_event()) for n in range(2)]
        self._used = 0

    def upload(self, address: int, source: int, size: int, stream: int) -> None:
        while size:
            if self._used == _PINNED_SIZE:
                _checked(driver.cuEventRecord(self._buffers[0][1], stream))
                self._buffers.reverse()
                _checked(driver.cuEventSynchronize(self._buffers[0][1]))
                self._used = 0
            pinned, length = self._buffers[0][0] + self._used, min(size, _PINNED_SIZE - self._used)
            ctypes.memmove(pinned, source, length)
            _checked(driver.cuMemcpyHtoDAsync(address, pinned, length, stream))
            address, source, size, self._used = (
                address + length,
                source + length,
                size - length,
                self._used + length,
            )


def _create_event() -> Any:
    return _checked(driver.cuEventCreate(int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)))


class _Loaded(NamedTuple):
    function: Any
    layout: struct.Struct
    verdict: Path
    """A file that exists once this machine code has passed its trial on this model of GPU and this driver."""


class Gpu:
    """Methods other than `free` are called inside `active`. A stream is the driver's handle."""

    def __init__(self, ordinal: int) -> None:
        device = _checked(driver.cuDeviceGet(ordinal))
        major, minor, has_pools = (
            _checked(driver.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
            )
        )
        model = _checked(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        memory = _checked(driver.cuDeviceTotalMem(device))
        self.ordinal, self._capability = ordinal, (major, minor)
        self.name = f"{model}, {describe_size(memory)}, compute capability {major}.{minor}"
        if self._capability < _LEAST_CAPABILITY or not has_pools:
            raise UnavailableError(f"cuda needs compute capability 7.5 and memory pools; found {self.name}")
        version = _checked(driver.cuDriverGetVersion())
        self._system = f"{model} with a driver for CUDA {version // 1000}.{version % 1000 // 10}"
        compiler.require_toolkit(self._capability, version // 1000)
        # The primary context is the one that CuPy, torch and numba share.
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))
        self._active, self.memory = _Active(self._context), int(memory)
        self._pinned: _PinnedBuffers | None = None
        self._pinned_lock = threading.Lock()
        self._loaded: dict[Kernel, _Loaded] = {}
        self._proven: dict[Kernel, _Loaded] = {}
        self._trying: dict[Trial, set[Kernel]] = {}
        with self.active():
            self._pool = _create_pool(ordinal, memory // _SHARE_KEPT_FOR_REUSE)

    def active(self) -> contextlib.AbstractContextManager[object]:
        return self._active

    def admit(self, holder: object, start: int, stop: int) -> None:
        """Kernels may use this range while `holder` lives. Only the simulator checks that."""

    def allocate(self, size: int, stream: int) -> int:
        returned = driver.cuMemAllocFromPoolAsync(size, self._pool, stream)
        if returned[0] == _SUCCESS:
            return int(returned[1])
        if returned[0] == _OUT_OF_MEMORY:  # what other streams freed is usable only once they get there
            _checked(driver.cuCtxSynchronize())
            _checked(driver.cuMemPoolTrimTo(self._pool, 0))
            returned = driver.cuMemAllocFromPoolAsync(size, self._pool, stream)
        if returned[0] == _OUT_OF_MEMORY:
            free = describe_size(driver.cuMemGetInfo()[1] or 0)
            raise LimitError(f"the GPU is out of memory: {describe_size(size)} is needed and {free} is free")
        return int(_checked(returned))

    def free(self, address: int, stream: int, is_shared: bool) -> None:
        """For finalisers, on any thread. They cannot raise; the next call reports a lasting fault."""
        if driver.cuCtxPushCurrent(self._context)[0] == _SUCCESS:
            if is_shared:
                self._follow_all_streams(stream)
            driver.cuMemFreeAsync(address, stream)
            driver.cuCtxPopCurrent()

    def _follow_all_streams(self, stream: int) -> None:
        """Make `stream` wait for all that is now queued on this GPU. Before CUDA 12.5 the host must."""
        try:
            event = _create_event()
            try:
                _checked(driver.cuCtxRecordEvent(self._context, event))
                _checked(driver.cuStreamWaitEvent(stream, event, 0))
            finally:
                driver.cuEventDestroy(event)
        except (RuntimeError, LimitError):
            driver.cuCtxSynchronize()

    def upload(self, address: int, host: NDArray[Any], stream: int) -> None:
        _checked(driver.cuMemcpyHtoDAsync(address, host.ctypes.data, host.nbytes, stream))
        self.finish(stream)

    def upload_soon(self, address: int, host: NDArray[Any]) -> None:
        """Queue a copy on the default stream, through pinned memory. `host` is free when this returns."""
        with self._pinned_lock:
            self._pinned = self._pinned or _PinnedBuffers()
            self._pinned.upload(address, host.ctypes.data, host.nbytes, _DEFAULT_STREAM)

    def download(self, host: NDArray[Any], address: int, stream: int) -> None:
        _checked(driver.cuMemcpyDtoHAsync(host.ctypes.data, address, host.nbytes, stream))
        self.finish(stream)

    def clear(self, address: int, size: int, stream: int) -> None:
        _checked(driver.cuMemsetD8Async(address, 0, size, stream))

    def order(self, first: int, then: int) -> None:
        """Make later work on `then` wait for what is now queued on `first`. The host does not wait."""
        event = _create_event()
        try:
            _checked(driver.cuEventRecord(event, first))
            _checked(driver.cuStreamWaitEvent(then, event, 0))
        finally:
            driver.cuEventDestroy(event)

    def finish(self, stream: int) -> None:
        _checked(driver.cuStreamSynchronize(stream))

    def launch(
        self,
        kernel: Kernel,
        shape: tuple[int, int, int],
        stream: int,
        arguments: tuple[Any, ...],
    ) -> None:
        """`shape` is (blocks, threads, bytes of shared memory). A kernel always gets the same types."""
        function, layout, _ = self._proven.get(kernel) or self._first_use(kernel, arguments)
        (slots, pointers), (blocks, threads, shared) = _parameters.places, shape
        layout.pack_into(slots, 0, *compiler.parameters(arguments))
        blocks = min(blocks, _MOST_BLOCKS)
        _checked(driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, pointers, 0))

    def _first_use(self, kernel: Kernel, arguments: tuple[Any, ...]) -> _Loaded:
        with loading:
            if kernel not in self._loaded:
                self._loaded[kernel] = self._load(kernel, arguments)
            loaded = self._loaded[kernel]
            if kernel.trial in self._trying:  # which is what launches it
                self._trying[kernel.trial].add(kernel)
            elif kernel not in self._proven:
                if not os.path.exists(loaded.verdict):
                    self._try(kernel)
                self._proven[kernel] = loaded
            return loaded

    def _try(self, kernel: Kernel) -> None:
        """The verdict holds for all the kernels that share this one's trial, and that it launches."""
        tried = self._trying[kernel.trial] = set()
        try:
            with np.errstate(all="ignore"):
                passed = kernel.trial(*kernel.constants) and kernel in tried
        except LimitError:
            raise
        except ArgumentError:  # the kernel found a fault in an input that has none
            passed = False
        finally:
            del self._trying[kernel.trial]
        if not passed:
            raise UnavailableError(
                f"{kernel.function.__name__} gives other values than the numpy device on GPU {self.ordinal}, "
                f"{self._system}; use {option('device', 'cpu')}, and report this with `preshape info`"
            )
        for each in tried:
            self._proven[each] = self._loaded[each]
            compiler.keep(self._loaded[each].verdict, f"{each.variant} passed on {self._system}\n")

    def _load(self, kernel: Kernel, arguments: tuple[Any, ...]) -> _Loaded:
        ptx = compiler.compile_ptx(kernel, arguments, self._capability)
        code = compiler.assemble(ptx, self._capability)
        (entry,) = re.findall(r"\.entry\s+([^\s(]+)", ptx)
        function = _checked(
            driver.cuModuleGetFunction(_checked(driver.cuModuleLoadData(code)), entry.encode())
        )
        verdict = compiler.cached_path(self._system.encode() + code, ".passed")
        return _Loaded(function, compiler.parameter_layout(arguments), verdict)


def _create_pool(ordinal: int, kept: int) -> Any:
    """A pool of our own: the default one gives its memory back at every wait, and is not ours to change."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    pool = _checked(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    _checked(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(kept)))
    return pool


def find_gpu(address: int = 0) -> Gpu:
    """The GPU that holds `address`; without one, the thread's current GPU, or else the first."""
    if address:
        attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, ordinal = driver.cuPointerGetAttribute(attribute, address)
        if status == driver.CUresult.CUDA_ERROR_INVALID_CONTEXT:  # a driver may want one, of any GPU
            with (next(iter(_gpus.values()), None) or find_gpu()).active():
                status, ordinal = driver.cuPointerGetAttribute(attribute, address)
        if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
            raise ArgumentError("the array's __cuda_array_interface__ does not point to a GPU's memory")
        ordinal = int(_checked((status, ordinal)))
    else:
        status, device = driver.cuCtxGetDevice()
        ordinal = int(device) if status == _SUCCESS else 0
    return numbered_gpu(ordinal)


def numbered_gpu(ordinal: int) -> Gpu:
    if ordinal not in _gpus:
        with loading:
            if ordinal not in _gpus:
                _gpus[ordinal] = Gpu(ordinal)
    return _gpus[ordinal]


def start() -> None:
    """Opens no GPU."""
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise UnavailableError("cuda needs an NVIDIA GPU and its driver, and no driver was found") from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise UnavailableError("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    if status == _NOT_STARTED:
        raise UnavailableError(_FORKED)
    if status != _SUCCESS:
        raise UnavailableError(f"the NVIDIA driver does not start: {status.name}; check nvidia-smi")
