"""`resize` keeps what measurements mean, and `--like` reads as that library does."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import preshape
from tests.io.picture_makers import ORIENTED, TURNED_BY, heic, noise, paletted, photo


@pytest.fixture
def resize(cli):
    """On the device that has no kernels to compile."""
    return lambda *arguments: cli("resize", *arguments, "--device", "numpy")


def write_map(values, no_data, path="in.tif"):
    tifffile.imwrite(path, values, photometric="minisblack", extratags=[(42113, "s", 0, str(no_data))])


@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [
        ("f4", -9999),
        ("f4", "nan"),
        ("f4", -3.4028235e38),
        ("f8", "-inf"),
        ("i2", -9999),
        ("i4", -1),
        ("u1", 0),
    ],
)
def test_no_data_is_left_out_of_an_average(cli, device, dtype, no_data):
    if device == "cpu" and dtype != "f4":
        pytest.skip("the same code, with more kernels to compile")
    gap = np.dtype(dtype).type(float(no_data))
    write_map(np.array([[gap, 100, gap, gap, 10, 30]], dtype), no_data)
    result = cli("resize", "in.tif", "-o", "out.tif", "--size", "3x1", "--method", "area", "--device", device)
    assert (result.code, "warning" in result.err) == (0, False)
    assert np.array_equal(tifffile.imread("out.tif"), np.array([[100, gap, 20]], dtype), equal_nan=True)
    with tifffile.TiffFile("out.tif") as file:
        assert str(float(file.pages[0].tags[42113].value)) == str(float(no_data))


@pytest.mark.parametrize("method", ["area", "bilinear"])
@pytest.mark.parametrize("size", [(5, 7), (31, 40)])
def test_no_data_under_any_filter_equals_plain_loops(tmp_path, method, size):
    values = np.random.default_rng(0).uniform(100, 200, (12, 17)).astype(np.float32)
    values[:6, :8] = values[9, 3] = -9999
    write_map(values, -9999, tmp_path / "in.tif")

    def weights(n, m):
        table = np.zeros((m, n))
        for i in range(m):
            centre = min(max((i + 0.5) * n / m - 0.5, 0), n - 1)
            for j in range(n):
                overlap = min((i + 1) * n / m, j + 1) - max(i * n / m, j)
                table[i, j] = max(overlap if method == "area" else 1 - abs(centre - j), 0)
        return table

    down, across, valid = weights(12, size[0]), weights(17, size[1]).T, values != -9999
    weight = down @ valid @ across
    expected = np.where(weight > 1e-9, down @ (values * valid) @ across / np.maximum(weight, 1e-9), -9999)
    result = preshape.Recipe([preshape.Resize(size, method=method)])(tmp_path / "in.tif", device="numpy")
    assert np.allclose(result, expected, rtol=1e-5)
    plain = preshape.resize(values, size, method=method, device="numpy")
    assert np.array_equal(result[:, -2:], plain[:, -2:])


def test_an_average_never_becomes_no_data(resize):
    write_map(np.int16([[-5, 5]]), 0)
    resize("in.tif", "-o", "out.npy", "--size", "1", "--method", "area")
    assert np.load("out.npy").tolist() == [[1]]


@pytest.mark.parametrize(
    ("flags", "border"), [([], 255), (["--fill", "0"], 0), (["--dtype", "float32"], 255)]
)
def test_a_border_is_no_data_unless_a_fill_is_given(resize, flags, border):
    write_map(np.uint8([[7, 255]]), 255)
    resize("in.tif", "-o", "out.tif", "--size", "1x3", "--fit", "pad", "--method", "area", *flags)
    assert tifffile.imread("out.tif").tolist() == [[border], [7], [border]]


def test_a_framework_takes_no_data_for_data_with_a_warning(resize):
    write_map(np.float32([[-9999, 100]]), -9999)
    result = resize("in.tif", "-o", "out.npy", "--size", "1", "--like", "tf")
    assert (np.load("out.npy").tolist(), "no-data" in result.err) == ([[-4949.5]], True)


def test_a_no_data_value_that_scaling_changes_is_dropped(resize):
    write_map(np.uint8([[7, 255]]), 255)
    assert "no-data" in resize("in.tif", "-o", "out.tif", "--size", "2x1", "--mean", "0.5").err
    with tifffile.TiffFile("out.tif") as file:
        assert 42113 not in file.pages[0].tags


def test_physical_size_and_the_map_follow_a_resize_and_a_crop(resize):
    geo = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 1000, 5000, 0))]
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 0.65}
    tifffile.imwrite("in.tif", noise(2, 2, 8, 12), ome=True, metadata=metadata, extratags=geo)
    result = resize("in.tif", "-o", "out.tif", "--size", "50%", "--crop", "2")
    assert (result.code, "warning" in result.err) == (0, False)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYX", (2, 2, 2, 2))
        assert 'PhysicalSizeX="1.3"' in file.ome_metadata
        assert [file.pages[0].tags[code].value for code in (33550, 33922)] == [
            (20, 20, 0),
            (0, 0, 0, 1040, 4980, 0),
        ]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    ("last", "weights"),
    [([0, 0, 0, 0], False), ([0, 0.4, 0.4, 1], False), ([0, 0, 0.4, 1], False), ([0, 1, 0.4, 1], True)],
)
def test_a_fourth_band_weights_the_others_only_if_it_is_mostly_full(resize, dtype, last, weights):
    full = 1 if dtype == "float32" else np.iinfo(dtype).max
    values = np.stack([[20, 100, 40, 200]] * 3 + [np.multiply(last, full)], axis=1).astype(dtype)[None]
    tifffile.imwrite("in.tif", values, photometric="rgb")
    assert resize("in.tif", "-o", "out.tif", "--size", "1", "--json").records[0]["warnings"] == []
    expected = np.average(values[0, :, 0], weights=last if weights else None)
    assert tifffile.imread("out.tif").ravel()[0] == pytest.approx(expected, abs=0.5)


def test_infrared_is_not_flattened_into_the_colours(resize):
    tifffile.imwrite("in.tif", noise(8, 8, 4) // 2, photometric="rgb")
    assert "last band was dropped" in resize("in.tif", "-o", "out.bmp", "--size", "8").err
    assert np.array_equal(Image.open("out.bmp"), noise(8, 8, 4)[..., :3] // 2)


@pytest.mark.parametrize("name", ORIENTED)
def test_a_picture_is_turned_where_the_framework_turns_it(name):
    data = ORIENTED[name]()
    for like in None, "tf", "torch", "pillow", "opencv", "timm", "transformers", "ultralytics":
        turned = like is None or name in TURNED_BY.get(like, ())
        assert preshape.load(data, like=like, color="rgb").shape[-3:-1] == (
            (24, 16) if turned else (16, 24)
        ), like


@pytest.mark.parametrize("extension", ["png", "tif", "bmp", "gif"])
@pytest.mark.parametrize("mode", ["1", "P"])
def test_like_pillow_forces_nearest_where_pillow_does(resize, mode, extension):
    image = paletted(noise(20, 30) % 4, noise(4, 3))
    (image.convert("1") if mode == "1" else image).save(f"in.{extension}")
    flags = "--size", "7x9", "--like", "pillow", "--method", "bilinear"
    resize(f"in.{extension}", "-o", "out.png", *flags)
    resize(f"in.{extension}", "-o", "rgb.png", *flags, "--color", "rgb")
    source = Image.open(f"in.{extension}")
    assert np.array_equal(Image.open("out.png").convert("RGB"), source.resize((7, 9), 2).convert("RGB"))
    assert np.array_equal(Image.open("rgb.png"), source.convert("RGB").resize((7, 9), 2))


def test_like_pillow_filters_all_frames_of_a_gif_but_the_first(resize):
    first, second = (paletted(noise(20, 30, seed=seed) % 4, noise(4, 3)) for seed in (0, 1))
    first.save("in.gif", save_all=True, append_images=[second], optimize=False)
    resize("in.gif", "-o", "out.npy", "--size", "7x9", "--like", "pillow", "--method", "bilinear")
    source = Image.open("in.gif")
    for index, frame in enumerate(np.load("out.npy")):
        source.seek(index)
        assert np.array_equal(frame[..., :3], source.resize((7, 9), 2).convert("RGB"))


def test_a_folder_of_formats_that_are_only_read(resize, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.heic").write_bytes(heic(photo()))
    for name in "b.ppm", "c.jp2", "d.mpo", "e.png", "e.pgm":
        Image.fromarray(photo()).save(folder / name)
    assert resize("in", "-o", "out", "--size", "8").code == 0
    written = {
        path.name: Image.open(io.BytesIO(path.read_bytes())).format for path in tmp_path.glob("out/[!.]*")
    }
    assert written == {"a.jpg": "JPEG", "b.png": "PNG", "c.png": "PNG", "d.jpg": "JPEG", "e.png": "PNG"}
