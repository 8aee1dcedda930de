import io
import json
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import tifffile

from preshape.io.array import open_arrays
from preshape.io.array.tiff import read_tiff
from preshape.io.audio.ffmpeg_decoder import LENIENT_TAGS
from preshape.io.audio.reading import read_audio
from preshape.io.audio.samples import convert_samples
from preshape.io.json_array import read_json_array
from preshape.io.kinds import kind_of
from tests.io.audio_files import ffmpeg_bytes, libsndfile_bytes, noise, video_bytes
from tests.io.mutation import Sample, check

SAMPLES = noise(6000, 2) // 8
ARRAY = np.arange(60, dtype=np.float32).reshape(5, 2, 6)


def values_of(array):
    return array.shape, array.dtype, np.ascontiguousarray(array).tobytes()


def audio(path, warn):
    kind_of(path, ("audio",))
    samples, found = read_audio(path, warn)
    with np.errstate(invalid="ignore"):
        return found.rate, values_of(convert_samples(samples, np.float32, warn))


def arrays(path, warn):
    with open_arrays(path, warn) as members:
        return {member.name: values_of(np.asarray(member.read())) for member in members}


def by_soundfile(path, values):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return values == (rate, values_of(samples))


def by_ffmpeg(path, values):
    """FFmpeg logs no error, and gives these samples, perhaps with the encoder's filler after them."""
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors, av.open(path, **LENIENT_TAGS) as source:
            to_float = av.AudioResampler("flt")
            frames = [to_float.resample(frame)[0].to_ndarray() for frame in source.decode(audio=0)]
    finally:
        av.logging.set_level(None)
        av.logging.set_skip_repeated(True)
    if errors:
        raise ValueError(errors[0])
    return b"".join(frame.tobytes() for frame in frames).startswith(values[1][2])


def by_either(path, values):
    """Only FFmpeg reads on where a WAV's length is 0, as from a pipe."""
    return by_soundfile(path, values) or by_ffmpeg(path, values)


def by_numpy(path, values):
    return values == {"arr_0": values_of(np.load(path))}


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def sndfile(name, container, subtype=None, undetectable=by_soundfile, length=600):
    return Sample(name, partial(libsndfile_bytes, SAMPLES[:length], container, subtype), audio, undetectable)


def ffmpeg(name, muxer, codec, undetectable=by_ffmpeg):
    make = partial(ffmpeg_bytes, SAMPLES, muxer, codec, 48_000, codec_options={"b": "96k"})
    return Sample(name, make, audio, undetectable)


FILES = [
    *(sndfile(f"a.{name.lower()}", name) for name in ("RF64", "AIFF", "AU", "NIST", "W64")),
    sndfile("a.wav", "WAV", undetectable=by_either),
    sndfile("adpcm.wav", "WAV", "MS_ADPCM"),
    sndfile("a.caf", "CAF", "PCM_24", by_ffmpeg),
    sndfile("a.flac", "FLAC", length=6000),
    sndfile("a.ogg", "OGG", "VORBIS", None),
    sndfile("a.opus", "OGG", "OPUS", None),
    ffmpeg("a.oga", "ogg", "flac", None),
    ffmpeg("a.mp3", "mp3", "mp3"),
    ffmpeg("a.mp2", "mp2", "mp2"),
    ffmpeg("a.m4a", "ipod", "alac"),
    ffmpeg("a.mov", "mov", "pcm_s16be"),
    ffmpeg("a.webm", "webm", "libopus"),
    ffmpeg("a.mkv", "matroska", "flac"),
    ffmpeg("a.aac", "adts", "aac"),
    ffmpeg("a.wma", "asf", "wmav2"),
    ffmpeg("a.wv", "wv", "wavpack"),
    ffmpeg("a.ac3", "ac3", "ac3"),
    Sample("a.mp4", partial(video_bytes, SAMPLES), audio, by_ffmpeg),
    Sample("a.npy", partial(saved, np.save, ARRAY.T), arrays, by_numpy),
    Sample("a.npz", partial(saved, np.savez, x=ARRAY, y=[1]), arrays),
    Sample("compressed.npz", partial(saved, np.savez_compressed, x=ARRAY, y=[1]), arrays),
    Sample(
        "a.tif",
        partial(saved, tifffile.imwrite, ARRAY, compression="zlib"),
        lambda path, warn: values_of(read_tiff(path, 10**6, warn).array),
        lambda path, values: values == values_of(tifffile.imread(path)),
    ),
    Sample(
        "a.json",
        lambda: json.dumps(ARRAY.tolist()).encode(),
        lambda path, warn: read_json_array(path).tolist(),
        lambda path, values: values == json.loads(Path(path).read_text()),
    ),
]


@pytest.mark.parametrize("sample", FILES, ids=lambda sample: sample.name)
def test_damage_gives_the_right_values_a_warning_or_an_error(sample, tmp_path, capfd):
    check(sample, tmp_path, capfd)
