"""Two GPUs, callers' streams, forks and faulty kernels, on the mock driver."""

import ctypes
import gc
import multiprocessing
import re
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from preshape import Recipe, Resize, frame, mirror_pad, nms, resize
from preshape.backends import cuda
from preshape.backends.cuda import compiler, driver
from preshape.errors import ArgumentError, UnavailableError
from tests.cuda.calls import BOXES, CALLS, FIXED, RGB, SCORES, SIGNAL, arrays_in, assert_as_on_numpy
from tests.cuda.devices import Foreign, Lender, assert_same
from tests.cuda.mock_driver import DEFAULT, MOCK


class Tensor:
    """What preshape reads of torch's."""

    is_cuda = True

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, f"torch.{array.dtype}"

    def data_ptr(self):
        return self._array.address

    def stride(self):
        return tuple(stride // self._array.dtype.itemsize for stride in self._array.strides)

    def get_device(self):
        return 1

    def __dlpack_device__(self):
        return 2, 1


def late(values, kind, stream):
    """An array on the second GPU that `stream` has yet to fill, and a function that queues its spoiling."""

    def write(content):
        MOCK.enqueue(stream, lambda: ctypes.memmove(array.address, content.ctypes.data, content.nbytes))

    def fence(other):
        with gpu.active():
            gpu.order(stream, other)

    with (gpu := driver.numbered_gpu(1)).active():
        foreign = Foreign(values * 0, version=3, stream=stream if kind == "interface" else None)
        array = cuda.adopt(foreign)
        if kind == "dlpack":
            foreign = Lender(values * 0, fence)
            array = foreign.array
    write(np.ascontiguousarray(values))
    given = Tensor(array) if kind == "torch" else array if kind == "result" else foreign
    return given, lambda: write(np.zeros_like(values))


def read_on(stream, result):
    """Queues a copy as a library that uses DLPack would, and gives the array that it will fill."""
    result.__dlpack__(stream=stream)
    seen = np.zeros(result.shape, result.dtype)
    if seen.size:
        MOCK.cuMemcpyDtoHAsync(seen.ctypes.data, result.address, seen.nbytes, stream)
    return seen


@pytest.mark.parametrize("kind", ["interface", "dlpack", "torch", "result"])
@pytest.mark.parametrize("name", CALLS)
def test_every_call_on_a_busy_stream_of_the_second_gpu(name, kind, monkeypatch):
    (function, *inputs), stream = CALLS[name], MOCK.new_stream(1)
    if (name, kind) == ("empty", "interface"):
        pytest.skip("the interface of an empty array names no GPU")
    if kind in ("torch", "result"):
        current = SimpleNamespace(
            is_initialized=lambda: True, current_stream=lambda gpu: SimpleNamespace(cuda_stream=stream * gpu)
        )
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=current, Tensor=Tensor))
    given, spoilers = zip(*(late(each, kind, stream) for each in inputs), strict=True)
    monkeypatch.delitem(driver._gpus, 0, raising=False)

    results = arrays_in(function(*given, device="cuda"))
    assert 0 not in driver._gpus, "the first GPU was opened"
    assert {each.__dlpack_device__() for each in results} == {(2, 1)}
    for spoil in spoilers:
        spoil()
    MOCK.cuStreamSynchronize(stream)
    MOCK.cuStreamDestroy(stream)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    reader = MOCK.new_stream(1)
    found = [read_on(reader, each.copy()) for each in results]
    MOCK.cuStreamSynchronize(reader)
    assert_as_on_numpy(name, found)


def test_host_pictures_go_to_the_callers_gpu_from_every_thread():
    recipe, pictures = Recipe([Resize(4, method="nearest")]), [RGB.astype(np.float32)] * 3
    with driver.numbered_gpu(1).active():
        found = recipe.batch(pictures, device="cuda", jobs=2)["pixel_values"]
    assert found.__dlpack_device__() == (2, 1)
    assert_same(np.asarray(found), recipe.batch(pictures, device="numpy")["pixel_values"])


def test_a_driver_that_finds_a_pointer_only_in_a_context(monkeypatch):
    signal, find = late(SIGNAL, "interface", MOCK.new_stream(1))[0], MOCK.cuPointerGetAttribute

    def find_in_context(*arguments):
        status, device = MOCK.cuCtxGetDevice()
        return (status, None) if device is None else find(*arguments)

    monkeypatch.setattr(MOCK, "cuPointerGetAttribute", find_in_context)
    assert mirror_pad(signal, [(0, 0)], device="cuda").__dlpack_device__() == (2, 1)


def test_arrays_on_different_gpus_are_refused():
    stream = MOCK.new_stream(1)
    with pytest.raises(ArgumentError, match="different GPUs"):
        nms(Foreign(BOXES), late(SCORES, "interface", stream)[0], device="cuda")
    with pytest.raises(ArgumentError, match="different GPUs"):
        FIXED.batch([Foreign(RGB), late(RGB, "interface", stream)[0]], device="cuda")


