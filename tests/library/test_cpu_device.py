"""What only the compiled backend can get wrong: memory, threads and its cache."""

import ctypes
import mmap
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import preshape
from preshape.backends.cpu import spread
from preshape.backends.cpu.kernel import kernel_for
from tests.oracle.cases import values

RESIZES = [
    {},
    {"method": "nearest"},
    {"method": "bilinear"},
    {"method": "lanczos", "like": "pillow"},
    {"method": "bilinear", "like": "opencv"},
]
SMALL_RUN = "import preshape; print(preshape.resize([[0., 90, 180]], (1, 2), method='nearest').tolist())"
COUNTED_RUN = f"{SMALL_RUN}; import sys; print(int('numba' in sys.modules))"


def between_protected_pages(array, at_end):
    """A copy that touches a page on which any access is a segmentation fault."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, size + mmap.PAGESIZE):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes if at_end else 0)
    guarded = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    guarded[...] = array
    return guarded


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 1), ("float32", 3)])
def test_kernels_stay_inside_their_input(dtype, channels, at_end):
    for shape in ((1, 1), (2, 2), (6, 6), (18, 42), (36, 132)):
        image = between_protected_pages(values(1, (*shape, channels), dtype), at_end)
        for size in ((1, 1), (20, 50), *((-(-shape[0] // k), -(-shape[1] // k)) for k in (2, 3))):
            for options in RESIZES[: 3 if dtype == "float32" else None]:
                expected = preshape.resize(image, size, **options, device="numpy")
                np.testing.assert_array_equal(preshape.resize(image, size, **options), expected)
        paddings = [(9, 9), (19, 19), (0, 0)]
        np.testing.assert_array_equal(
            preshape.mirror_pad(image, paddings, repeat=True), np.pad(image, paddings, "reflect")
        )
    boxes, scores = (
        between_protected_pages(values(2, shape, "float32"), at_end) for shape in ((37, 4), (37,))
    )
    np.testing.assert_array_equal(preshape.nms(boxes, scores), preshape.nms(boxes, scores, device="numpy"))


def test_bounds_and_types_are_checked_in_this_suite():
    kernel, scores = kernel_for("ordering.score_keys", dtype=np.dtype("float32")), np.ones(3, np.float32)
    boxes, keys = np.ones(12, np.float32), np.empty(3, np.int64)
    assert kernel(boxes, scores, np.float32(0), keys) == 3
    with pytest.raises(IndexError):
        kernel(boxes, scores, np.float32(0), keys[:2])
    with pytest.raises(TypeError):
        kernel(boxes, scores.astype(float), np.float32(0), keys)
    with pytest.raises(ValueError, match="contiguous"):
        kernel(boxes[::2], scores, np.float32(0), keys)
    with pytest.raises(ValueError, match="read-only"):
        kernel(boxes, scores, np.float32(0), np.frombuffer(bytes(24), np.int64))


@pytest.fixture
def many_threads(monkeypatch):
    monkeypatch.setattr(spread, "_LEAST_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(spread, "usable_cores", lambda: 7)


@pytest.mark.parametrize("options", RESIZES)
def test_threads_change_no_bit(many_threads, options):
    images = values(3, (3, 120, 90, 3), "uint8")
    sizes = [(60, 45), (17, 33), (250, 91), (1, 1)] * 3
    with ThreadPoolExecutor(4) as callers:
        for size, result in zip(
            sizes, callers.map(lambda size: preshape.resize(images, size, **options), sizes), strict=True
        ):
            np.testing.assert_array_equal(result, preshape.resize(images, size, **options, device="numpy"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_can_spread_a_call(many_threads):
    image = values(4, (90, 90, 3), "uint8")
    expected = preshape.resize(image, (31, 31))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(preshape.resize, (image, (31, 31))).get(60), expected)


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def test_processes_compile_once_between_them_and_again_after_damage(tmp_path):
    def compilations(count):
        processes = [start(COUNTED_RUN, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(count)]
        return sum(int(process.communicate()[0].removeprefix("[[0.0, 180.0]]")) for process in processes)

    assert compilations(3) == 1
    [compiled] = tmp_path.rglob("*.kernel")
    content = bytearray(compiled.read_bytes())
    code = content.index(b"\x7fELF") + 64 if b"\x7fELF" in content else len(content) // 2
    content[code : code + 512] = bytes(512)
    compiled.write_bytes(content)
    assert compilations(2) == 1
    assert compilations(1) == 0


def test_a_stopped_process_holds_up_no_other_for_long(tmp_path):
    stops = """
