"""Pipes are copied through temporary files, so that a task only ever meets regular ones."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator

from preshape.atomic import removed_afterwards
from preshape.paths import STANDARD_INPUT
from preshape.run.locks import locked_folder

STANDARD_INPUTS = (STANDARD_INPUT, "/dev/stdin")
STANDARD_OUTPUTS = ("-", "/dev/stdout")
_PREFIX = "preshape-pipe-"


def is_pipe(path: str) -> bool:
    """Whether it can be read only once: standard input, a named pipe, or the shell's `<(...)`."""
    try:
        return path in STANDARD_INPUTS or stat.S_ISFIFO(os.stat(path).st_mode)
    except OSError:
        return False


@contextlib.contextmanager
def regular_files(*paths: str) -> Iterator[list[str]]:
    """The paths, with a copy in place of each pipe. A copy has the pipe's name, so often no extension."""
    with contextlib.ExitStack() as copies:
        yield [
            _copy(path, copies.enter_context(temporary_folder())) if is_pipe(path) else path for path in paths
        ]


@contextlib.contextmanager
def temporary_folder() -> Iterator[str]:
    """It is locked while it is in use, so that a later run can remove one that a killed run left."""
    import glob
    import tempfile

    for old in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*")):
        # An empty one may be so new that its owner has yet to lock it.
        with contextlib.suppress(OSError), locked_folder(old, wait=False) as is_ours:
            if is_ours and not os.path.islink(old) and os.listdir(old):
                with removed_afterwards(old):
                    pass
    folder = tempfile.mkdtemp(prefix=_PREFIX)
    with removed_afterwards(folder), locked_folder(folder):
        yield folder


def _copy(pipe: str, folder: str) -> str:
    import shutil

    path = os.path.join(folder, "stdin" if pipe == STANDARD_INPUT else os.path.basename(pipe))
    try:
        with contextlib.ExitStack() as files:
            source = sys.stdin.buffer if pipe in STANDARD_INPUTS else files.enter_context(open(pipe, "rb"))
            shutil.copyfileobj(source, files.enter_context(open(path, "wb")))
    except OSError as error:
        error.filename = error.filename or f"{path} (set TMPDIR to use another folder)"
        raise
    return path
