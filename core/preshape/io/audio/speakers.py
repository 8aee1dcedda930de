"""The order of surround channels. Vorbis and Opus have their own, and libsndfile does not translate it."""

from preshape.errors import Warn, option
from preshape.io.audio.stream import AudioFormat

_VORBIS_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}
"""For each of Vorbis's channels, its number in WAV's order, which the other formats and FFmpeg share."""
_SUBWOOFER = 3
_SURROUND_CODECS = ("VORBIS", "OPUS", "AAC")


def channel_order(source: AudioFormat, target: AudioFormat, channels: int, warn: Warn) -> list[int] | None:
    """For each channel of the output, the source's channel for that speaker. None if nothing moves."""
    if (order := _VORBIS_ORDERS.get(channels)) is None:
        return None
    if channels >= 6 and target.encoding in _SURROUND_CODECS and source.encoding not in _SURROUND_CODECS:
        warn(
            f"{target.encoding} takes channel {_SUBWOOFER} for the subwoofer, and keeps only its bass; "
            f"{option('format', 'flac')} keeps it whole"
        )
    if _in_vorbis_order(source) == _in_vorbis_order(target):
        return None
    return order if _in_vorbis_order(target) else [order.index(number) for number in range(channels)]


def _in_vorbis_order(stored: AudioFormat) -> bool:
    return stored.container == "OGG" and stored.encoding in ("VORBIS", "OPUS")
