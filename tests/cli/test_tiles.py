import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cli.listing import listed

MANIFEST = ("--manifest", "tiles/manifest.jsonl")
PALETTE = np.random.default_rng(0).integers(0, 256, 3 * 200).tolist()


def noise(*shape, dtype=np.uint8, high=256):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


def save(path, array, palette=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".npy"):
        np.save(path, array)
    elif path.endswith(".tif"):
        tifffile.imwrite(path, array, **options)
    else:
        image = Image.fromarray(array)
        if palette:
            image.putpalette(palette)
        image.save(path, **options)
    return array


def load(path):
    suffix = Path(path).suffix
    if suffix in (".npy", ".tif"):
        return np.load(path) if suffix == ".npy" else tifffile.imread(path)
    with Image.open(path) as image:
        return np.asarray(image)


def manifest():
    return [json.loads(line) for line in Path("tiles/manifest.jsonl").read_text().splitlines()]


def run_model(model, extension):
    for line in manifest():
        name = Path("results", line["output_name"]).with_suffix(extension)
        save(str(name), model(load(f"tiles/{line['output']}")))


def succeeds(result):
    assert result.code == 0 and "warning" not in result.err, result.err
    return result


@pytest.fixture
def cut(cli):
    """A picture of 20x14, in six tiles of 8."""
    source = save("scenes/a.png", noise(14, 20, 3))
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 8, "--overlap", 2))
    return source


def test_names_pixels_and_manifest(cli):
    source = save("scenes/north/a.b.png", noise(9, 20, 3))
    result = succeeds(cli("tile", "scenes", "-o", "tiles", "--size", "10x6", "--overlap", "20%", "--json"))
    assert result.records[0]["tiles"] == 6
    corners = [(x, y) for y in (0, 3) for x in (0, 8, 10)]
    for index, (line, (x, y)) in enumerate(zip(manifest(), corners, strict=True)):
        assert line == {
            "version": 1,
            "kind": "tile",
            "input": "../scenes/north/a.b.png",
            "input_name": "north/a.b.png",
            **dict.fromkeys(["output", "output_name"], f"north/a.b_{x}_{y}.png"),
            "index": index,
            "source_size": [20, 9],
            "size": [10, 6],
            "scale": [1, 1],
            "offset": [-x, -y],
        }
        np.testing.assert_array_equal(load(f"tiles/{line['output']}"), source[y : y + 6, x : x + 10])
    assert len(os.listdir("tiles/north")) == 6


def test_a_padded_edge(cli):
    save("a.npy", np.array([[1, 2, 3]], np.int16))
    succeeds(cli("tile", "a.npy", "-o", "tiles", "--size", "2x1", "--edge", "constant", "--pad-value", -9))
    assert load("tiles/a_2_0.npy").tolist() == [[3, -9]]


@pytest.mark.parametrize(("blend", "edge"), [("center", "constant"), ("mean", "reflect"), ("hann", "shift")])
def test_a_folder_out_and_back(cli, blend, edge):
    rgba = noise(14, 20, 4)
    rgba[:, :12, 3] = 255  # WebP drops the alpha of the first tiles
    sources = {
        "deep.png": save("scenes/deep.png", noise(14, 20, dtype=np.uint16, high=65536)),
        "rgba.webp": save("scenes/rgba.webp", rgba, lossless=True, exact=True),
        "sub/small.png": save("scenes/sub/small.png", noise(3, 5, 3)),
        "sub/bands.tif": save(
            "scenes/sub/bands.tif",
            noise(14, 20, 5, dtype="f4") / 7,
            photometric="minisblack",
            planarconfig="contig",
        ),
        "pages.tif": save("scenes/pages.tif", noise(2, 14, 20, dtype="i2"), photometric="minisblack"),
        "wide.npy": save("scenes/wide.npy", noise(14, 20, 7, dtype="i8", high=2**62)),
    }
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 8, "--overlap", 3, "--edge", edge, "--jobs", 1))
    succeeds(cli("stitch", "tiles", "-o", "whole", *MANIFEST, "--blend", blend, "--jobs", 1))
    for name, source in sources.items():
        np.testing.assert_array_equal(load(f"whole/{name}"), source, strict=True)


def test_many_tiles_on_threads(cli):
    source = save("a.png", noise(30, 30))
    succeeds(cli("tile", "a.png", "-o", "tiles", "--size", 5, "--jobs", 2))
    succeeds(cli("stitch", "tiles", "-o", "whole.npy", *MANIFEST, "--jobs", 2))
    np.testing.assert_array_equal(load("whole.npy"), source)


