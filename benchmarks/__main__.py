"""Run the sections, each in a fresh process, print their tables and write docs/performance.md."""

import argparse
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.measure import measure_section

SECTIONS = {
    **dict.fromkeys(("area", "nearest", "antialiased", "pad", "other_pictures", "second_core"), "pictures"),
    **dict.fromkeys(("nms", "hard_nms"), "boxes"),
    **dict.fromkeys(("start_up", "audio", "detections"), "commands"),
    **dict.fromkeys(("folders", "large_folders"), "folders"),
    "model_inputs": "models",
    "mel": "speech",
    "merging": "tiles",
    **dict.fromkeys(("remapping", "labelled_tiles"), "labels"),
    "many_files": "many_files",
    "cluster": "cluster",
}
_RESULTS = Path(__file__).parents[1] / "build/bench"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    _RESULTS.mkdir(parents=True, exist_ok=True)
    for name in chosen:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            tables = fresh.submit(measure_section, SECTIONS[name], name).result()
        (_RESULTS / name).write_bytes(pickle.dumps(tables))
        print(*map(report.markdown, tables), sep="\n", flush=True)

    measured = [name for name in SECTIONS if (_RESULTS / name).exists()]
    tables = [table for name in measured for table in pickle.loads((_RESULTS / name).read_bytes())]
    print(report.summary(tables))
    if len(measured) == len(SECTIONS):
        report.write_page(tables)


if __name__ == "__main__":
    main()
