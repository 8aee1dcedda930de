"""The cpu device's special kernels, on tables made up here, beside the numpy device's plain arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import preshape
from preshape.backends import load_backend
from preshape.backends.cpu import target
from preshape.plans.composition import Canvas, Placement
from preshape.plans.tables import X_AXIS, Y_AXIS, Pass, Resampling, make_taps

CPU, NUMPY = load_backend("cpu"), load_backend("numpy")
seeds = st.integers(0, 2**32)


def random_pass(random, axis, n, bits):
    """Windows of any length, some past the edges, whose weights make some sums overflow a byte."""
    m, taps = random.integers(1, 70), random.integers(1, 30)
    first = np.sort(random.integers(-2, n, m))
    count = np.maximum.accumulate(first + random.integers(1, taps + 1, m)) - first
    weights = random.uniform(-0.6, 1.5, (m, count.max())) / count[:, None].clip(2)
    weights = (weights * 2**bits).astype(np.int32)
    taps = make_taps(n, first[:, None] + np.arange(count.max()), weights, count)
    return Pass(axis, "fixed", taps, np.dtype(np.uint8), bias=1 << bits - 1, shift=bits)


def picking(axis, indices):
    taps = make_taps(indices[-1] + 1, indices[:, None], np.ones((len(indices), 1), np.int32), 1)
    return Pass(axis, "fixed", taps, np.dtype(np.uint8))


def check_fixed_point(seed, channels, bits, y_first):
    random = np.random.default_rng(seed)
    shape = (
        random.integers(1, 3),
        random.integers(1, 90),
        random.integers(70, 600 if seed % 2 else 99),
        channels,
    )
    images = random.integers(0, 256, shape, np.uint8)
    passes = random_pass(random, X_AXIS, shape[2], bits), random_pass(random, Y_AXIS, shape[1], bits)
    plan = Resampling(*passes[:: -1 if y_first else 1])
    np.testing.assert_array_equal(CPU.resample(images, plan), NUMPY.resample(images, plan), strict=True)


@pytest.mark.parametrize(
    ("channels", "bits", "y_first"),
    [(3, 22, False), (3, 22, True), (3, 13, False), (1, 22, False), (4, 22, False)],
)
@given(seeds)
def test_fixed_point_filters(channels, bits, y_first, seed):
    check_fixed_point(seed, channels, bits, y_first)


PORTABLE = """
from preshape.backends.cpu.kernels import words
words.X86 = None
"""
# Its instructions work within blocks, so two of AVX2's give the same values.
AVX512_ON_AVX2 = """
import importlib, sys
from preshape.backends.cpu import target
target.X86 = "avx512"
for name in ("sizes", "fixed_point", "resample"):
    importlib.reload(sys.modules[f"preshape.backends.cpu.{name}"])
from preshape.backends.cpu.kernels import x86
from preshape.backends.cpu.kernels.vector import shuffled
def in_halves(builder, name, bits, *operands, whole=x86.instruction):
    half = operands[0].type.count // 2
    low, high = (
        whole(builder, name, bits, *(shuffled(builder, x, x, range(at, at + half)) for x in operands))
        for at in (0, half)
    )
    return shuffled(builder, low, high, range(2 * low.type.count))
x86.instruction = in_halves
"""


@pytest.mark.skipif(target.X86 not in ("avx2", "avx512"), reason="the others' code is run on AVX2")
@pytest.mark.parametrize(
    ("set_up", "features", "register"),
    [(PORTABLE, "+sse2", 16), (AVX512_ON_AVX2, "+avx2", 64)],
    ids=["portable", "avx512"],
)
def test_the_code_of_other_processors(tmp_path, set_up, features, register):
    code = f"""{set_up}
from preshape.backends.cpu import sizes
from tests.library.test_cpu_filters import check_fixed_point, check_halving
for seed in range(60):
    check_fixed_point(seed, 3, 22, False)
    check_halving("uint8", 3, "tf", seed)
print(sizes.REGISTER)
"""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings)) == register


@pytest.mark.parametrize(
    "options",
    [{}, {"dtype": "float32"}, {"method": "bilinear"}, {"method": "bilinear", "like": "opencv"}],
    ids=str,
)
@given(seeds, st.sampled_from([1, 3]))
def test_two_taps_along_x(options, seed, channels):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 40), random.integers(1, 70)
    size = (
        random.integers(1, 90),
        max(round(shape[1] * random.uniform(0.2 if "method" in options else 1, 3)), 1),
    )
    images = random.integers(0, 256, (2, *shape, channels), np.uint8)
    crop = [random.integers(1, side + 1) for side in size] if seed % 2 else None
    result, expected = (
        preshape.resize(images, size, **options, crop=crop, device=each) for each in ("cpu", "numpy")
    )
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_compose(dtype, seed, channels_first, plain, bordered):
    random = np.random.default_rng(seed)
    pictures = []
    for _ in range(random.integers(1, 3)):
        pixels = random.integers(0, 256, (*random.integers(4, 50, 2), 3), np.uint8)[::-1]
        sides = (X_AXIS, pixels.shape[1]), (Y_AXIS, pixels.shape[0])
        plan = [
            Resampling(*(random_pass(random, axis, n, 22) for axis, n in sides)),
            Resampling(*(picking(axis, np.sort(random.integers(0, n, 19))) for axis, n in sides)),
            Resampling(*(picking(axis, np.arange(random.integers(2), n)) for axis, n in sides)),
        ][random.integers(3)]
        pictures.append((pixels, Placement(plan, *(random.integers(0, 5, 2) * bordered).tolist())))
    ends = [(each.top + each.resampling.y.size, each.left + each.resampling.x.size) for _, each in pictures]
    size = tuple((np.max(ends, 0) + random.integers(0, 5, 2) * bordered).tolist())
    order = (0, 1, 2) if plain else tuple(random.integers(0, 3, random.integers(1, 5)).tolist())
    table = np.tile(np.arange(256), (3, 1)) if plain else random.uniform(0, 255, (len(order), 256))
    fill = random.uniform(0, 255, len(order))
    canvas = Canvas(size, order, table.astype(dtype), fill.astype(dtype), channels_first)

    result = CPU.compose(iter(pictures), len(pictures), canvas)
    np.testing.assert_array_equal(result, NUMPY.compose(pictures, len(pictures), canvas), strict=True)
    assert result.flags.c_contiguous
    assert not any(np.shares_memory(result, pixels) for pixels, _ in pictures)


@pytest.mark.parametrize(
    ("dtype", "channels", "like"),
    [("uint8", 3, "tf"), ("uint8", 3, "opencv"), ("uint8", 1, "tf"), ("uint16", 3, "tf")],
)
@given(seeds)
def test_halving(dtype, channels, like, seed):
    check_halving(dtype, channels, like, seed)


def check_halving(dtype, channels, like, seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 6), random.integers(1, 200)
    images = random.integers(0, np.iinfo(dtype).max, (2, 2 * size[0], 2 * size[1], channels), dtype, True)
    options = {"like": like, "crop": [random.integers(1, side + 1) for side in size] if seed % 2 else None}
    expected = preshape.resize(images, size, **options, device="numpy")
    np.testing.assert_array_equal(preshape.resize(images, size, **options), expected, strict=True)
