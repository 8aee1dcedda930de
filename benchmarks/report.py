"""Tables as Markdown, and the page that holds them."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from benchmarks.measure import Table

DOCS = Path(__file__).parents[1] / "docs"
_PACKAGES = (
    "numba numpy pillow tensorflow-cpu torch torchvision opencv-python-headless onnxruntime lsnms powerboxes "
    "cykooz.resizer librosa torchaudio transformers distributed"
)
_INTRODUCTION = """\
# Performance

`make bench` measures everything here and writes this page. A ratio is the fastest peer's time over
preshape's, so above 1 is faster. The mean is geometric. GPU figures are in [gpu.md](gpu.md).

![Mean and worst ratio of each job, with its target](images/performance.png)
"""
_LIMITS = """\
## What limits the speed

- **Folders.** Importing numba and loading a kernel take about half a second, before the cores share the
  work. That counts most where files are small or few. After it, most of a file's time is in libjpeg-turbo,
  which the peers use too.
- **A model's input from a JPEG** is mostly decoding, for the same reason.
- **Mirror padding** is a copy, for OpenCV too, and checking the arguments adds some microseconds.
- **Pillow's filters** gain much from AVX-512. Compiled for AVX2 alone on this machine, bilinear was 1.5x,
  and bicubic 1.2x with a worst case of 0.8x.
- **A source size that is new** costs about half a millisecond, once, to plan.

"""
_METHOD = """\
## Method

- Kernel tables call the public function on one core, with uint8 RGB noise unless stated; sizes are height x
  width. Peers get their own types ready made (tensors, Pillow images). Whole commands use all cores.
- preshape and its peers take turns in one run, one call each, and each one's best time counts. Plans, the
  numba cache, the page cache and bytecode are warm, except where a table says otherwise.
- Outputs are checked first: for equality with the framework whose rule is used, and for closeness where a
  peer's rule differs.
- The machine is a shared virtual one, and a ratio can move by a fifth or more between runs.
- "Random sizes" are drawn anew on every run, so that nothing can be tuned to them.
- NMS scenes have about ten jittered boxes for each object, at threshold 0.5 unless stated.
- `make bench SECTIONS="area nms"` measures only those sections and keeps the last results of the rest.
  The `vipsthumbnail` column appears when libvips's tools are installed. The benchmarks need Linux.
"""


def markdown(table: Table) -> str:
    lines = [f"### {table.title}", ""]
    if table.rows:
        names = list(dict.fromkeys(name for row in table.rows for name in row.seconds))
        lines += [_line("Milliseconds", *names, "Ratio"), _line("---", *["--:"] * (len(names) + 1))]
        for row, ratio in zip(table.rows, table.ratios, strict=True):
            times = (_figure(row.seconds[name] * 1e3) if name in row.seconds else "" for name in names)
            lines.append(_line(row.case, *times, f"{_figure(ratio)}x"))
        lines.append("")
    return "\n".join([*lines, *([table.note, ""] if table.note else [])])


def summary(tables: list[Table]) -> str:
    def beside(ratio: float, target: float | None) -> str:
        return f"{_figure(ratio)}x" + (f" ({target:g}x)" if target else "")

    lines = [_line("Job", "Mean (target)", "Worst (target)", ""), _line("---", "--:", "--:", "---")]
    for table in tables:
        if table.rows:
            figures = beside(table.mean, table.mean_target), beside(min(table.ratios), table.worst_target)
            lines.append(_line(table.title, *figures, "met" if table.meets_targets else "**missed**"))
    return "\n".join([*lines, ""])


def write_page(tables: list[Table]) -> None:
    parts = [
        _INTRODUCTION,
        summary(tables),
        _LIMITS + _METHOD,
        _hardware(),
        "## Tables\n",
        *map(markdown, tables),
    ]
    (DOCS / "performance.md").write_text("\n".join(parts))
    _draw([table for table in tables if table.rows])


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def _hardware() -> str:
    processor = re.search(r"model name\s*: (.*)", description := Path("/proc/cpuinfo").read_text())
    vectors = next((name.upper() for name in ("avx512f", "avx2", "asimd") if name in description), "no AVX2")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES.split())
    cores = len(os.sched_getaffinity(0))
    return (
        f"Hardware: {processor[1] if processor else platform.machine()} ({vectors}), "
        f"{cores} cores, Linux, Python {platform.python_version()}.\nVersions: {versions}.\n"
    )


def _draw(tables: list[Table]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8.5, 0.3 * len(tables) + 1.2), layout="constrained")
    axes, places = figure.subplots(), range(len(tables))
    worst, mean = [min(table.ratios) for table in tables], [table.mean for table in tables]
    axes.axvline(1, color="0.3", linewidth=1)
    axes.hlines(places, worst, mean, color="C0")
    axes.plot(worst, places, "o", color="C0", markerfacecolor="white", label="worst case")
    axes.plot(mean, places, "o", color="C0", label="mean")
    axes.plot(
        [table.worst_target for table in tables],
        places,
        "|",
        color="C3",
        markersize=12,
        label="worst-case target",
    )
    axes.set(xscale="log", xlabel="times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xticks([tick for tick in (0.5, 1, 2, 5, 10, 20, 50, 100) if tick < 2 * max(mean)])
    axes.set_yticks(places, [table.title for table in tables])
    axes.invert_yaxis()
    axes.grid(axis="x", color="0.9")
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "images/performance.png", dpi=100)