def test_a_turned_picture(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    source = save("a.png", noise(6, 10, 3), exif=exif)
    for flags, expected in ([], np.rot90(source, -1)), (["--no-orient"], source):
        shutil.rmtree("tiles", ignore_errors=True)
        succeeds(cli("tile", "a.png", "-o", "tiles", "--size", "4x3", *flags))
        succeeds(cli("stitch", "tiles", "-o", "whole.png", *MANIFEST))
        assert manifest()[0]["source_size"] == [expected.shape[1], expected.shape[0]]
        np.testing.assert_array_equal(load("whole.png"), expected)


def test_palettes_are_kept_and_never_averaged(cli):
    source = save("a.png", noise(8, 12, high=200), PALETTE)
    succeeds(cli("tile", "a.png", "-o", "tiles", "--size", 8))
    with Image.open("tiles/a_4_0.png") as tile:
        assert tile.getpalette() == PALETTE
        np.testing.assert_array_equal(tile, source[:, 4:])
    save("results/a_0_0.png", np.full((8, 8), 1, np.uint8), PALETTE[:6])
    save("results/a_4_0.png", np.full((8, 8), 9, np.uint8), PALETTE)
    result = cli("stitch", "results", "-o", "whole", *MANIFEST, "--blend", "mean")
    assert result.code == 0 and "--blend center was used" in result.err
    with Image.open("whole/a.png") as whole:
        assert whole.getpalette() == PALETTE
        assert np.asarray(whole).tolist() == [[1] * 6 + [9] * 6] * 8

    save("results/a_0_0.png", np.full((8, 8), 1, np.uint8), [0, 0, 0, 1, 2, 3])
    assert "became colours" in cli("stitch", "results", "-o", "whole", *MANIFEST).err
    assert load("whole/a.png")[0, [0, -1]].tolist() == [[1, 2, 3], PALETTE[27:30]]


@pytest.mark.parametrize("ending", [".png", ".npy"])
@pytest.mark.parametrize("blend", ["mean", "hann"])
def test_masks_that_disagree_are_not_averaged(cli, blend, ending):
    def stitch(first, second, *flags):
        """The two tiles share columns 16 to 31, and each has its label in the upper half."""
        for name, label in (("a_0_0", first), ("a_16_0", second)):
            save(f"results/{name}{ending}", np.array([[label], [0]], np.uint8).repeat(16, 0).repeat(32, 1))
        return cli("stitch", "results", "-o", "whole", *MANIFEST, "--blend", blend, "--strict", *flags)

    save("scenes/a.png", noise(32, 48, 3))
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 32, "--overlap", 16))
    assert "would invent labels; --blend center keeps them" in stitch(7, 26).err
    assert not os.path.exists(f"whole/a{ending}")
    for first, second in ((7, 7), (1, 0)):
        succeeds(stitch(first, second))
        assert set(load(f"whole/a{ending}").ravel()) == {0, first}
    succeeds(stitch(7, 26, "--method", "bilinear"))
    assert 7 < load(f"whole/a{ending}")[0, 24] < 26


def test_larger_and_smaller_results_in_either_layout(cli, cut):
    run_model(lambda tile: tile.repeat(3, 0).repeat(3, 1), ".tif")
    succeeds(cli("stitch", "results", "-o", "whole", *MANIFEST, "--blend", "hann"))
    np.testing.assert_array_equal(load("whole/a.tif"), cut.repeat(3, 0).repeat(3, 1))

    shutil.rmtree("results")
    run_model(lambda tile: tile[::2, ::2].transpose(2, 0, 1), ".npy")
    result = cli("stitch", "results", "-o", "whole", *MANIFEST)
    assert result.code == 1 and "a_0_0.npy" in result.err and "--layout chw" in result.err
    succeeds(cli("stitch", "results", "-o", "whole", *MANIFEST, "--layout", "chw"))
    np.testing.assert_array_equal(load("whole/a.npy"), cut[::2, ::2].transpose(2, 0, 1))
    succeeds(cli("stitch", "results", "-o", "whole", *MANIFEST, "--layout", "chw", "--format", "png"))
    np.testing.assert_array_equal(load("whole/a.png"), cut[::2, ::2])

    run_model(lambda tile: tile[::4, ::4], ".npy")
    assert "4 times smaller" in cli("stitch", "results", "-o", "whole", *MANIFEST).err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: os.remove("tiles/a_6_6.png"), "no result for the tile a_6_6"),
        (lambda: save("tiles/a_6_6.npy", noise(8, 8, 3)), "a_6_6 has several results"),
        (lambda: os.rename("tiles/a_6_6.png", "tiles/a_6_6.jpg"), "differ in format"),
        (lambda: save("tiles/a_6_6.png", noise(16, 16, 3)), "a_6_6.png"),
        (lambda: Path("tiles/a_6_6.png").write_bytes(b""), "a_6_6.png: is empty"),
    ],
)
def test_a_faulty_result_fails_its_source_alone(cli, damage, message):
    save("scenes/a.png", noise(14, 20, 3))
    save("scenes/b.png", noise(9, 9))
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 8, "--overlap", 2, "--jobs", 1))
    damage()
    result = cli("stitch", "tiles", "-o", "whole", *MANIFEST, "--jobs", 1)
    assert (result.code, listed("whole")) == (1, ["b.png"])
    assert message in result.err


