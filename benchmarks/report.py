"""A file of results for each section, and their summary in docs/performance.md."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.measure import OURS, Row, Table

PAGE = Path(__file__).parents[1] / "docs/performance.md"
RESULTS = Path(__file__).with_name("results")


def details(table: Table) -> str:
    lines = [f"### {table.title}", ""]
    if table.rows:
        names = list(dict.fromkeys(name for row in table.rows for name in row.seconds))
        lines += [_line("Milliseconds", *names, "Ratio"), _line("---", *["--:"] * (len(names) + 1))]
        for row, ratio in zip(table.rows, table.ratios, strict=True):
            times = (_figure(row.seconds[name] * 1e3) if name in row.seconds else "" for name in names)
            lines.append(_line(row.case, *times, f"{_figure(ratio)}x"))
        verdict = "" if table.meets_targets else " (**missed**)"
        lines += ["", f"{_speed(table)}; target {_target(table) or 'none'}{verdict}", ""]
    return "\n".join([*lines, *([table.note, ""] if table.note else [])])


def save(section: str, measured: dict[str, list[Table]]) -> None:
    """`measured` has the tables of each instruction set."""
    tables = {key: [dataclasses.asdict(table) for table in each] for key, each in measured.items()}
    text = json.dumps({"hardware": machine.hardware(), "versions": machine.versions(), "tables": tables})
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{section}.json").write_text(text + "\n")


def update_page(in_memory: list[str], whole_jobs: list[str]) -> None:
    """Rewrite what lies between the page's markers from the saved results."""
    saved = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    machines = dict.fromkeys(each["hardware"] for each in saved.values())
    parts = {
        "in memory": _summary(in_memory, saved),
        "whole jobs": _summary(whole_jobs, saved),
        "hardware": "".join(f"Measured on {each}.\n" for each in machines),
    }
    text = PAGE.read_text()
    for name, part in parts.items():
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        text = before + marker + part + rest[rest.index("<!-- end -->") :]
    PAGE.write_text(text)


def _summary(sections: list[str], saved: dict[str, Any]) -> str:
    jobs: dict[str, dict[str, Table]] = {}
    for section in sections:
        for key, tables in saved.get(section, {"tables": {}})["tables"].items():
            for each in tables:
                rows = [Row(**row) for row in each["rows"]]
                jobs.setdefault(each["title"], {})[key] = Table(**each | {"rows": rows})
    columns = sorted({key for tables in jobs.values() for key in tables}, reverse=True)
    lines, notes = [], []
    for title, tables in jobs.items():
        first = next(tables[key] for key in columns if key in tables)
        if first.rows:
            peers = dict.fromkeys(name for row in first.rows for name in row.seconds)
            names = (name.partition(",")[0] for name in peers if name not in (OURS, *first.unranked))
            ranked = ", ".join(dict.fromkeys(names))
            speeds = (_speed(tables[key]) if key in tables else "" for key in columns)
            lines.append(_line(title, ranked, *speeds))
        else:
            notes.append(f"- {title}: {first.note}")
    head = [_line("Job", "Peers", *columns), _line("---", "---", *["--:"] * len(columns))]
    missing = ", ".join(f"`{section}`" for section in sections if section not in saved)
    blocks = (lines and head + lines, notes, missing and [f"Not measured for this version: {missing}."])
    return "".join("\n" + "\n".join(block) + "\n" for block in blocks if block) + "\n"


def _speed(table: Table) -> str:
    ratios = [table.mean, min(table.ratios)][: len(table.rows)]
    return ", ".join(f"{_figure(ratio)}x" for ratio in ratios)


def _target(table: Table) -> str:
    targets = table.mean_target, table.worst_target
    if len(table.rows) == 1 and any(targets):
        return f"{max(each or 0 for each in targets):g}x"
    return ", ".join(f"{each:g}x" if each else "any" for each in targets) if any(targets) else ""


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"
