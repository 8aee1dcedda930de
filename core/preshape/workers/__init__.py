"""Map a function over threads or processes. Knows nothing of files or operations."""
