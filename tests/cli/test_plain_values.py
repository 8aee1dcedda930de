import os
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import typer

from preshape_cli.main import COMMANDS, build_app
from preshape_cli.plain_values import accept_plain_values

TEXTS = [
    None,
    "",
    "0",
    "1",
    "-1",
    "007",
    "100",
    "101",
    "1025",
    "0.5",
    "-0",
    "1.",
    "1e3",
    " 1",
    "\u0663",
    "nan",
]
WORDS = ["auto", "AUTO", "cpu", "tf", "hann", "reflect", "float32", "x"]


def choices_of(command, parameter):
    kind = typing.get_args(command.callback.__annotations__[parameter.name])[0]
    literals = [each for each in (kind, *typing.get_args(kind)) if typing.get_origin(each) is typing.Literal]
    return [choice for each in literals for choice in typing.get_args(each)]


def verdict(parameter, context, value):
    try:
        return repr(parameter.process_value(context, value))
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_gets_the_value_or_the_error_that_typer_gives(name):
    ours, typers = (typer.main.get_command(build_app([name])).commands[name] for _ in range(2))
    context = typer.Context(typers)
    accept_plain_values(ours, context)
    for mine, theirs in zip(ours.params, typers.params, strict=True):
        if mine.nargs == 1 and not mine.multiple and not choices_of(ours, mine):
            typed = [True, False] if getattr(mine, "is_flag", False) else TEXTS + WORDS
            for value in (mine.default, *typed):
                assert verdict(mine, context, value) == verdict(theirs, context, value), (mine.name, value)


NEEDED = {
    "prepare": "astronaut.jpg --model imagenet",
    "resize": "astronaut.jpg --size 9x7 --fit pad --crop 4 --labels labels.json",
    "pad": "astronaut.jpg --pad 1 --labels labels.json",
    "frame": "speech.wav --length 9",
    "mel": "speech.wav",
    "tile": "astronaut.jpg --size 99 --labels labels.json",
    "stitch": "tiles --manifest tiles/manifest.jsonl",
    "nms": "boxes.json",
    "remap": "labels.json --manifest tiles/manifest.jsonl",
    "decode": "array.npy --head yolo --manifest tiles/manifest.jsonl",
}


@pytest.mark.parametrize("name", [each for each in COMMANDS if each in NEEDED])
def test_a_mistyped_choice_is_refused_with_the_one_that_was_meant(cli, name):
    shutil.copytree(Path(__file__).parents[2] / "samples", ".", dirs_exist_ok=True)
    cli("tile", "astronaut.jpg", "-o", "tiles", "--size", 400)
    command = typer.main.get_command(build_app([name])).commands[name]
    output = "out.json" if name == "decode" else "out"
    for parameter in command.params:
        for choice in choices_of(command, parameter)[-1:]:
            result = cli(name, *NEEDED[name].split(), "-o", output, parameter.opts[0], choice + choice[-1])
            assert (result.code, os.path.exists(output)) == (2, False), parameter.name
            assert parameter.opts[0] in result.err and f"did you mean {choice}?" in result.err


def test_an_ordinary_command_imports_neither_pydantic_nor_numba(tmp_path):
    sample = Path(__file__).parents[2] / "samples/astronaut.jpg"
    arguments = [
        "resize",
        sample,
        "-o",
        tmp_path / "a.jpg",
        "--size",
        "64",
        "--fit",
        "pad",
        "--quality",
        "90",
    ]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "preshape_cli", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, imported & {"typer", "pydantic", "numba", "multiprocessing"}) == (0, {"typer"})
