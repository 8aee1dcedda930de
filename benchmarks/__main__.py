"""Run the sections, each in a fresh process, print their tables and update docs/performance.md."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks import machine, report
from benchmarks.measure import Table, measure_section

# Each section, and its module. Those in memory and the folders are measured for each instruction set, and the
# others for the narrowest.
IN_MEMORY = {
    **dict.fromkeys(("area", "antialiased", "nearest", "pad", "other_pictures", "second_core"), "pictures"),
    **dict.fromkeys(("nms", "hard_nms"), "boxes"),
    "merging": "tiles",
    **dict.fromkeys(("model_inputs", "vision_language"), "models"),
    "decoding": "decoding",
    "mel": "speech",
}
FOLDERS = ("pngs", "thumbnails", "folders", "large_folders", "stacks")
WHOLE_JOBS = {
    **dict.fromkeys((*FOLDERS, "record"), "folders"),
    **dict.fromkeys(("start_up", "mp3", "audio", "detections"), "commands"),
    **dict.fromkeys(("remapping", "labelled_tiles", "large_datasets", "oriented_boxes"), "labels"),
    "many_files": "many_files",
    "cluster": "cluster",
}
SECTIONS = IN_MEMORY | WHOLE_JOBS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--print-only", action="store_true", help="leave the results and the page alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    sets = list(machine.instruction_sets().items())
    for name in arguments.sections or SECTIONS:
        chosen = sets if name in IN_MEMORY or name in FOLDERS else sets[-1:]
        measured = {key: _measure(name, key, each) for key, each in chosen}
        if not arguments.print_only:
            report.save(name, measured)
            report.update_page(list(IN_MEMORY), list(WHOLE_JOBS))


def _measure(name: str, instruction_set: str, environment: dict[str, str]) -> list[Table]:
    started = time.perf_counter()
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh,
    ):
        tables = fresh.submit(measure_section, SECTIONS[name], name).result()
    print(f"## {name}, {instruction_set}, in {time.perf_counter() - started:.0f} s\n")
    print(*map(report.details, tables), sep="\n", flush=True)
    return tables


if __name__ == "__main__":
    main()
