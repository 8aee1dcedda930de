"""What became of a run's annotations, in one line."""

from collections import Counter

from preshape.errors import option

COUNTS = ("read", "written", "clipped", "dropped", "lost")


def describe_counts(totals: Counter[str]) -> str:
    summary = f"{counted(totals['read'], 'annotation')} became {totals['written']:,}"
    if totals["inputs"] != totals["outputs"]:
        summary += f" in {counted(totals['outputs'], 'file')}"
    summary += f"; {totals['clipped']:,} clipped, {totals['dropped']:,} dropped"
    if totals["dropped"]:
        summary += f" as less visible than {option('min_visible')} ({totals['lost']:,} now in no picture)"
    return summary


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
