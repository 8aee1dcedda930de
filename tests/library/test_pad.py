import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import preshape
from tests.oracle.cases import values

widths = st.one_of(st.just((0, 0)), st.tuples(st.integers(0, 11), st.integers(0, 11)))


@given(
    st.lists(st.tuples(st.integers(1, 5), widths), min_size=1, max_size=4),
    st.sampled_from(["reflect", "symmetric"]),
    st.sampled_from(["uint8", "bool", ">i4", "complex128"]),
)
def test_equals_numpy_at_any_width(device, axes, mode, dtype):
    shape, paddings = zip(*axes, strict=True)
    array = values(shape, shape[::-1], "uint8").astype(dtype).T
    result = preshape.mirror_pad(array, paddings, mode=mode, repeat=True, device=device)
    np.testing.assert_array_equal(result, np.pad(array, paddings, mode), strict=True)
    assert not np.shares_memory(result, array)


def test_scalars_and_empty_arrays(device):
    assert preshape.mirror_pad(7, [], device=device) == 7
    assert preshape.mirror_pad(np.zeros((0, 3)), [(0, 0), (1, 2)], device=device).shape == (0, 6)


@pytest.mark.parametrize(
    ("paddings", "options", "message"),
    [
        ([(0, 0), (3, 0)], {}, "axis 1 is past the limit of 2 .*repeat"),
        ([(0, 3), (0, 0)], {"mode": "symmetric"}, "axis 0 is past the limit of 2 "),
        ([(1, 1)], {}, "1 pairs"),
        ([(-1, 0), (0, 0)], {}, "not -1"),
        ([1, 1], {}, "pair"),
        (1, {}, "list of pairs"),
        ([(0, 0), (0, 0)], {"mode": "edge"}, "'edge'"),
        ([(10**12, 0), (0, 0)], {"repeat": True}, "of memory"),
    ],
)
def test_bad_arguments(paddings, options, message):
    with pytest.raises(preshape.PreshapeError, match=message):
        preshape.mirror_pad(np.zeros((2, 3)), paddings, **options, device="numpy")


@given(
    st.lists(st.tuples(st.integers(0, 5), widths), min_size=1, max_size=3),
    st.sampled_from([("uint8", 255), (">i4", -7), ("complex128", 1j)]),
)
def test_a_constant_equals_numpy(device, axes, fill):
    (shape, paddings), (dtype, value) = zip(*axes, strict=True), fill
    array = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    result = preshape.pad(array, paddings, mode="constant", pad_value=value, device=device)
    np.testing.assert_array_equal(result, np.pad(array, paddings, constant_values=value), strict=True)


@pytest.mark.parametrize("options", [{"mode": "constant", "pad_value": 256}, {"pad_value": 1}])
def test_a_constant_that_cannot_be_used(options):
    with pytest.raises(ValueError, match="pad_value"):
        preshape.pad(np.zeros(3, np.uint8), [(1, 1)], **options, device="numpy")
