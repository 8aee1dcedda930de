"""What the simulator hides: streams, launches, memory and the compiled code. Runs after the others."""

import ctypes
import gc
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from preshape import Layout, Normalize, Pad, Recipe, Resize, frame, mirror_pad, nms, resize
from preshape.backends import cuda
from preshape.backends.cuda import compiler, dlpack
from preshape.errors import ArgumentError, LimitError
from tests.cuda.calls import PATCHES, RGB
from tests.cuda.devices import Foreign, Lender, assert_same, canvas_of, crowd, noise, placed
from tests.cuda.mock_driver import DEFAULT, MEMORY, MOCK, PER_THREAD

SIDE_STREAM = 77
ROW = np.arange(1, 5, dtype=np.float32)
PADDED = [2, 1, 2, 3, 4, 3]
RECIPE = Recipe([Resize((4, 4), like="pillow", method="bicubic"), Normalize(), Layout("chw")])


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
        streams = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda device: stream)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=streams))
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


@pytest.fixture
def free_at_launches(monkeypatch):
    """Kernels do not run; this lists the free memory when each was launched."""
    gc.collect()
    MOCK.cuCtxSynchronize()
    launches = []
    monkeypatch.setattr(MOCK, "cuLaunchKernel", lambda *_: launches.append(MOCK.cuMemGetInfo()[1]))
    return launches


def test_nms_of_100000_boxes_needs_a_few_megabytes(free_at_launches):
    boxes, scores = map(Foreign, crowd(100_000))
    free = MOCK.cuMemGetInfo()[1]
    nms(boxes, scores, device="cuda")
    assert free - min(free_at_launches) < 10e6


def test_nms_of_one_tile_waits_once():
    boxes, scores = map(Foreign, crowd(60))
    MOCK.calls.clear()
    nms(boxes, scores, device="cuda")
    assert (MOCK.calls["cuStreamSynchronize"], MOCK.calls["cuMemAllocFromPoolAsync"]) == (1, 4)


@pytest.mark.parametrize("place", [np.asarray, Foreign])
def test_a_batch_of_mixed_sizes_is_two_launches_and_no_wait(free_at_launches, place):
    for count in (2, 40):
        sources = [place(noise((9 + n, 50 - n, 3), np.uint8)) for n in range(count)]
        MOCK.calls.clear()
        RECIPE.batch(sources, device="cuda")
        assert (MOCK.calls["cuLaunchKernel"], MOCK.calls["cuStreamSynchronize"]) == (2, 0)


def test_letterboxes_share_a_launch_with_a_picture_that_needs_no_border():
    recipe = Recipe([Resize(4, fit="inside", like="pillow", method="bicubic"), Pad(4, fill=114), *RECIPE[1:]])
    for _ in range(2):
        MOCK.calls.clear()
        recipe.batch([noise((9, 9 + n, 3), np.uint8) for n in range(8)], device="cuda")
    assert MOCK.calls["cuLaunchKernel"] == 2


def test_the_launches_for_patches_do_not_grow_with_their_number():
    launches = []
    for size in [(8, 12), (8, 12), (12, 20)]:  # the first turn may hold trials
        recipe = Recipe([Resize(size, like="pillow", method="bicubic"), *PATCHES[2:]])
        MOCK.calls.clear()
        recipe(Foreign(RGB), device="cuda")
        launches.append(MOCK.calls["cuLaunchKernel"])
    assert launches[1] == launches[2] <= 4


def test_a_recipe_never_brings_a_batch_of_one_size_to_the_host():
    batch = noise((3, 9, 7, 3), np.uint8)
    MOCK.calls.clear()
    result = RECIPE(Foreign(batch), device="cuda")
    assert not MOCK.calls["cuMemcpyDtoHAsync"]
    assert_same(result.copy_to_host(), RECIPE(batch, device="numpy"))


