"""A job as a list of steps."""
