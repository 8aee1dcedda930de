"""All that is particular to a framework, in a file of its name. `rules.py` gathers their tables."""
