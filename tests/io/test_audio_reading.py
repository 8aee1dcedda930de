import numpy as np
import pytest
import soundfile

from preshape.errors import FileError
from preshape.io.audio import ffmpeg_decoder
from preshape.io.audio.containers import container_of_content
from preshape.io.audio.reading import read_audio
from preshape.io.audio.samples import convert_samples
from tests.io.audio_files import (
    ffmpeg_bytes,
    libsndfile_bytes,
    noise,
    tone,
    variable_mp3,
    with_flac_length,
    with_wav_length,
)

SAMPLES = noise(40_001, 2)
WAV = libsndfile_bytes(SAMPLES, "WAV")
FLAC = libsndfile_bytes(SAMPLES, "FLAC")
ID3V1 = b"TAG" + b"A title".ljust(125)
ID3V2 = b"ID3\x03\0\0\0\0\x01\0" + bytes(128)
MAKERS = {
    **{
        name: lambda name=name: libsndfile_bytes(SAMPLES, name)
        for name in ("WAV", "RF64", "AIFF", "AU", "NIST", "FLAC", "OGG")
    },
    "FLAC of unknown length": lambda: with_flac_length(FLAC, 0),
    "Opus": lambda: libsndfile_bytes(noise(90_000), "OGG", "OPUS"),
    "FLAC in Ogg": lambda: ffmpeg_bytes(SAMPLES, "ogg", "flac"),
    "MP3": lambda: variable_mp3(SAMPLES),
    "M4A": lambda: ffmpeg_bytes(SAMPLES, "ipod", "aac"),
}


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, name="sound"):
        (tmp_path / name).write_bytes(data)
        warnings = []
        return read_audio(str(tmp_path / name), warnings.append)[0], warnings

    return read_bytes


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [("WAV", each, "FILE") for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")]
    + [(each, "PCM_24", "FILE") for each in ("WAVEX", "RF64", "AIFF", "AU", "NIST", "FLAC")]
    + [
        ("WAV", "PCM_16", "BIG"),
        ("WAV", "MS_ADPCM", "FILE"),
        ("OGG", "VORBIS", "FILE"),
        ("OGG", "OPUS", "FILE"),
    ],
)
def test_values_are_those_of_soundfile(read, tmp_path, container, subtype, endian):
    samples, warnings = read(libsndfile_bytes(tone(70_001, 2), container, subtype, endian=endian))
    expected, _ = soundfile.read(tmp_path / "sound")
    assert np.array_equal(convert_samples(samples, "float64", pytest.fail), expected)
    assert not warnings


@pytest.mark.parametrize(
    "data",
    [
        *(with_wav_length(WAV, length) for length in (0, 0xFFFFFFFF, 0x7FFFF000, 0x80000000)),
        with_flac_length(FLAC, 0),
        WAV + b"LIST\4\0\0\0INFO",
        WAV + b"cue \4\0\0\0\0\0\0\0",
        WAV + bytes(500),
        WAV + ID3V1,
        ID3V2 + WAV,
        FLAC + ID3V1,
        with_flac_length(FLAC, 0) + ID3V1,
        ID3V2 + FLAC,
        ffmpeg_bytes(SAMPLES, "ipod", "alac"),
        ffmpeg_bytes(SAMPLES, "ogg", "flac"),
    ],
    ids=range(15),
)
def test_unknown_lengths_and_tags_read_like_a_clean_file(read, data):
    samples, warnings = read(data)
    assert np.array_equal(samples, SAMPLES)
    assert not warnings


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_a_zero_length_in_other_depths(read, subtype, endian):
    data = libsndfile_bytes(tone(1000, 3), "WAV", subtype, endian=endian)
    assert np.array_equal(read(with_wav_length(data, 0))[0], read(data)[0])


def test_an_empty_wav_does_not_take_its_tags_for_samples(read):
    assert read(libsndfile_bytes(SAMPLES[:0], "WAV") + b"LIST\4\0\0\0INFO")[0].shape == (0, 2)


@pytest.mark.parametrize(
    "data",
    [with_wav_length(WAV, 4000), with_flac_length(FLAC, 1000), with_flac_length(FLAC, 40_000)],
    ids=range(3),
)
def test_a_length_that_is_too_short_loses_nothing(read, data):
    samples, warnings = read(data)
    assert np.array_equal(samples, SAMPLES)
    assert "too short a length" in warnings[0]


def test_variable_mp3_without_a_summary_gives_every_sample(read, tmp_path):
    signal = np.concatenate([noise(8000) / 32768, tone(80_000)]).astype(np.float32)
    samples, warnings = read(variable_mp3(signal, xing=False))
    assert len(soundfile.read(tmp_path / "sound")[0]) < len(signal), "libsndfile no longer guesses short"
    delay = 1105  # which only the summary tells a decoder to skip
    assert np.array_equal(samples[delay : delay + len(signal)], read(variable_mp3(signal))[0])
    assert not warnings


