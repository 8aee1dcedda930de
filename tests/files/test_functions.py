"""`preshape.files` and `preshape.save`, as a Python program uses them."""

import inspect
import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import typing
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer
from PIL import Image

import preshape
from preshape import PreshapeError, files
from preshape_cli.main import COMMANDS, build_app
from tests.cli.listing import contents

SAMPLES = Path(__file__).parents[2] / "samples"
PHOTO, SPEECH, BOXES = (SAMPLES / name for name in ("astronaut.jpg", "speech.wav", "boxes.json"))
ONLY_FOR_THE_TERMINAL = {"json", "quiet"}
RENAMED = {"no_enlarge": "enlarge", "results": "inputs", "source": "original"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword(name):
    parameters = inspect.signature(getattr(files, name)).parameters
    shared = (
        typing.get_args(parameters["options"].annotation)[0].__annotations__
        if "options" in parameters
        else ()
    )
    keywords = {*parameters, *shared}
    flags = {each.name for each in typer.main.get_command(build_app([name])).commands[name].params}
    assert {RENAMED.get(each, each) for each in flags - ONLY_FOR_THE_TERMINAL} <= keywords


@pytest.mark.parametrize(
    ("name", "source", "flags", "keywords"),
    [
        (
            "resize",
            PHOTO,
            "--size 30x20 --fit pad --fill 1,2,3",
            {"size": (20, 30), "fit": "pad", "fill": (1, 2, 3)},
        ),
        ("resize", PHOTO, "--size 30x --no-enlarge", {"size": (None, 30), "enlarge": False}),
        ("pad", PHOTO, "--pad 1:2,3:4 --format png", {"paddings": [(1, 2), (3, 4)], "format": "png"}),
        ("pad", SPEECH, "--pad 20ms:3", {"paddings": [("20ms", 3)]}),
        (
            "frame",
            SPEECH,
            "--length 400 --step 50% --rate 8k",
            {"frame_length": 400, "frame_step": "50%", "rate": 8000},
        ),
        ("mel", SPEECH, "--like kaldi --mels 20", {"like": "kaldi", "mels": 20}),
        ("tile", PHOTO, "--size 400x300 --overlap 20%", {"size": (300, 400), "overlap": 0.2}),
        ("nms", BOXES, "--iou 0.6 --max-output 2", {"iou_threshold": 0.6, "max_output_size": 2}),
        ("prepare", PHOTO, "--model yolo:32", {"model": preshape.Recipe.from_model("yolo:32")}),
    ],
)
def test_a_function_gives_what_its_command_gives(cli, capfd, name, source, flags, keywords):
    (line,) = cli(name, source, "-o", "out", *flags.split(), "--device", "numpy", "--json").records
    os.rename("out", "typed")
    seen = []
    report = getattr(files, name)(
        iter([source]), Path("out"), **keywords, device="numpy", on_result=seen.append
    )
    assert (contents("out"), capfd.readouterr()) == (contents("typed"), ("", ""))
    assert (seen, report.failed, bool(report)) == (report.results, [], True)
    assert json.loads(json.dumps({key: getattr(seen[0], key) for key in line})) == line


def test_tiles_lead_to_labels_and_back_to_the_picture(cli):
    tiles = files.tile(PHOTO, "tiles", size=320, format="png")
    moved = files.remap(SAMPLES / "labels.json", "tiled.json", manifest=tiles.manifest)
    files.stitch("tiles", "whole.png", manifest=tiles.manifest)
    assert moved.results[0].written >= moved.results[0].read > 0
    assert files.compare("whole.png", PHOTO).results[0].equal
    with pytest.raises(PreshapeError, match="differ") as caught:
        files.compare("tiles/astronaut_0_0.png", "tiles/astronaut_0_192.png")
    assert caught.value.report.failed[0].differing > 0


def test_a_failure_is_raised_after_the_rest_are_done(cli):
    Path("bad.jpg").write_text("bad")
    with pytest.raises(PreshapeError, match=r"missing.jpg: No such file.* \(and 1 more\)") as caught:
        files.resize(["bad.jpg", "missing.jpg", PHOTO], "out", 8)
    assert ([each.input for each in caught.value.report.failed], list(contents("out"))) == (
        ["missing.jpg", "bad.jpg"],
        [PHOTO.name],
    )
    assert not files.resize(["bad.jpg", PHOTO], "out", 8, check=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: files.resize(PHOTO, "out", 8, fit="cover"), "`fit` must be one of"),
        (lambda: files.resize(PHOTO, "out", 8, fill=3), '`fill` has no effect without `fit="pad"`'),
        (lambda: files.resize(PHOTO, "out", 8, quality=101), "from 1 to 100"),
        (lambda: files.resize(PHOTO, "out", 8, jobs=0), "`jobs` must be"),
        (lambda: files.resize(PHOTO, "out", 8, device="gpu"), "`device` must be"),
        (lambda: files.resize([PHOTO, 3], "out", 8), "takes a path"),
        (lambda: files.resize([], "out", 8), "give an INPUT"),
        (lambda: files.resize(None, "out", 8, files_from="nowhere"), "No such file"),
        (lambda: files.pad(PHOTO, "out", [1, 2]), "a .before, after. for each axis"),
        (lambda: files.frame(SPEECH, "out", 0.5), "takes a whole number"),
        (lambda: files.mel(SPEECH, "out", log="e"), "`log` must be"),
        (lambda: files.nms(BOXES, "out", iou_threshold=2), "`iou_threshold` must be"),
        (lambda: files.remap(BOXES, "out"), "`manifest` takes a path"),
        (lambda: files.prepare(PHOTO, "out", "imagenet", truncate=True), "no effect"),
        (lambda: files.compare(PHOTO, "missing"), "No such file"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(cli, call, message):
    with pytest.raises(PreshapeError, match=message) as caught:
        call()
    assert (caught.value.report, os.listdir()) == (None, [])


def test_warnings_are_reported_and_strict_raises_for_them(cli, recwarn):
    Image.new("RGBA", (4, 4)).save("a.png")
    assert files.resize("a.png", "a.jpg", 2).results[0].warnings
    with pytest.raises(PreshapeError, match="`strict`"):
        files.resize("a.png", "a.jpg", 2, strict=True)
    assert not recwarn


def test_a_result_may_stay_in_memory(cli):
    files.resize(PHOTO, picture := io.BytesIO(), (3, 5), format="png")
    assert Image.open(picture).size == (5, 3)
    assert json.loads(files.nms(BOXES).results[0].text) == cli("nms", BOXES).records[0]


def test_a_call_works_from_a_thread_and_changes_no_handler(cli):
    handlers, reports = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)], []
    thread = threading.Thread(target=lambda: reports.append(files.pad([PHOTO, SPEECH], "out", 1)))
    thread.start()
    thread.join()
    reports.append(files.pad([PHOTO, SPEECH], "out", 1))
    assert [report.counts for report in reports] == [{"ok": 2}] * 2
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_a_script_needs_no_main_guard_where_processes_would_be_spawned(cli):
    os.mkdir("in")
    for number in range(300):
        np.save(f"in/{number}", [1, 2, 3])
    script = """
import multiprocessing, threading
from preshape import files
multiprocessing.set_start_method("spawn")
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(files.pad("in", "out", 1))
"""
    Path("script.py").write_text(script)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("Report(300 ok)\n", "")


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("a.png", (5, 7), "uint8"),
        ("a.png", (5, 7, 3), "uint16"),
        ("deep/a.tif", (2, 5, 7, 6), "float32"),
        ("a.tif", (5, 7), "int64"),
        ("a.npy", (3, 5, 7), "float64"),
    ],
)
def test_save_writes_what_load_reads(cli, name, shape, dtype):
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    preshape.save(Path(name), array)
    np.testing.assert_array_equal(preshape.load(name), array, strict=True)


