"""Sound in video and other containers, and damage that their decoders pass over."""

import io
import os
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from preshape.errors import FileError
from preshape.io.audio.reading import read_audio
from tests.io.audio_files import ffmpeg_bytes, libsndfile_bytes, noise, video_bytes

SAMPLES = noise(20_000, 2)
RATE = 48_000
RECORDINGS = {
    "mp4": ("mp4", "aac"),
    "mov": ("mov", "pcm_s24le"),
    "webm": ("webm", "libopus"),
    "mkv": ("matroska", "flac"),
    "aac": ("adts", "aac"),
    "caf": ("caf", "pcm_s16be"),
    "w64": ("w64", "pcm_s16le"),
    "wma": ("asf", "wmav2"),
    "wv": ("wv", "wavpack"),
    "ac3": ("ac3", "ac3"),
    "mp3": ("mp2", "mp2"),
    "wav": ("wav", "mp2"),
}


def recording(extension, **options):
    return ffmpeg_bytes(SAMPLES, *RECORDINGS[extension], RATE, codec_options={"b": "128k"}, **options)


def read(data):
    warnings = []
    return read_audio(data, warnings.append)[0], warnings


def refused_unless_accepted(data, cause):
    with pytest.raises(FileError, match=f"{cause}.*accept_damaged"):
        read(data)
    warnings = []
    assert len(read_audio(data, warnings.append, accept_damaged=True)[0]) > len(SAMPLES) // 2
    assert cause in warnings[0]


def by_ffmpeg(data):
    """As float32 at full scale 1.0, `(time, channels)`."""
    with av.open(io.BytesIO(data)) as source:
        to_float = av.AudioResampler("fltp")
        return np.hstack([to_float.resample(frame)[0].to_ndarray() for frame in source.decode(audio=0)]).T


@pytest.mark.parametrize("extension", RECORDINGS)
def test_frame_and_pad_give_the_values_of_ffmpeg(cli, extension):
    Path(f"a.{extension}").write_bytes(data := recording(extension))
    expected = by_ffmpeg(data)[: len(SAMPLES) if extension == "mp4" else None]  # FFmpeg keeps AAC's filler
    assert cli("frame", f"a.{extension}", "-o", "b.npy", "--length", 1, "--json").records[0]["warnings"] == []
    assert np.array_equal(np.load("b.npy")[..., 0].T, expected)
    assert cli("pad", f"a.{extension}", "-o", "b.wav", "--pad", 0).code == 0
    assert np.array_equal(soundfile.read("b.wav", dtype="float32")[0], expected)


@pytest.mark.parametrize(("muxer", "codec"), [("caf", "alac"), ("matroska", "alac"), ("wv", "wavpack")])
@pytest.mark.parametrize("channels", [1, 8])
def test_lossless_codecs_give_every_sample(muxer, codec, channels):
    samples = noise(5001, channels if codec == "wavpack" else min(channels, 2))
    decoded, warnings = read(ffmpeg_bytes(samples, muxer, codec))
    assert np.array_equal(decoded >> 8 * (decoded.itemsize - 2), samples)
    assert not warnings


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_24", "FLOAT", "ULAW", "ALAC_16"])
def test_caf_has_the_values_of_soundfile(subtype):
    data = libsndfile_bytes(SAMPLES, "CAF", subtype)
    decoded, _ = read(data)
    assert np.array_equal(decoded, soundfile.read(io.BytesIO(data), dtype=decoded.dtype.name)[0])


def test_a_live_recording_has_no_lengths():
    data = recording("webm", options={"live": "1"})
    samples, warnings = read(data)
    assert np.array_equal(samples, by_ffmpeg(data))
    assert not warnings
    assert "may be cut short" in read(data[:-50])[1][0]


def noticed(data):
    try:
        return bool(read(data)[1])
    except FileError:
        return True


