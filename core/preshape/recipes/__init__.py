"""A job as a list of steps, planned once for each source size.

`steps.py` says what is wanted, `planning.py` makes operations of that, and `running.py` applies them.
"""