@pytest.mark.parametrize("version", [13000, 12040])
@pytest.mark.parametrize(
    "export", [lambda each: each.__cuda_array_interface__, lambda each: each.__dlpack__(stream=DEFAULT)]
)
def test_exported_memory_outlasts_a_reader_that_we_never_heard_of(export, version, monkeypatch):
    monkeypatch.setattr(MOCK, "version", version)
    result, reader = mirror_pad(Foreign(SIGNAL), [(0, 0)], device="cuda"), MOCK.new_stream(0)
    export(result)
    MOCK.cuStreamSynchronize(DEFAULT)
    seen, address = np.zeros_like(SIGNAL), result.address
    MOCK.cuMemcpyDtoHAsync(seen.ctypes.data, address, seen.nbytes, reader)
    gc.collect()
    MOCK.calls.clear()
    del result
    assert MOCK.calls["cuCtxSynchronize"] == (version < 12050), "only an old driver makes the host wait"
    MOCK.cuStreamSynchronize(DEFAULT)
    assert address not in MOCK.buffers
    assert_same(seen, SIGNAL)


@pytest.fixture
def new_process(monkeypatch):
    """Gives a function that forgets the GPUs and their kernels, as a new process would have."""
    return lambda: monkeypatch.setattr(driver, "_gpus", {})


def test_an_old_first_gpu_does_not_stop_work_on_the_second(new_process, monkeypatch):
    new_process()
    monkeypatch.setattr(MOCK, "capabilities", [(6, 1), (9, 0)])
    driver.start()
    signal = late(SIGNAL, "interface", MOCK.new_stream(1))[0]
    assert_same(np.asarray(mirror_pad(signal, [(0, 0)], device="cuda")), SIGNAL)
    with pytest.raises(UnavailableError, match=r"capability 6\.1"):
        mirror_pad(SIGNAL, [(0, 0)], device="cuda")


def test_a_command_stops_before_any_work_on_an_old_gpu(cli, new_process, monkeypatch, tmp_path):
    new_process()
    monkeypatch.setattr(MOCK, "capabilities", [(6, 1)])
    np.save("in.npy", SIGNAL)
    result = cli("pad", "in.npy", "-o", "out/", "--pad", "1", "--device", "cuda")
    assert (result.code, [path.name for path in tmp_path.iterdir()]) == (2, ["in.npy"])
    assert "capability 6.1" in result.err
    assert "capability 6.1" in cli("info").out


def test_float64_is_rounded_once_to_float16():
    values = np.array([1 + 2**-11 + 2**-30, 65519.999999, 1e-8, -1e300])
    found = cuda.convert(cuda.adopt(Foreign(values)), np.dtype(np.float16))
    assert np.asarray(found).tolist() == [1 + 2**-10, 65504, 0, -np.inf]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_use_after_a_fork_names_it():
    def child():
        for use in (driver.start, lambda: mirror_pad(SIGNAL, [(1, 1)], device="cuda")):
            with pytest.raises(UnavailableError, match=r"forked.*spawn"):
                use()

    mirror_pad(SIGNAL, [(1, 1)], device="cuda")
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def fused(ptx):
    """Each sum that takes a product takes it unrounded."""
    for product, left, right in re.findall(r"mul\.rn\.f32 (%f\d+), (%f\d+), (%f\d+);", ptx):
        for pattern in (rf"(%f\d+), {product}", rf"{product}, (%f\d+)"):
            ptx = re.sub(rf"add\.f32\s+(%f\d+), {pattern};", rf"fma.rn.f32 \1, {left}, {right}, \2;", ptx)
    return ptx


@pytest.mark.parametrize(
    ("call", "plant"),
    [
        (lambda: resize(np.zeros((7, 9, 3), np.uint8), 4, device="cuda"), fused),
        (lambda: resize(np.zeros((7, 9), np.float32), 4, method="bilinear", device="cuda"), fused),
        (lambda: nms(BOXES, SCORES, device="cuda"), fused),
        (lambda: frame(SIGNAL, 8, 9, window="hann", device="cuda"), lambda ptx: ptx.replace("%ctaid.x", "0")),
    ],
    ids=["bytes", "floats", "overlaps", "one block"],
)
def test_a_faulty_kernel_is_caught_at_every_use(call, plant, new_process, monkeypatch):
    """Though the sound kernel has passed, and whether or not the caller's own input would show the fault."""
    call()
    compile_ptx = compiler.compile_ptx
    monkeypatch.setattr(compiler, "compile_ptx", lambda *arguments: plant(compile_ptx(*arguments)))
    new_process()
    for _ in range(2):
        with pytest.raises(UnavailableError, match="other values than the numpy device on GPU 0, Mock GPU"):
            call()


def test_a_verdict_is_kept_for_one_model_and_driver(new_process, monkeypatch, tmp_path):
    def launches():
        new_process()
        MOCK.calls.clear()
        assert cuda.describe().startswith(MOCK.model)
        return MOCK.calls["cuLaunchKernel"]

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert (launches(), launches()) == (2, 1)
    for name, value in (("version", 13010), ("model", "Another GPU")):
        monkeypatch.setattr(MOCK, name, value)
        assert (launches(), launches()) == (2, 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"\.version \S+", ".version 9.9", None),
        (r"ret;", "leap;", r"nvJitLink 1.* NVVM 1.*leap.*one CUDA release"),
    ],
    ids=["a later version", "a later instruction"],
)
def test_an_nvvm_that_is_newer_than_nvjitlink(old, new, cause, new_process, monkeypatch):
    compile_ptx = compiler.compile_ptx
    monkeypatch.setattr(compiler, "compile_ptx", lambda *arguments: re.sub(old, new, compile_ptx(*arguments)))
    new_process()
    if cause is None:
        assert "Mock GPU" in cuda.describe()
    else:
        with pytest.raises(UnavailableError, match=cause):
            cuda.describe()
