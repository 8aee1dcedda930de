"""Audio files: every sample or a clear error, a block at a time. Samples are `(time, channels)` arrays."""
