"""Our filters and streams, read back by zlib and by Pillow."""

import io
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from preshape.io.picture.png import compression

PHOTO = Image.open(Path(__file__).parents[2] / "samples/astronaut.jpg")


@pytest.mark.parametrize("kind", compression._PREDICTORS)
@given(st.integers(0, 2**32), st.sampled_from(["L", "LA", "RGB", "RGBA"]))
def test_pillow_undoes_each_filter(kind, seed, mode):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 20, 2).tolist()
    # Few levels, so that Paeth meets its ties, and far apart, so that sums overflow.
    pixels = random.choice(np.uint8([0, 1, 2, 128, 254, 255]), (height, width, len(mode)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compression, "_PREDICTORS", {kind: compression._PREDICTORS[kind]})
        patch.setattr(compression, "_STRIP_BYTES", 100)
        patch.setattr(compression, "_MOST_BYTES_FOR_LIBPNG", 0)
        stream = compression.compress(pixels)
    assert zlib.decompress(stream)[0] == kind
    assert Image.frombytes(mode, (width, height), stream, "zip", mode).tobytes() == pixels.tobytes()


@given(st.integers(0, 2**32), st.sampled_from(["L", "LA", "RGB", "RGBA", "<u2", ">u2"]))
def test_pillow_reads_a_small_picture_of_noise(seed, mode):
    random = np.random.default_rng(seed)
    height, width = random.choice([1, 2, 3, 17, 64], 2).tolist()
    dtype, channels, modes = (mode, 1, ("I;16", "I;16B")) if "u" in mode else ("u1", len(mode), (mode, mode))
    pixels = (
        random.integers(0, 1 << 16, (height, width, channels))
        .astype(dtype)
        .squeeze(2 if channels == 1 else ())
    )
    found = Image.frombytes(modes[0], (width, height), compression.compress(pixels), "zip", modes[1])
    assert np.array_equal(found, pixels)


@pytest.mark.parametrize("side", [32, 64, 100, 140, 224, 512])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_photograph_is_little_larger_than_pillows(mode, side):
    (photo := PHOTO.resize((side, side)).convert(mode)).save(pillows := io.BytesIO(), "PNG")
    assert len(compression.compress(np.asarray(photo))) + 57 < 1.08 * pillows.tell()  # with the chunks


def test_small_text_is_little_larger_than_pillows():
    ImageDraw.Draw(text := Image.new("RGB", (120, 32), "white")).text((2, 2), "hello lemon\nmellow", "navy")
    text.save(pillows := io.BytesIO(), "PNG")
    assert len(compression.compress(np.asarray(text))) + 57 < 1.08 * pillows.tell()


def test_only_a_sound_stream_of_the_right_size_is_inflated_ahead():
    stream = zlib.compress(rows := bytes(1000))
    assert rows in compression.as_stored(stream, 1000)
    assert zlib.decompress(compression.as_stored(stream, 1008)) == rows
    for unsound, room in ((stream[:-1] + b"?", 1000), (stream[:-6], 1000), (stream, 999), (b"", 10)):
        assert compression.as_stored(unsound, room) == unsound
