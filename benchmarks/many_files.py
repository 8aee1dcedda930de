"""Peak memory of a directory run, against the number of files."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

_FILES_PER_FOLDER = 1000
# A child starts with its parent's peak as its own, so the command is started from a small process.
_PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def measure_memory(few: int = 10_000, many: int = 100_000) -> dict[str, float]:
    """Peak bytes of `preshape resize` on tiny pictures.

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
    return {
        "few_files": few,
        "few_peak_bytes": peaks[few],
        "many_files": many,
        "many_peak_bytes": peaks[many],
        "bytes_per_file": (peaks[many] - peaks[few]) / (many - few),
    }


def _peak(root: str, count: int, *more: str) -> int:
    flags = ["photos", "-o", f"small-{count}", "--size", "4", "--device", "numpy", "--quiet", *more]
    command = [sys.executable, "-c", _PEAK_OF_CHILD, sys.executable, "-m", "preshape_cli", "resize", *flags]
    peak = int(subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE).stdout)
    written = sum(1 for _ in Path(root, f"small-{count}").rglob("*.png"))
    if written != count:
        raise RuntimeError(f"{written:,} of {count:,} outputs were written")
    return peak


if __name__ == "__main__":
    print(measure_memory())
