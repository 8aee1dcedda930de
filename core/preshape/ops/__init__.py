"""The public functions: check the arguments, ask for a plan, call a backend."""
