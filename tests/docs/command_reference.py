"""docs/commands.md, from `--help`."""

import os
import subprocess
import sys
from pathlib import Path

from preshape_cli.main import COMMANDS

PAGE = Path(__file__).parents[2] / "docs/commands.md"


def help_text(*command):
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
    environment |= {"COLUMNS": "110", "TYPER_USE_RICH": "0"}
    arguments = [sys.executable, "-m", "preshape_cli", *command, "--help"]
    return subprocess.run(
        arguments, env=environment, check=True, capture_output=True, encoding="utf-8"
    ).stdout


def page():
    sections = [f"## {name}\n\n```text\n{help_text(name).strip()}\n```\n" for name in COMMANDS]
    introduction = (
        "# Commands\n\n"
        "`make docs` writes this page from `--help`. `preshape --version` shows the version, and\n"
        "`preshape --install-completion` sets up your shell. [directories.md](directories.md) explains the\n"
        "options that the commands share, and the exit codes.\n"
    )
    return "\n".join([introduction, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