def test_the_only_source_fails_as_an_input_does(cli, cut):
    os.remove("tiles/a_0_0.png")
    result = cli("stitch", "tiles", "-o", "whole", *MANIFEST)
    assert result.code == 1 and "a_0_0" in result.err


@pytest.mark.parametrize("output", ["scenes", "scenes/a.png", "tiles/a_0_0.png", "results/a_6_6.png"])
def test_stitching_replaces_no_source_tile_or_result(cli, cut, output):
    run_model(lambda tile: 255 - tile, ".png")
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}
    result = cli("stitch", "results", "-o", output, *MANIFEST)
    assert result.code == 2 and "would replace" in result.err
    assert {path: path.read_bytes() for path in Path().rglob("*.png")} == before


def test_stitching_needs_a_manifest_of_these_tiles(cli, cut):
    def refusal(*arguments):
        result = cli("stitch", *arguments, "-o", "whole")
        assert result.code == 2 and not os.path.exists("whole")
        return result.err

    assert "such as a_0_0" in refusal("scenes", *MANIFEST)
    assert "nothing.jsonl" in refusal("tiles", "--manifest", "nothing.jsonl")
    first = manifest()[0]
    for lines, message in [
        ([], "no tiles"),
        ([{**first, "scale": [0.5, 0.5]}], "not a manifest of tiles"),
        ([first, {**first, "input": "other/a.png"}], "two tiles named a_0_0"),
        ([{**first, "input_name": "../a.png"}], "leads out"),
    ]:
        Path("other.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        assert message in refusal("tiles", "--manifest", "other.jsonl")


def test_resuming_tile(cli, cut):
    def resume(*flags):
        return cli("tile", "scenes", "-o", "tiles", "--skip-existing", "--json", *flags).records[0]

    lines = manifest()
    os.remove("tiles/manifest.jsonl")
    assert (resume("--size", 8, "--overlap", 2)["status"], manifest()) == ("skipped", lines)
    os.remove("tiles/a_12_6.png")
    assert (resume("--size", 8, "--overlap", 2)["status"], manifest()) == ("ok", lines)
    assert (resume("--size", 14, "--overlap", 8)["status"], load("tiles/a_0_0.png").shape) == (
        "ok",
        (14, 14, 3),
    )


def test_tiles_of_another_grid_are_removed(cli, cut):
    Path("tiles/a_1_1.txt").touch()
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 8, "--overlap", 2))
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 10))
    assert listed("tiles") == sorted(
        ["a_1_1.txt", "manifest.jsonl", *(line["output"] for line in manifest())]
    )
    assert len(manifest()) == 4


def test_results_of_a_finer_grid_are_refused(cli, cut):
    shutil.copytree("tiles", "results")
    succeeds(cli("tile", "scenes", "-o", "tiles", "--size", 14, "--overlap", 8))
    result = cli("stitch", "results", "-o", "whole", *MANIFEST)
    assert (result.code, os.path.exists("whole")) == (1, False)
    assert "the manifest does not list 4 of the results" in result.err


def test_the_pad_value_is_exact_and_a_mirrored_border_is_told(cli):
    np.save("a.npy", np.zeros((3, 4), np.int64))
    succeeds(cli("tile", "a.npy", "-o", "tiles", "--size", 2, "--edge", "constant", "--pad-value", 2**53 + 1))
    assert np.load("tiles/a_0_2.npy").tolist() == [[0, 0], [2**53 + 1] * 2]
    succeeds(cli("tile", "a.npy", "-o", "tiles", "--size", 2, "--edge", "reflect"))
    assert [line.get("border") for line in manifest()] == [None, None, "reflect", "reflect"]


