"""Timing, and the tables that hold it."""

import gc
import importlib
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

OURS = "preshape"


@dataclass
class Row:
    case: str
    seconds: dict[str, float]

    def ratio(self, unranked: list[str]) -> float:
        """The fastest peer's time over ours."""
        return (
            min(t for name, t in self.seconds.items() if name not in (OURS, *unranked)) / self.seconds[OURS]
        )


@dataclass
class Table:
    title: str
    rows: list[Row]
    mean_target: float | None = None
    worst_target: float | None = None
    note: str = ""
    unranked: list[str] = field(default_factory=list)
    """Columns that are shown but are not the peer to beat."""

    @property
    def ratios(self) -> list[float]:
        return [row.ratio(self.unranked) for row in self.rows]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios)

    @property
    def meets_targets(self) -> bool:
        return self.mean >= (self.mean_target or 0) and min(self.ratios) >= (self.worst_target or 0)


def measure_section(module: str, name: str) -> list[Table]:
    return list(getattr(importlib.import_module(f"benchmarks.{module}"), name)())


def use_one_core() -> None:
    """Call before importing a peer, so that its threads inherit the mask."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def race(case: str, runners: Mapping[str, Callable[[], object]], rounds: int = 5, burst: float = 0.04) -> Row:
    """Each runner's best time. They take turns, a burst of calls each, so that noise falls on all alike."""
    best = dict.fromkeys(runners, float("inf"))
    gc.collect()
    for turn in range(rounds):
        for name, run in runners.items():
            if turn > 1 and best[name] > 2 * rounds * min(best.values()) and best[name] > 1:
                continue  # slow, and too far behind for another run to matter
            stop = time.perf_counter() + burst
            while (start := time.perf_counter()) < stop:
                run()
                best[name] = min(best[name], time.perf_counter() - start)
    return Row(case, best)


def check(condition: object, case: str) -> None:
    if not condition:
        raise SystemExit(f"{case}: the outputs differ, so the timing would mean nothing")
