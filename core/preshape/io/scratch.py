"""Room on disk for work that is too large for memory."""

from pathlib import Path
from typing import BinaryIO, cast

_KEPT_IN_MEMORY = 8 << 20


def scratch_file(output: str) -> BinaryIO:
    """A nameless file near `output`, because the system's temporary folder is often memory."""
    import tempfile

    folder = next(parent for parent in Path(output).absolute().parents if parent.is_dir())
    return cast(BinaryIO, tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY, dir=str(folder)))
