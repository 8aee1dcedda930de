"""One module per command: parse and check the flags, build a task, hand it to the runner."""
