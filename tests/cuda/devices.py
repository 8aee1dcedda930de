"""Arrays as another library would hold them on the GPU, and the comparison with the numpy device."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from preshape.frameworks.rules import RULES
from preshape.plans.composition import Canvas, Placement
from preshape.plans.tables import Axis, Request


class Foreign:
    """A copy of `array` on the GPU with the same strides and alignment."""

    def __init__(self, array, **interface):
        from preshape.backends.cuda.memory import uploaded
        from preshape.backends.cuda.target import find_gpu

        low, high = byte_bounds(array)
        offset = array.ctypes.data - low + low % 16
        content = np.zeros(high - low + 32, np.uint8)
        np.ndarray(array.shape, array.dtype, content, offset, array.strides)[...] = array
        with find_gpu().active():
            self.memory = uploaded(find_gpu(), content)
            find_gpu().finish(1)
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.memory.start + offset, True),
            "strides": None if array.flags.c_contiguous else array.strides,
            **interface,
        }


class Lender:
    """As `Foreign`, for a library that has only DLPack. `on_request` is told the stream that was named."""

    def __init__(self, array, on_request=lambda stream: None):
        from preshape.backends.cuda import adopt

        self.array, self._on_request = adopt(Foreign(array)), on_request

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        self._on_request(stream)
        return self.array.__dlpack__(stream=stream)


def noise(shape, dtype):
    random, dtype = np.random.default_rng(sum(shape)), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), endpoint=True).astype(
            dtype
        )
    values = random.normal(0, 100, shape)
    return values > 0 if dtype.kind == "b" else (values * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)


def crowd(count, dtype=np.float32):
    """Boxes that overlap often, some flipped or empty, with many equal scores."""
    random = np.random.default_rng(count)
    corner = random.uniform(0, count**0.5, (count, 2))
    boxes = np.hstack([corner, corner + random.uniform(-0.5, 4, (count, 2))])
    boxes[::17, 2] = boxes[::17, 0]
    return boxes.astype(dtype), (random.integers(-count // 4, count, count) / count).astype(dtype)


def placed(pixels, size, like="pillow", method="bicubic", top=0, left=0):
    rule = next(each for each in RULES if (each.like, each.method) == (like, method))
    axes = [Axis(n, m, 0, m) for n, m in zip(pixels.shape, size, strict=False)]
    request = Request(*axes, pixels.shape[2], pixels.dtype, rule.coords)
    return pixels, Placement(rule.plan(request), top, left)


def canvas_of(size, order=(0, 1, 2), dtype=np.float32, channels_first=True):
    return Canvas(size, order, noise((len(order), 256), dtype), noise((len(order),), dtype), channels_first)


def assert_same(found, expected):
    """The same bits, except inside a NaN."""
    assert type(found) is np.ndarray
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected, strict=True)
    if expected.dtype.kind == "f":
        assert ((np.signbit(found) == np.signbit(expected)) | np.isnan(expected)).all()


def check(operation, *arguments, resident=False, **options):
    """`operation` gives on cuda what it gives on numpy, and on the side where its arrays were."""
    expected = operation(*arguments, **options, device="numpy")

    def placed(value):
        return Foreign(value) if resident and isinstance(value, np.ndarray) else value

    moved = {name: placed(value) for name, value in options.items()}
    found = operation(*map(placed, arguments), **moved, device="cuda")
    if resident:
        interface = found.__cuda_array_interface__
        assert (interface["shape"], interface["strides"]) == (expected.shape, None)
        found = found.copy_to_host()
    assert_same(found, expected)
    return found
