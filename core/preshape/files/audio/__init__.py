"""Audio files: every sample or a clear error, a block at a time. Samples are `(time, channels)` arrays."""

from preshape.files.audio.containers import AUDIO_EXTENSIONS, SECONDARY_EXTENSIONS
from preshape.files.audio.extras import warn_of_dropped_extras
from preshape.files.audio.reading import open_audio, read_audio
from preshape.files.audio.samples import convert_samples
from preshape.files.audio.stream import AudioFormat, AudioStream
from preshape.files.audio.writing import write_audio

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
