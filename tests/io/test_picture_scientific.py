"""TIFFs of measurements keep their meaning: planes, axes, names, sizes, depth and a place on the map."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from preshape.errors import FileError, LimitError
from preshape.io.picture import (
    Picture,
    convert_color,
    picture_to_array,
    read_picture,
    write_picture,
)
from tests.io.picture_makers import noise, photo


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def halve(frame):
    return frame.placed(frame.pixels[::2, ::2], scale=(0.5, 0.5))


def crop(frame):
    return frame.placed(frame.pixels[2:, 3:], offset=(-3, -2))


def through(change, output="out.tif", source="in.tif"):
    warnings = []
    picture = read_picture(source, warn=warnings.append)
    changed = Picture(tuple(map(change, picture.frames)), picture.format)
    write_picture(output, changed, warn=warnings.append)
    return " ".join(warnings)


def unchanged(frame):
    return frame


def ome_pixels(path, image=0):
    with tifffile.TiffFile(path) as file:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
    return (images[image] if isinstance(images, list) else images)["Pixels"]


def test_an_ome_stack_keeps_its_axes_names_and_size():
    values = noise(3, 2, 8, 12, dtype=np.uint16)
    sizes = {"PhysicalSizeX": 0.65, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "PhysicalSizeXUnit": "µm"}
    names = {"Channel": {"Name": ["DAPI", "Cy5 & β"]}}
    tifffile.imwrite("in.tif", values, ome=True, metadata={"axes": "ZCYX", **sizes, **names})
    assert through(halve) == ""
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == ("ome", "ZCYX")
        assert np.array_equal(file.asarray(), values[..., ::2, ::2])
    pixels = ome_pixels("out.tif")
    assert [pixels[key] for key in sizes] == [1.3, 1, 2, "µm"]
    assert [each["Name"] for each in pixels["Channel"]] == ["DAPI", "Cy5 & β"]
    assert "OME metadata was dropped" in through(halve, "out.png")


def test_each_image_of_an_ome_file_follows_its_own_pixels():
    with tifffile.TiffWriter("in.tif", ome=True) as writer:
        writer.write(noise(2, 8, 12), metadata={"axes": "TYX", "PhysicalSizeX": 1})
        writer.write(noise(4, 4, 3), photometric="rgb", metadata={"PhysicalSizeX": 1})

    def to_two_by_two_gray(frame):
        scale = 2 / frame.size[1], 2 / frame.size[0]
        return convert_color(frame, "gray").placed(np.ones((2, 2), np.float32), scale)

    assert through(to_two_by_two_gray) == ""
    assert [ome_pixels("out.tif", image)["PhysicalSizeX"] for image in (0, 1)] == [6, 2]
    with tifffile.TiffFile("out.tif") as file:
        assert [(each.axes, each.shape) for each in file.series] == [("TYX", (2, 2, 2)), ("YX", (2, 2))]
    assert (ome_pixels("out.tif", 1)["Type"], ome_pixels("out.tif", 1)["SizeC"]) == ("float", 1)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("</OME>", '<ROI ID="ROI:0"/></OME>', "regions of interest"),
        ("<TiffData", "<TiffData><UUID>urn:uuid:other</UUID></TiffData><TiffData", "several files"),
        ("<Pixels", "<Pixels <", "damaged"),
    ],
)
def test_what_ome_cannot_keep_true_is_told(old, new, told):
    xml = tifffile.OmeXml()
    xml.addimage("uint8", (8, 8), (1, 1, 1, 8, 8, 1), axes="YX")
    tifffile.imwrite("in.tif", noise(8, 8), description=xml.tostring().replace(old, new), metadata=None)
    assert told in through(halve)
    assert b"ROI" not in Path("out.tif").read_bytes()


def test_an_imagej_stack_keeps_its_axes_names_and_size():
    values, labels = noise(2, 3, 2, 8, 12, dtype=np.uint16), [f"plane {n}" for n in range(12)]
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 2.5, "Labels": labels, "xorigin": 4, "ROI": b"Iout"}
    tifffile.imwrite("in.tif", values, imagej=True, resolution=(4, 1), metadata=metadata)
    assert "selections" in through(halve)
    with tifffile.TiffFile("out.tif") as file:
        kept = file.imagej_metadata
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (2, 0.5))
        assert [kept[key] for key in ("unit", "spacing", "Labels", "xorigin")] == ["um", 2.5, labels, 2]
        assert np.array_equal(file.asarray(), values[..., ::2, ::2])


@pytest.mark.parametrize(
    ("shape", "axes", "options"),
    [
        ((2, 5, 8, 12), "ZCYX", {}),
        ((2, 8, 12, 3), "TYXS", {}),
        ((2, 3, 8, 12), "ZSYX", {"photometric": "rgb", "planarconfig": "separate"}),
        ((1, 1, 8, 12), "TZYX", {}),
        ((2, 8, 12, 1), "ZYXC", {"photometric": "minisblack"}),
        ((16, 16, 16), "ZYX", {"volumetric": True, "tile": (16, 16, 16)}),
    ],
)
def test_tifffiles_own_stack_keeps_its_axes(shape, axes, options):
    values = noise(*shape)
    tifffile.imwrite("in.tif", values, metadata={"axes": axes, "stain": "H&E", "pixel_size": 3}, **options)
    assert "'pixel_size' was dropped" in through(halve)
    expected = values[tuple(slice(None, None, 2 if axis in "YX" else 1) for axis in axes)]
    with tifffile.TiffFile("out.tif") as file:
        assert np.array_equal(file.asarray(), expected)
        described = json.loads(file.pages[0].description)
    assert described == {"shape": list(expected.shape), "axes": axes, "stain": "H&E"}


def test_a_stack_in_a_new_colour_gains_an_axis():
    tifffile.imwrite("in.tif", noise(2, 5, 8, 12), metadata={"axes": "ZCYX"})
    assert through(lambda frame: convert_color(frame, "rgb")) == ""
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYXS", (2, 5, 8, 12, 3))


@pytest.mark.parametrize(
    ("density", "unit", "expected"),
    [(20_000, "centimeter", 10_000), (50_800, "inch", 25_400), (4, "none", 2), (300, "inch", 300)],
)
def test_a_measured_resolution_follows_a_resize_and_one_for_printing_does_not(density, unit, expected):
    tifffile.imwrite("in.tif", noise(8, 8), resolution=(density, density), resolutionunit=unit)
    assert through(halve) == ""
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].resolution[0], file.pages[0].resolutionunit.name.lower()) == (expected, unit)
    if unit == "centimeter":
        through(halve, "out.png")
        assert Image.open("out.png").info["dpi"][0] == pytest.approx(25_400)


def test_metadata_is_dropped_when_the_new_pixels_are_not_placed():
    options = {"resolution": (1e4, 1e4), "resolutionunit": "centimeter"}
    tifffile.imwrite("in.tif", noise(2, 8, 8), ome=True, metadata={"axes": "ZYX"}, **options)
    frames, warnings = tuple(replace(each, pixels=noise(4, 4)) for each in read_picture("in.tif").frames), []
    write_picture("out.tif", Picture(frames, "TIFF"), warn=warnings.append)
    assert {"the physical size", "the OME metadata"} == {each.partition(" was")[0] for each in warnings}
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].description, file.pages[0].resolution) == ("", (1, 1))


def test_a_makers_text_is_dropped():
    tifffile.imwrite("in.tif", photo(), description="Aperio Image Library\n64x48|MPP = 0.25", metadata=None)
    assert "Aperio metadata was dropped" in through(halve)
    assert b"MPP" not in Path("out.tif").read_bytes()


def on_the_map(path, column, row):
    """The map coordinates of a pixel's centre, as the GeoTIFF standard gives them."""
    with tifffile.TiffFile(path) as file:
        geo = file.geotiff_metadata
    assert (geo["ProjectedCSTypeGeoKey"], geo["GTCitationGeoKey"]) == (32633, "UTM")
    x, y = np.add((column, row), 0.5 * (geo["GTRasterTypeGeoKey"] == 1))
    if "ModelTransformation" in geo:
        return (np.array(geo["ModelTransformation"]) @ [x, y, 0, 1])[:2]
    ties = np.reshape(geo["ModelTiepoint"], (-1, 6))
    if "ModelPixelScale" in geo:
        return ties[0, 3:5] + ([x, y] - ties[0, :2]) * geo["ModelPixelScale"][:2] * [1, -1]
    return [x, y, 1] @ np.linalg.solve(np.c_[ties[:, :2], np.ones(3)], ties[:, 3:5])


