"""Rasters that GDAL wrote go through each command, and GDAL reads the results.

Run as a module, it records the sources for the tests that have no GDAL.
"""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

import preshape
from tests.io.picture_makers import noise
from tests.oracle.rasters import RECORDED, Raster

PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}
HEIGHT, WIDTH = 24, 32
COLLAR = np.pad(np.ones((16, 21), bool), [(4, 4), (7, 4)])
LEAST = float(np.finfo(np.float32).min)


def write(path, values, mask=None, settings=None, window=None, **options):
    """`values` is CHW. `settings` are attributes of the open dataset."""
    options = {"driver": "GTiff", **PLACE, **options}
    shape = {"count": len(values), "height": HEIGHT, "width": WIDTH, "dtype": values.dtype}
    with rasterio.open(path, "w", **shape, **options) as raster:
        for name, value in (settings or {}).items():
            setattr(raster, name, value)
        raster.write(values if window is None else values[:, :16, :16], window=window)
        if mask is not None:
            raster.write_mask(mask)


def bands(count, dtype="uint8"):
    return (noise(count, HEIGHT, WIDTH) | 1).astype(dtype)


def with_gaps(values, shared=True):
    return np.where(COLLAR if shared else values % 3 > 0, values, np.nan).astype(np.float32)


def with_alpha(values):
    return np.concatenate([values, [COLLAR * np.uint8(255)]]) * COLLAR


def negative_scale(path):
    write(path, bands(1))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["ModelPixelScaleTag"].overwrite((10, -10, 0))


def with_overviews(path):
    write(path, bands(3) * COLLAR, COLLAR, **TILED)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2])


def described(path):
    settings = {"scales": (0.5, 2), "offsets": (-1, 3), "descriptions": ("red", "nir"), "units": ("m", "K")}
    write(path, bands(2, "int16"), settings=settings)
    with rasterio.open(path, "r+") as raster:
        raster.update_tags(1, STATISTICS_MEAN=9)


def source(*arguments, **options):
    return lambda path: write(path, *arguments, **options)


def infrared():
    values = bands(4)
    values[3, :8] = 0
    return values


RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
CMYK = [ColorInterp.cyan, ColorInterp.magenta, ColorInterp.yellow, ColorInterp.black]
SPARSE = {"sparse_ok": True, "window": ((0, 16), (0, 16)), **TILED}
SOURCES = {
    "infrared": source(infrared()),
    "lerc": source(with_gaps(bands(1)), compress="lerc", nodata=np.nan),
    "lerc bands": source(with_gaps(bands(3)), compress="lerc_zstd", nodata=np.nan, **TILED),
    "lerc band masks": source(with_gaps(bands(3), False), compress="lerc_deflate", nodata=np.nan),
    "lerc planes": source(with_gaps(bands(2), False), compress="lerc", interleave="band", **TILED),
    "lerc alpha": source(with_alpha(bands(3)), compress="lerc", blockysize=10),
    "sparse": source(bands(1, "float32"), nodata=LEAST, **SPARSE),
    "sparse rounded": source(bands(1, "float32"), nodata=-3.4e38, **SPARSE),
    "sparse integers": source(bands(2, "int16"), nodata=-9999, compress="lerc", **SPARSE),
    "4 bits": source(noise(1, HEIGHT, WIDTH) % 4, nbits=4, nodata=3),
    "1 bit": source(noise(1, HEIGHT, WIDTH) % 2, nbits=1),
    "zero is white": source(bands(1), photometric="miniswhite", nodata=7),
    "infrared and alpha": source(
        with_alpha(bands(4)),
        photometric="rgb",
        settings={"colorinterp": [*RGB, ColorInterp.undefined, ColorInterp.alpha]},
    ),
    "cmyk and alpha": source(
        with_alpha(bands(4)), photometric="cmyk", settings={"colorinterp": [*CMYK, ColorInterp.alpha]}
    ),
    "mask": with_overviews,
    "described": described,
    "negative scale": negative_scale,
    "rotated": source(bands(1), transform=Affine(10, 3, 500_000, 2, -20, 4_000_000)),
}
COMMANDS = {
    "resize": ("resize in.tif -o out.tif --size 50% --method nearest", lambda each: each[1::2, 1::2], 2, 0),
    "pad": (
        "pad in.tif -o out.tif --pad 3",
        lambda each: np.pad(each, [(3, 3), (3, 3), (0, 0)], "reflect"),
        1,
        -3,
    ),
    "tile": ("tile in.tif -o . --size 16", lambda each: each[8:, 8:24], 1, 8),
}
"""With what each does to an HWC array, the size of its pixels, and the source's pixel at its corner."""


def opened(path):
    """With the prefix, GDAL gives CMYK as it is stored."""
    return rasterio.open(f"GTIFF_RAW:{Path(path).absolute()}" if str(path).endswith(".tif") else path)


def read(path):
    with opened(path) as raster:
        values, valid = np.moveaxis(raster.read(), 0, 2), np.moveaxis(raster.read_masks(), 0, 2)
        return Raster(np.fromfile(path, np.uint8), values, valid, np.reshape(raster.transform, (3, 3)))


def meaning(path):
    with opened(path) as raster:
        names = (
            "crs",
            "colorinterp",
            "mask_flag_enums",
            "scales",
            "offsets",
            "descriptions",
            "units",
            "dtypes",
        )
        return {"nodata": repr(raster.nodata), **{name: getattr(raster, name) for name in names}}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("command", COMMANDS)
