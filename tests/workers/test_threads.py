import threading

import pytest

from preshape.workers.feeder import CHUNKS_AHEAD
from preshape.workers.threads import map_on_threads


def test_results_keep_their_order_and_threads_do_not_run_far_ahead_of_a_slow_item():
    limit = 3 * CHUNKS_AHEAD
    begun, full = [], threading.Event()

    def square(number):
        begun.append(number)
        threading.Event().wait(0.003)  # too slow to be sent in chunks
        if len(begun) >= limit:
            full.set()
        if number == 0:
            assert full.wait(60)
            threading.Event().wait(0.05)
            assert len(begun) == limit
        return number * number

    with map_on_threads(square, range(100), 3, ordered=True) as results:
        assert list(results) == [number * number for number in range(100)]


def test_an_exception_reaches_the_caller():
    with pytest.raises(ValueError, match="'x'"), map_on_threads(int, "12x4", 2) as results:
        list(results)
