"""Inputs to jobs to outcomes, on threads or a cluster. Knows no operation."""
