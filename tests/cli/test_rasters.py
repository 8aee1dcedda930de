"""Rasters that GDAL wrote keep their values, their gaps and their place. `make parity` asks GDAL itself."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import preshape
from tests.io.picture_makers import noise
from tests.oracle.rasters import recorded

RASTERS = recorded()
WORLD = np.array([[10, 3, 500_000], [2, -20, 4_000_000], [0, 0, 1]])
CORNER_TO_CENTRE = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


@pytest.fixture
def run(cli):
    def run_line(line):
        result = cli(*line.split(), "--device", "numpy", "--json")
        assert result.code == 0, result.out + result.err
        return " ".join(result.records[0]["warnings"])

    return run_line


def pages_of(path):
    """The first page's values as HWC, its tags, and the mask or None."""
    with tifffile.TiffFile(path) as file:
        masks = [page.asarray() for page in file.pages if page.is_mask]
        tags = {tag.name: tag.value for tag in file.pages.first.tags.values()}
        return np.atleast_3d(file.pages.first.asarray()), tags, masks[0] if masks else None


def transform_of(tags):
    if "ModelTransformationTag" in tags:
        return np.reshape(tags["ModelTransformationTag"], (4, 4))[np.ix_([0, 1, 3], [0, 1, 3])]
    (across, down, _), (*_, x, y, _) = tags["ModelPixelScaleTag"], tags["ModelTiepointTag"]
    return np.array([[across, 0, x], [0, -down, y], [0, 0, 1]])


@pytest.mark.parametrize("name", RASTERS)
def test_the_values_are_gdals(name):
    found = np.atleast_3d(preshape.load(RASTERS[name].file.tobytes()))
    assert np.array_equal(found, RASTERS[name].values, equal_nan=True)


@pytest.mark.parametrize("name", RASTERS)
def test_a_result_means_what_its_source_did(run, name):
    source = RASTERS[name]
    source.file.tofile("in.tif")
    assert run("resize in.tif -o out.tif --size 50% --method nearest --crop 8x6") == ""
    values, tags, mask = pages_of("out.tif")
    assert np.array_equal(values, source.values[7:19:2, 9:25:2], equal_nan=True)
    assert np.allclose(transform_of(tags), source.transform @ [[2, 0, 8], [0, 2, 6], [0, 0, 1]], rtol=0)
    with tifffile.TiffFile("in.tif") as file:
        before = file.pages.first.tags
        for kept in "ExtraSamples", "PhotometricInterpretation":
            assert tags.get(kept) == before.valueof(kept)
        assert repr(float(tags.get("GDAL_NODATA", 1))) == repr(float(before.valueof("GDAL_NODATA", 1)))
    assert (mask is not None) == (name == "mask")
    items = tags.get("GDAL_METADATA", "")
    assert ('role="scale"' in items, "nir" in items, "STATISTICS" in items) == (name == "described",) * 2 + (
        False,
    )


@pytest.mark.parametrize(
    ("line", "output", "change"),
    [
        (
            "resize --size 50% -o out.tif",
            "out.tif",
            lambda valid: valid.reshape(12, 2, 16, 2).any(axis=(1, 3)),
        ),
        ("resize --size 32 --fit pad -o out.tif", "out.tif", lambda valid: np.pad(valid, [(4, 4), (0, 0)])),
        ("pad --pad 9 -o out.tif", "out.tif", lambda valid: np.pad(valid, 9, "reflect")),
        ("pad --pad 2 --mode constant --pad-value 9 -o out.tif", "out.tif", lambda valid: np.pad(valid, 2)),
        (
            "tile --size 20 --edge constant -o .",
            "in_20_0.tif",
            lambda valid: np.pad(valid[:20, 20:], [(0, 0), (0, 8)]),
        ),
    ],
)
def test_a_mask_follows_the_pixels(run, line, output, change):
    RASTERS["mask"].file.tofile("in.tif")
    assert run(f"{line} in.tif") == ""
    assert np.array_equal(pages_of(output)[2], change(RASTERS["mask"].valid[..., 0] > 0))


@pytest.mark.parametrize(
    ("output", "flags", "scale"), [("tif", "", 1), ("npy", "", 1), ("tif", "--std 1", 255)]
)
def test_what_a_mask_hides_is_not_averaged(run, output, flags, scale):
    source = RASTERS["mask"]
    source.file.tofile("in.tif")
    run(f"resize in.tif -o out.{output} --size 50% {flags}")
    expected = np.ma.masked_where(source.valid == 0, source.values).reshape(12, 2, 16, 2, 3).mean(axis=(1, 3))
    assert np.abs(preshape.load(f"out.{output}") * np.float64(scale) - expected).max() <= 0.5001


