"""What the simulator hides: streams, launches, memory and the compiled code. Runs after `check_kernels`."""

import ctypes
import gc
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from preshape import frame, mirror_pad, nms, resize
from preshape.backends.cuda import compiler
from preshape.errors import ArgumentError, LimitError
from tests.cuda.devices import Foreign, crowd, noise
from tests.cuda.mock_driver import DEFAULT, MOCK, PER_THREAD

SIDE_STREAM = 77
ROW = np.arange(1, 5, dtype=np.float32)
PADDED = [2, 1, 2, 3, 4, 3]


def write_later(array, values):
    address = array.__cuda_array_interface__["data"][0]
    MOCK.enqueue(SIDE_STREAM, lambda: ctypes.memmove(address, values.ctypes.data, values.nbytes))


@pytest.fixture(params=["in the interface", "torch's current one"])
def on_side_stream(request, monkeypatch):
    """An array that a stream of its own has yet to fill."""
    if request.param == "in the interface":
        array = Foreign(ROW * 0, version=3, stream=SIDE_STREAM)
    else:
        stream = SimpleNamespace(cuda_stream=SIDE_STREAM)
        cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda device: stream)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
        array = Foreign(ROW * 0)
    write_later(array, ROW)
    return array


def test_work_waits_for_the_input(on_side_stream):
    assert mirror_pad(on_side_stream, [(1, 1)], device="cuda").copy_to_host().tolist() == PADDED


@pytest.mark.parametrize("dropped", [False, True], ids=["result kept", "result dropped"])
def test_the_callers_stream_waits_for_the_work(on_side_stream, dropped):
    result, seen = mirror_pad(on_side_stream, [(1, 1)], device="cuda"), np.zeros(6, np.float32)
    write_later(on_side_stream, ROW * 0)
    MOCK.cuMemcpyDtoHAsync(seen.ctypes.data, result.address, seen.nbytes, SIDE_STREAM)
    if dropped:  # its memory must outlast the copy
        del result
        MOCK.cuStreamSynchronize(DEFAULT)
    MOCK.cuStreamSynchronize(SIDE_STREAM)
    assert seen.tolist() == PADDED


@pytest.mark.parametrize(
    "operation",
    [
        lambda batch: resize(batch, (3, 4), device="cuda"),
        lambda batch: resize(batch, (3, 4), method="nearest", device="cuda"),
        lambda batch: mirror_pad(batch, [(0, 0), (1, 1), (1, 1), (0, 0)], device="cuda"),
    ],
    ids=["area", "nearest", "pad"],
)
def test_a_repeated_batch_is_one_launch_with_no_copy_or_wait(operation):
    batch = Foreign(noise((4, 8, 6, 3), np.uint8))
    operation(batch)
    MOCK.calls.clear()
    result = operation(batch)
    assert MOCK.calls["cuLaunchKernel"] == MOCK.calls["cuMemAllocFromPoolAsync"] == 1
    assert not [name for name in MOCK.calls if "Memcpy" in name or "Synchronize" in name]
    assert result.__cuda_array_interface__["stream"] == MOCK.launches[-1][1] == DEFAULT


def test_repeated_framing_uploads_no_table():
    signal = Foreign(noise((30,), np.float32))
    for _ in range(2):
        MOCK.calls.clear()
        frame(signal, 8, 5, pad_end=True, window="hann", device="cuda")
    assert not MOCK.calls["cuMemcpyHtoDAsync"]


def test_host_arrays_use_the_threads_stream_and_leave_no_memory():
    def memory_after_a_call():
        assert mirror_pad(ROW, [(1, 1)], device="cuda").tolist() == PADDED
        gc.collect()
        MOCK.cuCtxSynchronize()
        return MOCK.cuMemGetInfo()

    assert memory_after_a_call() == memory_after_a_call()
    assert MOCK.launches[-1][1] == PER_THREAD


def test_nms_of_100000_boxes_waits_once_and_needs_a_few_megabytes(monkeypatch):
    boxes, scores = map(Foreign, crowd(100_000))
    free, launches = MOCK.cuMemGetInfo()[1], []
    monkeypatch.setattr(MOCK, "cuLaunchKernel", lambda *_: launches.append(MOCK.cuMemGetInfo()[1]))
    MOCK.calls.clear()
    nms(boxes, scores, device="cuda")
    assert MOCK.calls["cuStreamSynchronize"] == 1
    assert len(launches) < 110
    assert free - min(launches) < 10e6


def test_running_out_of_memory_is_a_clear_error_and_passes():
    with pytest.raises(LimitError, match=r"GPU is out of memory: 100\.0 MB is needed and .* is free"):
        frame(Foreign(noise((10_000,), np.float32)), 5000, 1, device="cuda")
    assert mirror_pad(ROW, [(1, 1)], device="cuda").tolist() == PADDED


def test_a_host_pointer_is_refused():
    with pytest.raises(ArgumentError, match="does not point to a GPU"):
        mirror_pad(Foreign(ROW, data=(ROW.ctypes.data, False)), [(1, 1)], device="cuda")


def test_offsets_past_32_bits(monkeypatch):
    """Two planes 8 GB apart, with nothing between them."""
    planes, start, gap = noise((2, 8, 16), np.uint8), 1 << 20, 1 << 33
    for n, plane in enumerate(planes):
        monkeypatch.setitem(MOCK.buffers, start + n * gap, plane.reshape(-1))
    apart = Foreign(planes, data=(start, True), strides=(gap, 16, 1))
    for layout in ("chw", "hwc"):
        for options in ({"method": "area", "layout": layout}, {"method": "nearest", "layout": layout}):
            found = resize(apart, (3, 5), **options, device="cuda").copy_to_host()
            assert np.array_equal(found, resize(planes, (3, 5), **options, device="numpy"))


def test_every_kernel_was_launched():
    sources = "".join(path.read_text() for path in Path(compiler.__file__).parent.glob("*.py"))
    launched = {kernel.function.__name__ for kernel in MOCK.arguments_of_kernel}
    assert launched == set(re.findall(r"    def ([a-z]+_kernel)\(", sources))


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_compiled_arithmetic_is_exact(capability):
    products = 0
    for kernel, arguments in list(MOCK.arguments_of_kernel.items()):
        ptx = compiler.compile_ptx(kernel, arguments, capability)
        assert f".target sm_{capability[0]}{capability[1]}" in ptx
        assert compiler.assemble(ptx, capability).startswith(b"\x7fELF")
        sizes = [np.dtype(type(each)).itemsize for each in compiler.parameters(arguments)]
        assert [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", ptx)] == sizes

        opcodes = set(re.findall(r"^\s*(?:@\S+ )?([a-z][\w.]*\.f(?:16|32|64)[\w.]*)\s", ptx, re.MULTILINE))
        arithmetic = {each for each in opcodes if not each.startswith(("ld.", "st.", "mov.", "selp."))}
        # A product without a rounding mode may be fused with a sum by the assembler.
        inexact = r"fma|mad|rcp|approx|full|ftz|^mul\.f|^div\.f"
        assert not [each for each in arithmetic if re.search(inexact, each)], kernel.variant
        assert "float64" in kernel.variant or not [each for each in arithmetic if "f64" in each], (
            kernel.variant
        )
        assert not re.search(r"\.local|\bcall", ptx), kernel.variant
        products += "mul.rn.f32" in arithmetic
    assert products >= 5
