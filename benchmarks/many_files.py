"""Peak memory of a directory run, against the number of files."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.measure import Table, check
from benchmarks.process import PRESHAPE, run_measured

_FILES_PER_FOLDER = 1000


def many_files(few: int = 10_000, many: int = 100_000) -> Iterator[Table]:
    """Peak memory of `preshape resize` on tiny pictures.

    The worse of a real run and a dry one after it, whose collision check also meets the old outputs.
    """
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(picture, "PNG")
    peaks, made = {}, 0
    with tempfile.TemporaryDirectory() as root:
        for count in (few, many):
            for number in range(made, count):
                path = Path(root, f"photos/class-{number // _FILES_PER_FOLDER:04}/photo-{number:08}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(picture.getvalue())
            made = count
            peaks[count] = max(_peak(root, count), _peak(root, count, "--dry-run"))
    note = (
        f"resizing tiny pictures peaks at {peaks[few]:.0f} MB for {few:,} files and {peaks[many]:.0f} MB "
        f"for {many:,}: {(peaks[many] - peaks[few]) * 1e6 / (many - few):.0f} bytes a file."
    )
    yield Table("Memory of a directory run", [], note=note)


def _peak(root: str, count: int, *more: str) -> float:
    output = Path(root, f"small-{count}")
    flags = ["-o", output, "--size", "4", "--device", "numpy", "--quiet", *more]
    peak = run_measured([*PRESHAPE, "resize", Path(root, "photos"), *flags])
    check(sum(1 for _ in output.rglob("*.png")) == count, f"{count:,} files")
    return peak
