"""Metadata survives, is corrected where the pixels changed, or its loss is told."""

import struct
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from preshape.io.picture import convert_color, read_picture, write_picture
from tests.io.picture_makers import PROFILE, encoded, noise, photo, png

TAGGED = ["jpg", "png", "tif", "webp", "avif"]
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6" dc:title="kept"/></x:xmpmeta>'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def halve(source, output, **options):
    warnings = []
    picture = read_picture(source, **options)
    picture = replace(
        picture, frames=tuple(replace(each, pixels=each.pixels[::2, ::2]) for each in picture.frames)
    )
    write_picture(output, picture, metadata="all", warn=warnings.append)
    return " ".join(warnings)


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.Make] = "Maker"
    exif[ExifTags.Base.Artist] = "Zoë".encode()
    exif[ExifTags.IFD.Exif] = {36867: "2020:01:02 03:04:05", 40962: 64, 40963: 48, 40965: {1: "R98"}}
    exif[ExifTags.IFD.GPSInfo] = {1: "N"}
    return exif.tobytes()


@pytest.mark.parametrize("source", TAGGED)
@pytest.mark.parametrize("output", TAGGED)
def test_profile_dpi_and_exif_survive(source, output):
    Image.fromarray(photo()).save(f"in.{source}", icc_profile=PROFILE, dpi=(300, 150), exif=camera_exif())
    warnings = halve(f"in.{source}", f"out.{output}")
    loses_dpi = source in ("jpg", "png", "tif") and output in ("webp", "avif")
    assert warnings.startswith("the dpi was dropped") if loses_dpi else warnings == ""
    assert warnings.count("dropped") == loses_dpi
    image = Image.open(f"out.{output}")
    exif = image.getexif()
    assert image.info["icc_profile"] == PROFILE
    assert exif[ExifTags.Base.Make] == "Maker"
    details = exif.get_ifd(ExifTags.IFD.Exif)
    assert (details[36867], details[40962], details[40963]) == ("2020:01:02 03:04:05", 32, 24)
    assert exif.get_ifd(ExifTags.IFD.GPSInfo) == {1: "N"}
    if not {source, output} & {"webp", "avif"}:
        assert image.info["dpi"] == pytest.approx((300, 150), abs=0.02)


@pytest.mark.parametrize("middle", TAGGED)
def test_nested_tags_and_text_beyond_ascii_survive(middle):
    Image.fromarray(photo()).save("in.jpg", exif=camera_exif())
    halve("in.jpg", f"middle.{middle}"), halve(f"middle.{middle}", "out.jpg")
    assert "Zoë\0".encode() in Path("out.jpg").read_bytes()
    assert Image.open("out.jpg").getexif().get_ifd(ExifTags.IFD.Interop) == {1: "R98"}


@pytest.mark.parametrize("extension", TAGGED)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(extension, orientation):
    Image.fromarray(photo(16, 24)).save(f"in.{extension}", exif=camera_exif(orientation))
    with open(f"in.{extension}", "rb") as file:
        upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.array_equal(read_picture(f"in.{extension}").frames[0].pixels, upright)
    halve(f"in.{extension}", "out.png")
    assert np.array_equal(ImageOps.exif_transpose(Image.open("out.png")), upright[::2, ::2])


@pytest.mark.parametrize("source", ["jpg", "tif"])
@pytest.mark.parametrize("output", TAGGED)
def test_a_picture_left_unturned_keeps_its_tag(source, output):
    Image.fromarray(photo()).save(f"in.{source}", exif=camera_exif(6))
    halve(f"in.{source}", f"out.{output}", orient=False)
    assert read_picture(f"out.{output}", orient=False).frames[0].size == (24, 32)
    assert Image.open(f"out.{output}").getexif()[ExifTags.Base.Orientation] == 6


@pytest.mark.parametrize("output", TAGGED)
def test_an_orientation_in_xmp_is_obeyed_and_reset(output):
    Image.fromarray(photo()).save("in.jpg", xmp=XMP)
    halve("in.jpg", f"out.{output}")
    image = Image.open(f"out.{output}")
    assert (image.size, image.info["xmp"]) == ((24, 32), XMP.replace(b'"6"', b'"1"'))


