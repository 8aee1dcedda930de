from unittest import mock

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import preshape
from preshape.audio import framing as frame_blocks
from preshape.audio.framing import Framer

PLACEMENTS = [(False, False, "tf"), (True, False, "tf")] + [
    (False, True, like) for like in ("librosa", "torch", "kaldi")
]


@st.composite
def framers(draw):
    pad_end, center, like = draw(st.sampled_from(PLACEMENTS))
    length, step = draw(st.integers(1, 24)), draw(st.integers(1, 24))
    return Framer(length, step, pad_end, -7, center, draw(st.sampled_from([None, "hamming"])), like, "numpy")


def whole(framer, signal, axis):
    assume(framer.like != "torch" or framer.length // 2 < signal.shape[axis])
    options = {name: value for name, value in vars(framer).items() if name != "keeps_end"}
    return preshape.frame(signal, options.pop("length"), options.pop("step"), axis=axis, **options)


@settings(max_examples=1000)
@given(framers(), st.lists(st.integers(0, 20), min_size=1, max_size=6), st.integers(1, 200))
def test_any_blocks_and_batches_give_the_frames_of_one_call(framer, sizes, batch):
    signal = np.arange(1, 2 * sum(sizes) + 1, dtype=np.float32).reshape(2, -1)
    expected = whole(framer, signal, 1)
    blocks = iter(np.split(signal, np.cumsum(sizes)[:-1], 1))
    with mock.patch.object(frame_blocks, "BATCH_VALUES", batch):
        batches = list(framer.frame_stream(blocks, sum(sizes), 1))
    assert np.array_equal(np.concatenate([expected[:, :0], *batches], 1), expected)
    assert next(blocks, None) is None


@settings(max_examples=300)
@given(framers(), st.lists(st.integers(0, 12), min_size=1, max_size=3), st.integers(1, 2000), st.data())
def test_an_array_in_pieces_gives_the_frames_of_one_call(framer, shape, batch, data):
    array = np.asfortranarray(np.random.default_rng(0).random(shape))
    axis = data.draw(st.integers(0, len(shape) - 1))
    expected = whole(framer, array, axis)
    assume(expected.size)
    with mock.patch.object(frame_blocks, "BATCH_VALUES", batch):
        pieces = [piece.ravel() for piece in framer.frame_array(array, axis, np.asarray)]
    assert np.array_equal(np.concatenate(pieces), expected.ravel())
