"""`pad`, `frame` and `compare` on archives, TIFF stacks, pipes and arrays too large to load."""

import io
import os
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from preshape.comparison import arrays as compared
from preshape.io.array import npy, stored
from preshape.ops import pad as padding
from tests.cli.listing import listed
from tests.io.audio_files import libsndfile_bytes, noise

VOLUME = np.random.default_rng(0).integers(0, 60_000, (5, 2, 6, 7), np.uint16)


@pytest.fixture
def run(cli):
    return lambda line, stdin=b"": cli(*line.split(), stdin=stdin)


def frames_of(array, length, step, axis):
    windows = sliding_window_view(array, length, axis)
    return np.moveaxis(windows.take(range(0, windows.shape[axis], step), axis), -1, axis + 1)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(0, 8), st.integers(0, 8)), min_size=1, max_size=3),
    st.sampled_from(["reflect", "symmetric", "constant"]),
    st.sampled_from("CF"),
    st.integers(5, 60),
)
def test_any_blocks_give_the_result_of_one_call(run, device, axes, mode, order, block):
    shape, widths = [n for n, *_ in axes], [pair for _, *pair in axes]
    array = np.asarray(np.random.default_rng(0).integers(1, 999, shape), ">i2", order)
    np.save("a.npy", array)
    np.save("changed.npy", np.ascontiguousarray(array + (array == array.max())))
    typed = ",".join(f"{before}:{after}" for before, after in widths)
    flags = "--pad-value -7" if mode == "constant" else "--repeat"
    with (
        mock.patch.object(npy, "BLOCK_BYTES", 0),
        mock.patch.object(stored, "BLOCK_BYTES", 2 * block),
        mock.patch.object(padding, "BLOCK_VALUES", block),
        mock.patch.object(compared, "BLOCK_VALUES", block),
    ):
        run(f"pad a.npy -o b.npy --pad {typed} --mode {mode} {flags} --device {device}")
        run(f"frame a.npy -o c.npy --length {min(shape[-1], 2)} --step 1 --device numpy")
        (record,) = run("compare a.npy changed.npy --json").records
    expected = np.pad(array, widths, mode, **({"constant_values": -7} if mode == "constant" else {}))
    np.testing.assert_array_equal(np.load("b.npy"), expected, strict=True)
    assert np.array_equal(np.load("c.npy"), sliding_window_view(array, min(shape[-1], 2), -1))
    places = [str(place) for place in np.argwhere(array == array.max()).tolist()]
    assert (record["differing"], record["where"] in places) == (len(places), True)


@pytest.mark.parametrize(("order", "mode"), [("C", "reflect"), ("F", "constant")])
def test_a_large_array_is_padded_in_flat_memory(run, order, mode):
    array = np.asarray(np.arange(16_000_000, dtype=np.float32).reshape(400, 200, 200), order=order)
    np.save("a.npy", array)
    line = f"pad a.npy -o b.npy --pad 3:1,0:2,5 --mode {mode} --device numpy"
    tracemalloc.start()
    try:
        assert run(line).code == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 2
    assert np.array_equal(np.load("b.npy"), np.pad(array, [(3, 1), (0, 2), (5, 5)], mode))