def test_dpi_turns_with_the_picture():
    exif = Image.Exif()
    exif.update({274: 6, 282: 200, 283: 100, 296: 2})
    Image.fromarray(photo()).save("in.jpg", exif=exif)
    halve("in.jpg", "out.jpg")
    image = Image.open("out.jpg")
    assert image.info["dpi"] == (image.getexif()[282], image.getexif()[283]) == (100, 200)


def test_the_old_thumbnail_is_removed():
    thumbnail = encoded(Image.fromarray(noise(8, 8, 3)), "JPEG")
    main = struct.pack("<HHHII I", 1, 274, 3, 1, 6, 26)
    second = struct.pack("<HHHII HHII I", 2, 513, 4, 1, 56, 514, 4, 1, len(thumbnail), 0)
    Image.fromarray(photo()).save("in.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + main + second + thumbnail)
    assert Image.open("in.jpg").getexif().get_ifd(ExifTags.IFD.IFD1)
    halve("in.jpg", "out.jpg")
    assert not Image.open("out.jpg").getexif().get_ifd(ExifTags.IFD.IFD1)
    assert thumbnail[-40:] not in Path("out.jpg").read_bytes()


@pytest.mark.parametrize("output", TAGGED)
@pytest.mark.parametrize(
    "exif", [b"nonsense", b"II*\0\xff\xff\0\0", camera_exif()[6:60], camera_exif(99)[6:]]
)
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_damaged_exif_does_not_stop_a_picture(exif, output):
    Image.fromarray(photo()).save("in.jpg", exif=b"Exif\0\0" + exif)
    halve("in.jpg", f"out.{output}")
    assert read_picture(f"out.{output}").frames[0].size == (24, 32)


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_a_profile_of_several_megabytes(extension):
    profile = noise(2_000_000).tobytes()
    Image.fromarray(photo()).save("in.jpg", icc_profile=profile)
    halve("in.jpg", f"middle.{extension}")
    halve(f"middle.{extension}", "out.jpg")
    assert Image.open("out.jpg").info["icc_profile"] == profile


def test_a_profile_is_dropped_with_the_colours_it_describes():
    Image.fromarray(photo()).save("in.png", icc_profile=PROFILE)
    frame, warnings = read_picture("in.png").frames[0], []
    assert convert_color(frame, "rgb").metadata.icc == PROFILE
    assert convert_color(frame, "gray", warnings.append).metadata.icc is None
    assert "ICC" in warnings[0]


@pytest.mark.parametrize("output", ["out.bmp", "out.gif"])
def test_formats_without_metadata_say_so(output):
    Image.fromarray(photo()).save("in.png", icc_profile=PROFILE, exif=camera_exif())
    warnings = halve("in.png", output)
    assert "ICC" in warnings and "EXIF" in warnings


@pytest.mark.parametrize(("gamma", "matters"), [(100000, True), (45455, False)])
def test_png_gamma_is_kept_and_its_loss_told_unless_it_is_the_usual(gamma, matters):
    Path("in.png").write_bytes(png(noise(4, 4), 16, 0, [(b"gAMA", gamma.to_bytes(4))]))
    assert halve("in.png", "out.png") == ""
    assert Image.open("out.png").info["gamma"] == gamma / 100000
    assert ("gAMA" in halve("in.png", "out.tif")) == matters


def test_an_hdr_colour_space_survives_avif_and_png():
    values = photo().astype(np.uint16) * 4
    data = bytearray(imagecodecs.avif_encode(values, 90, bitspersample=10))
    struct.pack_into(">HH", data, data.index(b"nclx") + 4, 9, 16)
    Path("in.avif").write_bytes(data)
    assert halve("in.avif", "middle.png") == ""
    assert b"cICP\x09\x10\0\1" in Path("middle.png").read_bytes()
    halve("middle.png", "out.avif")
    assert b"nclx\0\x09\0\x10" in Path("out.avif").read_bytes()


def test_text_survives_in_its_own_format():
    text = PngImagePlugin.PngInfo()
    text.add_text("prompt", "a cat", zip=True)
    Image.fromarray(photo()).save("in.png", pnginfo=text)
    Image.fromarray(photo()).save("in.jpg", comment="a dog")
    halve("in.png", "out.png"), halve("in.jpg", "out.jpg"), halve("in.jpg", "other.png")
    assert Image.open("out.png").text == {"prompt": "a cat"}
    assert Image.open("out.jpg").info["comment"] == b"a dog"
    assert Image.open("other.png").text == {}


def test_iptc_captions_survive_and_photoshops_thumbnail_does_not():
    resources = b"Photoshop 3.0\0" + b"8BIM\4\x0c\0\0\0\0\0\2xx" + b"8BIM\4\4\0\0\0\0\0\x08\x1c\2\x78\0\3cat"
    segment = b"\xff\xed" + (len(resources) + 2).to_bytes(2) + resources
    Image.fromarray(photo()).save("in.jpg", extra=segment)
    halve("in.jpg", "out.jpg")
    assert Image.open("out.jpg").info["photoshop"] == {0x0404: b"\x1c\2\x78\0\3cat"}


def test_tiff_tags_that_describe_the_old_pixels_are_dropped():
    tifffile.imwrite("in.tif", noise(8, 8), extratags=[(34735, "H", 4, (1, 1, 0, 0)), (42113, "s", 0, "7")])
    assert "georeferencing" in halve("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].description, file.pages[0].nodata) == ("", 7)


@pytest.mark.parametrize(
    ("source", "options", "noun"),
    [
        ("in.jpg", {"comment": "a dog"}, "comment"),
        ("in.gif", {"comment": "a dog"}, "comment"),
        ("in.jpg", {"extra": b"\xff\xed\0\x1ePhotoshop 3.0\0008BIM\4\4\0\0\0\0\0\2xx"}, "IPTC data"),
        ("in.tif", {"tiffinfo": {42113: "7"}}, "no-data value"),
        ("in.tif", {"tiffinfo": {34735: (1, 1, 0, 0)}}, "georeferencing"),
    ],
)
def test_what_only_the_source_format_keeps_is_told_in_another(source, options, noun):
    Image.fromarray(photo()).save(source, **options)
    assert halve(source, "out.png") == f"the {noun} was dropped, because it is not carried over into PNG"


def test_png_text_is_told_in_another_format():
    Path("in.png").write_bytes(png(noise(4, 4), 8, 0, [(b"tEXt", b"a\0b"), (b"tEXt", b"c\0d")]))
    assert halve("in.png", "out.tif") == "the text was dropped, because it is not carried over into TIFF"


def test_a_tiff_keeps_its_iptc_captions():
    captions = b"\x1c\2\x78\0\3cat"
    tifffile.imwrite("in.tif", noise(8, 8), extratags=[(33723, "I", 2, struct.unpack("<2I", captions))])
    assert halve("in.tif", "out.tif") == ""
    assert Image.open("out.tif").tag_v2[33723] == captions
    assert "IPTC" in halve("in.tif", "out.jpg")


def test_a_gif_keeps_its_comment():
    Image.fromarray(photo()).save("in.gif", comment="a dog")
    assert halve("in.gif", "out.gif") == ""
    assert Image.open("out.gif").info["comment"] == b"a dog"


@pytest.mark.parametrize(
    ("dpi", "in_exif", "output", "told"),
    [
        (300, False, "gif", True),
        (300, True, "gif", True),
        (300, False, "webp", True),
        (300, True, "webp", False),
        (300, False, "bmp", False),
        (72, False, "gif", False),
    ],
)
def test_a_chosen_dpi_is_kept_or_its_loss_told(dpi, in_exif, output, told):
    exif = Image.Exif()
    exif.update({282: dpi, 283: dpi} if in_exif else {})
    Image.fromarray(photo()).save("in.png", dpi=(dpi, dpi), exif=exif)
    assert ("dpi" in halve("in.png", f"out.{output}")) == told
    if dpi == 300 and not told:
        image = Image.open(f"out.{output}")
        assert round(image.getexif()[282] if in_exif else image.info["dpi"][0]) == 300
