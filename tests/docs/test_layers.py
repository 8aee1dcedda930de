"""The rules of docs/architecture.md that import-linter's contracts cannot state."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ("core", "cli")
    for path in (ROOT / top).rglob("*.py")
}


def imports_of(path):
    """Ours, wherever in the file they are."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name in SOURCES)
        elif isinstance(node, ast.ImportFrom) and node.module in SOURCES:
            modules = (f"{node.module}.{each.name}" for each in node.names)
            yield from (each if each in SOURCES else node.module for each in modules)


IMPORTS = {name: set(imports_of(path)) for name, path in SOURCES.items()}


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(SOURCES)


def test_the_command_line_uses_only_the_public_names():
    used = {each for name, modules in IMPORTS.items() if name.startswith("preshape_cli") for each in modules}
    assert {each for each in used if not each.startswith("preshape_cli")} == {"preshape", "preshape.files"}


def test_only_the_command_line_uses_the_public_names():
    """Inside the library that would hide an upward import from the check of the layers."""
    assert not [
        name for name, modules in IMPORTS.items() if name.startswith("preshape.") and "preshape" in modules
    ]
