"""`preshape stitch`: `sources` pairs a manifest's tiles with their results, and `task` joins one source's."""
