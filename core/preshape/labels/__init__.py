"""Whole jobs on detections."""