def test_copies_and_a_launch_come_before_the_last_picture_is_decoded():
    pictures, seen = [placed(noise((7, 8 + n, 3), np.uint8), (4, 4)) for n in range(4)], []

    def decoding():
        for picture in pictures:
            seen.append((MOCK.calls["pinned copies"] > 0, MOCK.calls["cuLaunchKernel"]))
            yield picture

    MOCK.calls.clear()
    cuda.compose(decoding(), 4, canvas_of((4, 4)))
    assert seen == [(False, 0), (True, 0), (True, 1), (True, 1)]


@pytest.mark.parametrize("taken", [0, 57 << 20], ids=["idle", "nearly full"])
def test_a_batch_larger_than_the_gpu_is_split(taken):
    """The pictures also wrap around the pinned buffers many times before the lazy stream reads any."""
    recipe = Recipe([Resize((2, 2), method="nearest"), Normalize(), Layout("chw")])
    pictures = [np.resize(noise((251 + n,), np.uint8), (1000, 1000, 3)) for n in range(5)] * 6
    assert sum(each.nbytes for each in pictures) > MEMORY
    ballast = Foreign(np.zeros(taken, np.uint8))
    found = recipe.batch(pictures, device="cuda", jobs=1)["pixel_values"]
    assert_same(found.copy_to_host(), recipe.batch(pictures, device="numpy")["pixel_values"])
    del ballast


def test_dlpack_orders_streams_both_ways():
    def fence(stream):
        MOCK.cuEventRecord("filled", SIDE_STREAM)
        MOCK.cuStreamWaitEvent(stream, "filled", 0)

    lender, seen = Lender(ROW * 0, fence), np.zeros(6, np.float32)
    write_later(lender.array, ROW)
    result = mirror_pad(lender, [(1, 1)], device="cuda")
    write_later(lender.array, ROW * 0)
    MOCK.cuStreamSynchronize(SIDE_STREAM)
    assert result.copy_to_host().tolist() == PADDED

    capsule = mirror_pad(Foreign(ROW), [(1, 1)], device="cuda").__dlpack__(stream=SIDE_STREAM)
    MOCK.cuMemcpyDtoHAsync(seen.ctypes.data, dlpack.unpack(capsule).address, seen.nbytes, SIDE_STREAM)
    del capsule  # its memory must outlast the copy
    MOCK.cuStreamSynchronize(DEFAULT)
    MOCK.cuStreamSynchronize(SIDE_STREAM)
    assert seen.tolist() == PADDED


def test_running_out_of_memory_is_a_clear_error_and_passes():
    with pytest.raises(LimitError, match=r"GPU is out of memory: 100\.0 MB is needed and .* is free"):
        frame(Foreign(noise((10_000,), np.float32)), 5000, 1, device="cuda")
    assert mirror_pad(ROW, [(1, 1)], device="cuda").tolist() == PADDED


def test_a_host_pointer_is_refused():
    with pytest.raises(ArgumentError, match="does not point to a GPU"):
        mirror_pad(Foreign(ROW, data=(ROW.ctypes.data, False)), [(1, 1)], device="cuda")


@pytest.mark.filterwarnings("ignore:images of shape")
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

        home = kernel.function.__module__.rpartition(".")[2]
        if home == "mel":  # which promises a tolerance
            continue
        opcodes = set(re.findall(r"^\s*(?:@\S+ )?([a-z][\w.]*\.f(?:16|32|64)[\w.]*)\s", ptx, re.MULTILINE))
        arithmetic = {each for each in opcodes if not each.startswith(("ld.", "st.", "mov.", "selp."))}
        # A product without a rounding mode may be fused with a sum by the assembler.
        inexact = r"fma|mad|rcp|approx|full|ftz|^mul\.f|^div\.f"
        assert not [each for each in arithmetic if re.search(inexact, each)], kernel.variant
        is_float64 = "float64" in kernel.variant or home == "merge"
        assert is_float64 or not [each for each in arithmetic if "f64" in each], kernel.variant
        assert not re.search(r"\.local|\bcall", ptx), kernel.variant
        products += "mul.rn.f32" in arithmetic
    assert products >= 5