def test_too_many_tiles_are_refused_with_their_count(cli):
    np.save("a.npy", np.zeros((3000, 3000), bool))
    assert "9,000,000 tiles" in cli("tile", "a.npy", "-o", "tiles", "--size", 1).err


def test_resuming_stitch_goes_by_the_results(cli, cut):
    def resume():
        return cli("stitch", "tiles", "-o", "whole", *MANIFEST, "--skip-existing", "--json").records[0][
            "status"
        ]

    os.remove("scenes/a.png")
    assert [resume(), resume()] == ["ok", "skipped"]
    later = os.path.getmtime("whole/a.png") + 5
    os.utime("tiles/a_6_6.png", (later, later))
    assert resume() == "ok"


@pytest.mark.parametrize(
    ("other", "output", "message"),
    [("a.npy", "tiles", "one name"), ("a_0_0.png", ".", "would replace the input")],
)
def test_no_tile_replaces_an_input_or_another_tile(cli, other, output, message):
    save("a.png", noise(9, 9))
    save(other, noise(8, 8))
    result = cli("tile", "a.png", other, "-o", output, "--size", 4)
    assert result.code == 2 and message in result.err
    assert sorted(os.listdir()) == sorted(["a.png", other])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--size", "0"], "--size"),
        (["--size", "50%"], "--size"),
        (["--size", "8", "--overlap", "8"], "--overlap must be less"),
        (["--size", "8", "--overlap", "100%"], "--overlap"),
        (["--size", "8", "--pad-value", "1"], "without --edge constant"),
        (["--size", "8", "--quality", "50"], "--quality has no effect on .png"),
    ],
)
def test_bad_flags(cli, flags, message):
    save("a.png", noise(9, 9))
    result = cli("tile", "a.png", "-o", "tiles", *flags)
    assert result.code == 2 and message in result.err
    assert os.listdir() == ["a.png"]


GEO_TAGS = [
    (33550, "d", 3, (2.0, 3.0, 0.0)),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500_000.0, 4_000_000.0, 0.0)),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)),
    (42113, "s", 0, "-9999"),
]


def place(path):
    """A pixel's width and height, and the corner's easting and northing."""
    with tifffile.TiffFile(path) as file:
        tags = file.pages.first.tags
        assert tags.valueof(34735) == GEO_TAGS[2][3]
        assert tags.valueof(33922)[:2] == (0, 0)
        return *tags.valueof(33550)[:2], *tags.valueof(33922)[3:5]


def test_a_geotiff_out_and_back(cli):
    source = save("a.tif", noise(14, 20, dtype="i2"), extratags=GEO_TAGS)
    succeeds(cli("tile", "a.tif", "-o", "tiles", "--size", 8, "--edge", "constant"))
    assert place("tiles/a_16_8.tif") == (2, 3, 500_032, 3_999_976)
    assert load("tiles/a_16_8.tif")[-1, -1] == -9999

    run_model(lambda tile: (tile[::2, ::2] > 100).astype(np.uint8), ".png")
    succeeds(cli("stitch", "results", "-o", "mask.tif", *MANIFEST))
    assert place("mask.tif") == (4, 6, 500_000, 4_000_000)

    os.rename("tiles", "moved")
    os.mkdir("tiles")
    shutil.copy("moved/manifest.jsonl", "tiles")
    succeeds(cli("stitch", "moved", "-o", "whole.tif", *MANIFEST))
    assert place("whole.tif") == (2, 3, 500_000, 4_000_000)
    np.testing.assert_array_equal(load("whole.tif"), source)


@pytest.mark.parametrize("gap", [-9999, np.nan])
def test_no_data_is_not_averaged(cli, gap):
    save("a.npy", noise(1, 6))
    succeeds(cli("tile", "a.npy", "-o", "tiles", "--size", "5x1"))
    for name, row in ("a_0_0", [1, gap, 2, gap, 4]), ("a_1_0", [7, gap, gap, 6, 9]):
        save(f"results/{name}.tif", np.array([row], "f4"), extratags=[(42113, "s", 0, str(gap))])
    succeeds(cli("stitch", "results", "-o", "whole.tif", *MANIFEST, "--blend", "mean"))
    np.testing.assert_array_equal(load("whole.tif"), [[1, 7, 2, gap, 5, 9]])


def test_an_array_in_the_other_layout(cli):
    source = save("a.npy", noise(3, 9, 12))
    succeeds(cli("tile", "a.npy", "-o", "tiles", "--size", 8, "--layout", "chw"))
    np.testing.assert_array_equal(load("tiles/a_4_1.npy"), source[:, 1:, 4:])
