"""One input's way for each command: read, operate, write. Tasks pickle, and never print."""
