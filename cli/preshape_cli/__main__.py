"""The process's first steps, which must come before the heavy imports."""

import gc
import os

from preshape_cli.signals import exit_on_signals


def start() -> None:
    exit_on_signals()
    # Each saves about a tenth of the start-up: imports make no garbage, and nothing here needs BLAS threads.
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from preshape_cli.main import main

    main()


if __name__ == "__main__":
    start()
