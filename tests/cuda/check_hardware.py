"""What only a GPU can show: other libraries, real streams, and real sizes."""

from functools import partial

import numpy as np
import pytest

from preshape import Layout, Normalize, Pad, Recipe, Resize, frame, mirror_pad, nms, resize
from preshape.errors import ArgumentError, LimitError
from preshape.frameworks.rules import RULES
from tests.cuda.calls import CALLS, arrays_in, assert_as_on_numpy
from tests.cuda.devices import Foreign, assert_same, check, crowd, noise

PICTURES = noise((3, 270, 481, 3), np.uint8)
STALL_CYCLES = 200_000_000


@pytest.mark.parametrize(
    "rule", RULES, ids=lambda rule: f"{rule.like} {rule.method} {rule.coords} {rule.antialias}"
)
def test_photographs(rule):
    options = {name: getattr(rule, name) for name in ("like", "method", "coords", "antialias")}
    for dtype in filter(rule.takes, map(np.dtype, ["uint8", "float32"])):
        for size in [(224, 224), (135, 480), (9, 13), (411, 740)]:
            check(resize, noise((2, 540, 960, 3), dtype), size, **options)


@pytest.mark.parametrize("count", [2047, 2049, 30_000, 100_000])
def test_many_boxes(count):
    boxes, scores = crowd(count)
    for options in ({}, {"classes": np.arange(count) % 80, "metric": "ios"}, {"max_output_size": 1500}):
        expected = nms(boxes, scores, **options, device="cpu")
        for _ in range(5):  # a race would not show every time
            assert_same(nms(boxes, scores, **options, device="cuda"), expected)


def test_cupy_arrays_on_a_busy_stream():
    cupy = pytest.importorskip("cupy")
    body = f"long long start = clock64(); while (clock64() - start < {STALL_CYCLES});"
    stall = cupy.RawKernel(f'extern "C" __global__ void stall() {{ {body} }}', "stall")
    source, expected = cupy.asarray(PICTURES), resize(PICTURES[:, ::-1, ::2], (50, 60), device="numpy")
    resize(source[:, ::-1, ::2], (50, 60), device="cuda").copy_to_host()  # compiling would outlast the stall
    with cupy.cuda.Stream(non_blocking=True):
        late = cupy.zeros_like(source)
        stall((1,), (1,), ())
        late += source
        result = resize(late[:, ::-1, ::2], (50, 60), device="cuda")
        late.fill(0)
        assert_same(cupy.asarray(result).get(), expected)


def test_torch_tensors_on_a_busy_stream():
    torch = pytest.importorskip("torch")
    source = torch.from_numpy(PICTURES).cuda().permute(0, 3, 1, 2)
    expected = resize(PICTURES.transpose(0, 3, 1, 2), (50, 60), layout="chw", device="numpy")
    resize(source, (50, 60), layout="chw", device="cuda").copy_to_host()
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(source)
        torch.cuda._sleep(STALL_CYCLES)
        late += source
        result = torch.as_tensor(resize(late, (50, 60), layout="chw", device="cuda"), device="cuda")
        late.zero_()
        assert_same(result.cpu().numpy(), expected)


