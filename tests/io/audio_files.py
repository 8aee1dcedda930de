"""Makes audio files for the tests, with no help from preshape."""

import io

import av
import numpy as np
import soundfile

from preshape.io.audio.ffmpeg_encoder import encoded


def noise(length, channels=1, seed=0):
    """16-bit, `(time, channels)`."""
    return np.random.default_rng(seed).integers(-20000, 20000, (length, channels), dtype=np.int16)


def tone(length, channels=1):
    """Float32, `(time, channels)`: a pitch a channel, faded in and out, which lossy codecs keep well."""
    waves = np.sin(np.arange(length)[:, None] * 0.05 * np.arange(1, channels + 1))
    return (0.4 * np.hanning(length)[:, None] * waves).astype(np.float32)


def libsndfile_bytes(samples, container, subtype=None, rate=16000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


def ffmpeg_bytes(samples, muxer, codec, rate=16000, options=None, codec_options=None):
    file, layout = io.BytesIO(), f"{samples.shape[1]}c"
    with av.open(file, "w", format=muxer, container_options=options or {}) as output:
        track = output.add_stream(codec, rate, layout=layout, options=codec_options)
        if codec in ("alac", "wavpack"):
            track.codec_context.format = "s16p"
        frame = av.AudioFrame.from_ndarray(
            samples.reshape(1, -1), "flt" if samples.dtype.kind == "f" else "s16", layout
        )
        frame.sample_rate, frame.pts = rate, 0
        output.mux(encoded(track, frame))
        output.mux(encoded(track, None))
    return file.getvalue()


def variable_mp3(samples, xing=True):
    quality = {"flags": "+qscale", "global_quality": "472"}  # ffmpeg's -q:a 4
    return ffmpeg_bytes(samples, "mp3", "mp3", options={"write_xing": str(int(xing))}, codec_options=quality)


def with_wav_length(data, length):
    field = data.index(b"data") + 4
    return data[:field] + length.to_bytes(4, "little") + data[field + 4 :]


def with_flac_length(data, length):
    return data[:22] + length.to_bytes(4) + data[26:]


def video_bytes(samples, shade=0):
    """An MP4 of one grey picture, with stereo sound unless `samples` is None."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        video = output.add_stream("mpeg4", 25, width=16, height=16)
        sound = None if samples is None else output.add_stream("aac", 48_000, layout="stereo")
        output.mux(video.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), shade, np.uint8))))
        output.mux(video.encode(None))
        if sound:
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", "stereo")
            frame.sample_rate, frame.pts = 48_000, 0
            output.mux(sound.encode(frame) + sound.encode(None))
    return file.getvalue()
