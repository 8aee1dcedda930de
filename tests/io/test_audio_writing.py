from pathlib import Path

import numpy as np
import pytest
import soundfile

from preshape.errors import FileError
from preshape.io.audio import writing
from preshape.io.audio.reading import read_audio
from preshape.io.audio.samples import convert_samples
from preshape.io.audio.stream import AudioFormat
from preshape.io.audio.writing import write_audio
from tests.io.audio_files import noise, tone


@pytest.fixture
def write(tmp_path):
    def write_file(name, samples, encoding, rate=16000, tags=None):
        warnings, path = [], str(tmp_path / name)
        write_audio(path, samples, AudioFormat("WAV", encoding, rate, tags or {}), warnings.append)
        return path, warnings

    return write_file


@pytest.mark.parametrize(
    ("values", "source", "target", "expected"),
    [
        ([0.5, -0.25, 1.0, -1.0], "float32", "int16", [16384, -8192, 32767, -32768]),
        ([0.5, 1.0, -1.0], "float32", "int32", [1 << 30, (1 << 31) - 1, -(1 << 31)]),
        ([0.5 / 32768, 1.5 / 32768], "float64", "int16", [0, 2]),
        ([-32768, 16384], "int16", "float32", [-1.0, 0.5]),
        ([-32768, 1], "int16", "int32", [-(1 << 31), 65536]),
        ([(1 << 31) - 1, 98304], "int32", "int16", [32767, 2]),
    ],
)
def test_each_type_has_its_own_full_scale(values, source, target, expected):
    converted = convert_samples(np.array(values, source), target, pytest.fail)
    assert (converted.dtype, converted.tolist()) == (target, expected)


def test_clipping_is_told_and_nan_refused():
    warnings = []
    assert convert_samples(np.array([1.5, -1.1]), "int16", warnings.append).tolist() == [32767, -32768]
    assert "clipped" in warnings[0]
    with pytest.raises(FileError, match="300 times full scale"):
        convert_samples(np.array([300.0]), "int16", pytest.fail)
    with pytest.raises(FileError, match="NaN"):
        convert_samples(np.array([np.nan]), "int16", pytest.fail)


@pytest.mark.parametrize("extension", ["wav", "rf64", "aiff", "au", "sph", "flac", "m4a"])
@pytest.mark.parametrize("channels", [1, 3, 6])
def test_lossless_formats_keep_every_bit(write, extension, channels):
    samples = noise(5001, channels).astype(np.int32) * 256 * 255
    path, warnings = write(f"a.{extension}", samples, "PCM_24")
    assert np.array_equal(read_audio(path, pytest.fail)[0], samples)
    assert not warnings


@pytest.mark.parametrize(
    ("extension", "encoding"), [("mp3", "MP3"), ("m4a", "AAC"), ("ogg", "VORBIS"), ("opus", "OPUS")]
)
def test_lossy_formats_keep_length_rate_and_tags_and_warn(write, extension, encoding):
    samples, tags = tone(24_007, 2), {"title": "Größe", "tracknumber": "3"}
    path, warnings = write(f"a.{extension}", samples, encoding, 24_000, tags)
    result, found = read_audio(path, pytest.fail)
    assert (result.shape, found.encoding, found.rate, found.tags) == (samples.shape, encoding, 24_000, tags)
    assert np.allclose(result, samples, atol=0.05)
    assert "lossy" in warnings[0]


def test_depth_that_the_format_lacks_is_told_only_if_lost(write):
    assert write("a.flac", np.array([[0.5], [-0.25]], np.float32), "FLOAT")[1] == []
    path, warnings = write("a.flac", np.array([[0.1]], np.float32), "FLOAT")
    assert "rounded to 24-bit" in warnings[0]
    assert soundfile.read(path)[0].tolist() == [round(0.1 * 2**23) / 2**23]


def test_a_wav_too_large_for_its_header_becomes_rf64(write, monkeypatch):
    monkeypatch.setattr(writing, "_LARGEST_CHUNK", 100)
    assert soundfile.info(write("a.wav", noise(51), "PCM_16")[0]).format == "RF64"


@pytest.mark.parametrize(
    ("name", "shape", "rate"),
    [
        ("a.opus", (9, 1), 44_100),
        ("a.mp3", (9, 3), 44_100),
        ("a.mp3", (9, 1), 96_000),
        ("a.flac", (9, 9), 8000),
        ("a.flac", (0, 1), 8000),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_leaves_nothing(write, tmp_path, name, shape, rate):
    with pytest.raises(FileError, match='format="wav"'):
        write(name, noise(*shape), "PCM_16", rate)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", ["wav", "flac", "ogg", "opus", "mp3", "m4a"])
def test_a_full_disk_is_an_error_even_at_the_last_byte(write, tmp_path, capfd, extension):
    resource = pytest.importorskip("resource")
    samples = (noise(30_000) / 32768).astype(np.float32)
    path = Path(write(f"a.{extension}", samples, "FLOAT")[0])
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    for room in (size // 2, size - 1):
        with pytest.raises(OSError, match="too large"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                write(path.name, samples, "FLOAT")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_wild_values_never_reach_a_lossy_encoder(write, value):
    with pytest.raises(FileError, match="cannot store"):
        write("a.mp3", np.full((5000, 1), value, np.float32), "FLOAT")


@pytest.mark.parametrize(
    ("encoding", "dtype", "subtype"), [("MP2", "float32", "FLOAT"), ("IMA_ADPCM", "int16", "PCM_16")]
)
def test_decoded_lossy_audio_is_stored_exactly(write, encoding, dtype, subtype):
    samples = convert_samples(tone(100), dtype, pytest.fail)
    path, _ = write("a.wav", samples, encoding)
    assert soundfile.info(path).subtype == subtype
    assert np.array_equal(soundfile.read(path, dtype=dtype, always_2d=True)[0], samples)


def test_a_tag_that_is_not_utf8_stops_nothing(write):
    path, _ = write("a.m4a", noise(5000), "ALAC_16", 16_000, {"title": "cafeXX"})
    with open(path, "r+b") as file:
        file.seek(file.read().index(b"eXX"))
        file.write(b"\xe9")
    assert read_audio(path, pytest.fail)[1].tags == {"title": "caf\ufffdXX"}
