"""An output folder inside an input folder may hold originals, which must outlive the outputs of their name.

A folder that a run makes there, or finds empty, is marked as one of outputs. In any other, what would be
replaced is renamed.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator

from preshape.atomic import before_replacing, missing_folders
from preshape.errors import Warn

# A folder, so that a list of the files in the output still shows only outputs.
_MARK = ".preshape-output"


def folders_to_mark(output: str) -> list[str]:
    """The output folder and those above it that a run will make; or itself, if it is empty."""
    output = os.path.normpath(output)
    return missing_folders(output) or ([] if os.listdir(output) else [output])


def mark(folders: list[str]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):  # then no output can be written either, and each will say so
            os.makedirs(os.path.join(folder, _MARK), exist_ok=True)


def may_be_in(output: str) -> bool:
    return not (folders_to_mark(output) or os.path.isdir(os.path.join(output, _MARK)))


@contextlib.contextmanager
def kept(root: str | None, warn: Warn) -> Iterator[None]:
    """Within the block, this thread replaces nothing below the absolute `root`, if there is one."""
    token = before_replacing.set(functools.partial(_set_aside, root, warn) if root else None)
    try:
        yield
    finally:
        before_replacing.reset(token)


def _set_aside(root: str, warn: Warn, new: str, old: str) -> None:
    if not os.path.abspath(old).startswith(os.path.join(root, "")) or _are_equal(new, old):
        return
    suffixes = (f".orig{number if number > 1 else ''}" for number in itertools.count(1))
    suffix = next(each for each in suffixes if not os.path.lexists(old + each))
    os.rename(old, old + suffix)
    warn(f"a file in the output's place may be an original, so it was kept, with {suffix} after its name")


def _are_equal(new: str, old: str) -> bool:
    import filecmp

    if not os.path.isdir(new):
        return filecmp.cmp(new, old, shallow=False)
    names = sorted(os.listdir(new))
    return names == sorted(os.listdir(old)) and filecmp.cmpfiles(new, old, names, shallow=False)[0] == names