@pytest.mark.parametrize("block", [1, 5000, 1 << 17])
def test_mp3_is_the_same_at_any_block_size_and_quiet(read, tmp_path, monkeypatch, capfd, block):
    data = variable_mp3(SAMPLES)
    whole, _ = read(data)
    monkeypatch.setattr(ffmpeg_decoder, "BLOCK_VALUES", block)
    assert np.array_equal(read(data)[0], whole)
    assert capfd.readouterr().err == ""
    assert np.allclose(whole, soundfile.read(tmp_path / "sound")[0], atol=1e-5)


@pytest.mark.parametrize("length", [44_117, 45_056, 50_001])
@pytest.mark.parametrize(("muxer", "codec"), [("ipod", "aac"), ("mp3", "mp3")])
def test_an_encoders_filler_is_cut_to_the_sample(read, muxer, codec, length):
    signal = tone(length, 2)
    samples, _ = read(ffmpeg_bytes(signal, muxer, codec, 44_100))
    assert samples.shape == signal.shape
    assert np.allclose(samples, signal, atol=0.05)


@pytest.mark.parametrize(
    "dress",
    [
        lambda data: data + ID3V1,
        lambda data: data + b"APETAGEX" + bytes(range(100)) * 9,
        lambda data: ID3V2 + data,
        lambda data: bytes(700) + data[data.index(b"\xff\xf3") :],
    ],
)
def test_tags_and_padding_around_an_mp3_change_nothing(read, dress):
    data = variable_mp3(SAMPLES, xing=False)
    samples, warnings = read(dress(data), "sound.mp3")
    assert np.array_equal(samples, read(data)[0])
    assert not warnings


@pytest.mark.parametrize("kind", ["OGG", "Opus"])
def test_every_link_of_a_chained_ogg_is_read(read, kind):
    first, second = MAKERS[kind](), MAKERS[kind]()
    assert np.array_equal(read(first + second)[0], np.concatenate([read(first)[0], read(second)[0]]))


def test_joined_mp3s_are_read_to_the_end(read):
    data = variable_mp3(SAMPLES, xing=False)
    assert len(read(data + ID3V1 + data)[0]) == 2 * len(read(data)[0])


def test_joins_that_cannot_be_one_signal_are_refused(read):
    with pytest.raises(FileError, match="changes its sample rate"):
        read(MAKERS["OGG"]() + libsndfile_bytes(SAMPLES, "OGG", rate=8000))
    with pytest.raises(FileError, match="changes its sample rate"):
        read(MAKERS["MP3"]() + ffmpeg_bytes(SAMPLES, "mp3", "mp3", 44_100))
    with pytest.raises(FileError, match="several WAV files"):
        read(WAV + WAV)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_cut_file_is_refused(read, kind):
    data = MAKERS[kind]()
    with pytest.raises(FileError, match="cut short"):
        read(data[: len(data) // 2 + 1])
    for size in (13, 30, 41):
        with pytest.raises(FileError):
            read(data[:size])


@pytest.mark.parametrize(
    "kind", ["FLAC", "FLAC of unknown length", "OGG", "Opus", "FLAC in Ogg", "MP3", "M4A"]
)
def test_a_hole_is_refused(read, kind):
    data = MAKERS[kind]()
    middle = len(data) // 2
    with pytest.raises(FileError, match="damaged"):
        read(data[:middle] + bytes(2000) + data[middle + 2000 :])


def test_a_missing_ogg_page_is_refused(read):
    pages = MAKERS["Opus"]().split(b"OggS")
    with pytest.raises(FileError, match="audio is missing"):
        read(b"OggS".join(pages[:4] + pages[5:]))


def test_an_end_that_may_be_cut_gets_a_warning(read):
    ogg = MAKERS["Opus"]()
    for data in (ogg[: ogg.rindex(b"OggS")], variable_mp3(SAMPLES, xing=False)[:-10]):
        samples, warnings = read(data)
        assert len(samples) > 30_000
        assert "may be cut short" in warnings[0]


def test_the_rest_of_a_last_mp3_frame_is_not_invented(read):
    data = variable_mp3(SAMPLES, xing=False)
    assert np.array_equal(read(data[:-10])[0], read(data)[0][:-576])


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b"", "a.wav", "is empty"),
        (b"<html>Not found</html>", "a.wav", "is not WAV"),
        (b"<html>Not found</html>", "a.mp3", "cannot be read as MP3"),
    ],
)
def test_what_is_not_audio(read, data, name, message):
    with pytest.raises(FileError, match=message):
        read(data, name)


@pytest.mark.parametrize(
    "data", ["[1]".encode("utf-16"), b"\0\0\0\x1cftypavif", b"RIFF\0\0\0\0WEBP", b"\xff\xd8\xff"]
)
def test_lookalikes_are_not_audio(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert not container_of_content((tmp_path / "file").read_bytes())
