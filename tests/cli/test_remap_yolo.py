import numpy as np
import pytest

from tests.cli.manifests import line, save, texts_in, tiles, write_manifest

TILES = [
    *tiles("train/a.jpg", (200, 100), (100, 100), [(0, 0), (100, 0)]),
    *tiles("train/b.jpg", (100, 100), (100, 100), [(0, 0)]),
]
CLEAN = "3 0.5 0.5 0.2 0.4\n12 0.1 0.2 0.1 0.2\n"
TILED = {
    "train/a_0_0.txt": "3 0.9 0.5 0.2 0.4\n12 0.2 0.2 0.2 0.2\n",
    "train/a_100_0.txt": "3 0.1 0.5 0.2 0.4\n",
    "train/b_0_0.txt": "",
}


@pytest.fixture
def remap(cli):
    def remap(source, output, *flags):
        result = cli("remap", source, "-o", output, "--manifest", "m.jsonl", *flags)
        assert (result.code, "warning" in result.err) == (0, False), result.err
        return texts_in(output)

    return remap


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "\n" + CLEAN.replace("\n", " \n\n").replace(" 0.2", "\t 2e-1"),
        CLEAN.strip().replace("\n", "\r"),
    ],
)
def test_labels_as_people_save_them_go_to_tiles(remap, saved):
    write_manifest(*TILES)
    save("labels/train/a.txt", saved)
    save("labels/train/b.txt", "")
    save("labels/train/classes.txt", "cat\ntraffic light\n")
    assert remap("labels", "out") == TILED


def test_tiles_come_back_as_one_file_with_their_confidences(remap):
    write_manifest(*TILES)
    save("found/a_0_0.txt", "3 0.9 0.5 0.2 0.4 0.90\n")
    save("found/a_100_0.txt", "1 0 0 1 0 1 1 0.80\n")
    assert remap("found", "out", "--back") == {"a.txt": "3 0.45 0.5 0.1 0.4 0.90\n1 0.5 0 1 0 1 1 0.80\n"}


def test_a_polygon_that_is_cut_in_two_stays_one_line(remap):
    write_manifest(line("a.jpg", "a.png", (100, 100), (50, 100)))
    save("a.txt", "0 .4 0 .7 0 .7 .3 .45 .3 .45 .2 .6 .2 .6 .1 .4 .1")
    (text,) = remap("a.txt", "out")["a.txt"].splitlines()
    x, y = np.array(text.split()[1:], float).reshape(-1, 2).T
    assert {*zip(x, y, strict=True)} == {
        (0.8, 0),
        (1, 0),
        (1, 0.1),
        (0.8, 0.1),
        (0.9, 0.2),
        (1, 0.2),
        (1, 0.3),
        (0.9, 0.3),
    }
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("points", "flags", "moved"),
    [
        ("0.3 0.5 2 0.7 0.5 1", "", "0.6 0.5 2 0 0 0"),
        ("0.3 0.5 0.91 0.7 0.5 0.8 0.75", "--keypoints 2x3", "0.6 0.5 0.91 0 0 0 0.75"),
        ("0.3 0.5 0.7 0.5", "--keypoints 2x2", "0.6 0.5 -0.001 -0.001"),
    ],
)
def test_poses(remap, points, flags, moved):
    write_manifest(line("a.jpg", "a.png", (100, 100), (50, 100)))
    save("a.txt", f"0 0.5 0.5 0.5 0.5 {points}")
    assert remap("a.txt", "out", *flags.split()) == {"a.txt": f"0 0.75 0.5 0.5 0.5 {moved}\n"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n0 0.5 0.5 0.1", "line 2 has 4 of the 5"),
        ("0 0,5 0,5 0,1 0,1", "decimal point"),
        ("cat 0.5 0.5 0.1 0.1", '"cat", not a number'),
        ("0.5 0.5 0.1 0.1 1", "not the number of a class"),
        ("0 50 50 10 10", "the coordinate 50"),
        ("0 nan 0.5 0.1 0.1", "the coordinate nan"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 .1 .1 .2 .1 .2 .2\n0 .1 .1 .2 .1 .2 .2 .3", "line 2 has 8 numbers"),
        (b"\x93NUMPY\x01\0", "array"),
    ],
)
def test_a_bad_file_is_named_and_its_source_is_not_written(cli, text, message):
    write_manifest(*TILES)
    for name, content in (("a_0_0", CLEAN), ("a_100_0", text), ("b_0_0", CLEAN)):
        save(f"found/{name}.txt", content)
    result = cli("remap", "found", "-o", "out", "--manifest", "m.jsonl", "--back")
    assert (result.code, list(texts_in("out"))) == (1, ["b.txt"])
    assert "a_100_0.txt: " in result.err and message in result.err


def test_labels_that_have_no_place(cli):
    write_manifest(*TILES)
    save("val/a.txt", CLEAN)
    save("other/a.txt", CLEAN)
    for arguments, code, message in (
        ((".", "-o", "out"), 1, 'the picture "val/a" is not among'),
        (("val/a.txt", "-o", "one.txt"), 1, "a file for each tile"),
        (("val", "-o", "out", "--format", "json"), 1, "stay .txt"),
        (("val", "other", "-o", "out"), 2, "would both be written"),
    ):
        result = cli("remap", *arguments, "--manifest", "m.jsonl")
        assert (result.code, message in result.err, texts_in("out")) == (code, True, {}), result.err
