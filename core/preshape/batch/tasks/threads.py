"""How many threads a task may start, where one source is many pieces of work."""

from preshape.machine import usable_cores


def threads_per_source(jobs: int | None, sources: int) -> int:
    """All cores while there are few sources, so that none idles during the last; one when there are many."""
    cores = jobs or usable_cores()
    return min(cores, -(-4 * cores // sources))
