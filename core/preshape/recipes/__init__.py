"""A job as a list of steps, planned once for each source size.

`steps.py` says what is wanted, `planning.py` makes operations of that, `applying.py` runs them on the
pixels that `running.py` makes ready, and `collating.py` makes a batch of the results.
"""