@pytest.mark.parametrize("extension", RECORDINGS)
def test_a_cut_is_noticed(extension):
    data = recording(extension)
    assert noticed(data[: len(data) // 2 + 77])


@pytest.mark.parametrize("extension", ["mp4", "webm", "mkv", "aac", "wv", "ac3", "mp3"])
def test_a_hole_is_refused(extension):
    data = recording(extension)
    middle = len(data) // 2
    with pytest.raises(FileError):
        read(data[:middle] + bytes(1000) + data[middle + 1000 :])


def test_checksums_that_decoders_ignore_are_checked():
    matroska = bytearray(ffmpeg_bytes(SAMPLES, "matroska", "pcm_s16le"))
    matroska[len(matroska) // 2] ^= 1
    with pytest.raises(FileError, match="fails its checksum"):
        read(bytes(matroska))
    flac = bytearray(libsndfile_bytes(SAMPLES, "FLAC"))
    flac[30] ^= 1
    refused_unless_accepted(bytes(flac), "MD5")


def test_reading_leaves_the_log_of_ffmpeg_as_it_was():
    refused_unless_accepted(recording("ac3")[:-77], "incomplete frame")
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)


def remuxed(change):
    """`change` may alter a packet, given its number, and says whether to keep it."""
    file = io.BytesIO()
    with av.open(io.BytesIO(recording("webm"))) as source, av.open(file, "w", format="webm") as output:
        track = output.add_stream_from_template(source.streams.audio[0])
        for number, packet in enumerate(source.demux()):
            if packet.size and change(number, packet):
                packet.stream = track
                output.mux(packet)
    return file.getvalue()


def test_lost_packets_are_noticed_by_their_timestamps():
    refused_unless_accepted(remuxed(lambda number, _: not 5 <= number < 12), "lacks some sound")


def test_a_wait_after_the_first_frame_is_no_loss():
    def delay(number, packet):
        packet.pts = packet.dts = packet.pts + 80 * (number > 0)
        return True

    assert read(remuxed(delay))[1] == []


def test_a_walk_passes_over_what_has_no_sound_or_cannot_be_written_back(cli):
    os.mkdir("in")
    for extension in RECORDINGS:
        Path(f"in/{extension}.{extension}").write_bytes(recording(extension))
    Path("in/talk.mp4").write_bytes(video_bytes(SAMPLES))
    Path("in/silent.mp4").write_bytes(video_bytes(None))
    Path("in/wav.mkv").write_bytes(recording("mkv"))
    assert cli("frame", "in", "-o", "frames", "--length", 100).code == 0
    assert {path.stem for path in Path("frames").glob("[!.]*")} == {*RECORDINGS, "talk"}
    assert cli("pad", "in", "-o", "padded", "--pad", "0:1").code == 0
    assert {path.stem for path in Path("padded").glob("[!.]*")} == {"caf", "w64", "wv", "mp3", "wav"}
    for name in ("caf.caf", "w64.w64", "wv.wv"):
        padded = by_ffmpeg(Path("padded", name).read_bytes())[: len(SAMPLES) + 1]
        assert np.array_equal(padded * 32768, np.pad(SAMPLES, [(0, 1), (0, 0)], "reflect"))
    assert "--format wav" in cli("pad", "in/talk.mp4", "-o", "padded", "--pad", 1).err
    assert "is a video with no sound" in cli("frame", "in/silent.mp4", "-o", "frames", "--length", 1).err
    assert "is a video with no sound" in cli("resize", "in/silent.mp4", "-o", "a.png", "--size", 1).err
    assert "is a video, not" in cli("resize", "in/talk.mp4", "-o", "a.png", "--size", 1).err


@pytest.mark.parametrize("default", [0, 1, 2])
def test_the_default_sound_track_is_read(default):
    file, sounds = io.BytesIO(), [noise(500, 2, seed) for seed in range(3)]
    with av.open(file, "w", format="matroska") as output:
        tracks = [output.add_stream("pcm_s16le", RATE, layout="stereo") for _ in sounds]
        tracks[default].disposition = av.stream.Disposition.default
        for track, samples in zip(tracks, sounds, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", "stereo")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(track.encode(frame) + track.encode(None))
    assert np.array_equal(read(file.getvalue())[0], sounds[default])


@pytest.mark.parametrize("extension", ["ogg", "opus"])
@pytest.mark.parametrize("channels", [3, 4, 5, 6, 7, 8])
def test_surround_channels_keep_their_speakers_through_ogg(cli, extension, channels):
    """FFmpeg translates Vorbis's order. Each channel has its own pitch, and the subwoofer's is the lowest."""
    pitches = np.array([900, 1300, 1700, 60, 2100, 2500, 2900, 3300][:channels])
    waves = 0.3 * np.sin(2 * np.pi * np.arange(RATE // 10)[:, None] * pitches / RATE)
    soundfile.write("a.wav", waves, RATE)
    assert cli("pad", "a.wav", "-o", f"b.{extension}", "--pad", 0).code == 0
    assert cli("pad", f"b.{extension}", "-o", "c.wav", "--pad", 0).code == 0
    with av.open(f"b.{extension}") as source:
        played = np.hstack([frame.to_ndarray().copy() for frame in map(packed, source.decode(audio=0))])
    for samples in played.reshape(-1, channels), soundfile.read("c.wav")[0]:
        spectra = np.abs(np.fft.rfft(samples, len(waves), axis=0))
        assert (spectra.argmax(axis=0) * 10).tolist() == pitches.tolist()
        assert spectra.max(axis=0).min() > 0.1 * len(waves)


def packed(frame):
    return av.AudioResampler("flt").resample(frame)[0]


def test_videos_are_not_equal_by_their_sound_alone(cli):
    for name, samples, shade in (("a", SAMPLES, 0), ("b", SAMPLES, 200), ("c", None, 0), ("d", None, 200)):
        Path(f"{name}.mp4").write_bytes(video_bytes(samples, shade))
    cli("pad", "a.mp4", "-o", "a.wav", "--pad", 0)
    pairs = ("a.mp4 a.mp4", "a.mp4 a.wav", "c.mp4 c.mp4", "a.mp4 b.mp4", "c.mp4 d.mp4")
    assert [cli("compare", *pair.split()).code for pair in pairs] == [0, 0, 0, 1, 1]
