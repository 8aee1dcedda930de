"""Whole jobs on sound."""