@pytest.mark.parametrize("shape", [(900,), (2, 900), (900, 2)])
@pytest.mark.parametrize(("name", "dtype"), [("a.wav", "float32"), ("a.flac", "int16")])
def test_save_writes_audio(cli, name, dtype, shape):
    samples = (np.random.default_rng(0).uniform(-1, 1, shape) * (1 if dtype == "float32" else 3e4)).astype(
        dtype
    )
    preshape.save(name, samples, sample_rate=8000)
    found, rate = soundfile.read(name, dtype=dtype)
    assert (rate, found.tolist()) == (8000, (samples.T if shape[0] == 2 else samples).tolist())


@pytest.mark.parametrize(
    ("name", "array", "keywords", "message"),
    [
        ("a.wav", np.zeros(9), {}, "needs a `sample_rate`"),
        ("a.png", np.zeros((2, 2), np.uint8), {"sample_rate": 8000}, "is not audio"),
        ("a.png", np.zeros((2, 2), np.uint8), {"quality": 80}, "only for JPEG"),
        ("a.png", np.zeros(4, np.uint8), {}, "cannot be a picture"),
        ("a.npy", [[1], [1, 2]], {}, "a.npy: "),
        ("a.txt", np.zeros(4), {}, "names no format"),
    ],
)
def test_save_refuses_what_it_cannot_write(cli, name, array, keywords, message):
    with pytest.raises(ValueError, match=message) as caught:
        preshape.save(name, array, **keywords)
    assert (isinstance(caught.value, PreshapeError), os.listdir()) == (True, [])


