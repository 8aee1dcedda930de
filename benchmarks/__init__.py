"""Speed beside the peers, with outputs checked. `python -m benchmarks --help` lists the sections."""