import os, signal
from preshape.backends.cpu.kernel import Kernel
Kernel._source = lambda *_: print(flush=True) or os.kill(os.getpid(), signal.SIGSTOP)
"""
    impatient = "from preshape.backends.cpu import cache; cache._LONGEST_WAIT_SECONDS = 0.2\n"
    with start(stops + SMALL_RUN, NUMBA_CACHE_DIR=str(tmp_path)) as stopped:
        try:
            assert stopped.stdout.readline() == "\n"  # it has the lock
            other = start(impatient + SMALL_RUN, NUMBA_CACHE_DIR=str(tmp_path))
            assert other.communicate(timeout=60)[0] == "[[0.0, 180.0]]\n"
        finally:
            stopped.kill()


def test_kernels_run_where_numba_no_longer_shows_its_code(tmp_path):
    without = "import numba; numba.core.dispatcher.Dispatcher.inspect_llvm = None\n"
    assert start(without + SMALL_RUN, NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0] == "[[0.0, 180.0]]\n"
    assert not list(tmp_path.rglob("*.kernel"))


def test_a_fork_while_another_thread_imports_or_compiles(tmp_path):
    code = f"""
import os, signal, sys, threading, time
import preshape
def fork_once(module):
    while module not in sys.modules:
        time.sleep(0.001)
    if not (child := os.fork()):
        signal.alarm(40)
        exec({SMALL_RUN!r})
        sys.stdout.flush()
        os._exit(0)
    return child
threading.Thread(target=lambda: preshape.resize([[True]], (1, 3), method="nearest")).start()
for child in [fork_once("preshape.ops"), fork_once("numba"), fork_once("numba.np.arraymath")]:
    os.waitpid(child, 0)
"""
    output = start(code, NUMBA_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="ignore").communicate()[0]
    assert output.replace("\n", "") == "[[0.0, 180.0]]" * 3  # unbuffered, the children's line ends interleave


def test_a_large_call_from_a_thread_that_outlives_the_main_one():
    code = """
import threading, numpy, preshape
def late():
    threading.main_thread().join()
    from preshape.backends.cpu import spread
    spread.usable_cores = lambda: 2
    print(preshape.resize(numpy.ones((2, 2)), (999, 999), method="nearest").sum())
threading.Thread(target=late).start()
"""
    assert start(code).communicate()[0] == "998001.0\n"


def test_an_error_in_any_part_of_a_spread_call_reaches_the_caller(many_threads):
    with pytest.raises(ZeroDivisionError):
        spread.spread(lambda start, stop: 1 / (stop - 100), 100, 100)


def test_without_the_compiler_the_error_names_the_numpy_device():
    code = f"try:\n    {SMALL_RUN}\nexcept preshape.PreshapeError as error:\n    print(error)"
    assert 'device="numpy"' in start(code, NUMBA_DISABLE_JIT="1").communicate()[0]


def test_kernels_run_with_nowhere_to_cache_them():
    assert start(SMALL_RUN, NUMBA_CACHE_DIR=__file__).communicate()[0] == "[[0.0, 180.0]]\n"


def test_the_numpy_device_never_imports_numba():
    code = (
        "import preshape, sys; preshape.resize([[1]], (2, 2), device='numpy'); print('numba' in sys.modules)"
    )
    assert start(code).communicate()[0] == "False\n"