def test_gdal_finds_every_value_where_it_was(cli, name, command):
    line, change, step, corner = COMMANDS[command]
    SOURCES[name]("in.tif")
    result = cli(*line.split(), *["--overlap", 8] * (command == "tile"), "--device", "numpy", "--json")
    assert (result.code, result.records[0]["warnings"]) == (0, [])
    output = "in_8_8.tif" if command == "tile" else "out.tif"
    before, after = read("in.tif"), read(output)
    assert np.array_equal(after.values, change(before.values), equal_nan=True)
    assert np.array_equal(after.valid, change(before.valid))
    assert np.allclose(
        after.transform, before.transform @ [[step, 0, corner], [0, step, corner], [0, 0, 1]], rtol=0
    )
    assert meaning(output) == meaning("in.tif")
    with opened(output) as raster:
        assert "STATISTICS_MEAN" not in raster.tags(1)


@pytest.mark.parametrize("name", sorted(set(SOURCES) - {"mask", "1 bit", "4 bits", "lerc planes"}))
def test_a_constant_border_of_an_array_is_no_data(cli, name):
    SOURCES[name]("in.tif")
    assert (
        cli(
            *[
                "pad",
                "in.tif",
                "-o",
                "out.tif",
                "--as-array",
                "--axes",
                "0,1",
                "--pad",
                "3",
                "--mode",
                "constant",
            ]
        ).code
        == 0
    )
    before, after = read("in.tif"), read("out.tif")
    with opened("in.tif") as raster:
        expected = np.pad(before.values, [(3, 3), (3, 3), (0, 0)], constant_values=raster.nodata or 0)
    assert np.array_equal(after.values, expected, equal_nan=True)
    assert np.allclose(after.transform, before.transform @ [[1, 0, -3], [0, 1, -3], [0, 0, 1]], rtol=0)
    assert meaning("out.tif") == meaning("in.tif")


@pytest.mark.parametrize("name", ["mask", "lerc", "sparse", "infrared and alpha"])
def test_an_average_is_gdals(cli, name):
    SOURCES[name]("in.tif")
    assert cli(*["resize", "in.tif", "-o", "out.tif", "--size", "50%", "--device", "numpy"]).code == 0
    with opened("in.tif") as raster:
        values = raster.read(masked=name != "infrared and alpha").astype(float)[:4]
    values = (
        np.ma.masked_where(~COLLAR & np.ones(values.shape, bool), values)
        if name.endswith("alpha")
        else values
    )
    expected = (
        values.reshape(-1, HEIGHT // 2, 2, WIDTH // 2, 2)
        .transpose(1, 3, 0, 2, 4)
        .reshape(HEIGHT // 2, WIDTH // 2, -1, 4)
        .mean(3)
    )
    after = read("out.tif")
    assert np.abs(after.values[..., :4] - expected).max() <= 0.5
    assert name.endswith("alpha") or np.array_equal(after.valid == 0, expected.mask)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("driver", "extension"), [("PNG", "png"), ("JPEG", "jpg"), ("GTiff", "tif")])
def test_gdal_reads_each_outputs_world_file(cli, command, driver, extension):
    line, _, step, corner = COMMANDS[command]
    options = {"tfw": True, "profile": "baseline"} if driver == "GTiff" else {"worldfile": True}
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        write(
            f"in.{extension}", bands(3), driver=driver, transform=Affine(10, 3, 5e5, 2, -20, 4e6), **options
        )
    arguments = line.replace(".tif", f".{extension}").split()
    assert cli(*arguments, *["--overlap", 8] * (command == "tile")).code == 0
    before, after = read(f"in.{extension}"), read(f"{'in_8_8' if command == 'tile' else 'out'}.{extension}")
    assert before.transform[0, 2] == pytest.approx(5e5)
    assert np.allclose(
        after.transform, before.transform @ [[step, 0, corner], [0, step, corner], [0, 0, 1]], rtol=0
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_a_satellites_camera_model_follows(cli, command):
    line, _, step, corner = COMMANDS[command]
    one, lines, samples = ([*each, *[0] * 17] for each in ([1, 0, 0], [0.01, 0.1, -1], [0.02, 1, 0.1]))
    model = RPC(0, 500, 45, 0.1, one, lines, 12, 13, 7, 0.1, one, samples, 16, 17)
    write("in.tif", bands(1), crs=None, transform=None, rpcs=model)
    assert cli(*line.split(), *["--overlap", 8] * (command == "tile")).code == 0
    places = []
    for path in "in.tif", "in_8_8.tif" if command == "tile" else "out.tif":
        with rasterio.open(path) as raster, RPCTransformer(raster.rpcs) as transformer:
            places.append(np.array(transformer.rowcol([7.03, 6.95], [45.02, 44.99], op=float)))
    assert np.allclose(places[1] * step + corner, places[0])


def test_fax_bits_are_gdals(cli):
    for photometric in "miniswhite", "minisblack":
        write("in.tif", noise(1, HEIGHT, WIDTH) % 2, nbits=1, compress="ccittfax4", photometric=photometric)
        assert np.array_equal(preshape.load("in.tif"), read("in.tif").values[..., 0])


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, make in SOURCES.items():
            make(path := f"{folder}/{name}.tif")
            arrays |= {f"{name}/{field}": value for field, value in read(path)._asdict().items()}
    np.savez_compressed(RECORDED, **arrays)
