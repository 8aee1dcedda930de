"""The docs' examples run, and their links lead somewhere."""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from preshape_cli.main import COMMANDS
from tests.docs import command_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted((ROOT / "core").rglob("*.py"))


@pytest.fixture
def among_samples(tmp_path, monkeypatch):
    """The working folder holds only the samples."""
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shell(among_samples):

    def run(script):
        script = f'preshape() {{ "$PYTHON" -m preshape_cli "$@"; }}\n{script}'
        options = {"env": os.environ | {"PYTHON": sys.executable}, "text": True}
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, **options)
        assert done.returncode == 0, done.stderr

    return run


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [block for block in blocks if "preshape " in block and "pip install" not in block]


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_the_shell_examples(shell, page):
    shell("\n".join(commands_of(page)))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help(shell, name):
    command = getattr(importlib.import_module(f"preshape_cli.commands.{name}"), name)
    examples = re.findall(r"^\s*((?:echo .*\| )?preshape .*)", command.__doc__, re.MULTILINE)
    assert examples
    shell("\n".join(examples))


@pytest.mark.parametrize(
    "page", [each for each in PAGES if "```pycon" in each.read_text("utf-8")], ids=lambda page: page.name
)
def test_the_python_examples(page, among_samples):
    failed, tried = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert tried and not failed


@pytest.mark.parametrize(
    "path", [each for each in SOURCES if ">>> " in each.read_text("utf-8")], ids=lambda path: path.stem
)
def test_the_docstring_examples(path, among_samples):
    name = ".".join(path.relative_to(ROOT / "core").with_suffix("").parts).removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert tried and not failed


def test_the_command_reference_is_current():
    assert command_reference.PAGE.read_text("utf-8") == command_reference.page(), "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_no_python_type_and_no_doubled_brackets(cli, name):
    result = cli(name, "--help")
    assert (result.code, re.findall(r"<(?:list|str|bool|int|float)\b|\[default: \(", result.out)) == (0, [])


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