@pytest.mark.parametrize("raster_type", [1, 2], ids=["area", "point"])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7, 8])
@pytest.mark.parametrize(
    "tags",
    [
        {33550: (10, 20, 0), 33922: (1, 2, 0, 5e5, 4e6, 0)},
        {34264: (10, 3, 0, 5e5, 2, -20, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1)},
        {33922: (0, 0, 0, 5e5, 4e6, 0, 9, 0, 0, 500_090, 4e6, 0, 0, 9, 0, 500_009, 3_999_820, 0)},
    ],
    ids=["scale", "matrix", "control points"],
)
def test_every_pixel_stays_at_its_place_on_the_map(tags, orientation, raster_type):
    keys = (1, 1, 0, 3, 1025, 0, 1, raster_type, 1026, 34737, 4, 0, 3072, 0, 1, 32633)
    extra = [(code, "d", len(value), value) for code, value in tags.items()]
    extra += [(34735, "H", 16, keys), (34737, "s", 0, "UTM|"), (274, "H", 1, orientation)]
    tifffile.imwrite("in.tif", np.arange(96, dtype=np.uint8).reshape(8, 12), extratags=extra)

    def crop_and_halve(frame):
        frame = crop(frame)
        return frame.placed(frame.pixels[:2, :4].reshape(1, 2, 2, 2).mean(axis=(1, 3)), scale=(0.5, 0.5))

    assert through(crop) == ""
    for (row, column), number in np.ndenumerate(cropped := tifffile.imread("out.tif")):
        if row == column:
            expected = on_the_map("in.tif", number % 12, number // 12)
            assert on_the_map("out.tif", column, row) == pytest.approx(expected, abs=1e-4, rel=0)
    assert through(crop_and_halve) == ""
    centres = [on_the_map("in.tif", number % 12, number // 12) for number in cropped[:2, 2:4].ravel()]
    assert on_the_map("out.tif", 1, 0) == pytest.approx(np.mean(centres, axis=0), abs=1e-4, rel=0)


def test_gdals_items_are_kept_but_for_statistics():
    items = '<GDALMetadata><Item name="SCALE">0.1</Item><Item name="STATISTICS_MEAN">9</Item></GDALMetadata>'
    tifffile.imwrite("in.tif", noise(8, 8, 3), extratags=[(42112, "s", 0, items)])
    for change in crop, halve:
        assert through(change) == ""
        with tifffile.TiffFile("out.tif") as file:
            assert file.gdal_metadata == '<GDALMetadata><Item name="SCALE">0.1</Item></GDALMetadata>'
    for change in (
        lambda frame: convert_color(frame, "gray"),
        lambda frame: frame.converted(frame.pixels // 2),
    ):
        assert "GDAL metadata" in through(change)
        assert b"SCALE" not in Path("out.tif").read_bytes()


@pytest.mark.parametrize(
    ("shape", "axes"), [((48, 40, 5), None), ((48, 40, 2), None), ((6, 7, 5), "YXC"), ((2, 6, 7, 5), "TYXC")]
)
def test_bands_that_tifffile_saved_a_row_to_a_page_are_one_picture(shape, axes):
    tifffile.imwrite("in.tif", noise(*shape), metadata={"axes": axes} if axes else {})
    assert np.array_equal(picture_to_array(read_picture("in.tif", warn=pytest.fail)), noise(*shape))
    assert through(halve) == ""
    assert np.array_equal(tifffile.imread("out.tif"), noise(*shape)[..., ::2, ::2, :])


def test_other_axes_that_are_not_pages_fail():
    tifffile.imwrite("in.tif", noise(6, 7, 5), metadata={"axes": "XYZ"})
    with pytest.raises(FileError, match=r"XYZ.*as_array"):
        read_picture("in.tif")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("options", [{}, {"imagej": True}])
def test_a_stack_of_one_page_gives_every_plane(options, order):
    values = noise(5, 6, 7, dtype=np.uint16)
    tifffile.imwrite("in.tif", values, truncate=True, byteorder=order, **options)
    assert np.array_equal(picture_to_array(read_picture("in.tif", warn=pytest.fail))[..., 0], values)
    assert through(unchanged) == ""
    assert np.array_equal(tifffile.imread("out.tif"), values)
    with pytest.raises(LimitError):
        read_picture("in.tif", max_pixels=values.size - 1)
    with pytest.raises(FileError, match="truncated"):
        read_picture(Path("in.tif").read_bytes()[:-100])


@pytest.mark.parametrize(
    ("write", "told"),
    [
        (lambda it: it.write(noise(4, 4), description='{"shape": [3, 4, 4]}', metadata=None), "counts 3"),
        (lambda it: (it.write(noise(2, 2), subifds=1), it.write(noise(8, 8))), "further"),
        (lambda it: (it.write(noise(4, 4)), it.write(np.ones((2, 2), bool), subfiletype=4)), "mask"),
    ],
)
def test_planes_that_are_not_read_are_told(write, told):
    with tifffile.TiffWriter("in.tif") as writer:
        write(writer)
    assert told in through(unchanged)


def test_a_picture_and_its_mask_behind_a_preview_are_read():
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(noise(2, 2), subfiletype=1, subifds=2)
        writer.write(noise(8, 8))
        writer.write(noise(8, 8) > 99, subfiletype=4)
    (frame,) = read_picture("in.tif", warn=pytest.fail).frames
    assert np.array_equal(frame.pixels, noise(8, 8))
    assert np.array_equal(frame.valid, noise(8, 8) > 99)


def test_ycbcr_in_separate_jpeg_planes_becomes_rgb():
    planes = np.moveaxis(np.asarray(Image.fromarray(photo()).convert("YCbCr")), 2, 0)
    strips = (imagecodecs.jpeg8_encode(np.ascontiguousarray(plane), 100) for plane in planes)
    options = {
        "photometric": "ycbcr",
        "planarconfig": "separate",
        "compression": "jpeg",
        "subsampling": (1, 1),
    }
    tifffile.imwrite("in.tif", strips, shape=planes.shape, dtype="u1", rowsperstrip=48, **options)
    pixels = read_picture("in.tif", warn=pytest.fail).frames[0].pixels
    assert np.abs(pixels.astype(int) - photo()).max() <= 4
    assert np.abs(pixels.astype(int) - Image.open("in.tif").convert("RGB")).max() <= 1


@pytest.mark.parametrize("values", [np.float32([[300, 0]]), np.uint16([[300, 0]]), np.int16([[300, -1]])])
def test_deep_values_are_as_stored_where_zero_is_white(values):
    tifffile.imwrite("in.tif", values, photometric="miniswhite")
    assert np.array_equal(picture_to_array(read_picture("in.tif")), values)
    assert through(unchanged) == ""
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].photometric, file.asarray().tolist()) == (0, values.tolist())
    if values.dtype == np.uint16:
        assert "inverted" in through(unchanged, "out.png")
        assert np.asarray(Image.open("out.png")).tolist() == [[65235, 65535]]


def test_12_bits_are_kept_as_values_and_scaled_from_12_for_a_shallower_format():
    tifffile.imwrite("in.tif", np.uint8([[0xFF, 0xF8, 0x00]]), metadata=None)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(2)
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    assert through(unchanged) == through(unchanged, "out.png") == ""
    assert tifffile.imread("out.tif").tolist() == np.asarray(Image.open("out.png")).tolist() == [[4095, 2048]]
    for source in "in.tif", "out.tif":
        assert "12-bit" in through(unchanged, "out.bmp", source)
        assert np.asarray(Image.open("out.bmp")).tolist() == [[255, 128]]


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("-9999", "i2", -9999),
        ("-9999.0", "u1", None),
        ("-3.40282e+38", "f4", struct.unpack("f", b"\xff\xff\x7f\xff")[0]),
        ("18446744073709551615", "u8", 2**64 - 1),
        ("nan", "i2", None),
    ],
)
def test_the_no_data_value_is_in_the_pixels_dtype(text, dtype, expected):
    tifffile.imwrite("in.tif", np.zeros((2, 2), dtype), extratags=[(42113, "s", 0, text)])
    assert read_picture("in.tif", warn=pytest.fail).frames[0].no_data == expected