@pytest.mark.parametrize("line", ["pad in -o out --pad 1", "frame in -o out --length 9", "compare in in"])
def test_an_array_cut_while_it_is_read_fails_alone(run, monkeypatch, line):
    os.mkdir("in")
    np.save("in/large.npy", np.zeros(1_200_000))
    np.save("in/small.npy", np.zeros(9))
    read = stored.StoredArray.__getitem__

    def cut_and_read(array, key):
        if array.size > 9:
            os.truncate("in/large.npy", 5000)
        return read(array, key)

    monkeypatch.setattr(stored.StoredArray, "__getitem__", cut_and_read)
    result = run(line)
    assert (result.code, result.err.count("error")) == (1, 1)
    assert f"large.npy: {'was cut short' if 'compare' in line else 'changed'} while it was" in result.err
    assert "1 equal" in result.err if "compare" in line else listed("out") == ["small.npy"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_goes_array_by_array(run, save):
    os.mkdir("in")
    arrays = {"x": VOLUME[0, 0], "y": np.asfortranarray(VOLUME[1, 1] / 3)}
    save("in/a.npz", **arrays, rate=16_000, name="talk")
    (record,) = run("pad in -o padded --pad 1:2 --json").records
    assert record["arrays"]["y"] == {"shape": [9, 10], "dtype": "float64"}
    assert "rate, name unchanged" in record["warnings"][0]
    assert run("frame in -o frames --length 3 --step 2 --axis 0").code == 0
    with np.load("padded/a.npz") as padded, np.load("frames/a.npz") as frames:
        assert list(padded) == list(frames) == ["x", "y", "rate", "name"]
        assert (padded["rate"], frames["name"]) == (16_000, "talk")
        assert bool(padded.zip.infolist()[0].compress_type) == (save is np.savez_compressed)
        for name, array in arrays.items():
            np.testing.assert_array_equal(padded[name], np.pad(array, (1, 2), "reflect"), strict=True)
            np.testing.assert_array_equal(frames[name], frames_of(array, 3, 2, 0), strict=True)
    assert "a .npy holds one" in run("pad in/a.npz -o b.npy --pad 1").err
    assert "array x: a width of 9" in run("pad in/a.npz -o b.npz --pad 9").err


def test_stereo_frames_go_into_an_archive(run):
    soundfile.write("a.wav", samples := noise(200_000, 2), 8000)
    assert run("frame a.wav -o a.npz --length 1000 --dtype int16").code == 0
    with np.load("a.npz") as archive:
        assert np.array_equal(archive["arr_0"], samples.T.reshape(2, -1, 1000))


def test_compare_uses_its_tolerance_on_an_archives_values(run):
    np.savez("a.npz", x=[1.0, 2.0], y=[[3, 4]])
    np.savez_compressed("b.npz", y=[[3, 4.25]], x=[1, 2])
    np.savez("c.npz", x=[1.0, 2.0])
    np.save("c.npy", [1, 2])
    np.savez("pickled.npz", x=np.array([{}]))
    (record,) = run("compare a.npz b.npz --json").records
    assert [record[key] for key in ("differing", "total", "max_error", "where")] == [1, 4, 0.25, "y[0, 1]"]
    assert "only a.npz has the array y" in run("compare a.npz c.npz").out
    for pair in ("a.npz b.npz --atol 0.25", "c.npz c.npy", "pickled.npz pickled.npz"):
        assert run(f"compare {pair}").code == 0


@pytest.mark.parametrize(
    "line", ["pad a.npz -o b.npz --pad 1", "frame a.npz -o b.npz --length 2", "compare a.npz a.npz"]
)
def test_an_archives_checksum_is_checked(run, line):
    np.savez("a.npz", x=np.zeros(5000))
    data = bytearray(Path("a.npz").read_bytes())
    data[20_000] ^= 1
    Path("a.npz").write_bytes(data)
    result = run(line)
    assert (result.code, os.listdir()) == (1, ["a.npz"])
    assert "CRC" in result.err


def test_a_second_array_in_one_file_fails(run):
    with open("a.npy", "wb") as file:
        np.save(file, [1, 2])
        np.save(file, [3, 4])
    result = run("pad a.npy -o b.npy --pad 1")
    assert (result.code, "holds several arrays" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (VOLUME, {}),
        (VOLUME[:, 0], {"truncate": True}),
        (VOLUME[:3, 0], {"photometric": "rgb", "planarconfig": "separate"}),
        (VOLUME[:, 0] * 1j, {}),
        (VOLUME[:, 0] > 30_000, {}),
        (VOLUME, {"imagej": True, "metadata": {"axes": "ZCYX", "spacing": 2.5}}),
        (VOLUME, {"ome": True, "metadata": {"axes": "ZCYX"}}),
    ],
    ids=range(7),
)
def test_a_tiff_as_an_array_is_what_tifffile_gives(run, array, options):
    tifffile.imwrite("a.tif", array, **options)
    np.save("a.npy", array)
    padded = np.pad(array, [(2, 1)] + [(0, 0)] * (array.ndim - 1), "reflect")
    for output, read in (("b.npy", np.load), ("b.tif", tifffile.imread)):
        assert run(f"pad a.tif -o {output} --as-array --axes 0 --pad 2:1").code == 0
        np.testing.assert_array_equal(read(output), padded, strict=True)
    assert run("frame a.tif -o c.npy --as-array --axis 0 --length 2 --step 1").code == 0
    np.testing.assert_array_equal(np.load("c.npy"), frames_of(array, 2, 1, 0), strict=True)
    assert run("compare a.tif a.npy").code == run("compare b.npy b.tif").code == 0
    np.save("a.npy", array[::-1])
    assert run("compare a.tif a.npy --json").records[0]["differing"] == np.sum(array != array[::-1])


def test_a_padded_stack_keeps_its_axes_names_and_scale(run):
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 0.65, "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", VOLUME, metadata=metadata)
    assert run("pad a.ome.tif -o b.tif --as-array --axes 0,2 --pad 1 --json").records[0]["warnings"] == []
    with tifffile.TiffFile("b.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYX", (7, 2, 8, 7))
        assert all(text in file.ome_metadata for text in ('PhysicalSizeX="0.65"', 'Name="GFP"'))
    assert "channel or plane names" in run("pad a.ome.tif -o b.tif --as-array --axes 1 --pad 1").err
    assert "--as-array" in run("frame a.ome.tif -o b.npy --length 2").err
    Path("a.ome.tif").write_bytes(Path("a.ome.tif").read_bytes()[:700])
    assert run("pad a.ome.tif -o c.npy --as-array --axes 0 --pad 1").code == 1


def test_audio_pictures_and_arrays_come_from_standard_input(run):
    samples, picture, array = noise(100, 1), io.BytesIO(), io.BytesIO()
    Image.fromarray(VOLUME[0, 0]).save(picture, "PNG")
    np.savez(array, x=VOLUME[0, 0])
    for data, values in (
        (libsndfile_bytes(samples, "FLAC"), samples[:, 0]),
        (picture.getvalue(), VOLUME[0, 0]),
        (array.getvalue(), VOLUME[0, 0]),
    ):
        assert run("pad - -o a.npy --pad 0", data).code == 0
        assert np.array_equal(np.load("a.npy"), values)
        assert run("compare - a.npy", data).out == "- and a.npy are equal\n"
    assert run("frame - -o a.npy --length 3 --axis 0", array.getvalue()).code == 0
    assert np.array_equal(np.load("a.npy"), VOLUME[0, 0].reshape(2, 3, 7))
