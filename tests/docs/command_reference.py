"""docs/commands.md, from the commands' own help."""

import inspect
import re
import typing
from pathlib import Path

import typer

from preshape_cli.main import COMMANDS, build_app, with_default
from preshape_cli.options import RunOptions

PAGE = Path(__file__).parents[2] / "docs/commands.md"
INTRODUCTION = """# Commands

`make docs` writes this page from `--help`. `preshape --version` shows the version, and
`preshape --install-completion` sets up your shell.

## Shared flags

The commands that take `INPUT...` have these. [Folders, pipes and clusters](directories.md) explains them.
"""


def row(parameter, hint):
    """From our own declarations, as Typer's layout changes with its version."""
    kind, declared = typing.get_args(hint)[:2]
    literals = [each for each in (kind, *typing.get_args(kind)) if typing.get_origin(each) is typing.Literal]
    # Sorted, as typing's cache gives the order of whichever library named the same choices first.
    choices = sorted(choice for each in literals for choice in typing.get_args(each))
    value = declared.metavar or "\\|".join(choices)
    names = " / ".join(each for each in (*parameter.opts, *parameter.secondary_opts) if each.startswith("-"))
    usage = " ".join(filter(None, [names, value.replace("|", "\\|").replace("\\\\", "\\")]))
    required = " Required." * bool(parameter.required and names)
    return f"| `{usage}` | {with_default(parameter)}{required} |"


def table(rows):
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows]) + "\n" if rows else ""


def page():
    shared, sections = {}, []
    for name, command in typer.main.get_command(build_app()).commands.items():
        hints, own = command.callback.__annotations__, []
        is_run = "skip_existing" in hints
        for each in command.params:
            if is_run and hints[each.name] == RunOptions.__annotations__.get(each.name):
                shared.setdefault(each.name, row(each, hints[each.name]))
            else:
                own.append(row(each, hints[each.name]))
        text, examples = re.split(r"Examples?:", inspect.cleandoc(command.help))
        lines = "\n".join(filter(None, examples.splitlines()))
        lacks = [
            f"`--{each.replace('_', '-')}`" for each in shared if is_run and each not in {*hints, "inputs"}
        ]
        lacking = f"Of the shared flags it lacks {', '.join(lacks)}.\n\n" if lacks else ""
        sections.append(f"## {name}\n\n{text}```text\n{lines}\n```\n\n{lacking}{table(own)}".rstrip() + "\n")
    assert len(sections) == len(COMMANDS)
    return "\n".join([INTRODUCTION, table(list(shared.values())), *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
