import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import preshape

lengths, steps = st.integers(0, 12), st.integers(1, 12)


@given(st.integers(0, 30), lengths, steps, st.booleans())
def test_equals_slicing(device, samples, length, step, pad_end):
    signal = list(range(1, samples + 1))
    starts = range(0, samples if pad_end else samples - length + 1, step)
    expected = [(signal + [-1] * length)[start : start + length] for start in starts]
    result = preshape.frame(np.int16(signal), length, step, pad_end=pad_end, pad_value=-1, device=device)
    assert result.tolist() == expected
    assert (
        result.shape
        == preshape.frame_shape([samples], length, step, pad_end=pad_end)
        == (len(starts), length)
    )


@given(st.integers(1, 20), lengths, steps)
def test_kaldi_mirrors_to_any_depth(device, samples, length, step):
    def mirrored(position):
        while not 0 <= position < samples:
            position = -position - 1 if position < 0 else 2 * samples - 1 - position
        return position

    starts = [k * step + step // 2 - length // 2 for k in range((samples + step // 2) // step)]
    result = preshape.frame(np.arange(samples), length, step, center=True, like="kaldi", device=device)
    assert result.tolist() == [[mirrored(start + j) for j in range(length)] for start in starts]


def test_centring_an_empty_signal(device):
    assert preshape.frame(np.zeros(0), 4, 2, center=True, device=device).tolist() == [[0, 0, 0, 0]]


@pytest.mark.parametrize("host", ["numpy", "cpu"])
def test_unpadded_frames_are_a_read_only_view(host):
    signal = np.arange(12.0).reshape(6, 2)[::-1]
    frames = preshape.frame(signal, 2, 2, axis=0, pad_end=True, device=host)
    assert frames.tolist() == signal.reshape(3, 2, 2).tolist()
    assert np.shares_memory(frames, signal) and not frames.flags.writeable and signal.flags.writeable


def test_a_step_past_any_stride(device):
    assert preshape.frame([1, 2, 3], 2, 10**30, device=device).tolist() == [[1, 2]]


def test_a_window_of_length_one_is_one(device):
    assert preshape.frame([2.0, 3.0], 1, 1, window="hann", device=device).tolist() == [[2], [3]]


@given(st.integers(0, 8), lengths, steps, st.one_of(st.none(), st.integers(0, 60)))
def test_overlap_add_equals_a_plain_loop(count, length, step, total):
    frames = np.random.default_rng(count).random((2, count, length), np.float32)
    expected = np.zeros((2, 200), np.float32)
    for k in range(count):
        expected[:, k * step : k * step + length] += frames[:, k]
    natural = (count - 1) * step + length if count else 0
    result = preshape.overlap_add(frames, step, length=total)
    np.testing.assert_array_equal(result, expected[:, : natural if total is None else total], strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame_step": 0}, "at least 1"),
        ({"frame_length": -1}, "at least 0"),
        ({"frame_length": 10**13, "pad_end": True}, "of memory"),
        ({"frame_length": 10**30}, "no array"),
        ({"axis": 1}, "from -1 to 0"),
        ({"center": True, "pad_end": True}, "cannot be combined"),
        ({"center": True, "like": "torch", "frame_length": 6}, "longer than 3"),
        ({"window": "hann"}, "float signal"),
        ({"window": "blackman"}, "'blackman'"),
        ({"pad_end": True, "pad_value": 0.5}, "int16 can hold"),
        ({"pad_end": True, "pad_value": 40000}, "int16 can hold"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(preshape.PreshapeError, match=message):
        preshape.frame(
            np.int16([1, 2, 3]), **{"frame_length": 2, "frame_step": 1, "device": "numpy", **options}
        )
