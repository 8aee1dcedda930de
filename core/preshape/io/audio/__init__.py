"""Audio files: every sample or a clear error, a block at a time. Samples are `(time, channels)` arrays."""

from preshape.io.audio.containers import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.io.audio.extras import warn_of_dropped_extras
from preshape.io.audio.reading import open_audio, read_audio
from preshape.io.audio.samples import convert_samples
from preshape.io.audio.stream import AudioFormat, AudioStream
from preshape.io.audio.writing import write_audio

__all__ = [
    "AUDIO_EXTENSIONS",
    "SECONDARY_EXTENSIONS",
    "AudioFormat",
    "AudioStream",
    "convert_samples",
    "open_audio",
    "read_audio",
    "warn_of_dropped_extras",
    "write_audio",
]
