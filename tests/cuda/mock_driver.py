"""Stands in for NVIDIA's driver, so that the launchers and the compiled kernels run without a GPU.

Streams are as lazy as CUDA allows: queued work runs only once something waits for it. A missing fence, or
memory freed too early, therefore gives a wrong result or an error every time.
"""

import collections
import ctypes
import itertools
import threading

import numpy as np
from cuda.bindings import driver

from tests.cuda.ptx import Kernel

OK = driver.CUresult.CUDA_SUCCESS
DEFAULT, PER_THREAD = 1, 2
MEMORY = 64 << 20


class MockDriver:
    def __init__(self):
        self.calls = collections.Counter()
        self.launches = []
        self.ptx_of_code = {}
        self.buffers, self.pinned = {}, []
        self.arguments_of_kernel = {}
        self._queues = collections.defaultdict(collections.deque)
        self._done = collections.Counter()
        self._events, self._handles = {}, itertools.count(1000)
        self._depth = collections.Counter()
        self._lock = threading.RLock()

    def install(self):
        for name in dir(self):
            if name.startswith("cu"):
                assert hasattr(driver, name)
                setattr(driver, name, self._guarded(name))
        from preshape.backends.cuda import compiler

        compile_ptx, assemble = compiler.compile_ptx, compiler.assemble

        def compile_and_note(kernel, arguments, capability):
            self.arguments_of_kernel[kernel] = arguments
            return compile_ptx(kernel, arguments, capability)

        def assemble_and_note(ptx, capability):
            code = assemble(ptx, capability)
            self.ptx_of_code[code] = ptx
            return code

        compiler.compile_ptx, compiler.assemble = compile_and_note, assemble_and_note

    def _guarded(self, name):
        needs_context = name.startswith(("cuMem", "cuEvent", "cuStream", "cuModule", "cuLaunch", "cuCtxSync"))

        def call(*arguments):
            with self._lock:
                assert self._depth[threading.get_ident()] or not needs_context, f"{name} without a context"
                self.calls[name] += 1
                return getattr(self, name)(*arguments) or (OK,)

        return call

    def enqueue(self, stream, work):
        """The default stream and the threads' streams wait for each other; other streams wait for nothing."""
        own = self._key(stream)
        for other in list(self._queues):
            if DEFAULT in (own, other) and (isinstance(own, tuple) or isinstance(other, tuple)):
                self._queues[own].append(self._waiter(other))
        self._queues[own].append(work)

    def _key(self, stream):
        return (threading.get_ident(),) if stream == PER_THREAD else stream

    def _waiter(self, key):
        mark = self._done[key] + len(self._queues[key])

        def wait():
            while self._done[key] < mark:
                self._done[key] += 1
                self._queues[key].popleft()()

        return wait

    def _require(self, address, size):
        if not any(start <= address <= start + len(each) - size for start, each in self.buffers.items()):
            raise IndexError(f"{size} bytes at {address:#x} lie in no allocation")

    def cuInit(self, flags):
        pass

    def cuDriverGetVersion(self):
        return OK, 13000

    def cuDeviceGet(self, ordinal):
        return OK, driver.CUdevice(ordinal)

    def cuDeviceGetAttribute(self, attribute, device):
        return OK, {"MAJOR": 9, "MINOR": 0, "SUPPORTED": 1}[attribute.name.split("_")[-1]]

    def cuDeviceGetName(self, length, device):
        return OK, b"Mock GPU\0".ljust(length)

    def cuDeviceTotalMem(self, device):
        return OK, MEMORY

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, driver.CUcontext(1)

    def cuCtxPushCurrent(self, context):
        self._depth[threading.get_ident()] += 1

    def cuCtxPopCurrent(self):
        self._depth[threading.get_ident()] -= 1

    def cuCtxGetDevice(self):
        current = self._depth[threading.get_ident()]
        return (OK, driver.CUdevice(0)) if current else (driver.CUresult.CUDA_ERROR_INVALID_CONTEXT, None)

    def cuCtxSynchronize(self):
        for key in list(self._queues):
            self._waiter(key)()

    def cuPointerGetAttribute(self, attribute, address):
        try:
            self._require(address, 1)
        except IndexError:
            return driver.CUresult.CUDA_ERROR_INVALID_VALUE, None
        return OK, 0

    def cuMemPoolCreate(self, properties):
        return OK, driver.CUmemoryPool(1)

    def cuMemPoolSetAttribute(self, pool, attribute, value):
        pass

    def cuMemPoolTrimTo(self, pool, size):
        pass

    def cuMemGetInfo(self):
        return OK, MEMORY - sum(map(len, self.buffers.values())), MEMORY

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        if size > self.cuMemGetInfo()[1]:
            return driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        buffer = np.full(size + 256, 0xA5, np.uint8)
        buffer = buffer[-buffer.ctypes.data % 256 :][:size]
        self.buffers[buffer.ctypes.data] = buffer
        return OK, driver.CUdeviceptr(buffer.ctypes.data)

    def cuMemHostAlloc(self, size, flags):
        self.pinned.append(np.empty(size, np.uint8))
        return OK, self.pinned[-1].ctypes.data

    def cuMemFreeAsync(self, address, stream):
        self.enqueue(stream, lambda: self.buffers.pop(address))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.calls["pinned copies"] += any(0 <= source - each.ctypes.data < each.size for each in self.pinned)
        self.enqueue(stream, lambda: self._require(target, size) or ctypes.memmove(target, source, size))

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.enqueue(stream, lambda: self._require(source, size) or ctypes.memmove(target, source, size))

    def cuMemsetD8Async(self, target, value, size, stream):
        self.enqueue(stream, lambda: self._require(target, size) or ctypes.memset(target, value, size))

    def cuEventCreate(self, flags):
        return OK, next(self._handles)

    def cuEventRecord(self, event, stream):
        self._events[event] = self._waiter(self._key(stream))

    def cuStreamWaitEvent(self, stream, event, flags):
        self.enqueue(stream, self._events[event])

    def cuEventSynchronize(self, event):
        self._events.get(event, lambda: None)()

    def cuEventDestroy(self, event):
        del self._events[event]

    def cuStreamSynchronize(self, stream):
        self._waiter(self._key(stream))()

    def cuModuleLoadData(self, code):
        return OK, Kernel(self.ptx_of_code[code])

    def cuModuleGetFunction(self, kernel, name):
        assert name.decode() == kernel.name
        return OK, kernel

    def cuLaunchKernel(self, kernel, blocks, _1, _2, threads, _3, _4, shared, stream, pointers, extra):
        assert 0 < blocks < 2**31 and 0 < threads <= kernel.most_threads and shared <= 48 * 1024
        slots = (ctypes.c_void_p * len(kernel.parameter_sizes)).from_address(pointers)
        values = [ctypes.string_at(*each) for each in zip(slots, kernel.parameter_sizes, strict=True)]
        self.launches.append((kernel.name, stream))
        self.enqueue(stream, lambda: kernel.run(blocks, threads, shared, values, dict(self.buffers)))


MOCK = MockDriver()
