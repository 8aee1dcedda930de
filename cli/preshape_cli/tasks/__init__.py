"""One file's way through a command: read, operate, write. Tasks run on workers and never print."""
