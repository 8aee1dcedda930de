import subprocess
import sys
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
        if mine.nargs == 1:
            typed = [True, False] if getattr(mine, "is_flag", False) else TEXTS + WORDS
            for value in (mine.default, *typed):
                assert verdict(mine, context, value) == verdict(theirs, context, value), (mine.name, value)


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
