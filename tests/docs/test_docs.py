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
    sessions = re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    # A console block also shows commands that exit 1, such as a comparison that differs.
    typed = [
        f"{line} || [ $? = 1 ]" for each in sessions for line in re.findall(r"^\$ (.*)", each, re.MULTILINE)
    ]
    return [block for block in blocks if "preshape " in block and "pip install" not in block] + typed


def test_every_page_s_examples_run_in_one_folder_after_the_readme_s(shell):
    shell("\n".join(commands_of(PAGES[0])))
    assert sorted(os.listdir()) == ["out", "samples"] and "/out/" in (ROOT / ".gitignore").read_text().split()
    for page in PAGES:
        shell("\n".join(commands_of(page)))
        if "```pycon" in page.read_text("utf-8"):
            failed, tried = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
            assert tried and not failed, page.name


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help(shell, name):
    command = getattr(importlib.import_module(f"preshape_cli.commands.{name}"), name)
    examples = re.findall(r"^\s*((?:echo .*\| )?preshape .*)", command.__doc__, re.MULTILINE)
    assert examples
    shell("\n".join(examples))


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
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {target}#{anchor}"
