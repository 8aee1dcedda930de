"""What a file holds, for the commands that take any kind."""

import os
import stat
from typing import Literal

from preshape.files.array import is_array_file
from preshape.files.audio import AUDIO_EXTENSIONS, is_audio_file
from preshape.files.detections import LINE_EXTENSIONS
from preshape.files.picture import READ_EXTENSIONS, is_picture
from preshape.paths import STANDARD_INPUT, extension_of

Kind = Literal["picture", "array", "audio", "JSON", "other"]


def kind_of(path: str) -> Kind:
    """By content. Failing that by name, so that a damaged file fails as what it claims to be."""
    extension = extension_of(path)
    if path == STANDARD_INPUT or extension in ("json", *LINE_EXTENSIONS):
        return "JSON"
    if stat.S_ISFIFO(os.stat(path).st_mode):  # as standard input: a look at it would use it up
        return "JSON"
    if is_array_file(path):
        return "array"
    if is_picture(path):
        return "picture"
    if extension in AUDIO_EXTENSIONS or is_audio_file(path):
        return "audio"
    return "array" if extension == "npy" else "picture" if extension in READ_EXTENSIONS else "other"
