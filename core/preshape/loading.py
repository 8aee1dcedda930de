"""The lock held while a part of the library is imported on first use, or a kernel compiled. A fork waits for
it.

A child forked in the middle of either would wait for ever on the locks of a thread that it does not have.
"""

# A fork takes the latest hook's lock first. numba logs while it holds ours, so logging's hook must be older.
import logging  # noqa: F401
import os
import threading

loading = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
    )
