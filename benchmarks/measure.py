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


def race(
    case: str, runners: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.4
) -> Row:
    """Each runner's best time, in `rounds` turns or as many more as fit in `seconds`.

    A turn is one call of each, so that noise falls on all alike and none enjoys caches warmed by itself.
    """
    best = dict.fromkeys(runners, float("inf"))
    gc.collect()
    turn, stop = 0, time.perf_counter() + seconds
    while turn < rounds or time.perf_counter() < stop:
        for name, run in runners.items():
            leader = min(t for other, t in best.items() if other != OURS)
            if turn and name != OURS and best[name] > max(1, 5 * leader):
                continue  # slow, and too far behind the fastest peer for another run to matter
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
        turn += 1
    return Row(case, best)


def check(condition: object, case: str) -> None:
    if not condition:
        raise SystemExit(f"{case}: the outputs differ, so the timing would mean nothing")
