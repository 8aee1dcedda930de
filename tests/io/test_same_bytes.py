"""Every writer gives the same bytes for the same values, whenever it runs."""

import time

import numpy as np
import soundfile
import tifffile

from preshape.errors import ignore
from preshape.io.array import write_arrays
from preshape.io.array.tiff import read_tiff, write_tiff
from preshape.io.audio.containers import CONTAINER_OF_EXTENSION
from preshape.io.audio.stream import AudioFormat
from preshape.io.audio.writing import write_audio
from preshape.io.picture import WRITE_EXTENSIONS, array_to_picture, read_picture, write_picture
from tests.io.audio_files import tone
from tests.io.picture_makers import noise, photo

SOURCES = [("WAV", "FLOAT"), ("WAVEX", "DOUBLE"), ("WAV", "PCM_16"), ("OGG", "FLAC_16"), ("MP3", "MP3")]


def write_every_format(folder, stacks):
    for extension in CONTAINER_OF_EXTENSION:
        for container, encoding in SOURCES:
            source = AudioFormat(container, encoding, 16_000, {"title": "A"})
            write_audio(f"{folder}/{encoding}.{extension}", tone(2000, 2), source, ignore)
    for extension in WRITE_EXTENSIONS:
        write_picture(f"{folder}/still.{extension}", array_to_picture(photo(16, 16)))
    for extension in "png", "gif", "webp", "avif", "tif":
        write_picture(f"{folder}/frames.{extension}", array_to_picture(noise(2, 16, 16, 3)))
    write_picture(f"{folder}/deep.avif", array_to_picture(noise(16, 16, 3, dtype=np.uint16)))
    for path in stacks:
        write_picture(f"{folder}/pages.{path.name}", read_picture(path))
        source = read_tiff(str(path), 10**6, ignore)
        write_tiff(f"{folder}/array.{path.name}", source.array, source, ignore)
    write_arrays(f"{folder}/arrays.npz", [("a", noise(3))], compressed=True)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_later_run_writes_the_same_bytes(tmp_path):
    stacks = [tmp_path / "ome.tif", tmp_path / "imagej.tif"]
    for path in stacks:
        tifffile.imwrite(path, noise(2, 5, 8, 8), **{path.stem: True})
    first = write_every_format(tmp_path / "first", stacks)
    time.sleep(2)  # the finest that a ZIP file's clock tells
    second = write_every_format(tmp_path / "second", stacks)
    assert [name for name in first if first[name] != second[name]] == []
    assert len(first) > 100


def test_other_sound_gets_another_ogg_serial_number(tmp_path):
    """Or the two could not be chained."""
    for length in 2000, 2001:
        write_audio(f"{tmp_path}/{length}.ogg", tone(length), AudioFormat("WAV", "FLOAT", 8000, {}), ignore)
        assert len(soundfile.read(tmp_path / f"{length}.ogg")[0]) == length
    assert len({path.read_bytes()[14:18] for path in tmp_path.iterdir()}) == 2
