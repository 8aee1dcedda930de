"""Encoding with FFmpeg, through PyAV: MP3, M4A, and FLAC in Ogg."""

from collections.abc import Iterable
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from preshape.files.audio.encodings import dtype_of
from preshape.files.audio.ffmpeg_decoder import SAMPLE_FORMATS, TAG_KEYS
from preshape.files.audio.sink import Sink
from preshape.files.audio.stream import AudioFormat

_MUXERS = {"MP3": "mp3", "MP4": "ipod", "OGG": "ogg"}
_LAYOUTS = {3: "3.0"}  # the default, 2.1, is not one that the encoders know
_LOSSY_BITS_PER_CHANNEL = 128_000  # a second; the encoders take the nearest rate that they allow


def encode(sink: Sink, target: AudioFormat, channels: int, blocks: Iterable[NDArray[Any]]) -> None:
    codec = target.encoding.partition("_")[0].lower()
    # An M4A's length is counted in the movie's time scale, by default whole milliseconds.
    options = {"movie_timescale": str(target.rate)} if target.container == "MP4" else {}
    packed = {dtype: name for name, dtype in SAMPLE_FORMATS.items()}[dtype_of(target.encoding).name]
    count = 0
    with av.open(sink, "w", format=_MUXERS[target.container], container_options=options) as output:
        try:
            track: Any = output.add_stream(codec, target.rate, layout=_LAYOUTS.get(channels, f"{channels}c"))
            track.format = packed if codec == "flac" else f"{packed}p"
            track.bit_rate = _LOSSY_BITS_PER_CHANNEL * channels
            track.codec_context.open()
        except (av.FFmpegError, ValueError) as error:
            raise target.cannot_hold(channels) from error
        output.metadata.update({TAG_KEYS[name]: value for name, value in target.tags.items()})
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(np.ravel(block)[None], packed, track.layout.name)
            frame.sample_rate, frame.pts = target.rate, count
            output.mux(track.encode(frame))
            count += len(block)
        output.mux(track.encode(None))