def test_advice_names_only_keywords_that_the_function_has(cli):
    Image.new("P", (8, 8)).save("palette.png")
    recipe, seen = preshape.Recipe([preshape.Resize(4)]), []
    assert "`color=" in files.resize("palette.png", "a.npy", 4).results[0].notes[0]
    files.prepare("palette.png", "a.npy", recipe, on_result=lambda result: seen.extend(result.notes))
    assert seen == ["a palette picture keeps its indices, by nearest"]
    assert seen[0].is_note


def test_advice_says_which_step_or_call_takes_an_option(cli):
    recipe, planes = preshape.Recipe([preshape.Resize(4)]), np.zeros((3, 48, 64), np.uint8)
    mask = np.array([[0, 7], [26, 0]], np.uint8).repeat(32, 0).repeat(32, 1)
    for source, advice in ((planes, '`Read(layout="chw")`'), (mask, '`Resize(method="nearest")`')):
        np.save("a.npy", source)
        for call, given in ((recipe, source), (recipe.batch, [source])):
            with pytest.raises(ValueError, match=re.escape(advice)):
                call(given)
        assert advice in files.prepare("a.npy", "b.npy", recipe, check=False).failed[0].error
    with pytest.raises(ValueError, match=r"`Recipe.from_model.truncate=True.`.*`files.prepare.chunk=True.`"):
        preshape.Recipe.from_model("whisper")(np.zeros(31 * 16000, np.float32))


def test_sizes_and_dtypes_may_be_numpys(cli):
    (resized,) = files.resize(
        PHOTO, "a.npy", np.array([8, 9]), dtype=np.float32, save_recipe="r.json", device="numpy"
    ).results
    assert (resized.shape, resized.dtype) == ((8, 9, 3), "float32")
    assert preshape.Recipe.load("r.json")[1] == preshape.Resize((8, 9), dtype="float32")
    assert files.prepare(PHOTO, "a.npy", "yolo:32", dtype=np.dtype("f2")).results[0].dtype == "float16"
    assert files.frame(SPEECH, "a.npy", 400, dtype=np.int16).results[0].dtype == "int16"


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("CMYK", "a.tif"), ("RGB", "a.png")])
def test_save_keeps_the_colours_of_a_pil_image(cli, mode, name):
    with Image.open(PHOTO) as photo:
        preshape.save(name, image := photo.resize((20, 10)).convert(mode))
    with Image.open(name) as saved:
        assert (saved.mode, saved.convert("RGB").tobytes()) == (mode, image.convert("RGB").tobytes())


def test_an_arrays_name_in_an_archive_may_say_that_it_is_a_mask(cli):
    shape = np.array([[0, 255], [255, 0]], np.uint8).repeat(32, 0).repeat(32, 1)
    np.savez("a.npz", image=shape, logo=shape)
    assert files.resize("a.npz", "b.npz", 9)
    np.savez("a.npz", image=shape, mask=shape)
    assert "array mask: looks like a mask" in files.resize("a.npz", "b.npz", 9, check=False).failed[0].error
