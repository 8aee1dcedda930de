"""Map a function over threads, processes or a Dask cluster, through one feeder. Knows nothing of files."""
