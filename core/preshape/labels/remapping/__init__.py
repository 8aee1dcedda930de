"""Move annotations through a manifest, from sources to their outputs or back."""
