"""A recipe gives the right result, or refuses and says what settles it."""

import numpy as np
import pytest
import soundfile
from PIL import Image

import preshape
from preshape import Layout, Normalize, Read, ReadAudio, Recipe, Resize
from tests.io.picture_makers import encoded, noise, png

pytestmark = pytest.mark.filterwarnings("error")
CLASSES = np.uint8([[0, 7], [26, 7]]).repeat(25, 0).repeat(25, 1)


def run(steps, source):
    return Recipe(steps)(source, device="numpy")


@pytest.mark.parametrize(
    "source", [CLASSES, Image.fromarray(CLASSES), encoded(Image.fromarray(CLASSES), "PNG")], ids=type
)
def test_a_mask_needs_a_method(source):
    for call in lambda: run([Resize(7)], source), lambda: Recipe([Resize(7)]).batch([source], device="numpy"):
        with pytest.raises(ValueError, match=r'method="nearest".*method="area"'):
            call()
    assert np.unique(run([Resize(7, method="nearest")], source)).tolist() == [0, 7, 26]
    assert len(np.unique(run([Resize(7, method="area")], source))) > 3
    assert np.array_equal(run([Resize(50)], source), CLASSES)


def test_bool_is_resized_by_nearest():
    mask = noise(9, 12) > 127
    assert np.array_equal(run([Resize((3, 4))], mask), mask[1::3, 1::3])


def test_an_array_that_may_have_its_channels_first_needs_a_layout(tmp_path):
    planes = noise(3, 24, 32)
    with pytest.raises(ValueError, match='layout="chw"'):
        run([Resize(8)], planes)
    assert np.array_equal(run([Read(layout="chw"), Resize(8)], planes), run([Resize(8)], np.dstack(planes)))
    assert run([Read(layout="hwc"), Resize(8)], planes).shape == (8, 8, 32)
    np.save(tmp_path / "a.npy", planes)
    assert np.array_equal(preshape.load(tmp_path / "a.npy"), planes)


@pytest.mark.parametrize("model", ["imagenet", "clip", "yolo:32"])
@pytest.mark.parametrize("channels", [1, 3])
def test_12_bits_stored_as_16_are_refused_by_a_model(model, channels):
    data = png(noise(8, 8, channels, dtype=np.uint16) >> 4 | 256, 16, channels - 1)
    with pytest.raises(ValueError, match="8 bits first"):
        Recipe.from_model(model)(data, device="numpy")


def test_values_that_float16_cannot_hold_are_refused():
    halves = Layout("chw", dtype="float16")
    for steps, source in ([halves], np.uint16([[65_535]])), ([Normalize(0, 1e-6), halves], noise(2, 2)):
        with pytest.raises(ValueError, match='dtype="float32"'):
            run(steps, source)
    assert run([halves], np.float32([[65_504, np.inf]])).tolist() == [[[65_504, np.inf]]]


def test_damage_is_read_only_if_it_is_accepted(tmp_path):
    jpeg = encoded(Image.fromarray(noise(64, 64, 3)), "JPEG")
    jpeg = jpeg[:1024] + bytes(512) + jpeg[1536:]
    soundfile.write(tmp_path / "a.flac", np.full(100, 0.5), 8000)
    flac = bytearray((tmp_path / "a.flac").read_bytes())
    flac[30] ^= 1
    for call in (
        lambda accept: run([Read(accept_damaged=accept)], jpeg),
        lambda accept: preshape.load(jpeg, accept_damaged=accept),
        lambda accept: run([ReadAudio(8000, accept_damaged=accept)], bytes(flac)),
    ):
        with pytest.raises(ValueError, match="accept_damaged"):
            call(False)
        with pytest.warns(preshape.PreshapeWarning, match="wrong"):
            assert len(call(True)) in (64, 100)
