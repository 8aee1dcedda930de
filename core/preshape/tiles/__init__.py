"""Large pictures out to tiles, and the tiles' results back to one array."""
