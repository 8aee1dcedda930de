"""The source that numba compiles. It is imported only for a kernel that is not in the cache."""