@pytest.mark.parametrize("name", CALLS)
def test_every_call_on_a_busy_stream(name):
    torch, (function, *inputs) = pytest.importorskip("torch"), CALLS[name]
    sources = [torch.from_numpy(each).cuda() for each in inputs]
    function(*sources, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        late = list(map(torch.zeros_like, sources))
        torch.cuda._sleep(STALL_CYCLES)
        for target, source in zip(late, sources, strict=True):
            target += source
        results = list(map(torch.from_dlpack, arrays_in(function(*late, device="cuda"))))
        for target in late:
            target.zero_()
        assert_as_on_numpy(name, [each.cpu().numpy() for each in results])


def test_a_dropped_result_outlasts_its_reader_on_another_stream():
    torch = pytest.importorskip("torch")
    source, side = torch.from_numpy(PICTURES).cuda(), torch.cuda.Stream()
    blank, copy = torch.zeros_like(source), torch.empty((3, 50, 60, 3), dtype=torch.uint8, device="cuda")
    taken = torch.from_dlpack(resize(source, (50, 60), device="cuda"))
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(STALL_CYCLES)
        copy.copy_(taken)
    del taken
    later = [resize(blank, (50, 60), device="cuda") for _ in range(20)]  # one takes over that memory
    assert not side.query(), "the host waited"
    torch.cuda.synchronize()
    assert not np.asarray(later[0]).any()
    assert_same(copy.cpu().numpy(), resize(PICTURES, (50, 60), device="numpy"))


def test_results_reach_busy_streams_through_dlpack():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    source, expected = torch.from_numpy(PICTURES).cuda(), resize(PICTURES, (50, 60), device="numpy")
    resize(source, (50, 60), device="cuda").copy_to_host()
    for stream, take, to_host in (
        (torch.cuda.stream(torch.cuda.Stream()), torch.from_dlpack, lambda taken: taken.cpu().numpy()),
        (
            torch.cuda.stream(torch.cuda.Stream()),
            partial(torch.as_tensor, device="cuda"),
            lambda taken: taken.cpu().numpy(),
        ),
        (cupy.cuda.Stream(non_blocking=True), cupy.from_dlpack, cupy.asnumpy),
    ):
        resize(torch.zeros_like(source), (50, 60), device="cuda")  # the pool's memory held the answer
        torch.cuda._sleep(STALL_CYCLES)
        result = resize(source, (50, 60), device="cuda")
        with stream:
            taken = take(result)
            assert taken.__cuda_array_interface__["data"][0] == result.address
            del result
            assert_same(to_host(taken), expected)


def test_jax_arrays_in_and_out(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    slowly = jax.jit(
        lambda x, m: x + (jax.lax.fori_loop(0, 200, lambda _, m: m @ m, m)[0, 0] > 1).astype(x.dtype)
    )
    source, zeros = jax.numpy.asarray(PICTURES), jax.numpy.zeros((4096, 4096))
    for _ in range(2):  # the first turn compiles
        result = resize(slowly(source, zeros), (50, 60), device="cuda")
        taken = jax.numpy.from_dlpack(result)
        assert taken.unsafe_buffer_pointer() == result.address
        del result
        assert_same(np.asarray(taken + 0), resize(PICTURES, (50, 60), device="numpy"))


def test_tensors_that_cannot_be_used():
    torch = pytest.importorskip("torch")
    ones = torch.ones(8, 8, device="cuda")
    for tensor, cause in [
        (ones.bfloat16(), "bfloat16"),
        (ones.to_sparse(), "dense"),
        (ones.clone().requires_grad_(), "gradient"),
    ]:
        with pytest.raises(ArgumentError, match=cause):
            resize(tensor, (4, 4), device="cuda")


@pytest.mark.parametrize("like", ["pillow", "opencv", "torch"])
@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_batches_of_photographs(like, fit):
    sizes = [
        (3000, 4000),
        (448, 448),
        (224, 224),
        (1280, 720),
        (31, 17),
        *np.random.default_rng(0).integers(200, 900, (40, 2)),
    ]
    pictures = [noise((*size, 3), np.uint8) for size in sizes]
    step = Resize(
        (224, 224), fit=fit.replace("pad", "inside"), method="bilinear", like=like, antialias=like != "opencv"
    )
    recipe = Recipe([step, Pad((224, 224), fill=114), Normalize(0.4, (0.2, 0.3, 0.4)), Layout("chw")])
    expected = recipe.batch(pictures, device="numpy")["pixel_values"]
    for sources in (pictures, [Foreign(each) for each in pictures]):
        assert_same(np.asarray(recipe.batch(sources, device="cuda")["pixel_values"]), expected)


def test_numba_arrays():
    from numba import cuda

    result = mirror_pad(cuda.to_device(PICTURES), [(0, 0), (3, 4), (5, 6), (0, 0)], device="cuda")
    expected = np.pad(PICTURES, [(0, 0), (3, 4), (5, 6), (0, 0)], "reflect")
    assert_same(cuda.as_cuda_array(result).copy_to_host(), expected)


def test_more_than_2_31_elements_in_and_out():
    picture = noise((1080, 1920, 3), np.uint8)
    repeated = Foreign(picture, shape=(350, *picture.shape), strides=(0, *picture.strides))
    large = mirror_pad(repeated, [(0, 0), (1, 0), (0, 1), (0, 0)], device="cuda")
    assert large.size > 2**31
    padded = np.pad(picture, [(1, 0), (0, 1), (0, 0)], "reflect")
    for method in ("area", "nearest"):
        expected = resize(padded, (224, 224), method=method, device="numpy")
        assert (resize(large, (224, 224), method=method, device="cuda").copy_to_host() == expected).all()


def test_running_out_of_memory():
    with pytest.raises(LimitError, match="GPU is out of memory"):
        frame(Foreign(np.zeros(2_000_000, np.float32)), 1_000_000, 1, device="cuda")
    check(resize, PICTURES, (5, 5))
