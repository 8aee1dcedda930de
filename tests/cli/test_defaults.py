"""With no flag, a command gives the right result, or fails and names the flag that settles it."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image, ImageDraw

import preshape
from tests.io.picture_makers import encoded, noise, photo

CLASSES = np.uint8([[0, 7], [26, 7]]).repeat(25, 0).repeat(25, 1)
COLORS = np.uint8([[0, 0, 0], [128, 64, 128], [220, 20, 60]])[CLASSES % 3]
MASKS = {
    "classes.png": CLASSES,
    "instances.png": CLASSES.astype(np.uint16) * 100,
    "classes.tif": CLASSES,
    "masks/colors.png": COLORS,
    "a_mask.png": (CLASSES > 7).astype(np.uint8) * 255,
    "classes.npy": CLASSES.astype(np.int64),
    "masks/colors.npy": COLORS,
}
WRITERS = {"resize": "--size 20 --method nearest", "pad": "--pad 1", "tile": "--size 64"}


@pytest.fixture
def run(cli):
    return lambda line: cli(*line.split(), "--device", "numpy")


def save(path, values):
    Path(path).parent.mkdir(exist_ok=True)
    np.save(path, values) if path.endswith("npy") else Image.fromarray(values).save(path)


def written(folder, pattern="*"):
    return sorted(path for path in Path(folder).glob(f"[!.]{pattern}") if path.suffix != ".jsonl")


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_needs_a_method(run, name):
    save(name, MASKS[name])
    result = run(f"resize {name} -o out.npy --size 7")
    assert (result.code, "--method nearest" in result.err, "--method area" in result.err) == (1, True, True)
    assert not os.path.exists("out.npy")
    assert run(f"resize {name} -o out.npy --size 7 --method nearest").code == 0
    assert set(np.load("out.npy").flat) == set(MASKS[name].flat)


def test_a_mask_in_an_archive_or_with_its_channels_first(run):
    np.savez("a.npz", image=photo(50, 50), classes=CLASSES)
    assert "array classes: looks like a mask" in run("resize a.npz -o b.npz --size 7").err
    np.save("a.npy", CLASSES[None])
    assert "looks like a mask" in run("resize a.npy -o b.npy --size 7 --layout chw").err


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("name", ["classes.png", "masks/colors.png", "masks/colors.npy"])
@pytest.mark.parametrize("extension", ["jpg", "webp"])
def test_a_mask_in_a_lossy_format_needs_a_quality(run, command, name, extension):
    save(name, MASKS[name])
    line = f"{command} {name} -o out --format {extension} {WRITERS[command]}"
    line += " --axes 0,1" * (command == "pad")
    result = run(line)
    assert (result.code, "--quality" in result.err, written("out")) == (1, True, [])
    assert run(f"{line} --quality 90").code == 0


def test_stitch_keeps_labels_and_follows_the_metadata_policy(run, cli):
    exif = Image.Exif()
    exif[34853] = {1: "N"}
    Image.fromarray(CLASSES).save("a.png", exif=exif)
    run("tile a.png -o tiles --size 30 --metadata all")
    assert "--quality" in cli("stitch", "tiles", "-o", "b.jpg").err
    for policy in "safe", "all":
        assert cli("stitch", "tiles", "-o", "b.png", "--metadata", policy).code == 0
        assert (34853 in Image.open("b.png").getexif()) == (policy == "all")


def test_save_keeps_labels_too(tmp_path):
    for name, values in ("a.jpg", CLASSES), ("a.bmp", MASKS["instances.png"]):
        with pytest.raises(ValueError, match="looks like a mask"):
            preshape.save(tmp_path / name, values)


def test_ordinary_pictures_pass_without_a_word(run):
    page = Image.new("L", (200, 120), 255)
    ImageDraw.Draw(page).text((5, 5), "A scanned page\n" * 6, 0)
    os.mkdir("in")
    page.save("in/screenshot.png"), page.convert("1", dither=0).save("in/scan.png")
    (
        save("in/logo.png", COLORS),
        save("in/photo.png", photo()),
        save("in/tiny.png", np.uint8([[0, 1], [1, 2]])),
    )
    for command in "resize --size 33", "pad --pad 1", "tile --size 64":
        result = run(f"{command} in -o {command.split()[0]} --format jpg")
        assert (result.code, "warning" in result.err, "note" in result.err) == (0, False, False)


@pytest.mark.parametrize("line", ["resize a.npy -o out --size 16", "tile a.npy -o out --size 16"])
def test_an_array_that_may_have_its_channels_first_needs_a_layout(run, line):
    np.save("a.npy", noise(3, 24, 32))
    result = run(line)
    assert (result.code, "--layout chw" in result.err, written("out")) == (1, True, [])
    assert run(f"{line} --layout chw").code == 0
    assert np.load(written("out")[0]).shape == (3, 16, 16)
    assert run(f"{line} --layout hwc").code == 0
    assert np.load(written("out")[0]).shape[2] == 32


@pytest.mark.parametrize(
    "line",
    [
        "resize a.jpg -o b.png --size 8",
        "pad a.jpg -o b.png --pad 1",
        "tile a.jpg -o out --size 64",
        "prepare a.jpg -o b.npy --model imagenet",
        "compare a.jpg a.jpg",
        "pad a.flac -o b.wav --pad 1",
        "frame a.flac -o b.npy --length 10",
        "mel a.flac -o b.npy --n-fft 64 --mels 4",
        "prepare a.flac -o b.npy --model audio.json",
        "compare a.flac a.flac",
    ],
)
def test_damage_fails_unless_it_is_accepted(cli, line):
    jpeg = encoded(Image.fromarray(noise(64, 64, 3)), "JPEG")
    Path("a.jpg").write_bytes(jpeg[:1024] + bytes(512) + jpeg[1536:])
    soundfile.write("a.flac", np.full(100, 0.5), 8000)
    flac = Path("a.flac").read_bytes()
    Path("a.flac").write_bytes(flac[:30] + bytes([flac[30] ^ 1]) + flac[31:])
    preshape.Recipe([preshape.ReadAudio(8000)]).save("audio.json")
    result = cli(*line.split())
    assert (result.code, "--accept-damaged" in result.err + result.out) == (1, True)
    result = cli(*line.split(), "--accept-damaged")
    assert (result.code, "warning" in result.err) == (0, True)


@pytest.mark.parametrize("command", WRITERS)
def test_one_note_counts_the_photos_that_lose_their_position_and_one_those_that_are_turned(run, command):
    os.mkdir("in")
    for number in range(3):
        exif = Image.Exif()
        exif.update({274: 6 if number else 1, 33432: "Copyright", 34853: {1: "N"}})
        Image.fromarray(photo()).save(f"in/{number}.jpg", exif=exif)
    err = run(f"{command} in -o out {WRITERS[command]}").err
    private, turned = (
        [line for line in err.splitlines() if flag in line] for flag in ("--metadata all", "--no-orient")
    )
    assert (len(private), len(turned), "warning" in err) == (1, 1, False)
    assert ("3 files" in private[0], "2 files" in turned[0]) == (True, True), err
    for flags, tags in ("", {33432}), ("--metadata all", {33432, 34853}), ("--metadata none", set()):
        assert ("note" in run(f"{command} in -o out {WRITERS[command]} --orient {flags}").err) == (not flags)
        assert all(set(Image.open(path).getexif()) - {274} == tags for path in written("out"))


def test_values_that_the_dtype_cannot_hold_fail(run):
    np.save("a.npy", np.float64([[40_000, 1e39]]))
    for dtype in "int16", "float32":
        result = run(f"frame a.npy -o b.npy --length 1 --dtype {dtype}")
        assert (result.code, "--dtype" in result.err) == (1, True)
    save("deep.png", np.full((4, 4), 65_535, np.uint16))
    preshape.Recipe([preshape.Resize(2)]).save("recipe.json")
    assert "--dtype float32" in run("prepare deep.png -o b.npy --model recipe.json --dtype float16").err


@pytest.mark.parametrize("command", ["pad --pad 1", "frame --length 2"])
def test_several_series_are_not_one_array(run, command):
    with tifffile.TiffWriter("a.tif", ome=True) as writer:
        for side in 4, 5, 6:
            writer.write(noise(2, side, side))
    result = run(f"{command} a.tif -o b.npy --as-array")
    assert (result.code, "3 series" in result.err) == (1, True)
