import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image

import preshape
from tests.io.audio_files import noise

PIXELS = np.random.default_rng(0).integers(0, 200, (4, 5, 3), np.uint8)


def test_the_result_has_the_keys_of_the_command(cli, tmp_path):
    Image.fromarray(PIXELS).save("a.png")
    Image.fromarray(PIXELS + np.eye(4, 5, dtype=np.uint8)[..., None] * 3).save("b.png")
    (record,) = cli("compare", "a.png", "b.png", "--atol", 2, "--json").records
    result = preshape.compare("a.png", "b.png", atol=2)
    assert {key: getattr(result, key) for key in record} == record
    assert (bool(result), result.differing, result.total, result.max_error) == (False, 12, 60, 3)
    assert preshape.compare(tmp_path / "a.png", PIXELS)
    assert preshape.compare(PIXELS.tolist(), "b.png", atol=3)


def test_tolerances_and_values_without_a_size():
    assert preshape.compare([90, np.nan], [100, np.nan], rtol=0.1)
    assert not preshape.compare([100], [90], rtol=0.1)
    result = preshape.compare(np.nan, 1, atol=1e9)
    assert (result.equal, result.differing, result.max_error, result.a) == (False, 1, None, None)


def test_a_batch_axis_is_a_difference_that_is_named():
    result = preshape.compare(PIXELS[None], PIXELS)
    assert (result.equal, result.differing) == (False, None)
    assert result.reason == "shape (1, 4, 5, 3) against (4, 5, 3); only the batch axis differs"
    assert "without the batch axis, 60 of 60 values" in preshape.compare(PIXELS, PIXELS[None] + 1).reason


@pytest.mark.parametrize("length", [2, 50])
def test_audio_equals_its_array_with_time_on_either_axis(tmp_path, length):
    soundfile.write(path := tmp_path / "a.wav", samples := noise(length, 2), 8000)
    for array in (samples, samples.T, samples.T / 32768):
        assert preshape.compare(path, array)
    assert preshape.compare(path, samples.T + np.int16(1)).max_error == 1


def test_every_plane_of_a_volume_counts(tmp_path):
    volume = np.zeros((6, 5, 7), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", volume, truncate=True)
    volume[5, 0, 0] = 1
    tifffile.imwrite(tmp_path / "b.tif", volume, truncate=True)
    assert preshape.compare(tmp_path / "a.tif", tmp_path / "b.tif").differing == 1


def test_text_that_only_begins_like_json_is_compared_as_bytes(tmp_path):
    for name, text in (("a.log", "[1] started"), ("b.log", "[1] stopped")):
        (tmp_path / name).write_text(text)
    assert preshape.compare(tmp_path / "a.log", tmp_path / "a.log")
    assert preshape.compare(tmp_path / "a.log", tmp_path / "b.log").reason == "their bytes are not the same"


def test_what_cannot_be_compared(tmp_path):
    (tmp_path / "a.png").write_bytes(b"")
    assert preshape.compare(tmp_path / "a.png", PIXELS).reason == "is empty"
    with pytest.raises(FileNotFoundError):
        preshape.compare(tmp_path / "b.png", PIXELS)
    for a, options in ((tmp_path, {}), ([[1], []], {}), (None, {}), (1, {"atol": -1}), (1, {"rtol": np.nan})):
        with pytest.raises(preshape.PreshapeError):
            preshape.compare(a, 1, **options)


def test_palette_images_compare_as_their_files_do(tmp_path):
    first, second = (Image.fromarray(np.eye(3, dtype=np.uint8)).convert("P") for _ in range(2))
    second.putpalette([0, 0, 0, 9, 9, 9])
    first.save(tmp_path / "a.png")
    second.save(tmp_path / "b.png")
    result, of_files = (
        preshape.compare(first, second),
        preshape.compare(tmp_path / "a.png", tmp_path / "b.png"),
    )
    assert (result.equal, result.differing, result.max_error) == (False, of_files.differing, 8)
    assert preshape.compare(second, tmp_path / "b.png")
    assert preshape.compare(second, np.eye(3, dtype=np.uint8))
    assert preshape.compare(second, second.convert("RGB"))
