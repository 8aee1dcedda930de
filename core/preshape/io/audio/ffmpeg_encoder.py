"""Encoding with FFmpeg, through PyAV: MP3, M4A, WavPack, and FLAC in Ogg."""

from collections.abc import Iterable
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from preshape.io.audio.encodings import dtype_of
from preshape.io.audio.ffmpeg_decoder import SAMPLE_FORMATS, TAG_KEYS
from preshape.io.audio.sink import Sink
from preshape.io.audio.stream import AudioFormat

_MUXERS = {"MP3": "mp3", "MP4": "ipod", "OGG": "ogg", "WV": "wv"}
_LAYOUTS = {3: "3.0"}  # the default, 2.1, is not one that the encoders know
_MP3_DELAY = 1105  # samples: 576 in LAME, and 529 in the decoder
_LOSSY_BITS_PER_CHANNEL = 128_000  # a second; the encoders take the nearest rate that they allow


def encode(sink: Sink, target: AudioFormat, channels: int, blocks: Iterable[NDArray[Any]]) -> None:
    codec = "wavpack" if target.container == "WV" else target.encoding.partition("_")[0].lower()
    # An M4A's length is counted in the movie's time scale, by default whole milliseconds.
    options = {"movie_timescale": str(target.rate)} if target.container == "MP4" else {}
    packed = {dtype: name for name, dtype in SAMPLE_FORMATS.items()}[dtype_of(target.encoding).name]
    count = 0
    with av.open(sink, "w", format=_MUXERS[target.container], container_options=options) as output:
        try:
            track: Any = output.add_stream(codec, target.rate, layout=_LAYOUTS.get(channels, f"{channels}c"))
            encoder = track.codec_context
            encoder.format = packed if codec == "flac" else f"{packed}p"
            encoder.bit_rate = _LOSSY_BITS_PER_CHANNEL * channels
            encoder.open()
        except (av.FFmpegError, ValueError) as error:
            raise target.cannot_hold(channels) from error
        output.metadata.update({TAG_KEYS[name]: value for name, value in target.tags.items()})
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(np.ravel(block)[None], packed, encoder.layout.name)
            frame.sample_rate, frame.pts = target.rate, count
            output.mux(encoded(track, frame))
            count += len(block)
        output.mux(encoded(track, None))


def encoded(track: Any, frame: av.AudioFrame | None) -> list[Any]:
    """The packets for a frame, or for None the last ones.

    At 24 kHz and below, FFmpeg 9.1 spreads MP3's start delay over two packets and then records only the
    first part, which shifts the audio. So the first packet is given the whole of it.
    """
    packets: list[Any] = track.encode(frame)
    for packet in packets if track.codec_context.codec.canonical_name == "mp3" else ():
        if packet.pts < 0 and packet.has_sidedata("skip_samples"):
            skip = packet.get_sidedata("skip_samples")
            delay = _MP3_DELAY if packet.pts == -_MP3_DELAY else 0
            if (whole := delay.to_bytes(4, "little") + bytes(skip)[4:]) != bytes(skip):
                skip.update(whole)
                packet.set_sidedata(skip)
    return packets
