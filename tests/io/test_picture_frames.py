"""Animations and pages: every frame, with its timing."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from preshape.errors import FileError, LimitError
from preshape.io.picture import array_to_picture, picture_to_array, read_picture, write_picture
from tests.io.picture_makers import noise, paletted, photo, png, png_rows, shown

ANIMATED = ["gif", "png", "webp", "avif"]
DURATIONS = [40, 100, 1500]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def animate(path, images=None, **options):
    first, *rest = images or [Image.new("RGB", (16, 12), color) for color in ("red", "lime", "blue")]
    first.save(path, **{"save_all": True, "append_images": rest, "duration": DURATIONS, "loop": 0, **options})


def copy(source, output):
    warnings = []
    write_picture(output, read_picture(source, warn=warnings.append), quality=100, warn=warnings.append)
    return " ".join(warnings)


@pytest.mark.parametrize("source", ANIMATED)
@pytest.mark.parametrize("output", ANIMATED)
def test_frames_and_timing_survive(source, output):
    animate(f"in.{source}", lossless=True)
    copy(f"in.{source}", f"out.{output}")
    frames, durations = shown(f"out.{output}")
    assert durations == DURATIONS
    assert np.allclose(frames, shown(f"in.{source}")[0], rtol=0, atol=2 if output == "avif" else 0)


@pytest.mark.parametrize("output", ANIMATED)
def test_equal_frames_are_not_merged(output):
    write_picture(f"out.{output}", array_to_picture(np.zeros((3, 8, 8, 3), np.uint8)))
    assert shown(f"out.{output}")[1] == [100, 100, 100]


@pytest.mark.parametrize(("gif_repeats", "plays"), [(0, 0), (2, 3), (None, 1)])
@pytest.mark.parametrize("middle", ["png", "webp"])
def test_the_number_of_plays_survives(gif_repeats, plays, middle):
    animate("in.gif", loop=gif_repeats)
    copy("in.gif", f"middle.{middle}"), copy(f"middle.{middle}", "out.gif")
    assert Image.open(f"middle.{middle}").info["loop"] == plays
    assert Image.open("out.gif").info.get("loop") == gif_repeats


@pytest.mark.parametrize("output", ["gif", "png", "webp"])
@pytest.mark.parametrize("first_is_opaque", [False, True])
def test_a_moving_sprite_leaves_no_trail(output, first_is_opaque):
    frames = np.zeros((3, 4, 6, 4), np.uint8)
    for index in range(3):
        frames[index, :, index] = (200, 50 * index, 0, 255)
    frames[0, ..., 3] |= 255 * first_is_opaque
    write_picture(f"out.{output}", array_to_picture(frames), quality=100)
    result = np.array(shown(f"out.{output}")[0])
    assert np.array_equal(result * (result[..., 3:] > 0), frames)


def test_an_animated_gif_of_one_palette_keeps_its_indices():
    palette, indices = noise(256, 3), noise(3, 6, 8)
    animate("in.gif", [paletted(each, palette) for each in indices], optimize=False)
    assert np.array_equal(picture_to_array(read_picture("in.gif"))[..., 0], indices)


def test_an_animated_gif_of_several_palettes_keeps_its_colours():
    animate("in.gif", [paletted(noise(20, 20, seed=seed), noise(256, 3, seed=seed)) for seed in range(3)])
    assert copy("in.gif", "out.gif") == ""
    assert np.array_equal(shown("out.gif")[0], shown("in.gif")[0])
    assert np.array_equal(picture_to_array(read_picture("in.gif"))[..., :3], shown("in.gif", "RGB")[0])


@pytest.mark.parametrize("output", ["npy", "png", "gif"])
def test_float_indices_into_several_palettes_become_their_colours(cli, output):
    first, second = (paletted([[0, 1]], noise(2, 3, seed=seed)) for seed in (0, 1))
    first.save("in.gif", save_all=True, append_images=[second])
    flags = "--size", "2x1", "--dtype", "float32", "--device", "numpy"
    assert cli("resize", "in.gif", "-o", f"out.{output}", *flags).code == 0
    result = np.load("out.npy") if output == "npy" else shown(f"out.{output}", "RGB")[0]
    assert np.array_equal(np.asarray(result)[..., :3], shown("in.gif", "RGB")[0])
    assert output != "npy" or result.dtype == np.float32


def test_a_gif_cut_between_frames_gets_a_warning():
    animate("in.gif")
    data = Path("in.gif").read_bytes()
    Path("in.gif").write_bytes(data[: data.rindex(b"\x21\xf9")])
    assert "missing" in copy("in.gif", "out.gif")


def test_a_16_bit_animation():
    frames = noise(3, 4, 5, 3, dtype=np.uint16)
    write_picture("out.png", array_to_picture(frames))
    assert np.array_equal(shown("out.png", "RGB")[0], frames >> 8)
    assert np.array_equal(picture_to_array(read_picture("out.png")), frames)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_half_transparent_frame_over_an_opaque_one_is_opaque(bits):
    top = 2**bits - 1
    controls = [struct.pack(">5I2H2B", index, 1, 1, 0, 0, 1, 10, 0, index) for index in range(2)]
    over = (2).to_bytes(4) + png_rows([[[0, 0, top, top // 5]]], bits)
    before = [(b"acTL", struct.pack(">II", 2, 0)), (b"fcTL", controls[0])]
    Path("in.png").write_bytes(
        png([[[top, 0, 0, top]]], bits, 6, before, [(b"fcTL", controls[1]), (b"fdAT", over)])
    )
    assert read_picture("in.png").frames[1].pixels.tolist() == [[[top * 4 // 5, 0, top // 5, top]]]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA"])
@pytest.mark.parametrize("disposal", [0, 1, 2])
@pytest.mark.parametrize("preview", [False, True])
def test_partial_png_frames_are_composed(mode, disposal, preview):
    arrays = np.repeat(noise(1, 9, 9, len(mode)), 4, axis=0)
    for index in range(4):
        arrays[index, 2 * index : 2 * index + 2, 3:6] = 7
    animate(
        "in.png",
        list(map(Image.fromarray, arrays)),
        duration=50,
        disposal=[0, disposal, 0, 0],
        default_image=preview,
    )
    assert np.array_equal(picture_to_array(read_picture("in.png")), arrays[int(preview) :])


def test_embedded_previews_are_not_frames():
    Image.fromarray(photo()).save("in.mpo", save_all=True, append_images=[Image.fromarray(photo(6, 8))])
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(photo(6, 8), subfiletype=1)
        writer.write(photo())
    for path in "in.mpo", "in.tif":
        assert [frame.size for frame in read_picture(path).frames] == [(48, 64)]


def test_every_page_of_a_fax_is_read():
    pages = noise(3, 9, 20) > 127
    first, *others = map(Image.fromarray, pages)
    first.save("in.tif", compression="group4", save_all=True, append_images=others)
    assert np.array_equal(picture_to_array(read_picture("in.tif", warn=pytest.fail))[..., 0], pages * 255)


def test_tiff_pages_may_differ_in_everything():
    pages = [noise(4, 5, dtype=np.uint16), photo(), noise(7, 2).astype(np.float32)]
    with tifffile.TiffWriter("in.tif") as writer:
        for page in pages:
            writer.write(page)
    assert copy("in.tif", "out.tif") == ""
    with tifffile.TiffFile("out.tif") as file:
        assert [page.asarray().tolist() for page in file.pages] == [page.tolist() for page in pages]
    with pytest.raises(FileError, match="differ"):
        copy("in.tif", "out.png")


def test_a_tiff_that_lost_its_last_page_is_refused():
    animate("in.tif")
    with tifffile.TiffFile("in.tif") as file:
        end = file.pages[2].offset
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:end])
    with pytest.raises(FileError, match="truncated"):
        read_picture("in.tif")


@pytest.mark.parametrize("output", ["out.jpg", "out.bmp"])
def test_frames_are_never_dropped(output):
    animate("in.gif")
    with pytest.raises(FileError, match="3 frames"):
        copy("in.gif", output)
    assert not Path(output).exists()


def test_lost_timing_is_told():
    animate("in.png", duration=33)
    assert "timing" in copy("in.png", "out.tif")
    assert "timing" in copy("in.png", "out.gif")


@pytest.mark.parametrize("extension", [*ANIMATED, "tif"])
def test_the_pixel_limit_counts_all_frames(extension):
    animate(f"in.{extension}")
    with pytest.raises(LimitError):
        read_picture(f"in.{extension}", max_pixels=3 * 16 * 12 - 1)