@pytest.mark.parametrize("name", ["sparse", "lerc bands"])
def test_an_arrays_border_is_no_data_and_its_place_stays(run, name):
    source = RASTERS[name]
    source.file.tofile("in.tif")
    assert run("pad in.tif -o out.tif --as-array --axes 0,1 --pad 1:0,2:0 --mode constant") == ""
    values, tags, _ = pages_of("out.tif")
    expected = np.pad(source.values, [(1, 0), (2, 0), (0, 0)], constant_values=source.values[-1, -1, 0])
    assert np.array_equal(values, expected, equal_nan=True)
    assert np.allclose(transform_of(tags), source.transform @ [[1, 0, -2], [0, 1, -1], [0, 0, 1]], rtol=0)


def write_world(path, spell=str):
    Path(path).write_text(
        spell("\n".join(map(str, (WORLD @ CORNER_TO_CENTRE)[:2].T.ravel()))), "utf-8", newline=""
    )


def read_world(path):
    return np.vstack([np.loadtxt(path).reshape(3, 2).T, [0, 0, 1]]) @ np.linalg.inv(CORNER_TO_CENTRE)


@pytest.mark.parametrize(
    ("picture", "world"), [("a.png", "a.pgw"), ("a.jpg", "a.wld"), ("a.tiff", "a.tiffw"), ("A.JPG", "A.JGW")]
)
@pytest.mark.parametrize(
    ("line", "output", "move"),
    [
        ("resize --size 8x3 -o out/b.png", "b.pgw", [[2, 0, 0], [0, 4, 0], [0, 0, 1]]),
        ("pad --pad 1:0,2:0 -o out/b.jpg", "b.jgw", [[1, 0, -2], [0, 1, -1], [0, 0, 1]]),
        ("tile --size 8 -o out --format tif", "a_8_4.tfw", [[1, 0, 8], [0, 1, 4], [0, 0, 1]]),
    ],
)
def test_each_output_has_its_own_world_file(run, picture, world, line, output, move):
    Image.fromarray(noise(12, 16)).save(picture)
    write_world(world, lambda text: "\ufeff" + text.replace(".", ",").replace("\n", " \r\n\r\n"))
    Path(world).with_suffix(".prj").write_text("PROJCS[]")
    assert run(f"{line} {picture}") == ""
    output = Path("out", output.replace("a_", f"{picture[0]}_"))
    assert np.allclose(read_world(output), WORLD @ move, rtol=0)
    assert output.with_suffix(".prj").read_text() == "PROJCS[]"


def test_a_world_file_is_for_the_stored_pixels_of_a_picture_that_is_turned(run):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4)).save("a.png", exif=exif)
    write_world("a.pgw")
    run("pad a.png -o b.png --pad 0")
    for (row, column), number in np.ndenumerate(Image.open("b.png")):
        assert np.allclose(
            read_world("b.pgw") @ [column + 0.5, row + 0.5, 1],
            WORLD @ [number % 4 + 0.5, number // 4 + 0.5, 1],
            rtol=0,
        )


@pytest.mark.parametrize("count", [1, 70])
def test_a_changed_world_file_is_a_changed_input(cli, count):
    os.mkdir("in")
    for number in range(count):
        Image.fromarray(noise(2, 2)).save(f"in/{number}.png")
    write_world("in/0.pgw")
    line = "resize", "in", "-o", "out", "--size", 2, "--skip-existing", "--device", "numpy", "--jobs", 1
    assert "pgw" not in cli(*line).err
    Path("in/0.pgw").write_text("1\n0\n0\n-1\n5\n6\n")
    assert [each["input"] for each in cli(*line, "--json").records if each["status"] != "skipped"] == [
        "in/0.png"
    ]
    assert np.loadtxt("out/0.pgw").tolist() == [1, 0, 0, -1, 5, 6]


def test_the_world_file_of_a_picture_that_is_replaced_is_named(run):
    for name in "ab":
        Image.fromarray(noise(2, 2)).save(f"{name}.png")
    write_world("a.pgw")
    assert [run("pad a.png -o out.png --pad 1") for _ in range(2)] == ["", ""]
    assert "out.pgw was left" in run("pad b.png -o out.png --pad 1")


def test_other_files_beside_a_picture(cli, run):
    Image.fromarray(noise(2, 2)).save("a.tif")
    for name in "a.tif.msk", "a.tif.aux.xml", "a.prj":
        Path(name).write_text("")
    write_world("a.tfw")
    warnings = run("pad a.tif -o a.png --pad 1")
    assert (".msk" in warnings, ".aux.xml" in warnings) == (True, True)
    assert run("pad a.tif -o b.npy --pad 1") == ""
    assert "would replace an input" in cli("pad", "a.tif", "-o", "a.tiff", "--pad", 1).err
    Path("a.tfw").write_text("1 2 3")
    assert "six numbers" in cli("pad", "a.tif", "-o", "b.png", "--pad", 1).err
