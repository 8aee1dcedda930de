"""Stands in for NVIDIA's driver, so that the launchers and the compiled kernels run without a GPU.

Streams are as lazy as CUDA allows: queued work runs only once something waits for it. A missing fence, or
memory freed too early, therefore gives a wrong result or an error every time.

There are two GPUs. A stream, a kernel or memory that is used in the other one's context is an error. Called
without a context, as tests do, a method serves the first.
"""

import collections
import ctypes
import itertools
import os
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
        self.model, self.capabilities, self.version = "Mock GPU", [(9, 0), (9, 0)], 13000
        self.gpu_of_stream, self.gpu_of_buffer = collections.defaultdict(int), collections.defaultdict(int)
        self._destroyed, self._process = set(), None
        self._queues = collections.defaultdict(collections.deque)
        self._done = collections.Counter()
        self._events, self._handles = {}, itertools.count(1000)
        self._contexts = collections.defaultdict(list)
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
        needs_context = name.startswith(
            ("cuMem", "cuEvent", "cuStream", "cuModule", "cuLaunch", "cuCtxSync", "cuCtxRecord")
        )

        def call(*arguments):
            with self._lock:
                if self._process not in (None, os.getpid()):
                    status = driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
                    return (status,) if name == "cuInit" else (status, None)
                assert self._stack or not needs_context, f"{name} without a context"
                self.calls[name] += 1
                return getattr(self, name)(*arguments) or (OK,)

        return call

    @property
    def _stack(self):
        return self._contexts[threading.get_ident()]

    @property
    def _gpu(self):
        return self._stack[-1] if self._stack else 0

    def new_stream(self, gpu):
        """One that does not wait for the default stream."""
        self.gpu_of_stream[stream := next(self._handles)] = gpu
        return stream

    def enqueue(self, stream, work):
        """The default stream and the threads' streams wait for each other; other streams wait for nothing."""
        own = self._key(stream)
        for other in list(self._queues):
            if own[0] == other[0] and {own[1], other[1]} == {DEFAULT, PER_THREAD}:
                self._queues[own].append(self._waiter(other))
        self._queues[own].append(work)

    def _key(self, stream):
        """The GPU, the stream, and the thread if it is a thread's own."""
        assert stream not in self._destroyed, "the stream was destroyed"
        if stream in (DEFAULT, PER_THREAD):
            return self._gpu, stream, threading.get_ident() if stream == PER_THREAD else None
        assert not self._stack or self.gpu_of_stream[stream] == self._gpu, "the stream is another GPU's"
        return self.gpu_of_stream[stream], stream, None

    def _waiter(self, key):
        mark = self._done[key] + len(self._queues[key])

        def wait():
            while self._done[key] < mark:
                self._done[key] += 1
                self._queues[key].popleft()()

        return wait

    def _buffers_of(self, gpu):
        return {start: each for start, each in self.buffers.items() if self.gpu_of_buffer[start] == gpu}

    def _holds(self, gpu, address, size):
        return any(
            start <= address <= start + len(each) - size for start, each in self._buffers_of(gpu).items()
        )

    def _access(self, stream, address, size, work):
        def checked():
            if not self._holds(gpu, address, size):
                raise IndexError(f"{size} bytes at {address:#x} lie in no allocation of GPU {gpu}")
            work()

        gpu = self._key(stream)[0]
        self.enqueue(stream, checked)

    def _all_waiter(self):
        waiters = [self._waiter(key) for key in self._queues if key[0] == self._gpu]
        return lambda: [wait() for wait in waiters] and None

    def cuInit(self, flags):
        self._process = os.getpid()

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuDeviceGet(self, ordinal):
        return OK, driver.CUdevice(ordinal)

    def cuDeviceGetAttribute(self, attribute, device):
        major, minor = self.capabilities[int(device)]
        return OK, {"MAJOR": major, "MINOR": minor, "SUPPORTED": 1}[attribute.name.split("_")[-1]]

    def cuDeviceGetName(self, length, device):
        return OK, self.model.encode().ljust(length, b"\0")

    def cuDeviceTotalMem(self, device):
        return OK, MEMORY

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, driver.CUcontext(1 + int(device))

    def cuCtxPushCurrent(self, context):
        self._stack.append(int(context) - 1)

    def cuCtxPopCurrent(self):
        self._stack.pop()

    def cuCtxGetDevice(self):
        if not self._stack:
            return driver.CUresult.CUDA_ERROR_INVALID_CONTEXT, None
        return OK, driver.CUdevice(self._gpu)

    def cuCtxSynchronize(self):
        self._all_waiter()()

    def cuCtxRecordEvent(self, context, event):
        assert int(context) - 1 == self._gpu
        if self.version < 12050:
            raise RuntimeError('Function "cuCtxRecordEvent" not found')
        self._events[event] = self._all_waiter()

    def cuPointerGetAttribute(self, attribute, address):
        found = [gpu for gpu in range(len(self.capabilities)) if self._holds(gpu, address, 1)]
        return (OK, *found) if found else (driver.CUresult.CUDA_ERROR_INVALID_VALUE, None)

    def cuMemPoolCreate(self, properties):
        return OK, driver.CUmemoryPool(1 + properties.location.id)

    def cuMemPoolSetAttribute(self, pool, attribute, value):
        pass

    def cuMemPoolTrimTo(self, pool, size):
        pass

    def cuMemGetInfo(self):
        return OK, MEMORY - sum(map(len, self._buffers_of(self._gpu).values())), MEMORY

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        assert int(pool) - 1 == self._key(stream)[0]
        if size > self.cuMemGetInfo()[1]:
            return driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        buffer = np.full(size + 256, 0xA5, np.uint8)
        buffer = buffer[-buffer.ctypes.data % 256 :][:size]
        self.buffers[buffer.ctypes.data], self.gpu_of_buffer[buffer.ctypes.data] = buffer, self._gpu
        return OK, driver.CUdeviceptr(buffer.ctypes.data)

    def cuMemHostAlloc(self, size, flags):
        self.pinned.append(np.empty(size, np.uint8))
        return OK, self.pinned[-1].ctypes.data

    def cuMemFreeAsync(self, address, stream):
        self._access(stream, address, 1, lambda: self.buffers.pop(address))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.calls["pinned copies"] += any(0 <= source - each.ctypes.data < each.size for each in self.pinned)
        self._access(stream, target, size, lambda: ctypes.memmove(target, source, size))

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._access(stream, source, size, lambda: ctypes.memmove(target, source, size))

    def cuMemsetD8Async(self, target, value, size, stream):
        self._access(stream, target, size, lambda: ctypes.memset(target, value, size))

    def cuEventCreate(self, flags):
        return OK, next(self._handles)

    def cuEventRecord(self, event, stream):
        self._events[event] = self._waiter(self._key(stream))

    def cuStreamWaitEvent(self, stream, event, flags):
        self.enqueue(stream, self._events[event])

    def cuEventSynchronize(self, event):
        self._events.get(event, lambda: None)()

    def cuEventDestroy(self, event):
        self._events.pop(event, None)

    def cuStreamSynchronize(self, stream):
        self._waiter(self._key(stream))()

    def cuStreamDestroy(self, stream):
        """Its work still runs."""
        self._destroyed.add(stream)

    def cuModuleLoadData(self, code):
        kernel = Kernel(self.ptx_of_code[code])
        kernel.gpu = self._gpu
        return OK, kernel

    def cuModuleGetFunction(self, kernel, name):
        assert name.decode() == kernel.name
        return OK, kernel

    def cuLaunchKernel(self, kernel, blocks, _1, _2, threads, _3, _4, shared, stream, pointers, extra):
        assert kernel.gpu == self._key(stream)[0], "the kernel was loaded on another GPU"
        assert 0 < blocks < 2**31 and 0 < threads <= kernel.most_threads and shared <= 48 * 1024
        slots = (ctypes.c_void_p * len(kernel.parameter_sizes)).from_address(pointers)
        values = [ctypes.string_at(*each) for each in zip(slots, kernel.parameter_sizes, strict=True)]
        self.launches.append((kernel.name, stream))
        self.enqueue(
            stream, lambda: kernel.run(blocks, threads, shared, values, self._buffers_of(kernel.gpu))
        )


MOCK = MockDriver()
