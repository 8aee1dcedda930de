"""The kinds of table that kernels apply, and the arithmetic that frameworks share. NumPy only."""
