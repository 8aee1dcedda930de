"""Paths to data and back: pictures, audio, arrays and detections. No kernels here."""
