"""Sizes to index and weight tables, one file per rule family. NumPy only; kernels just apply them."""
